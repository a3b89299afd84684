//! The response to `DoGet`: a short channel from the query's task to the client.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::IpcWriteContext;
use arrow_flight::FlightData;
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};
use tonic::Status;

use super::call::Call;
use super::encode::{Messages, batch_message, schema_message};
use super::wire::Wire;
use crate::query::{Attachment, Engine, Query, ResultSink, send_to_client};
use alula_core::error::Result;
use alula_core::runtime::checkpoint;

/// All that a query may run ahead of its client, beyond what HTTP/2 has in flight.
const BUFFERED_MESSAGES: usize = 2;
/// Proxies close silent streams, commonly after a minute.
const HEARTBEAT: Duration = Duration::from_secs(10);

pub(super) type ResultStream = BoxStream<'static, Result<FlightData, Status>>;

enum Message {
    Schema(SchemaRef),
    Rows(FlightData),
}

/// A result that is already whole.
pub(super) fn constant(batch: RecordBatch) -> ResultStream {
    let (schema, mut messages) =
        (schema_message(batch.schema_ref(), Wire::Arrow), Messages::new(batch.clone(), batch.schema_ref()));
    let rows =
        std::iter::from_fn(move || messages.next(&mut IpcWriteContext::default()).map_err(Status::from).transpose());
    stream::iter([Ok(schema)].into_iter().chain(rows)).boxed()
}

struct ChannelSink {
    sender: mpsc::Sender<Message>,
    wire: Wire,
    schema: SchemaRef,
    encoding: IpcWriteContext,
    idle_timeout: Duration,
}

impl ChannelSink {
    async fn put(&self, message: Message) -> Result<()> {
        send_to_client(&self.sender, message, self.idle_timeout).await
    }
}

#[async_trait]
impl ResultSink for ChannelSink {
    async fn start(&mut self, schema: SchemaRef) -> Result<()> {
        self.schema = self.wire.schema(&schema);
        // Each message then starts with the room that the last one needed.
        self.encoding.set_reserve_scratch(true);
        self.put(Message::Schema(Arc::clone(&self.schema))).await
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let mut messages = Messages::new(batch, &self.schema);
        while let Some(message) = messages.next(&mut self.encoding)? {
            self.put(Message::Rows(message)).await?;
            checkpoint::pass().await;
        }
        Ok(())
    }
}

/// A running query's messages. Dropping it cancels the query.
pub(super) struct Response {
    /// Dropped before the channel, so that the query ends with the reason that this gives.
    call: Attachment,
    messages: mpsc::Receiver<Message>,
    /// Taken from the channel to see whether rows are ready.
    peeked: VecDeque<Message>,
    wire: Wire,
    schema: Option<SchemaRef>,
}

impl Response {
    /// Runs a submitted query.
    pub fn start(engine: &Engine, query_id: &str, call: &Call, deadline: Option<Instant>) -> Result<Self> {
        let ((sender, messages), wire) = (mpsc::channel(BUFFERED_MESSAGES), call.wire);
        let sink = ChannelSink {
            sender,
            wire,
            schema: Arc::new(Schema::empty()),
            encoding: IpcWriteContext::default(),
            idle_timeout: engine.shared.idle_timeout,
        };
        let call = engine.fetch(query_id, &call.session.caller, Box::new(sink), deadline)?;
        Ok(Self { call, messages, peeked: VecDeque::new(), wire, schema: None })
    }

    pub fn query(&self) -> &Arc<Query> {
        &self.call.query
    }

    pub fn into_stream(self) -> ResultStream {
        let next = |mut response: Self| async { Ok(response.next().await?.map(|message| (message, response))) };
        stream::try_unfold(self, next).boxed()
    }

    /// Waits until there are rows, or the query has ended.
    pub async fn until_ready(&mut self) -> Result<()> {
        while !matches!(self.peeked.back(), Some(Message::Rows(_))) {
            tokio::select! {
                biased;
                Err(error) = self.call.query.ended() => return Err(error),
                message = self.messages.recv() => match message {
                    Some(message) => self.peeked.push_back(message),
                    None => return self.call.query.ended().await,
                },
            }
        }
        Ok(())
    }

    /// The stream ends cleanly only if the query finished: a clean end passes for a complete result.
    async fn next(&mut self) -> Result<Option<FlightData>> {
        let query = &self.call.query;
        loop {
            let message = tokio::select! {
                biased;
                Err(error) = query.ended() => return Err(error),
                Some(peeked) = async { self.peeked.pop_front() } => Ok(Some(peeked)),
                message = timeout(HEARTBEAT, self.messages.recv()) => message,
            };
            return match (message, &self.schema) {
                (Ok(Some(Message::Schema(schema))), _) => {
                    Ok(Some(schema_message(self.schema.insert(schema), self.wire)))
                }
                (Ok(Some(Message::Rows(rows))), _) => Ok(Some(rows)),
                (Ok(None), _) => query.ended().await.map(|()| None),
                (Err(_), Some(schema)) => {
                    batch_message(&RecordBatch::new_empty(Arc::clone(schema)), &mut IpcWriteContext::default())
                        .map(Some)
                }
                (Err(_), None) => continue,
            };
        }
    }
}
