//! Turns one chunk into batches. A bad row is an error that names its line, unless the table skips such rows.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::filter;
use memchr::memchr2;

use super::chunks::{Chunk, Records};
use super::convert::{Converter, Keys};
use super::sniff::Layout;
use super::{Syntax, TextFormat, bad_data, csv, json};
use crate::error::{Error, Result};
use crate::messages::schema_of;
use crate::runtime::checkpoint;
use crate::text::abridge;

/// A batch has at most so many cells, which bounds its memory if rows are wide and mostly NULL.
const MOST_CELLS: usize = 1 << 18;
const CHECKPOINT_ROWS: usize = 256;

/// The records of a chunk of JSON.
pub(super) struct JsonRecords<'a> {
    text: &'a str,
    position: usize,
    /// Unless they are lines.
    ends: Option<std::slice::Iter<'a, usize>>,
}

impl<'a> JsonRecords<'a> {
    pub fn of(chunk: &'a Chunk, text: &'a str) -> Self {
        let ends = if let Records::JsonValues(ends) = &chunk.records { Some(ends.iter()) } else { None };
        Self { text, position: 0, ends }
    }
}

impl<'a> Iterator for JsonRecords<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        while self.position < self.text.len() {
            let rest = &self.text.as_bytes()[self.position..];
            let end = match &mut self.ends {
                Some(ends) => *ends.next()?,
                None => self.position + memchr2(b'\n', b'\r', rest).map_or(rest.len(), |found| found + 1),
            };
            let record = self.text[std::mem::replace(&mut self.position, end)..end].trim_ascii();
            if !record.is_empty() {
                return Some(record);
            }
        }
        None
    }
}

/// Without the library's line number, which counts from the record.
pub(super) fn json_fault(error: &serde_json::Error) -> String {
    match error.classify() {
        serde_json::error::Category::Data => "a record is no JSON object".to_owned(),
        serde_json::error::Category::Eof => "a record's JSON is cut short".to_owned(),
        _ => format!("a record is not valid JSON, at its character {}", error.column()),
    }
}

enum Source<'a> {
    /// With each column's position among the fields, if the file has it.
    Csv(csv::Rows<'a>, &'a Layout, Vec<Option<usize>>),
    Json(JsonRecords<'a>, Keys<'a>),
}

