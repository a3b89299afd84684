//! The response to `DoGet`: a short channel from the query's task to the client.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::FlightData;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tonic::Status;

use super::encode::{Messages, batch_message, schema_message};
use super::wire;
use crate::error::{ErrorKind, Result};
use crate::query::{Attachment, Engine, ResultSink};
use crate::runtime::checkpoint;

/// All that a query may run ahead of its client, beyond what HTTP/2 has in flight.
const BUFFERED_MESSAGES: usize = 2;
/// Proxies close silent streams, commonly after a minute.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) type ResultStream = BoxStream<'static, Result<FlightData, Status>>;

enum Message {
    Schema(SchemaRef),
    Rows(FlightData),
}

/// Runs a submitted query. Dropping the stream cancels it.
pub(super) fn fetch(engine: &Engine, query_id: &str, deadline: Option<Instant>) -> Result<ResultStream> {
    let (sender, messages) = mpsc::channel(BUFFERED_MESSAGES);
    let sink = ChannelSink { sender, schema: Arc::new(Schema::empty()), idle_timeout: engine.idle_timeout };
    let response = Response { call: engine.fetch(query_id, Box::new(sink), deadline)?, messages, schema: None };
    let next = |mut response: Response| async { Ok(response.next().await?.map(|message| (message, response))) };
    Ok(stream::try_unfold(response, next).boxed())
}

/// A result that is already whole.
pub(super) fn constant(batch: &RecordBatch) -> Result<ResultStream> {
    let rows = (batch.num_rows() > 0).then(|| batch_message(batch)).transpose()?;
    Ok(stream::iter([schema_message(batch.schema_ref())].into_iter().chain(rows).map(Ok)).boxed())
}

struct ChannelSink {
    sender: mpsc::Sender<Message>,
    schema: SchemaRef,
    idle_timeout: Duration,
}

impl ChannelSink {
    async fn put(&self, message: Message) -> Result<()> {
        let cancelled = |why| ErrorKind::Cancelled.because(format!("the query was cancelled: {why}"));
        let sent = timeout(self.idle_timeout, self.sender.send(message)).await;
        sent.map_err(|_| cancelled("its client read nothing within --idle-timeout"))?
            .map_err(|_| cancelled("the client went away"))
    }
}

#[async_trait]
impl ResultSink for ChannelSink {
    async fn start(&mut self, schema: SchemaRef) -> Result<()> {
        self.schema = wire::schema(&schema);
        self.put(Message::Schema(Arc::clone(&self.schema))).await
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let mut messages = Messages::new(batch, &self.schema);
        while let Some(message) = messages.next()? {
            self.put(Message::Rows(message)).await?;
            checkpoint::pass().await;
        }
        Ok(())
    }
}

struct Response {
    /// Dropped before the channel, so that the query ends with the reason that this gives.
    call: Attachment,
    messages: mpsc::Receiver<Message>,
    schema: Option<SchemaRef>,
}

impl Response {
    /// The stream ends cleanly only if the query finished: a clean end passes for a complete result.
    async fn next(&mut self) -> Result<Option<FlightData>> {
        let query = &self.call.query;
        loop {
            let message = tokio::select! {
                biased;
                Err(error) = query.ended() => return Err(error),
                message = timeout(HEARTBEAT, self.messages.recv()) => message,
            };
            return match (message, &self.schema) {
                (Ok(Some(Message::Schema(schema))), _) => Ok(Some(schema_message(self.schema.insert(schema)))),
                (Ok(Some(Message::Rows(rows))), _) => Ok(Some(rows)),
                (Ok(None), _) => query.ended().await.map(|()| None),
                (Err(_), Some(schema)) => batch_message(&RecordBatch::new_empty(Arc::clone(schema))).map(Some),
                (Err(_), None) => continue,
            };
        }
    }
}
