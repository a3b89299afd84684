//! The Flight SQL client behind `alula sql`.

use arrow::datatypes::SchemaRef;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{Action, FlightDescriptor};
use futures::TryStreamExt;
use prost::Message;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use crate::protocol::flight::QueryProgress;
use alula_core::error::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(Default)]
pub struct Login {
    pub authorization: Option<AsciiMetadataValue>,
    pub tls: ClientTlsConfig,
}

pub struct ResultRows {
    pub query_id: String,
    pub schema: SchemaRef,
    /// Dropping it cancels the query.
    pub batches: FlightRecordBatchStream,
}

pub struct Client {
    flight: FlightServiceClient<Channel>,
    /// At first the credentials. Then a token that also names the session, so that `SET` lasts.
    authorization: Option<AsciiMetadataValue>,
}

impl Client {
    pub async fn connect(url: &str, Login { authorization, tls }: Login) -> Result<Self> {
        let (scheme, address) = url.split_once("://").unwrap_or(("grpc", url));
        if address.contains('@') {
            return Err(Error::invalid("--url takes no user name or password"));
        }
        let bad_url = || Error::invalid(format!("--url: '{url}' is not of the form grpc://HOST:PORT"));
        let is_encrypted = match scheme {
            "grpc" | "grpc+tcp" | "http" => false,
            "grpc+tls" | "https" => true,
            _ => return Err(bad_url()),
        };
        let uri = format!("{}://{address}", if is_encrypted { "https" } else { "http" });
        let mut endpoint = Endpoint::from_shared(uri).map_err(|_| bad_url())?.connect_timeout(CONNECT_TIMEOUT);
        if is_encrypted {
            let unusable = |error| Error::invalid(format!("cannot use {url}: {}", root_cause(&error)));
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        }
        let channel = endpoint.connect().await.map_err(|error| {
            let cause = root_cause(&error);
            ErrorKind::Unavailable.because(format!("cannot connect to {url}: {cause}; is `alula serve` running there?"))
        })?;
        Ok(Self::over(channel, authorization))
    }

    pub fn over(channel: Channel, authorization: Option<AsciiMetadataValue>) -> Self {
        Self { flight: FlightServiceClient::new(channel).max_decoding_message_size(usize::MAX), authorization }
    }

    /// Returns the result, unless the statement only has an effect.
    pub async fn execute(&mut self, sql: &str) -> Result<Option<ResultRows>> {
        let command = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        let request = self.request(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        let response = self.flight.get_flight_info(request).await.map_err(refusal)?;
        if let Some(token) = response.metadata().get("authorization") {
            self.authorization = Some(token.clone());
        }
        let info = response.into_inner();
        let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone());
        let query_id = String::from_utf8_lossy(&info.app_metadata).into_owned();
        let schema = info.try_decode_schema()?;
        let Some(ticket) = ticket.filter(|_| !schema.fields().is_empty()) else {
            return Ok(None);
        };
        let request = self.request(ticket);
        let messages = self.flight.do_get(request).await.map_err(refusal)?.into_inner();
        let batches = FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
        Ok(Some(ResultRows { query_id, schema: schema.into(), batches }))
    }

    pub async fn progress(&mut self, query_id: &str) -> Option<QueryProgress> {
        let request = self.request(Action::new("GetProgress", query_id.to_owned()));
        let result = self.flight.do_action(request).await.ok()?.into_inner().message().await.ok()??;
        QueryProgress::decode(result.body).ok()
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(token) = &self.authorization {
            request.metadata_mut().insert("authorization", token.clone());
        }
        request
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn refusal(status: Status) -> Error {
    Error::invalid(status.message())
}

pub fn broken_result(error: FlightError) -> Error {
    match error {
        FlightError::Tonic(status) => refusal(*status),
        other => Error::internal(other.to_string()),
    }
}
