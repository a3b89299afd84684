//! The Flight SQL client behind `alula sql`.

use arrow::datatypes::SchemaRef;
use arrow_flight::FlightDescriptor;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use futures::TryStreamExt;
use prost::Message;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use crate::error::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

pub struct Client {
    flight: FlightServiceClient<Channel>,
    /// Names the session, so that `SET` lasts.
    authorization: Option<AsciiMetadataValue>,
}

impl Client {
    pub async fn connect(url: &str) -> Result<Self> {
        let (scheme, address) = url.split_once("://").unwrap_or(("grpc", url));
        if address.contains('@') {
            return Err(Error::invalid("--url takes no user name or password"));
        }
        let bad_url = || Error::invalid(format!("--url: '{url}' is not of the form grpc://HOST:PORT"));
        let endpoint = match scheme {
            "grpc" | "grpc+tcp" | "http" => Endpoint::from_shared(format!("http://{address}")),
            "grpc+tls" | "https" => Endpoint::from_shared(format!("https://{address}"))
                .and_then(|endpoint| endpoint.tls_config(ClientTlsConfig::new().with_native_roots())),
            _ => return Err(bad_url()),
        };
        let endpoint = endpoint.map_err(|_| bad_url())?.connect_timeout(CONNECT_TIMEOUT);
        let channel = endpoint.connect().await.map_err(|error| {
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source()).last();
            let cause = cause.map(ToString::to_string).unwrap_or_default();
            ErrorKind::Unavailable.because(format!("cannot connect to {url}: {cause}; is `alula serve` running there?"))
        })?;
        Ok(Self {
            flight: FlightServiceClient::new(channel).max_decoding_message_size(usize::MAX),
            authorization: None,
        })
    }

    /// Returns the result, unless the statement only has an effect. Dropping the stream cancels the query.
    pub async fn execute(&mut self, sql: &str) -> Result<Option<(SchemaRef, FlightRecordBatchStream)>> {
        let command = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        let request = self.request(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        let response = self.flight.get_flight_info(request).await.map_err(refusal)?;
        if let Some(token) = response.metadata().get("authorization") {
            self.authorization = Some(token.clone());
        }
        let info = response.into_inner();
        let ticket = info.endpoint.first().and_then(|endpoint| endpoint.ticket.clone());
        let schema = info.try_decode_schema()?;
        let Some(ticket) = ticket.filter(|_| !schema.fields().is_empty()) else {
            return Ok(None);
        };
        let request = self.request(ticket);
        let messages = self.flight.do_get(request).await.map_err(refusal)?.into_inner();
        Ok(Some((schema.into(), FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from)))))
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(token) = &self.authorization {
            request.metadata_mut().insert("authorization", token.clone());
        }
        request
    }
}

fn refusal(status: Status) -> Error {
    Error::invalid(status.message())
}

impl From<FlightError> for Error {
    fn from(error: FlightError) -> Self {
        match error {
            FlightError::Tonic(status) => refusal(*status),
            other => Self::internal(other.to_string()),
        }
    }
}
