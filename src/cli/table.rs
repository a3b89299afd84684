//! Draws a result as a table of text, which at a terminal fits its width.
//!
//! Long text wraps within its column. Where the columns do not fit even so, each row becomes a list of names and
//! values. No value is ever cut.

use std::io::{IsTerminal, Write, stdout};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width};
use terminal_size::terminal_size_of;

use super::output::StandardOutput;
use alula_core::error::{Error, Result};
use alula_core::format::write::ValueTexts;
use alula_core::text::printable;

/// In the order of `comfy_table::TableComponent`.
const BORDERS: &str = "||--+-++|    ++++++";
/// Between two columns: a line, with a blank on each side.
const GAP: u16 = 3;
/// Text in a narrower column is too hard to read.
const LEAST_TEXT_WIDTH: u16 = 16;
/// A table's columns are as wide as their widest value, so this many rows are held and drawn together.
const TABLE_PAGE_ROWS: usize = 10_000;
/// The statement, the count of rows and the next prompt.
const LINES_AROUND_TABLE: usize = 3;
/// So many are shown even if they overflow the screen, since a plan is a few rows of many lines.
const LEAST_SHOWN_ROWS: usize = 5;

/// How the shell's user wants tables.
#[derive(Clone, Copy, Debug, Default)]
pub struct TableStyle {
    pub rows: ShownRows,
    /// Each row is a list of names and values.
    pub is_expanded: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ShownRows {
    #[default]
    All,
    Screenful,
    AtMost(usize),
}

pub struct TablePrinter {
    page: Page,
    style: TableStyle,
    drawn_rows: usize,
}

impl TablePrinter {
    pub fn new(schema: &Schema, style: TableStyle) -> Self {
        Self { page: Page::new(schema), style, drawn_rows: 0 }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let wanted = match self.style.rows {
            ShownRows::All => usize::MAX,
            ShownRows::Screenful if self.drawn_rows > 0 => 0,
            ShownRows::Screenful => Screen::of_output().map_or(usize::MAX, |screen| usize::from(screen.height)),
            ShownRows::AtMost(rows) => rows.saturating_sub(self.drawn_rows),
        };
        let room = wanted.saturating_sub(self.page.rows.len());
        self.page.add(&batch.slice(0, room.min(batch.num_rows())))?;
        let held = self.page.rows.len();
        if held > 0 && held >= wanted.min(TABLE_PAGE_ROWS) { self.draw() } else { Ok(()) }
    }

    fn draw(&mut self) -> Result<()> {
        let Self { page, style, drawn_rows } = self;
        let screen = Screen::of_output();
        let width = screen.map(|screen| screen.width);
        let mut text = page.render(width, style.is_expanded);
        if let Some(screen) = screen.filter(|_| style.rows == ShownRows::Screenful) {
            let room = usize::from(screen.height).saturating_sub(LINES_AROUND_TABLE);
            while text.lines().count() > room && page.rows.len() > LEAST_SHOWN_ROWS {
                page.rows.truncate((page.rows.len() * room / text.lines().count()).max(LEAST_SHOWN_ROWS));
                text = page.render(width, style.is_expanded);
            }
        }
        *drawn_rows += std::mem::take(&mut page.rows).len();
        writeln!(StandardOutput, "{text}").map_err(|error| Error::invalid(error.to_string()))
    }

    /// Returns how many rows it has drawn.
    pub fn finish(mut self) -> Result<usize> {
        if self.drawn_rows == 0 || !self.page.rows.is_empty() {
            self.draw()?;
        }
        Ok(self.drawn_rows)
    }
}

#[derive(Clone, Copy)]
struct Screen {
    width: u16,
    height: u16,
}

impl Screen {
    /// `None` unless standard output is a terminal that knows its size.
    fn of_output() -> Option<Self> {
        let (width, height) = terminal_size_of(Some(stdout()).filter(IsTerminal::is_terminal)?)?;
        Some(Self { width: width.0, height: height.0 })
    }
}

/// Rows as text.
struct Page {
    names: Vec<String>,
    /// A number or a time would be misread if it were wrapped.
    is_unbreakable: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Page {
    fn new(schema: &Schema) -> Self {
        let names = schema.fields().iter().map(|field| printable(field.name())).collect();
        let is_unbreakable = schema.fields().iter().map(|field| field.data_type().is_primitive()).collect();
        Self { names, is_unbreakable, rows: Vec::new() }
    }

    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().map(|column| ValueTexts::new(column)).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let cell = |texts: &ValueTexts| Ok(printable(texts.get(row)?.as_deref().unwrap_or("NULL")));
            self.rows.push(columns.iter().map(cell).collect::<Result<_>>()?);
        }
        Ok(())
    }

    /// Without a `width`, each column is as wide as its widest value.
    fn render(&self, width: Option<u16>, is_expanded: bool) -> String {
        let mut table = Table::new();
        table.load_preset(BORDERS).set_header(&self.names).add_rows(&self.rows);
        let Some(width) = width else { return table.to_string() };
        let least_widths: Vec<_> = (table.column_max_content_widths().into_iter().zip(&self.is_unbreakable))
            .map(|(widest, is_unbreakable)| if *is_unbreakable { widest } else { widest.min(LEAST_TEXT_WIDTH) })
            .collect();
        let needed = least_widths.iter().map(|least| usize::from(least.saturating_add(GAP))).sum::<usize>() + 1;
        if is_expanded || needed > usize::from(width) {
            return self.render_expanded(width);
        }
        // A constraint counts the blanks at both sides.
        let bounds = least_widths.into_iter().map(|least| ColumnConstraint::LowerBoundary(Width::Fixed(least + 2)));
        table.set_constraints(bounds).set_content_arrangement(ContentArrangement::Dynamic).set_width(width).to_string()
    }

    fn render_expanded(&self, width: u16) -> String {
        let record = |values: &[String]| {
            let mut table = Table::new();
            table.load_preset(BORDERS).set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
            table.add_rows(self.names.iter().zip(values).map(|(name, value)| [name, value])).to_string()
        };
        if self.rows.is_empty() {
            return record(&vec![String::new(); self.names.len()]);
        }
        Vec::from_iter(self.rows.iter().map(|values| record(values))).join("\n")
    }
}
