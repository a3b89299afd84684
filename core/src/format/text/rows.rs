//! Gives the rows of a chunk one by one, each as the cells of the columns that are read.

use super::chunks::{Chunk, Records};
use super::convert::Keys;
use super::csv_index::{FieldIndex, Irregular};
use super::json::{self, JsonRecords};
use super::sniff::Layout;
use super::{TextFormat, bad_data, csv};
use crate::error::Result;
use crate::kernels::json_scan::{Scanner, Target};
use crate::text::abridge;

pub(super) enum Fault {
    /// `ignore_errors` skips such a row.
    Malformed(String),
    NewKey(String),
}

pub(super) trait RowSource<'a> {
    /// Calls `set` for the cells that the next row has. Returns a text that starts where that does, and its fault.
    fn next(&mut self, set: impl FnMut(usize, &'a str)) -> Option<(&'a str, Result<(), Fault>)>;
}

pub(super) enum ChunkRows<'a> {
    Csv(CsvRows<'a>),
    Json(JsonRows<'a>),
}

impl<'a> ChunkRows<'a> {
    /// `read` are distinct positions among the format's columns.
    pub fn new(chunk: &'a Chunk, format: &'a TextFormat, read: &[usize]) -> Result<Self> {
        let text = &chunk.as_text()?[chunk.start..];
        let Records::Csv(layout) = &chunk.records else {
            let mut targets = vec![Target::Unread; format.columns.fields().len()];
            read.iter().enumerate().for_each(|(cell, column)| targets[*column] = Target::Cell(cell));
            return Ok(Self::Json(JsonRows {
                text,
                records: JsonRecords::of(chunk, text),
                scanner: Scanner::default(),
                keys: Keys::new(format.columns.fields()),
                targets,
                refuses_new_keys: format.wants_all && !format.is_declared && !format.options.ignores_errors,
            }));
        };
        let positions = positions_in(layout, format).map_err(|error| error.about(chunk.file.url()))?;
        let splitter = if layout.delimiter.takes_spaces {
            Splitter::RowByRow(csv::Rows::new(text, layout.delimiter))
        } else {
            Splitter::Indexed(FieldIndex::default())
        };
        let positions =
            read.iter().enumerate().filter_map(|(cell, column)| Some((cell, positions[*column]?))).collect();
        Ok(Self::Csv(CsvRows { text, layout, splitter, positions, fields: Vec::new() }))
    }
}

pub(super) struct CsvRows<'a> {
    text: &'a str,
    layout: &'a Layout,
    splitter: Splitter<'a>,
    /// Each cell that the file has, with its position among the fields.
    positions: Vec<(usize, usize)>,
    /// All those of one row.
    fields: Vec<&'a str>,
}

enum Splitter<'a> {
    Indexed(FieldIndex),
    RowByRow(csv::Rows<'a>),
}

impl<'a> RowSource<'a> for CsvRows<'a> {
    #[inline(always)]
    fn next(&mut self, mut set: impl FnMut(usize, &'a str)) -> Option<(&'a str, Result<(), Fault>)> {
        let Self { text, layout, fields, .. } = self;
        let text: &'a str = text;
        let width = layout.names.len();
        let outcome = loop {
            let index = match &mut self.splitter {
                Splitter::Indexed(index) => index,
                Splitter::RowByRow(rows) => break rows.next(fields)?.map_err(str::to_owned),
            };
            let line = match index.next_line(text, layout.delimiter.byte) {
                Ok(line) => line?,
                Err(Irregular(start)) => {
                    self.splitter = Splitter::RowByRow(csv::Rows::new(&text[start..], layout.delimiter));
                    continue;
                }
            };
            let field = |field: usize| &text[index.span(field..field + 1)];
            let whole = &text[index.span(line.clone())];
            let is_filled = |byte: u8| byte > b'"' && byte != layout.delimiter.byte;
            if !whole.bytes().any(is_filled) && line.clone().map(field).all(csv::is_blank) {
                continue;
            }
            if line.len() != width {
                fields.clear();
                fields.extend(line.map(field));
                break Ok(());
            }
            for &(cell, position) in self.positions.iter().filter(|(_, position)| *position < width) {
                set(cell, field(line.start + position));
            }
            return Some((whole, Ok(())));
        };
        for &(cell, position) in &self.positions {
            set(cell, fields.get(position).copied().unwrap_or_default());
        }
        // A delimiter at the end of a line is no field.
        let fits = fields.len() == width
            || (fields.len() > width && csv::filled_width(fields) <= width)
            || (fields.len() < width && layout.has_header && fields.len() >= layout.named_width());
        let outcome = match outcome {
            Ok(()) if !fits => Err(format!("the row has {} fields, and the first has {width}", fields.len())),
            outcome => outcome,
        };
        Some((fields[0], outcome.map_err(Fault::Malformed)))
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

pub(super) struct JsonRows<'a> {
    text: &'a str,
    records: JsonRecords<'a>,
    scanner: Scanner,
    keys: Keys<'a>,
    /// For each of the format's columns.
    targets: Vec<Target>,
    refuses_new_keys: bool,
}

impl<'a> RowSource<'a> for JsonRows<'a> {
    #[inline(always)]
    fn next(&mut self, mut set: impl FnMut(usize, &'a str)) -> Option<(&'a str, Result<(), Fault>)> {
        let record = self.records.next()?;
        let mut target_of = |key: &str| match self.keys.position(key) {
            Some(column) => Some(self.targets[column]),
            None if self.refuses_new_keys => None,
            None => Some(Target::Unread),
        };
        let from_record = &self.text[record.as_ptr().addr() - self.text.as_ptr().addr()..];
        let set_span = |cell, span: std::ops::Range<usize>| set(cell, json::cell_of(&from_record[span]));
        if self.scanner.split(from_record, record.len(), set_span, &mut target_of).is_some() {
            return Some((record, Ok(())));
        }
        let mut fault = None;
        let outcome = json::each_entry(record, |key, value| match target_of(key) {
            Some(Target::Cell(cell)) => set(cell, value),
            None if !value.is_empty() => fault = Some(Fault::NewKey(abridge(key, 60))),
            _ => {}
        });
        let fault = outcome.err().map(|error| Fault::Malformed(json::fault(&error))).or(fault);
        Some((record, fault.map_or(Ok(()), Err)))
    }
}
