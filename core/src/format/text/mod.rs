//! Reads CSV and JSON files.
//!
//! `stream` turns a file's bytes into UTF-8, and `chunks` cuts that between records, so that all threads can parse one
//! file. `csv` and `json` split a chunk into rows of cells. `values` reads a cell, `convert` makes arrays of cells, and
//! `parser` makes batches.
//!
//! Before a query is planned, `sniff` finds a CSV file's delimiter and header, and `infer` finds the columns' types.

mod chunks;
mod convert;
mod csv;
mod infer;
mod json;
mod parser;
mod sniff;
mod stream;
mod values;

use arrow::datatypes::SchemaRef;

pub use chunks::{Chunk, Chunks};
pub use infer::Findings;
pub use parser::ChunkParser;

use crate::error::{Error, ErrorKind, Result};
use crate::messages::{self, TextOptions, given, schema_bytes, schema_of};
use values::Conventions;

/// Of one line, or one record over several.
const MAX_RECORD_BYTES: usize = 64 << 20;
const MAX_COLUMNS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Csv,
    Json,
}

/// How a table's files are read.
#[derive(Debug)]
pub struct TextFormat {
    pub syntax: Syntax,
    pub options: TextOptions,
    /// The table's columns that the files hold.
    pub columns: SchemaRef,
    /// The table declares them. Those of a CSV file then go by position, and other keys of JSON are left out.
    pub is_declared: bool,
    /// The statement means all columns, so one beyond the sample must not be lost in silence.
    pub wants_all: bool,
    conventions: Conventions,
}

impl TextFormat {
    pub fn to_message(&self) -> Result<messages::TextFormat> {
        Ok(messages::TextFormat {
            is_json: self.syntax == Syntax::Json,
            options: Some(self.options.clone()),
            columns: schema_bytes(&self.columns)?,
            is_declared: self.is_declared,
            wants_all: self.wants_all,
            has_decimal_comma: self.conventions.has_decimal_comma,
            is_month_first: self.conventions.is_month_first,
        })
    }

    pub fn from_message(message: messages::TextFormat) -> Result<Self> {
        let messages::TextFormat { has_decimal_comma, is_month_first, is_declared, wants_all, .. } = message;
        Ok(Self {
            syntax: if message.is_json { Syntax::Json } else { Syntax::Csv },
            options: given(message.options)?,
            columns: schema_of(&message.columns)?,
            is_declared,
            wants_all,
            conventions: Conventions { has_decimal_comma, is_month_first },
        })
    }
}

fn bad_data(cause: impl Into<String>) -> Error {
    ErrorKind::BadData.because(cause)
}
