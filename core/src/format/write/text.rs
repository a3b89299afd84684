//! Encodes rows as CSV or as JSON lines. Each chunk is compressed by itself: gzip and zstd both allow that.

use std::io::Write;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::{Codec, ValueTexts, json};
use crate::batch::slices;
use crate::error::{Error, Result};
use crate::runtime::checkpoint;
use crate::types::plain_type;

/// So many values are written between two checkpoints.
const STEP_VALUES: usize = 8192;
/// A spreadsheet runs a cell that starts with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

#[derive(Clone, Copy, Debug)]
pub struct CsvStyle {
    pub delimiter: u8,
    pub has_header: bool,
    /// Whether a text that a spreadsheet would run gets a `'` before it.
    pub escapes_formulas: bool,
}

pub struct TextEncoding {
    pub schema: SchemaRef,
    /// Absent for JSON.
    pub csv: Option<CsvStyle>,
    /// None, gzip or zstd.
    pub codec: Codec,
}

impl TextEncoding {
    pub(super) fn header(&self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        if let Some(style) = self.csv.filter(|style| style.has_header) {
            let names = self.schema.fields();
            for (column, field) in names.iter().enumerate() {
                style.write_cell(field.name(), true, &mut line);
                line.push(if column + 1 == names.len() { b'\n' } else { style.delimiter });
            }
        }
        self.compressed(line)
    }

    pub(super) async fn encode(&self, batches: Vec<RecordBatch>) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        for batch in batches {
            let mut lines = Vec::new();
            for rows in slices(batch.num_rows(), STEP_VALUES.div_ceil(batch.num_columns())) {
                checkpoint::pass().await;
                let rows = batch.slice(rows.start, rows.len());
                match self.csv {
                    Some(style) => style.write_rows(&rows, &mut lines)?,
                    None => json::write_rows(&rows, &mut lines)?,
                }
            }
            chunk.append(&mut self.compressed(lines)?);
        }
        Ok(chunk)
    }

    fn compressed(&self, text: Vec<u8>) -> Result<Vec<u8>> {
        let compressed = match self.codec {
            Codec::Zstd => zstd::bulk::compress(&text, 1),
            Codec::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(&text).and_then(|()| encoder.finish())
            }
            _ => Ok(text),
        };
        compressed.map_err(|error| Error::internal(error.to_string()))
    }
}

impl CsvStyle {
    /// Arrow's own writer gives an empty text and a NULL alike, and takes no lists or structs.
    fn write_rows(self, rows: &RecordBatch, lines: &mut Vec<u8>) -> Result<()> {
        let mut columns = Vec::new();
        for values in rows.columns() {
            columns.push((ValueTexts::new(values)?, plain_type(values.data_type()).is_string()));
        }
        let mut cell = String::new();
        for row in 0..rows.num_rows() {
            for (column, (texts, is_text)) in columns.iter().enumerate() {
                if !texts.is_null(row) {
                    cell.clear();
                    texts.append(row, &mut cell)?;
                    self.write_cell(&cell, *is_text, lines);
                }
                lines.push(if column + 1 == columns.len() { b'\n' } else { self.delimiter });
            }
        }
        Ok(())
    }

    fn write_cell(self, cell: &str, is_text: bool, line: &mut Vec<u8>) {
        let is_formula = self.escapes_formulas && is_text && cell.trim_start_matches(' ').starts_with(FORMULA_STARTS);
        // A spreadsheet may part cells by any of these, whatever the file's delimiter is.
        let may_part = |byte: u8| self.escapes_formulas && matches!(byte, b',' | b';' | b'\t');
        let is_special = |byte: u8| byte == self.delimiter || matches!(byte, b'"' | b'\n' | b'\r') || may_part(byte);
        if !is_formula && !cell.is_empty() && !cell.bytes().any(is_special) {
            return line.extend_from_slice(cell.as_bytes());
        }
        line.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
        line.extend_from_slice(cell.replace('"', "\"\"").as_bytes());
        line.push(b'"');
    }
}
