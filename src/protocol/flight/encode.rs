//! From record batches to Flight messages. `arrow-flight`'s encoder would change types and drop empty batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use arrow_flight::{FlightData, IpcMessage, SchemaAsIpc};
use bytes::Bytes;

use super::wire::{self, Wire};
use alula_core::batch::batch_bytes;
use alula_core::error::Result;

/// Well under the 16 MiB that ADBC accepts, and under gRPC's usual 4 MiB too.
const MESSAGE_BYTES: usize = 2 << 20;

/// The marker and the length that come before a message outside a stream.
const PREFIX_BYTES: usize = 8;

/// A schema as `FlightInfo` and prepared statements carry it.
pub(super) fn schema_bytes(schema: &Schema, wire: Wire) -> Result<Bytes> {
    let bytes = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()))?.0;
    Ok(if wire == Wire::OldJdbc { with_empty_zones(&bytes, PREFIX_BYTES) } else { bytes })
}

pub fn schema_message(schema: &Schema, wire: Wire) -> FlightData {
    let mut message = FlightData::from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    if wire == Wire::OldJdbc {
        message.data_header = with_empty_zones(&message.data_header, 0);
    }
    message
}

/// JDBC 18 throws in `getObject` on a timestamp with a zone, and gives no `Instant` for one without. It takes a zone
/// with an empty name for UTC and then does both. Arrow's writer leaves such a name out, so it is emptied afterwards.
fn with_empty_zones(encoded: &[u8], start: usize) -> Bytes {
    let schema = arrow::ipc::root_as_message(&encoded[start..]).ok().and_then(|message| message.header_as_schema());
    let fields = schema.and_then(|schema| schema.fields()).into_iter().flatten();
    let mut changed = encoded.to_vec();
    for zone in fields.filter_map(|field| field.type_as_timestamp()?.timezone()) {
        // A string is its length in four bytes, its text, and a zero.
        let text = zone.as_ptr().addr() - encoded.as_ptr().addr();
        changed[text - size_of::<u32>()..=text].fill(0);
    }
    changed.into()
}

/// The batch must have no dictionaries, as no wire type does.
pub(super) fn batch_message(batch: &RecordBatch, context: &mut IpcWriteContext) -> Result<FlightData> {
    let encoded = IpcDataGenerator::default().encode(
        batch,
        &mut DictionaryTracker::new(false),
        &IpcWriteOptions::default(),
        context,
    );
    Ok(encoded?.1.into())
}

/// One batch's messages, each made when it is asked for. Rows are halved until they fit, however unequal they are.
pub struct Messages {
    schema: SchemaRef,
    /// The next rows are last.
    pending: Vec<RecordBatch>,
}

impl Messages {
    pub fn new(batch: RecordBatch, wire_schema: &SchemaRef) -> Self {
        Self { schema: Arc::clone(wire_schema), pending: Vec::from_iter((batch.num_rows() > 0).then_some(batch)) }
    }

    pub fn next(&mut self, context: &mut IpcWriteContext) -> Result<Option<FlightData>> {
        while let Some(batch) = self.pending.pop() {
            let rows = batch.num_rows();
            if rows == 1 || batch_bytes(&batch) <= MESSAGE_BYTES {
                let message = batch_message(&wire::convert(&batch, &self.schema)?, context)?;
                if rows == 1 || message.data_body.len() <= MESSAGE_BYTES + MESSAGE_BYTES / 2 {
                    return Ok(Some(message));
                }
            }
            self.pending.extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]);
        }
        Ok(None)
    }
}
