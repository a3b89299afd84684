//! Finds a CSV file's delimiter, title and header from its first rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use arrow::datatypes::{DataType, Field};

use super::csv::{Delimiter, Rows, filled_width, is_blank, unquote};
use super::infer::Evidence;
use super::{MAX_COLUMNS, bad_data};
use crate::error::{ErrorKind, Result};
use crate::format::parquet::name_apart;
use crate::messages::TextOptions;

/// Of two that fit alike the earlier wins, since commas are also within numbers and sentences.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
const SNIFFED_ROWS: usize = 100;
const SNIFFED_BYTES: usize = 256 << 10;
const MOST_TITLE_ROWS: usize = 20;

pub(super) struct Layout {
    pub delimiter: Delimiter,
    /// One for each field. A file without a header has `column0` and so on.
    pub names: Vec<String>,
    pub has_header: bool,
    /// For each field, whether the header leaves it blank.
    pub are_unnamed: Vec<bool>,
}

impl Layout {
    /// How many fields there are up to the last that the header names.
    pub fn named_width(&self) -> usize {
        self.are_unnamed.iter().rposition(|is_unnamed| !is_unnamed).map_or(0, |last| last + 1)
    }
}

struct Row<'a> {
    cells: Vec<&'a str>,
    start: usize,
    end: usize,
    is_sound: bool,
}

/// The file as one delimiter would split it.
struct Reading<'a> {
    delimiter: Delimiter,
    /// From the header or the first record on.
    rows: Vec<Row<'a>>,
    /// How many rows are neither those nor as wide as most.
    misfits: usize,
    has_header: bool,
}

/// Also returns where the first record starts. The `head` may end within a row if the file `has_more`.
pub(super) fn sniff(head: &str, options: &TextOptions, has_more: bool) -> Result<(Layout, usize)> {
    let skipped = head.split_inclusive('\n').take(options.skip.unwrap_or(0) as usize).map(str::len).sum();
    let head = &head[skipped..];
    let first_line = head.find(['\n', '\r']).unwrap_or(head.len());
    let sniffed = &head[..head.floor_char_boundary(SNIFFED_BYTES.max(4 * first_line))];
    let is_cut = has_more || sniffed.len() < head.len();
    let read = |byte| {
        let reading = Reading::of(sniffed, Delimiter { byte, takes_spaces: false }, options, is_cut);
        let is_spaced = |row: &Row<'_>| row.cells.len() > 1 && row.cells[1..].iter().all(|cell| cell.starts_with(' '));
        match reading.rows.first().is_some_and(is_spaced) {
            true => Reading::of(sniffed, Delimiter { byte, takes_spaces: true }, options, is_cut),
            false => reading,
        }
    };
    let reading = match options.delimiter {
        Some(delimiter) => read(delimiter as u8),
        None => {
            let fitting = DELIMITERS.into_iter().map(read).filter(|it| it.width() > 1 && it.is_plausible());
            let best = fitting.min_by_key(|reading| (reading.misfits, Reverse(reading.has_header)));
            // One column, whose commas are its own. No text has this byte.
            best.unwrap_or_else(|| read(0))
        }
    };
    if reading.width() > MAX_COLUMNS {
        return Err(ErrorKind::Exhausted.because(format!("it has more columns than the limit of {MAX_COLUMNS}")));
    }
    let Some(first) = reading.rows.first() else {
        let layout =
            Layout { delimiter: reading.delimiter, names: Vec::new(), has_header: false, are_unnamed: Vec::new() };
        return if is_cut { Err(bad_data("its first row does not end within 1 MiB")) } else { Ok((layout, skipped)) };
    };
    let given = |cell: &&str| if reading.has_header { unquote(cell).trim().to_owned() } else { String::new() };
    let given: Vec<_> = first.cells.iter().map(given).collect();
    let are_unnamed = given.iter().map(String::is_empty).collect();
    let layout = Layout {
        delimiter: reading.delimiter,
        names: distinct_names(given),
        has_header: reading.has_header,
        are_unnamed,
    };
    Ok((layout, skipped + if reading.has_header { first.end } else { first.start }))
}

fn distinct_names(given: Vec<String>) -> Vec<String> {
    let field = |(position, name): (usize, String)| {
        let name = if name.is_empty() { format!("column{position}") } else { name };
        Field::new(name, DataType::Null, true)
    };
    let fields = name_apart(given.into_iter().enumerate().map(field).collect());
    fields.into_iter().map(|field| field.name().clone()).collect()
}

impl<'a> Reading<'a> {
    fn of(text: &'a str, delimiter: Delimiter, options: &TextOptions, is_cut: bool) -> Self {
        let mut reader = Rows::new(text, delimiter);
        let mut rows = Vec::new();
        while rows.len() < SNIFFED_ROWS {
            let (start, mut cells) = (reader.position, Vec::new());
            let Some(outcome) = reader.next(&mut cells) else { break };
            if reader.position < text.len() || !is_cut {
                rows.push(Row { cells, start, end: reader.position, is_sound: outcome.is_ok() });
            }
        }
        let mut widths = BTreeMap::<usize, usize>::new();
        rows.iter().for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
        let width = widths.into_iter().max_by_key(|(_, count)| *count).map_or(0, |(width, _)| width);
        let title_rows = if options.skip.is_some() { 0 } else { title_rows(&rows, width, options) };
        let rows = rows.split_off(title_rows);
        let width = rows.first().map_or(0, |row| row.cells.len());
        let misfits = title_rows + rows.iter().filter(|row| !row.is_sound || row.cells.len() != width).count();
        Self { delimiter, has_header: options.header.unwrap_or_else(|| has_header(&rows, options)), rows, misfits }
    }

    fn width(&self) -> usize {
        self.rows.first().map_or(0, |row| row.cells.len())
    }

    /// Some record is split as the first row is, if there is any.
    fn is_plausible(&self) -> bool {
        self.rows.len() == 1 || self.rows[1..].iter().any(|row| row.cells.len() > 1)
    }
}

/// How many rows come before a header of the usual `width`. A spreadsheet pads a title to that width.
fn title_rows(rows: &[Row<'_>], width: usize, options: &TextOptions) -> usize {
    let filled = |row: &Row<'_>| filled_width(&row.cells);
    let is_title = |row: &&Row<'_>| filled(row) == 1 || (filled(row) == 2 && width > 3);
    let count = rows.iter().take(MOST_TITLE_ROWS).take_while(is_title).count();
    let rest = &rows[count..];
    // Records must follow, or the one record of a short file would be taken for its header.
    let is_header = rest.len() > 1 && rest[0].cells.len() == width && has_header(rest, options);
    if is_header && options.header != Some(false) { count } else { 0 }
}

/// The first row is a header unless it fits the types of the others. If those are all text, nothing says otherwise.
fn has_header(rows: &[Row<'_>], options: &TextOptions) -> bool {
    let Some((first, others)) = rows.split_first() else { return false };
    let mut is_any_typed = false;
    for (position, name) in first.cells.iter().enumerate().filter(|(_, name)| !is_blank(name)) {
        let mut column = Evidence::default();
        let cells = others.iter().filter_map(|row| row.cells.get(position));
        cells.for_each(|cell| column.add_csv(cell, options));
        let was_typed = column.is_typed();
        column.add_csv(name, options);
        if was_typed && !column.is_typed() {
            return true;
        }
        is_any_typed |= column.is_typed();
    }
    !is_any_typed
}
