//! Turns one chunk into batches. A bad row is an error that names its line, unless the table skips such rows.

use arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder};
use arrow::compute::filter;

use super::chunks::Chunk;
use super::convert::Converter;
use super::rows::{ChunkRows, Fault, RowSource};
use super::{Syntax, TextFormat, bad_data};
use crate::error::{Error, Result};
use crate::runtime::checkpoint;

/// A batch has at most so many cells, which bounds its memory if rows are wide and mostly NULL.
const MOST_CELLS: usize = 1 << 18;
const CHECKPOINT_ROWS: usize = 256;

pub struct ChunkParser<'a> {
    chunk: &'a Chunk,
    format: &'a TextFormat,
    rows: ChunkRows<'a>,
    /// The format's columns that are converted. The wanted ones come first.
    read: Vec<usize>,
    wanted: usize,
    pub skipped_rows: usize,
}

/// Some rows, by column.
struct Cells<'a> {
    columns: Vec<Vec<&'a str>>,
    /// The address of each row's text.
    starts: Vec<usize>,
}

impl<'a> ChunkParser<'a> {
    /// `wanted` are distinct positions among the format's columns.
    pub fn new(chunk: &'a Chunk, format: &'a TextFormat, wanted: &[usize]) -> Result<Self> {
        let fields = format.columns.fields();
        // Which rows are skipped must not depend on the columns that a query reads.
        let others = (0..fields.len()).filter(|column| format.options.ignores_errors && !wanted.contains(column));
        let read: Vec<_> = wanted.iter().copied().chain(others).collect();
        let rows = ChunkRows::new(chunk, format, &read)?;
        Ok(Self { chunk, format, rows, read, wanted: wanted.len(), skipped_rows: 0 })
    }

    /// The wanted columns of the next rows, and their number, which may be zero.
    pub fn next(&mut self, most_rows: usize) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let most_rows = most_rows.min(MOST_CELLS / self.read.len().max(1)).max(1);
        let skipped_before = self.skipped_rows;
        let Cells { columns, starts } = self.split(most_rows)?;
        if starts.is_empty() && self.skipped_rows == skipped_before {
            return Ok(None);
        }
        let mut is_good = BooleanBufferBuilder::new(starts.len());
        is_good.append_n(starts.len(), true);
        let mut arrays = Vec::new();
        for (column, cells) in self.read.iter().zip(&columns) {
            let field = self.format.columns.field(*column);
            let mut converter = Converter::new(self.format, self.format.are_types_given[*column]);
            arrays.push(converter.convert(cells, field.data_type())?);
            if let Some(fault) = converter.first_fault.filter(|_| !self.format.options.ignores_errors) {
                let (name, function) = (field.name(), self.format.function());
                let advice = format!("give {function} types => {{'{name}': 'VARCHAR'}}, or ignore_errors => true");
                return Err(self.error_at(converter.misfits[0], format!("column '{name}': {fault}; {advice}")));
            }
            for cell in converter.misfits {
                is_good.set_bit(starts.partition_point(|start| *start <= cell.as_ptr().addr()) - 1, false);
            }
        }
        arrays.truncate(self.wanted);
        let is_good = BooleanArray::from(is_good.finish());
        if is_good.false_count() > 0 {
            self.skipped_rows += is_good.false_count();
            arrays = arrays.iter().map(|values| filter(values, &is_good)).collect::<Result<_, _>>()?;
        }
        Ok(Some((arrays, is_good.true_count())))
    }

    /// The `place` is a part of the chunk's text.
    fn error_at(&self, place: &str, cause: String) -> Error {
        self.chunk.locate(place.as_ptr().addr() - self.chunk.text.as_ptr().addr(), bad_data(cause))
    }

    fn split(&mut self, most_rows: usize) -> Result<Cells<'a>> {
        let columns = self.read.iter().map(|_| Vec::with_capacity(most_rows)).collect();
        let mut cells = Cells { columns, starts: Vec::with_capacity(most_rows) };
        for first in (0..most_rows).step_by(CHECKPOINT_ROWS) {
            checkpoint::check()?;
            let count = CHECKPOINT_ROWS.min(most_rows - first);
            let faults = match &mut self.rows {
                ChunkRows::Csv(rows) => cells.add(rows, count),
                ChunkRows::Json(rows) => cells.add(rows, count),
            };
            self.skipped_rows += faults.len();
            let Some((start, fault)) = faults.first().filter(|_| !self.format.options.ignores_errors) else { continue };
            let function = self.format.function();
            let cause = match fault {
                Fault::Malformed(cause) => format!("{cause}; give {function} ignore_errors => true to skip such rows"),
                Fault::NewKey(key) => {
                    format!("the key '{key}' is new; give {function} types => {{'{key}': 'VARCHAR'}}")
                }
            };
            return Err(self.error_at(start, cause));
        }
        Ok(cells)
    }
}

impl<'a> Cells<'a> {
    /// Takes up to `count` rows. Returns those that it has left out, each with its start.
    fn add(&mut self, rows: &mut impl RowSource<'a>, count: usize) -> Vec<(&'a str, Fault)> {
        let Self { columns, starts } = self;
        columns.iter_mut().for_each(|column| column.resize(starts.len() + count, ""));
        let mut faults = Vec::new();
        for _ in 0..count {
            let row = starts.len();
            match rows.next(|cell, text| columns[cell][row] = text) {
                None => break,
                Some((start, Ok(()))) => starts.push(start.as_ptr().addr()),
                Some((start, Err(fault))) => {
                    columns.iter_mut().for_each(|column| column[row] = "");
                    faults.push((start, fault));
                }
            }
        }
        columns.iter_mut().for_each(|column| column.truncate(starts.len()));
        faults
    }
}

impl TextFormat {
    fn function(&self) -> &'static str {
        if self.syntax == Syntax::Csv { "read_csv" } else { "read_json" }
    }
}
