//! Streams a query's result as the body of a response. Dropping the body cancels the query.
//!
//! An error after the status has gone out ends the body with bytes that no reader takes, and then breaks the connection.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::stream::{self, StreamExt};
use tokio::sync::mpsc;

use super::encode::{ResultEncoder, ResultFormat};
use crate::query::{Attachment, Caller, Engine, ResultSink, send_to_client};
use alula_core::error::{Error, Result};

/// All that a query may run ahead of its client. One more place is kept for the last part.
const BUFFERED_PARTS: usize = 2;
/// The HTTP library drops what it has not yet written when a body fails.
const FLUSH_PAUSE: Duration = Duration::from_millis(50);

fn with_broken_end(part: Result<Bytes>, format: ResultFormat) -> stream::BoxStream<'static, Result<Bytes>> {
    let Err(error) = part else { return stream::iter([part]).boxed() };
    let end = format.broken_end(&error);
    let fail = async {
        tokio::time::sleep(FLUSH_PAUSE).await;
        Err(error)
    };
    stream::iter([Ok(end)]).chain(stream::once(fail)).boxed()
}

pub(super) struct Delivery {
    /// Dropped before the channel, so that the query ends with the reason that this gives.
    call: Attachment,
    parts: mpsc::Receiver<Bytes>,
    format: ResultFormat,
}

impl Delivery {
    /// Runs a submitted query.
    pub fn start(engine: &Engine, query_id: &str, caller: &Caller, encoder: ResultEncoder) -> Result<Self> {
        let format = encoder.format;
        let (sender, parts) = mpsc::channel(BUFFERED_PARTS + 1);
        let last_place = sender.clone().try_reserve_owned().map_err(|error| Error::internal(error.to_string()))?;
        let sink = BodySink { sender, open: Some((encoder, last_place)), idle_timeout: engine.shared.idle_timeout };
        Ok(Self { call: engine.fetch(query_id, caller, Box::new(sink), None)?, parts, format })
    }

    /// Waits for the first bytes, so that an early error has a status of its own.
    pub async fn respond_when_ready(mut self) -> Result<Response> {
        let first = self.next().await?;
        Ok(self.respond_with(first))
    }

    pub fn respond_at_once(self) -> Response {
        self.respond_with(None)
    }

    fn respond_with(self, first: Option<Bytes>) -> Response {
        let format = self.format;
        let rest =
            stream::try_unfold(self, |mut delivery| async { Ok(delivery.next().await?.map(|part| (part, delivery))) });
        let body = stream::iter(first.map(Ok)).chain(rest.flat_map(move |part| with_broken_end(part, format)));
        ([(CONTENT_TYPE, format.content_type())], Body::from_stream(body)).into_response()
    }

    /// `None` only if the query has finished.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let query = &self.call.query;
        tokio::select! {
            biased;
            Err(error) = query.ended() => Err(error),
            part = self.parts.recv() => match part {
                Some(part) => Ok(Some(part)),
                None => query.ended().await.map(|()| None),
            },
        }
    }
}

struct BodySink {
    sender: mpsc::Sender<Bytes>,
    /// Until the result is finished.
    open: Option<(ResultEncoder, mpsc::OwnedPermit<Bytes>)>,
    idle_timeout: Duration,
}

#[async_trait]
impl ResultSink for BodySink {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let (encoder, _) = self.open.as_mut().ok_or_else(|| Error::internal("rows follow the end of a result"))?;
        let part = if batch.num_rows() == 0 { Bytes::new() } else { encoder.encode(batch).await? };
        if part.is_empty() { Ok(()) } else { send_to_client(&self.sender, part, self.idle_timeout).await }
    }

    async fn finish_result(&mut self) -> Result<()> {
        if let Some((encoder, last_place)) = self.open.take() {
            last_place.send(encoder.finish().await?);
        }
        Ok(())
    }
}
