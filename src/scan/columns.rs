//! Matches the columns that a query wants with those that one file has.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::matching::locate;
use crate::error::{Error, Result};
use crate::lake::Footer;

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
    /// The wanted columns with their fields' ids.
    identified: Vec<FieldRef>,
    pub is_declared: bool,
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
    pub fn new(
        footer: Arc<Footer>,
        wanted: SchemaRef,
        sources: Vec<Source>,
        identified: Vec<FieldRef>,
        is_declared: bool,
    ) -> Self {
        let parquet = footer.parquet_schema();
        let mut leaves = vec![0..0; parquet.root_schema().get_fields().len()];
        for leaf in 0..parquet.num_columns() {
            let range = &mut leaves[parquet.get_column_root_idx(leaf)];
            *range = if Range::is_empty(range) { leaf } else { range.start }..leaf + 1;
        }
        Self { footer, wanted, sources, identified, is_declared, leaves }
    }

    pub fn source(&self, column: usize) -> &Source {
        &self.sources[column]
    }

    /// The value that all the file's rows have in a column, if it does not store it.
    pub fn constant(&self, column: usize) -> Option<&ScalarValue> {
        match &self.sources[column] {
            Source::Constant(value) => Some(value),
            Source::Stored(_) => None,
        }
    }

    /// The leaves that store one wanted column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        self.sources[column].place().map_or(0..0, |place| self.leaves[place].clone())
    }

    /// The leaves of all wanted columns.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).flat_map(|column| self.leaves_of(column))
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
        conform(values, self.identified[column].data_type(), self.wanted.field(column).data_type())
    }
}

/// Like a cast, but it matches a struct's fields as a file's columns are matched. `identified` is `wanted` with ids.
fn conform(values: &ArrayRef, identified: &DataType, wanted: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    Ok(match (values.data_type(), identified, wanted) {
        (stored, ..) if stored == wanted => Arc::clone(values),
        (Null, ..) => new_null_array(wanted, values.len()),
        (Struct(stored), Struct(identified), Struct(_)) => {
            Arc::new(conform_fields(values.as_struct(), locate(identified, stored), identified, wanted)?)
        }
        (LargeList(item), _, List(_)) => {
            conform(&cast_with_options(values, &List(Arc::clone(item)), &EXACT)?, identified, wanted)?
        }
        (List(_), List(identified), List(item)) => {
            let lists = values.as_list::<i32>();
            let items = conform(lists.values(), identified.data_type(), item.data_type())?;
            Arc::new(ListArray::try_new(Arc::clone(item), lists.offsets().clone(), items, lists.nulls().cloned())?)
        }
        (Map(..), Map(identified, _), Map(entry, is_sorted)) => {
            let (maps, Struct(pair)) = (values.as_map(), identified.data_type()) else {
                return Ok(cast_with_options(values, wanted, &EXACT)?);
            };
            let entries = conform_fields(maps.entries(), vec![Some(0), Some(1)], pair, entry.data_type())?;
            Arc::new(MapArray::try_new(
                Arc::clone(entry),
                maps.offsets().clone(),
                entries,
                maps.nulls().cloned(),
                *is_sorted,
            )?)
        }
        _ => cast_with_options(values, wanted, &EXACT)?,
    })
}

fn conform_fields(
    values: &StructArray,
    places: Vec<Option<usize>>,
    identified: &[FieldRef],
    wanted: &DataType,
) -> Result<StructArray> {
    let DataType::Struct(fields) = wanted else {
        return Err(Error::internal("a struct is wanted as something else"));
    };
    let child = |((field, identified), place): ((&FieldRef, &FieldRef), Option<usize>)| match place {
        Some(place) => conform(values.column(place), identified.data_type(), field.data_type()),
        None => Ok(new_null_array(field.data_type(), values.len())),
    };
    let children = fields.iter().zip(identified).zip(places).map(child).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.clone(), children, values.nulls().cloned(), values.len())?)
}
