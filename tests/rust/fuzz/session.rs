//! A server for a target, and the check that what it is sent meets no bug.

use arrow_flight::flight_service_client::FlightServiceClient;
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use crate::tests::server::{TestServer, descriptor};

/// Of a result, which may be endless.
const MESSAGES_READ: usize = 4;

/// Statements can name no files but those of the table `files`.
pub const FLAGS: [(&str, &str); 4] =
    [("table", "files=s3://test/t/"), ("listing-lifetime", "0s"), ("memory-limit", "256MiB"), ("query-timeout", "5s")];

pub fn start_server() -> (Runtime, TestServer) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime.block_on(TestServer::start(&FLAGS));
    (runtime, server)
}

pub fn assert_no_bug<T>(outcome: &Result<T, Status>, input: impl std::fmt::Display) {
    if let Err(status) = outcome {
        assert!(![Code::Internal, Code::Unknown].contains(&status.code()), "{input}: {}", status.message());
    }
}

pub struct Session {
    flight: FlightServiceClient<Channel>,
    token: Option<AsciiMetadataValue>,
}

impl Session {
    pub fn new(flight: &FlightServiceClient<Channel>) -> Self {
        Self { flight: flight.clone().max_decoding_message_size(usize::MAX), token: None }
    }

    pub async fn run(&mut self, sql: &str) -> Result<(), Status> {
        let response = self.flight.get_flight_info(request(descriptor(sql), &self.token)).await?;
        self.token = response.metadata().get("authorization").cloned().or(self.token.take());
        let Some(ticket) = response.into_inner().endpoint.pop().and_then(|endpoint| endpoint.ticket) else {
            return Ok(());
        };
        let messages = self.flight.do_get(request(ticket, &self.token)).await?.into_inner();
        messages.take(MESSAGES_READ).try_for_each(|_| async { Ok(()) }).await
    }
}

fn request<T>(message: T, token: &Option<AsciiMetadataValue>) -> Request<T> {
    let mut request = Request::new(message);
    if let Some(token) = token {
        request.metadata_mut().insert("authorization", token.clone());
    }
    request
}
