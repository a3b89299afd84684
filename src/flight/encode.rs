//! From record batches to Flight messages. `arrow-flight`'s encoder would change types and drop empty batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;

use super::wire;
use crate::error::Result;

/// Well under the 16 MiB that ADBC accepts, and under gRPC's usual 4 MiB too.
const MESSAGE_BYTES: usize = 2 << 20;

/// A schema as `FlightInfo` and prepared statements carry it.
pub(super) fn schema_bytes(schema: &Schema) -> Result<Bytes> {
    Ok(IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0)
}

pub(super) fn schema_message(schema: &Schema) -> FlightData {
    SchemaAsIpc::new(schema, &IpcWriteOptions::default()).into()
}

/// The batch must have no dictionaries, as no wire type does.
pub(super) fn batch_message(batch: &RecordBatch) -> Result<FlightData> {
    let (mut dictionaries, mut context) = (DictionaryTracker::new(false), IpcWriteContext::default());
    let encoded =
        IpcDataGenerator::default().encode(batch, &mut dictionaries, &IpcWriteOptions::default(), &mut context);
    Ok(encoded?.1.into())
}

/// One batch's messages, each made when it is asked for. Rows are halved until they fit, however unequal they are.
pub(super) struct Messages {
    schema: SchemaRef,
    /// The next rows are last.
    pending: Vec<RecordBatch>,
}

impl Messages {
    pub fn new(batch: RecordBatch, wire_schema: &SchemaRef) -> Self {
        Self { schema: Arc::clone(wire_schema), pending: Vec::from_iter((batch.num_rows() > 0).then_some(batch)) }
    }

    pub fn next(&mut self) -> Result<Option<FlightData>> {
        while let Some(batch) = self.pending.pop() {
            let rows = batch.num_rows();
            if rows == 1 || batch.columns().iter().map(|column| wire::size(column)).sum::<usize>() <= MESSAGE_BYTES {
                let message = batch_message(&wire::convert(&batch, &self.schema)?)?;
                if rows == 1 || message.data_body.len() <= MESSAGE_BYTES + MESSAGE_BYTES / 2 {
                    return Ok(Some(message));
                }
            }
            self.pending.extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]);
        }
        Ok(None)
    }
}
