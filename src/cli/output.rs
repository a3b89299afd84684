//! The formats in which `alula sql` writes a result.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use arrow::json::writer::JsonArray;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::table::{TablePrinter, TableStyle};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Out = BufWriter<StandardOutput>;

static HAS_LOST_READER: AtomicBool = AtomicBool::new(false);

/// Notes when its reader has left. The writers of the formats keep only the text of that error.
pub struct StandardOutput;

impl StandardOutput {
    /// Whether whoever reads our output, such as `head`, has had enough.
    pub fn has_lost_reader() -> bool {
        HAS_LOST_READER.load(Relaxed)
    }

    fn note(error: &io::Error) {
        HAS_LOST_READER.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Relaxed);
    }
}

impl Write for StandardOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect_err(Self::note)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(Self::note)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    Table,
    Csv,
    Json,
    Parquet,
}

pub enum Printer {
    Table(TablePrinter),
    Csv { writer: Box<arrow::csv::Writer<Out>>, schema: SchemaRef, verbatim: bool },
    Json(Box<arrow::json::Writer<Out, JsonArray>>),
    Parquet(Box<ArrowWriter<Out>>),
}

impl Printer {
    pub fn start(format: OutputFormat, verbatim: bool, style: TableStyle, schema: SchemaRef) -> Result<Self> {
        let out = BufWriter::new(StandardOutput);
        Ok(match format {
            OutputFormat::Table => Self::Table(TablePrinter::new(&schema, style)),
            OutputFormat::Csv => Self::Csv { writer: Box::new(arrow::csv::Writer::new(out)), schema, verbatim },
            OutputFormat::Json => {
                Self::Json(Box::new(arrow::json::WriterBuilder::new().with_explicit_nulls(true).build(out)))
            }
            OutputFormat::Parquet => {
                let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Self::Parquet(Box::new(ArrowWriter::try_new(out, schema, Some(properties))?))
            }
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Table(table) => table.write(batch)?,
            Self::Csv { writer, verbatim, .. } => {
                writer.write(&as_text(batch, if *verbatim { |text| text.into() } else { inert })?)?;
            }
            Self::Json(writer) => writer.write(batch)?,
            Self::Parquet(writer) => writer.write(batch)?,
        }
        Ok(())
    }

    /// Returns how many rows a table shows. The other formats have all.
    pub fn finish(mut self) -> Result<Option<usize>> {
        if let Self::Csv { schema, .. } = &self {
            // Gives an empty result its header.
            self.write(&RecordBatch::new_empty(Arc::clone(schema)))?;
        }
        let mut out = match self {
            Self::Table(table) => return Ok(Some(table.finish()?)),
            Self::Csv { writer, .. } => writer.into_inner(),
            Self::Json(mut writer) => {
                writer.finish()?;
                writeln!(writer.get_mut())?;
                writer.into_inner()
            }
            Self::Parquet(writer) => writer.into_inner()?,
        };
        out.flush()?;
        Ok(None)
    }
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text.
fn inert(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// Formats every value, and passes names and users' text through `guard`.
fn as_text(batch: &RecordBatch, guard: fn(&str) -> Cow<'_, str>) -> Result<RecordBatch> {
    let options = FormatOptions::new();
    let format = |column: &ArrayRef| -> Result<ArrayRef> {
        let formatter = ArrayFormatter::try_new(column, &options)?;
        let may_hold_text = !column.data_type().is_primitive();
        let cell = |row| {
            let text = formatter.value(row).try_to_string()?;
            Ok(Some(if may_hold_text { guard(&text).into_owned() } else { text }))
        };
        Ok(Arc::new((0..column.len()).map(cell).collect::<Result<StringArray>>()?))
    };
    let names = batch.schema_ref().fields().iter().map(|field| Field::new(guard(field.name()), DataType::Utf8, false));
    let columns = batch.columns().iter().map(format).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(Arc::new(Schema::new(names.collect::<Fields>())), columns)?)
}
