//! Turns a result into the bytes of a response: JSON lines, CSV, an Arrow stream or a Parquet file.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::{EncodedData, IpcWriteContext, IpcWriteOptions, write_message};
use arrow_flight::FlightData;
use bytes::Bytes;

use crate::protocol::flight::{Messages, Wire, convert, schema_message};
use alula_core::batch::batch_bytes;
use alula_core::error::{Error, Result};
use alula_core::format::write::{
    Codec, CsvStyle, FileAssembler, FileEncoding, ParquetEncoding, TextEncoding, parquet_column,
};
use alula_core::runtime::checkpoint;

const ROW_GROUP_ROWS: usize = 1 << 17;
const ROW_GROUP_BYTES: usize = 16 << 20;
/// In an Arrow stream, this and the length of its header come before each message.
const CONTINUATION: [u8; 4] = [0xff; 4];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ResultFormat {
    JsonLines,
    Csv { escapes_formulas: bool },
    Arrow,
    Parquet,
}

impl ResultFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::JsonLines => "application/x-ndjson",
            Self::Csv { .. } => "text/csv; charset=utf-8",
            Self::Arrow => "application/vnd.apache.arrow.stream",
            Self::Parquet => "application/vnd.apache.parquet",
        }
    }

    /// The last bytes of a result that has failed. They give the reason, and the format's readers refuse them, in case
    /// a proxy or a pipe hides that the response broke off.
    pub fn broken_end(self, error: &Error) -> Bytes {
        let line = format!("error: {}\n", error.message.replace(['\r', '\n'], " "));
        match self {
            Self::JsonLines | Self::Parquet => line.into(),
            // A quote that is never closed.
            Self::Csv { .. } => format!("\"{}", line.replace('"', "'")).into(),
            // A header that is cut short.
            Self::Arrow => [&CONTINUATION, &(2 * line.len() as u32).to_le_bytes(), line.as_bytes()].concat().into(),
        }
    }
}

pub(super) struct ResultEncoder {
    pub format: ResultFormat,
    /// What the batches are cast to.
    schema: SchemaRef,
    state: Encoding,
}

enum Encoding {
    Arrow { context: IpcWriteContext, has_schema: bool },
    File { encoding: Arc<FileEncoding>, file: FileAssembler, held: Vec<RecordBatch>, rows: usize, bytes: usize },
}

impl ResultEncoder {
    /// Fails if the format cannot hold the columns.
    pub fn new(format: ResultFormat, planned: &Schema) -> Result<Self> {
        let mut schema = Wire::Arrow.schema(planned);
        let text = |csv| FileEncoding::Text(TextEncoding { schema: Arc::clone(&schema), csv, codec: Codec::None });
        let encoding = match format {
            ResultFormat::Arrow => {
                let state = Encoding::Arrow { context: IpcWriteContext::default(), has_schema: false };
                return Ok(Self { format, schema, state });
            }
            ResultFormat::JsonLines => text(None),
            ResultFormat::Csv { escapes_formulas } => {
                text(Some(CsvStyle { delimiter: b',', has_header: true, escapes_formulas }))
            }
            ResultFormat::Parquet => {
                let fields = schema.fields().iter().map(|field| parquet_column(field));
                schema = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
                FileEncoding::Parquet(ParquetEncoding::standalone(Arc::clone(&schema), Codec::Zstd)?)
            }
        };
        let file = encoding.start_file()?;
        let state = Encoding::File { encoding: Arc::new(encoding), file, held: Vec::new(), rows: 0, bytes: 0 };
        Ok(Self { format, schema, state })
    }

    /// Gives no bytes while it gathers a row group.
    pub async fn encode(&mut self, batch: RecordBatch) -> Result<Bytes> {
        match &mut self.state {
            Encoding::Arrow { context, has_schema } => {
                let mut stream = Vec::new();
                if !std::mem::replace(has_schema, true) {
                    append_message(schema_message(&self.schema, Wire::Arrow), &mut stream)?;
                }
                let mut messages = Messages::new(batch, &self.schema);
                while let Some(message) = messages.next(context)? {
                    append_message(message, &mut stream)?;
                    checkpoint::pass().await;
                }
                Ok(stream.into())
            }
            Encoding::File { encoding, file, held, rows, bytes } => {
                let batch = convert(&batch, &self.schema)?;
                *rows += batch.num_rows();
                *bytes += batch_bytes(&batch);
                held.push(batch);
                if self.format == ResultFormat::Parquet && *rows < ROW_GROUP_ROWS && *bytes < ROW_GROUP_BYTES {
                    return Ok(Bytes::new());
                }
                (*rows, *bytes) = (0, 0);
                file.append(Arc::clone(encoding).encode(std::mem::take(held)).await?)
            }
        }
    }

    /// The last bytes.
    pub async fn finish(self) -> Result<Bytes> {
        let mut end = Vec::new();
        match self.state {
            Encoding::Arrow { has_schema, .. } => {
                if !has_schema {
                    append_message(schema_message(&self.schema, Wire::Arrow), &mut end)?;
                }
                end.extend(CONTINUATION.into_iter().chain(0u32.to_le_bytes()));
            }
            Encoding::File { encoding, mut file, held, rows, .. } => {
                if rows > 0 {
                    end.extend_from_slice(&file.append(encoding.encode(held).await?)?);
                }
                end.extend_from_slice(&file.finish()?.0);
            }
        }
        Ok(end.into())
    }
}

fn append_message(message: FlightData, stream: &mut Vec<u8>) -> Result<()> {
    let encoded = EncodedData { ipc_message: message.data_header.into(), arrow_data: message.data_body.into() };
    write_message(stream, encoded, &IpcWriteOptions::default())?;
    Ok(())
}
