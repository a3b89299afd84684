//! What manifests say of their files' values, and what a manifest list says of its manifests'.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use arrow::array::{BooleanArray, UInt64Array, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::datum::Datum;
use super::manifest::{FileEntry, Manifest};
use super::metadata::PartitionField;
use super::transform::{Transform, bucket_of};
use crate::format::id_of;
use crate::table::versioned::{Bounds, FileStatistics, TableColumns};

/// A file, or a manifest of files.
pub(super) trait Container {
    fn rows(&self) -> Option<u64>;

    /// The least and the greatest value in the field at a `position` of its partition spec, whose type is given.
    fn partition_range(&self, position: usize, data_type: &DataType) -> Option<(Datum, Datum)>;

    /// Whether all its rows, or none, are known to have NULL in that field.
    fn is_partition_null(&self, position: usize) -> Option<bool>;

    /// Of the column with this id.
    fn own_range(&self, _id: u32, _data_type: &DataType) -> Option<(Datum, Datum)> {
        None
    }

    fn own_null_count(&self, _id: u32) -> Option<u64> {
        None
    }
}

impl Container for &Manifest {
    fn rows(&self) -> Option<u64> {
        None
    }

    fn partition_range(&self, position: usize, data_type: &DataType) -> Option<(Datum, Datum)> {
        let summary = self.partitions.get(position)?;
        let [lower, upper] =
            [&summary.lower, &summary.upper].map(|bytes| Datum::from_bytes(bytes.as_ref()?, data_type));
        lower.zip(upper)
    }

    fn is_partition_null(&self, position: usize) -> Option<bool> {
        (!self.partitions.get(position)?.has_null).then_some(false)
    }
}

impl Container for FileEntry<'_> {
    fn rows(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn partition_range(&self, position: usize, _data_type: &DataType) -> Option<(Datum, Datum)> {
        self.partition.get(position)?.clone().map(|value| (value.clone(), value))
    }

    fn is_partition_null(&self, position: usize) -> Option<bool> {
        Some(self.partition.get(position)?.is_none())
    }

    fn own_range(&self, id: u32, data_type: &DataType) -> Option<(Datum, Datum)> {
        let bound = |name| Datum::from_bytes(self.record.get(name).of_id(id).bytes()?, data_type);
        bound("lower_bounds").zip(bound("upper_bounds"))
    }

    fn own_null_count(&self, id: u32) -> Option<u64> {
        self.record.get("null_value_counts").of_id(id).count()
    }
}

/// Of containers with one partition spec.
pub(super) struct ContainerStatistics<'a, C> {
    pub containers: &'a [C],
    pub spec: &'a [PartitionField],
    pub columns: &'a TableColumns,
}

/// A column, as the source of partition fields.
struct Source<'a> {
    id: u32,
    data_type: &'a DataType,
    /// The position and the transform of each.
    fields: Vec<(usize, Transform)>,
}

impl<C> ContainerStatistics<'_, C> {
    fn source(&self, column: usize) -> Option<Source<'_>> {
        let field = self.columns.stored.field(column);
        let id = id_of(field)?;
        let is_telling = |part: &PartitionField| !matches!(part.transform, Transform::Void | Transform::Unknown);
        let made = self.spec.iter().enumerate().filter(|(_, part)| part.source_id == Some(id) && is_telling(part));
        let fields = made.map(|(position, part)| (position, part.transform)).collect();
        Some(Source { id, data_type: field.data_type(), fields })
    }
}

impl<C: Container> FileStatistics for ContainerStatistics<'_, C> {
    fn row_counts(&self) -> UInt64Array {
        self.containers.iter().map(Container::rows).collect()
    }

    fn bounds(&self, column: usize) -> Option<Bounds> {
        let Source { id, data_type, fields } = self.source(column).filter(|source| !source.data_type.is_nested())?;
        let range = |container: &C| {
            let of_partition = |(position, transform): &(usize, Transform)| {
                let (lower, upper) = container.partition_range(*position, transform.result_type(data_type))?;
                transform.source_range(lower, upper, data_type)
            };
            // Of `year` and `day` on one column, the finer comes later.
            container.own_range(id, data_type).or_else(|| fields.iter().rev().find_map(of_partition)).unzip()
        };
        let null_count = |container: &C| {
            let is_null = || fields.iter().find_map(|(position, _)| container.is_partition_null(*position));
            container.own_null_count(id).or_else(|| if is_null()? { container.rows() } else { Some(0) })
        };
        let (mins, maxes): (Vec<_>, Vec<_>) = self.containers.iter().map(range).unzip();
        let [mins, maxes] = [mins, maxes].map(|bounds| {
            Datum::to_array(&bounds, data_type).unwrap_or_else(|| new_null_array(data_type, bounds.len()))
        });
        Some(Bounds { mins, maxes, null_counts: self.containers.iter().map(null_count).collect() })
    }

    fn may_hold(&self, column: usize, values: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        let Source { data_type, fields, .. } = self.source(column)?;
        let (position, count) = fields.into_iter().find_map(|(position, transform)| match transform {
            Transform::Bucket(count) => Some((position, count)),
            _ => None,
        })?;
        let bucket = |value: &ScalarValue| {
            let value = Datum::of(value).filter(|_| value.data_type() == *data_type)?;
            bucket_of(&value, data_type, count).map(i128::from)
        };
        let mut wanted = values.iter().map(bucket).collect::<Option<Vec<_>>>()?;
        wanted.sort_unstable();
        wanted.dedup();
        let buckets_of = |container: &C| -> Option<RangeInclusive<i128>> {
            let (lower, upper) = container.partition_range(position, &DataType::Int32)?;
            Some(lower.number()?..=upper.number()?)
        };
        let is_ruled_out = |buckets: RangeInclusive<i128>| !wanted.iter().any(|bucket| buckets.contains(bucket));
        Some(
            self.containers
                .iter()
                .map(|container| buckets_of(container).is_some_and(is_ruled_out).then_some(false))
                .collect(),
        )
    }
}
