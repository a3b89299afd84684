//! One wanted column of a row group, whichever way it is read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use arrow::compute::take;
use datafusion::common::ScalarValue;
use parquet::basic::Encoding;

use super::flat::FlatColumn;
use super::general::GeneralColumn;
use super::pages::{self, Pages, Scratch};
use super::values::{Picks, Values};
use crate::error::{Error, ErrorKind, Result};
use crate::format::parquet::columns::ColumnMap;
use crate::format::parquet::page_cache::CachedPages;
use crate::format::parquet::row_group::{Loaded, RowGroup, byte_range};

pub enum Column {
    Constant(ScalarValue),
    /// Counts up from this value in the row group's first row.
    Position(i64),
    Flat(Box<FlatColumn>),
    /// With the current window.
    General(Box<GeneralColumn>, Option<ArrayRef>),
    /// To be read by the library, from the next row on.
    Unopened,
}

/// How a column's values are decoded, unless the footer shows that it is left to the library.
pub fn flat_values(columns: &ColumnMap, row_group: usize, column: usize) -> Option<Values> {
    let stored = columns.stored(column)?.field.data_type();
    let chunk = columns.footer.metadata().row_group(row_group).columns().get(columns.leaves_of(column).start)?;
    let is_common = |encoding| {
        #[expect(deprecated, reason = "writers still list it, for levels that a flat column does not have")]
        let old_levels = Encoding::BIT_PACKED;
        [Encoding::PLAIN, Encoding::PLAIN_DICTIONARY, Encoding::RLE_DICTIONARY, Encoding::RLE, old_levels]
            .contains(&encoding)
    };
    let descriptor = chunk.column_descr();
    let is_flat = descriptor.max_rep_level() == 0;
    let wanted = columns.wanted.field(column).data_type();
    let values = Values::of(descriptor, stored, wanted, columns.is_declared);
    values.filter(|_| is_flat && pages::supports(chunk.compression()) && chunk.encodings().all(is_common))
}

impl Column {
    pub fn new(row_group: &RowGroup, loaded: &Loaded, column: usize, cache: Option<CachedPages>) -> Result<Self> {
        let columns = &row_group.columns;
        if let Some(value) = columns.constant(column) {
            return Ok(Self::Constant(value.clone()));
        }
        if let Some(first) = columns.first_position(column) {
            let before = columns.footer.metadata().row_groups()[..row_group.index].iter().map(|it| it.num_rows());
            let start = before.fold(0, i64::saturating_add);
            if u32::try_from(start.saturating_add(row_group.rows() as i64)).is_err() {
                return Err(ErrorKind::Unsupported.because("rows past the first 2^32 of a file cannot be changed"));
            }
            return Ok(Self::Position(first + start));
        }
        let Some(values) = flat_values(columns, row_group.index, column) else {
            return Ok(Self::Unopened);
        };
        let chunk = row_group.metadata().column(columns.leaves_of(column).start);
        let pages = Pages::new(loaded.bytes.clone(), chunk.compression(), byte_range(chunk, &row_group.file)?, cache);
        let depth = chunk.column_descr().max_def_level() as u32;
        Ok(Self::Flat(Box::new(FlatColumn::new(values, depth, pages, loaded.locations.get(&column).cloned()))))
    }

    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Flat(column) => column.held_bytes(),
            Self::General(column, _) => column.held_bytes(),
            _ => 0,
        }
    }

    /// Where a window that starts at `row` must end at the latest. `open` makes the library's reader from there on.
    pub fn seek(
        &mut self,
        row: usize,
        scratch: &mut Scratch,
        open: impl Fn() -> Result<GeneralColumn>,
    ) -> Result<usize> {
        match self {
            Self::Constant(_) | Self::Position(_) => return Ok(usize::MAX),
            Self::General(column, _) => return Ok(row + column.fill()?),
            Self::Flat(column) => {
                if let Some(end) = column.seek(row, scratch)? {
                    return Ok(end);
                }
            }
            Self::Unopened => {}
        }
        *self = Self::General(Box::new(open()?), None);
        self.seek(row, scratch, open)
    }

    pub fn enter(&mut self, window: &Range<usize>) {
        if let Self::General(column, values) = self {
            *values = column.take(window.len());
        }
    }

    /// In the file's type, or one near it.
    pub fn read(&mut self, window: &Range<usize>, picks: Picks<'_>, scratch: &mut Scratch) -> Result<ArrayRef> {
        match (self, picks) {
            (Self::Constant(value), _) => Ok(value.to_array_of_size(picks.len())?),
            (Self::Position(first), picks) => {
                let first = *first + window.start as i64;
                Ok(Arc::new(match picks {
                    Picks::First(count) => Int64Array::from_iter_values(first..first + count as i64),
                    Picks::These(rows) => Int64Array::from_iter_values(rows.iter().map(|row| first + i64::from(*row))),
                }))
            }
            (Self::Flat(column), _) => column.read(window, picks, scratch),
            (Self::General(_, Some(values)), Picks::First(_)) => Ok(values.clone()),
            (Self::General(_, Some(values)), Picks::These(rows)) => {
                Ok(take(values, &UInt32Array::from(rows.to_vec()), None)?)
            }
            _ => Err(Error::internal("a column was read before its window was entered")),
        }
    }
}
