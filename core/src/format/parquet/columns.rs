//! Matches the columns that a query wants with those that one file has.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::footer::Footer;
use crate::error::Result;
use crate::format::conform::Conformer;

/// Where one file's values of a column come from.
pub enum ColumnSource {
    /// Its position among the file's top-level columns.
    Stored(usize),
    /// A partition's value, or NULL where the file lacks the column.
    Constant(ScalarValue),
}

pub struct ColumnMap {
    pub footer: Arc<Footer>,
    pub wanted: SchemaRef,
    sources: Vec<ColumnSource>,
    /// The wanted columns with their fields' ids.
    identified: Vec<FieldRef>,
    pub is_declared: bool,
    /// For each of the file's top-level columns, its leaves.
    leaves: Vec<Range<usize>>,
}

impl ColumnSource {
    fn position(&self) -> Option<usize> {
        match self {
            Self::Stored(position) => Some(*position),
            Self::Constant(_) => None,
        }
    }
}

impl ColumnMap {
    pub fn new(
        footer: Arc<Footer>,
        wanted: SchemaRef,
        sources: Vec<ColumnSource>,
        identified: Vec<FieldRef>,
        is_declared: bool,
    ) -> Self {
        Self { leaves: footer.leaves(), footer, wanted, sources, identified, is_declared }
    }

    pub fn source(&self, column: usize) -> &ColumnSource {
        &self.sources[column]
    }

    /// The value that all the file's rows have in a column, if it does not store it.
    pub fn constant(&self, column: usize) -> Option<&ScalarValue> {
        match &self.sources[column] {
            ColumnSource::Constant(value) => Some(value),
            ColumnSource::Stored(_) => None,
        }
    }

    /// The leaves that store one wanted column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        self.sources[column].position().map_or(0..0, |position| self.leaves[position].clone())
    }

    /// The leaves of all wanted columns.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).flat_map(|column| self.leaves_of(column))
    }

    /// Reads the statistics of a wanted column, if the file has it and it is not nested.
    pub fn statistics(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        let field = self.footer.schema().field(self.sources[column].position()?);
        if field.data_type().is_nested() {
            return None;
        }
        let leaf = self.leaves_of(column).start;
        let converter = StatisticsConverter::from_column_index(leaf, field, self.footer.parquet_schema()).ok()?;
        Some(converter.with_missing_null_counts_as_zero(false))
    }

    /// `statistics`, unless the column's bounds may be wrong.
    pub fn trusted_bounds(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        self.statistics(column).filter(|_| self.footer.trust(self.leaves_of(column).start).has_bounds)
    }

    /// Brings values from the file's type to the wanted column's.
    pub fn widen(&self, column: usize, values: &ArrayRef) -> Result<ArrayRef> {
        let conformer = Conformer { may_round: self.is_declared };
        conformer.conform(values, self.identified[column].data_type(), self.wanted.field(column).data_type())
    }
}
