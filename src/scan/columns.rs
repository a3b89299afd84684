//! Matches the columns that a query wants with those that one file has.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::schema::locate;
use crate::error::Result;
use crate::lake::Footer;
use crate::runtime::new_batch;

/// Fails on a value that does not fit, where the default would make it NULL.
pub(super) const EXACT: CastOptions<'static> =
    CastOptions { safe: false, format_options: arrow::util::display::FormatOptions::new() };

/// Where one file's values of a column come from.
pub(super) enum Source {
    /// Its place among the file's top-level columns.
    Stored(usize),
    /// A partition's value, or NULL where the file lacks the column.
    Constant(ScalarValue),
}

pub(super) struct ColumnMap {
    pub footer: Arc<Footer>,
    pub wanted: SchemaRef,
    sources: Vec<Source>,
    /// The places of the stored columns in ascending order, which is how the decoder returns them.
    decoded: Vec<usize>,
    /// For each of the file's top-level columns, its leaves.
    leaves: Vec<Range<usize>>,
}

impl Source {
    fn place(&self) -> Option<usize> {
        match self {
            Self::Stored(place) => Some(*place),
            Self::Constant(_) => None,
        }
    }
}

impl ColumnMap {
    pub fn new(footer: Arc<Footer>, wanted: SchemaRef, sources: Vec<Source>) -> Self {
        let mut decoded: Vec<usize> = sources.iter().filter_map(Source::place).collect();
        decoded.sort_unstable();
        decoded.dedup();

        let parquet = footer.parquet_schema();
        let mut leaves = vec![0..0; parquet.root_schema().get_fields().len()];
        for leaf in 0..parquet.num_columns() {
            let range = &mut leaves[parquet.get_column_root_idx(leaf)];
            *range = if Range::is_empty(range) { leaf } else { range.start }..leaf + 1;
        }
        Self { footer, wanted, sources, decoded, leaves }
    }

    /// The value that all the file's rows have in a column, if it does not store it.
    pub fn constant(&self, column: usize) -> Option<&ScalarValue> {
        match &self.sources[column] {
            Source::Constant(value) => Some(value),
            Source::Stored(_) => None,
        }
    }

    pub fn mask(&self) -> ProjectionMask {
        ProjectionMask::roots(self.footer.parquet_schema(), self.decoded.iter().copied())
    }

    /// The leaves that store one wanted column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        self.sources[column].place().map_or(0..0, |place| self.leaves[place].clone())
    }

    /// The leaves of all wanted columns.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        self.decoded.iter().flat_map(|place| self.leaves[*place].clone())
    }

    /// Reads the statistics of a wanted column, if the file has it and it is not nested.
    pub fn statistics(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        let field = self.footer.schema().field(self.sources[column].place()?);
        if field.data_type().is_nested() {
            return None;
        }
        let leaf = self.leaves_of(column).start;
        let converter = StatisticsConverter::from_column_index(leaf, field, self.footer.parquet_schema()).ok()?;
        Some(converter.with_missing_null_counts_as_zero(false))
    }

    /// Brings values from the file's type to the wanted column's.
    pub fn widen(&self, column: usize, values: &ArrayRef) -> Result<ArrayRef> {
        conform(values, self.wanted.field(column).data_type())
    }

    /// Turns a decoded batch into one of the wanted schema.
    pub fn adapt(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(column, source): (usize, &Source)| match source {
            Source::Stored(place) => {
                self.widen(column, batch.column(self.decoded.partition_point(|other| other < place)))
            }
            Source::Constant(value) => Ok(value.to_array_of_size(batch.num_rows())?),
        };
        let columns = self.sources.iter().enumerate().map(column).collect::<Result<_>>()?;
        new_batch(&self.wanted, columns, batch.num_rows())
    }
}

/// Like a cast, but it matches a struct's fields as a file's columns are matched.
fn conform(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), wanted) {
        (stored, _) if stored == wanted => Arc::clone(values),
        (DataType::Null, _) => new_null_array(wanted, values.len()),
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            let child = |(field, place): (&arrow::datatypes::FieldRef, Option<usize>)| match place {
                Some(place) => conform(values.as_struct().column(place), field.data_type()),
                None => Ok(new_null_array(field.data_type(), values.len())),
            };
            let children = fields.iter().zip(locate(fields, stored)).map(child).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), children, values.nulls().cloned(), values.len())?)
        }
        (DataType::LargeList(item), DataType::List(_)) => {
            conform(&cast_with_options(values, &DataType::List(Arc::clone(item)), &EXACT)?, wanted)?
        }
        (DataType::List(_), DataType::List(item)) => {
            let lists = values.as_list::<i32>();
            let items = conform(lists.values(), item.data_type())?;
            Arc::new(ListArray::try_new(Arc::clone(item), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        _ => cast_with_options(values, wanted, &EXACT)?,
    })
}