pub struct ChunkParser<'a> {
    chunk: &'a Chunk,
    format: &'a TextFormat,
    source: Source<'a>,
    /// The format's columns that are converted. The wanted ones come first.
    read: Vec<usize>,
    wanted: usize,
    /// For each of those, whether its type was given.
    are_given: Vec<bool>,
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
        let text = &chunk.as_text()?[chunk.start..];
        let fields = format.columns.fields();
        let source = match &chunk.records {
            Records::Csv(layout) => Source::Csv(
                csv::Rows::new(text, layout.delimiter),
                layout,
                positions_in(layout, format).map_err(|error| error.about(chunk.file.url()))?,
            ),
            _ => Source::Json(JsonRecords::of(chunk, text), Keys::new(fields)),
        };
        // Which rows are skipped must not depend on the columns that a query reads.
        let others = (0..fields.len()).filter(|column| format.options.ignores_errors && !wanted.contains(column));
        let read: Vec<_> = wanted.iter().copied().chain(others).collect();
        let types = format.options.types.as_deref().map(schema_of).transpose()?;
        let is_given = |column: &usize| {
            format.is_declared || types.as_ref().is_some_and(|types| types.index_of(fields[*column].name()).is_ok())
        };
        let are_given = read.iter().map(is_given).collect();
        Ok(Self { chunk, format, source, read, wanted: wanted.len(), are_given, skipped_rows: 0 })
    }

    /// The wanted columns of the next rows, and their number, which may be zero.
    pub fn next(&mut self, most_rows: usize) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let most_rows = most_rows.min(MOST_CELLS / self.read.len().max(1)).max(1);
        let skipped_before = self.skipped_rows;
        let Cells { columns, starts } = self.split(most_rows)?;
        if starts.is_empty() && self.skipped_rows == skipped_before {
            return Ok(None);
        }
        let mut is_good = vec![true; starts.len()];
        let mut arrays = Vec::new();
        for ((column, is_given), cells) in self.read.iter().zip(&self.are_given).zip(&columns) {
            let field = self.format.columns.field(*column);
            let mut converter = Converter::new(self.format, *is_given);
            arrays.push(converter.convert(cells, field.data_type())?);
            if let Some(fault) = converter.first_fault.filter(|_| !self.format.options.ignores_errors) {
                let (name, function) = (field.name(), self.format.function());
                let advice = format!("give {function} types => {{'{name}': 'VARCHAR'}}, or ignore_errors => true");
                return Err(self.error_at(converter.misfits[0], format!("column '{name}': {fault}; {advice}")));
            }
            for cell in converter.misfits {
                is_good[starts.partition_point(|start| *start <= cell.as_ptr().addr()) - 1] = false;
            }
        }
        arrays.truncate(self.wanted);
        let is_good = BooleanArray::from(is_good);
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
        let mut row = Vec::new();
        for count in 0..most_rows {
            if count % CHECKPOINT_ROWS == 0 {
                checkpoint::check()?;
            }
            let Some((start, outcome)) = self.next_row(&mut row) else { break };
            match (outcome, &self.source) {
                (Err(_), _) if self.format.options.ignores_errors => self.skipped_rows += 1,
                (Err(fault), _) => return Err(self.error_at(start, fault)),
                (Ok(()), source) => {
                    cells.starts.push(start.as_ptr().addr());
                    for (own, column) in cells.columns.iter_mut().zip(&self.read) {
                        let position =
                            if let Source::Csv(_, _, positions) = source { positions[*column] } else { Some(*column) };
                        own.push(position.and_then(|position| row.get(position).copied()).unwrap_or_default());
                    }
                }
            }
        }
        Ok(cells)
    }

    /// Sets the cells of the next row: for CSV its fields, and for JSON the columns. Returns its start, and its fault.
    #[inline(always)]
    fn next_row(&mut self, row: &mut Vec<&'a str>) -> Option<(&'a str, Result<(), String>)> {
        let format = self.format;
        let skippable =
            |fault: &str| format!("{fault}; give {} ignore_errors => true to skip such rows", format.function());
        match &mut self.source {
            Source::Csv(rows, layout, _) => {
                let outcome = rows.next(row)?.map_err(skippable);
                let width = layout.names.len();
                // A delimiter at the end of a line is no field.
                let fits = row.len() == width
                    || (row.len() > width && csv::filled_width(row) <= width)
                    || (row.len() < width && layout.has_header && row.len() >= layout.named_width());
                if !fits && outcome.is_ok() {
                    let fault = format!("the row has {} fields, and the first has {width}", row.len());
                    return Some((row[0], Err(skippable(&fault))));
                }
                Some((row[0], outcome))
            }
            Source::Json(records, keys) => {
                let record = records.next()?;
                row.clear();
                row.resize(format.columns.fields().len(), "");
                let mut new_key = None;
                let outcome = json::each_entry(record, |key, cell| match keys.position(key) {
                    Some(position) => row[position] = cell,
                    None if format.wants_all && !format.is_declared && !cell.is_empty() => {
                        new_key = Some(abridge(key, 60))
                    }
                    None => {}
                });
                let fault = match (outcome, new_key.filter(|_| !format.options.ignores_errors)) {
                    (Err(error), _) => skippable(&json_fault(&error)),
                    (Ok(()), Some(key)) => {
                        format!("the key '{key}' is new; give read_json types => {{'{key}': 'VARCHAR'}}")
                    }
                    (Ok(()), None) => return Some((record, Ok(()))),
                };
                Some((record, Err(fault)))
            }
        }
    }
}

impl TextFormat {
    fn function(&self) -> &'static str {
        if self.syntax == Syntax::Csv { "read_csv" } else { "read_json" }
    }
}

/// Each of the table's columns among a CSV file's fields.
fn positions_in(layout: &Layout, format: &TextFormat) -> Result<Vec<Option<usize>>> {
    let columns = format.columns.fields();
    if format.is_declared {
        let named = layout.named_width();
        if !layout.names.is_empty() && !(named..=layout.names.len()).contains(&columns.len()) {
            let (fields, columns) = (layout.names.len(), columns.len());
            return Err(bad_data(format!("it has {fields} fields, and the table declares {columns} columns")));
        }
        return Ok((0..columns.len()).map(Some).collect());
    }
    let mut keys = Keys::new(columns);
    let mut positions = vec![None; columns.len()];
    for (position, name) in layout.names.iter().enumerate() {
        match keys.position(name) {
            Some(column) => positions[column] = Some(position),
            None if format.wants_all && !layout.are_unnamed[position] => {
                return Err(bad_data(format!(
                    "it has a column '{name}', unlike the sampled files; name the columns that you want"
                )));
            }
            None => {}
        }
    }
    Ok(positions)
}
