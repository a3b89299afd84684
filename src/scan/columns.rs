//! Matches the columns that a query wants with those that one file has.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::CastOptions;
use arrow::datatypes::SchemaRef;
use datafusion::common::nested_struct::cast_column;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use crate::error::Result;
use crate::lake::Footer;
use crate::runtime::new_batch;

/// Fails on a value that does not fit, where the default would make it NULL.
const EXACT: CastOptions<'static> =
    CastOptions { safe: false, format_options: arrow::util::display::FormatOptions::new() };

pub(super) struct ColumnMap {
    pub footer: Arc<Footer>,
    pub wanted: SchemaRef,
    /// For each wanted column, its place among the file's top-level columns.
    sources: Vec<Option<usize>>,
    /// The same places in ascending order, which is how the decoder returns them.
    decoded: Vec<usize>,
    /// For each of the file's top-level columns, its leaves.
    leaves: Vec<Range<usize>>,
}

impl ColumnMap {
    pub fn new(footer: Arc<Footer>, wanted: SchemaRef) -> Self {
        let stored = footer.schema().fields().iter().enumerate().rev();
        let places: HashMap<&str, usize> = stored.map(|(place, field)| (field.name().as_str(), place)).collect();
        let sources: Vec<_> = wanted.fields().iter().map(|field| places.get(field.name().as_str()).copied()).collect();
        let mut decoded: Vec<usize> = sources.iter().flatten().copied().collect();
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

    pub fn is_missing(&self, column: usize) -> bool {
        self.sources[column].is_none()
    }

    pub fn mask(&self) -> ProjectionMask {
        ProjectionMask::roots(self.footer.parquet_schema(), self.decoded.iter().copied())
    }

    /// The leaves that store one wanted column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        self.sources[column].map_or(0..0, |place| self.leaves[place].clone())
    }

    /// The leaves of all wanted columns.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        self.decoded.iter().flat_map(|place| self.leaves[*place].clone())
    }

    /// Reads the statistics of a wanted column, if the file has it and it is not nested.
    pub fn statistics(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        let field = self.footer.schema().field(self.sources[column]?);
        if field.data_type().is_nested() {
            return None;
        }
        let leaf = self.leaves_of(column).start;
        let converter = StatisticsConverter::from_column_index(leaf, field, self.footer.parquet_schema()).ok()?;
        Some(converter.with_missing_null_counts_as_zero(false))
    }

    /// Brings values from the file's type to the wanted column's.
    pub fn widen(&self, column: usize, values: &ArrayRef) -> Result<ArrayRef> {
        let wanted = self.wanted.field(column).data_type();
        if values.data_type() == wanted { Ok(Arc::clone(values)) } else { Ok(cast_column(values, wanted, &EXACT)?) }
    }

    /// Turns a decoded batch into one of the wanted schema.
    pub fn adapt(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |(column, source): (usize, &Option<usize>)| match source {
            Some(place) => self.widen(column, batch.column(self.decoded.partition_point(|other| other < place))),
            None => Ok(new_null_array(self.wanted.field(column).data_type(), batch.num_rows())),
        };
        let columns = self.sources.iter().enumerate().map(column).collect::<Result<_>>()?;
        new_batch(&self.wanted, columns, batch.num_rows())
    }
}
