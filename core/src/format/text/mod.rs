//! Reads CSV and JSON files.
//!
//! `stream` turns a file's bytes into UTF-8, and `chunks` cuts that between records, so that all threads can parse one
//! file. `csv` and `json` split any text into cells, `csv_index` does that faster for the usual kind of CSV, and
//! `rows` picks the cells that are read. `values` reads a cell, `convert` makes arrays of cells, and `parser` makes batches.
//!
//! Before a query is planned, `sniff` finds a CSV file's delimiter and header, and `infer` finds the columns' types.

mod chunks;
mod convert;
mod csv;
mod csv_index;
mod infer;
mod json;
mod parser;
mod rows;
mod sniff;
mod stream;
mod values;

use arrow::datatypes::{Schema, SchemaRef};

pub use chunks::{Chunk, Chunks};
pub use infer::Inference;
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
    /// For each column. `01234` may be a number of a given type, and a given struct may leave out keys.
    are_types_given: Vec<bool>,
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
        let (options, columns) = (given(message.options)?, schema_of(&message.columns)?);
        Ok(Self {
            are_types_given: are_types_given(&columns, &options, is_declared)?,
            syntax: if message.is_json { Syntax::Json } else { Syntax::Csv },
            options,
            columns,
            is_declared,
            wants_all,
            conventions: Conventions { has_decimal_comma, is_month_first },
        })
    }
}

fn are_types_given(columns: &Schema, options: &TextOptions, is_declared: bool) -> Result<Vec<bool>> {
    let types = options.types.as_deref().map(schema_of).transpose()?;
    let is_named = |name: &str| types.as_ref().is_some_and(|types| types.column_with_name(name).is_some());
    Ok(columns.fields().iter().map(|column| is_declared || is_named(column.name())).collect())
}

fn bad_data(cause: impl Into<String>) -> Error {
    ErrorKind::BadData.because(cause)
}
