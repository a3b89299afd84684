//! Matches the columns that a query wants with those that one file has.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use super::footer::{Footer, NullCounts, OpenFile, map_leaves, with_views};
use crate::error::{Error, ErrorKind, Result};
use crate::format::conform::Conformer;
use crate::format::locate;

/// Where one file's values of a column come from.
pub enum ColumnSource {
    /// Its position among the file's top-level columns.
    Stored(usize),
    /// A partition's value, or NULL where the file lacks the column.
    Constant(ScalarValue),
    /// Each row's position in the file, plus this.
    Position(i64),
}

pub struct ColumnMap {
    pub footer: Arc<Footer>,
    pub wanted: SchemaRef,
    sources: Vec<ColumnSource>,
    /// The wanted columns with their fields' ids.
    identified: Vec<FieldRef>,
    pub is_declared: bool,
    /// For each wanted column that the file stores.
    stored: Vec<Option<StoredColumn>>,
}

/// A top-level column of the file, or a field within its structs.
pub struct StoredColumn {
    pub field: FieldRef,
    pub leaves: Range<usize>,
    /// The structs around it, from the outermost on.
    pub enclosing: Vec<FieldRef>,
}

impl StoredColumn {
    /// The stored field that is the one at a `position` among the `identified`.
    fn field_of(mut self, identified: &Fields, position: usize) -> Result<Option<Self>> {
        let fields = match self.field.data_type() {
            DataType::Struct(fields) => fields,
            DataType::Null => return Ok(None),
            other => {
                return Err(ErrorKind::BadData.because(format!("'{}' is {other}, and no struct", self.field.name())));
            }
        };
        let Some(index) = locate(identified, fields)[position] else { return Ok(None) };
        let start = self.leaves.start + fields[..index].iter().map(count_leaves).sum::<usize>();
        let field = Arc::new(with_views(Field::clone(&fields[index])));
        self.enclosing.push(self.field);
        Ok(Some(Self { leaves: start..start + count_leaves(&field), field, enclosing: self.enclosing }))
    }
}

fn count_leaves(field: &FieldRef) -> usize {
    let mut count = 0;
    map_leaves(field, &mut |leaf| {
        count += 1;
        leaf.clone()
    });
    count
}

impl ColumnMap {
    pub fn new(
        footer: Arc<Footer>,
        wanted: SchemaRef,
        sources: Vec<ColumnSource>,
        identified: Vec<FieldRef>,
        is_declared: bool,
    ) -> Self {
        let leaves = footer.leaves();
        let stored = |source: &ColumnSource| {
            let ColumnSource::Stored(position) = source else { return None };
            let field = Arc::clone(&footer.schema().fields()[*position]);
            Some(StoredColumn { field, leaves: leaves[*position].clone(), enclosing: Vec::new() })
        };
        Self { stored: sources.iter().map(stored).collect(), footer, wanted, sources, identified, is_declared }
    }

    /// For columns that are found by their names. One that the file lacks is NULL.
    pub fn by_name(open: &OpenFile, fields: Vec<Field>) -> Result<Self> {
        let wanted = Arc::new(Schema::new(fields));
        let source = |(field, position): (&FieldRef, Option<usize>)| match position {
            Some(position) => Ok(ColumnSource::Stored(position)),
            None => Ok(ColumnSource::Constant(ScalarValue::try_new_null(field.data_type())?)),
        };
        let positions = locate(wanted.fields(), open.footer.schema().fields());
        let sources = wanted.fields().iter().zip(positions).map(source).collect::<Result<_>>()?;
        Ok(Self::new(Arc::clone(&open.footer), Arc::clone(&wanted), sources, wanted.fields().to_vec(), true))
    }

    /// Of each struct that has a path, maps only the field at its end, which `wanted` has already.
    pub fn narrowed(mut self, paths: &[Vec<usize>]) -> Result<Self> {
        for (column, path) in paths.iter().enumerate().filter(|(_, path)| !path.is_empty()) {
            let mut stored = self.stored[column].take();
            for position in path {
                let DataType::Struct(fields) = self.identified[column].data_type().clone() else {
                    return Err(Error::internal("a field is wanted of what is no struct"));
                };
                stored = stored.map(|stored| stored.field_of(&fields, *position)).transpose()?.flatten();
                self.identified[column] = Arc::clone(&fields[*position]);
            }
            if stored.is_none() {
                let null = ScalarValue::try_new_null(self.wanted.field(column).data_type())?;
                self.sources[column] = ColumnSource::Constant(null);
            }
            self.stored[column] = stored;
        }
        Ok(self)
    }

    pub fn stored(&self, column: usize) -> Option<&StoredColumn> {
        self.stored[column].as_ref()
    }

    /// Writers disagree on what counts as a NULL in the field of a struct.
    pub fn null_counts(&self, column: usize) -> NullCounts {
        let top_level = self.stored(column).filter(|stored| stored.enclosing.is_empty());
        top_level.map_or(NullCounts::Unknown, |stored| self.footer.trust(stored.leaves.start).null_counts)
    }

    /// The value that all the file's rows have in a column, if it does not store it.
    pub fn constant(&self, column: usize) -> Option<&ScalarValue> {
        match &self.sources[column] {
            ColumnSource::Constant(value) => Some(value),
            ColumnSource::Stored(_) | ColumnSource::Position(_) => None,
        }
    }

    /// The value of the file's first row, in a column that counts its rows.
    pub fn first_position(&self, column: usize) -> Option<i64> {
        if let ColumnSource::Position(first) = self.sources[column] { Some(first) } else { None }
    }

    /// The leaves that store one wanted column.
    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        self.stored(column).map_or(0..0, |stored| stored.leaves.clone())
    }

    /// The leaves of all wanted columns.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).flat_map(|column| self.leaves_of(column))
    }

    /// Reads the statistics of a wanted column, if the file has it and it is not nested.
    pub fn statistics(&self, column: usize) -> Option<StatisticsConverter<'_>> {
        let field = &self.stored(column)?.field;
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
