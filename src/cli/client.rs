//! The Flight SQL client behind `alula sql`.

use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{CommandStatementQuery, ProstMessageExt};
use arrow_flight::{Action, FlightDescriptor};
use futures::TryStreamExt;
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::TcpStream;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

use crate::protocol::flight::QueryProgress;
use crate::protocol::http::FLIGHT_PORT_HEADER;
use alula_core::error::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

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
    /// As `HOST:PORT`, until a call has been answered there.
    untried_address: Option<String>,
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
        let address = address.trim_end_matches('/');
        match endpoint.connect().await {
            Ok(channel) => Ok(Self { untried_address: Some(address.to_owned()), ..Self::over(channel, authorization) }),
            Err(error) => Err(wrong_port(address).await.unwrap_or_else(|| {
                let cause = root_cause(&error);
                let question = match is_encrypted {
                    true => "is `alula serve` running there, with TLS?",
                    false => "is `alula serve` running there?",
                };
                ErrorKind::Unavailable.because(format!("cannot connect to {url}: {cause}; {question}"))
            })),
        }
    }

    pub fn over(channel: Channel, authorization: Option<AsciiMetadataValue>) -> Self {
        let flight = FlightServiceClient::new(channel).max_decoding_message_size(usize::MAX);
        Self { flight, untried_address: None, authorization }
    }

    /// Returns the result, unless the statement only has an effect.
    pub async fn execute(&mut self, sql: &str) -> Result<Option<ResultRows>> {
        let command = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        self.fetch(command).await
    }

    /// The whole result of a command that is about the catalog.
    pub async fn collect(&mut self, command: impl ProstMessageExt) -> Result<Vec<RecordBatch>> {
        let Some(result) = self.fetch(command).await? else { return Ok(Vec::new()) };
        result.batches.try_collect().await.map_err(broken_result)
    }

    pub async fn columns(&mut self, sql: &str) -> Result<SchemaRef> {
        let command = CommandStatementQuery { query: sql.to_owned(), transaction_id: None };
        let request = self.request(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        Ok(Schema::try_from(self.flight.get_schema(request).await.map_err(refusal)?.get_ref())?.into())
    }

    async fn fetch(&mut self, command: impl ProstMessageExt) -> Result<Option<ResultRows>> {
        let request = self.request(FlightDescriptor::new_cmd(command.as_any().encode_to_vec()));
        let response = match self.flight.get_flight_info(request).await {
            Ok(response) => response,
            Err(status) => return Err(self.first_refusal(status).await),
        };
        self.untried_address = None;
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

    /// Where no call has been answered yet, one that fails below gRPC means that the URL is wrong.
    async fn first_refusal(&self, status: Status) -> Error {
        let is_of_transport = std::error::Error::source(&status).is_some() || status.code() == Code::Unknown;
        let Some(address) = self.untried_address.as_ref().filter(|_| is_of_transport) else { return refusal(status) };
        wrong_port(address).await.unwrap_or_else(|| {
            let cause = root_cause(&status);
            ErrorKind::Unavailable.because(format!(
                "{address} does not answer as a Flight SQL server ({cause}); check the port, and whether it needs grpc+tls://"
            ))
        })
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

/// The advice for an address that is the HTTP port of a server, whose health check names the other port.
async fn wrong_port(address: &str) -> Option<Error> {
    let ask = async {
        let socket = TokioIo::new(TcpStream::connect(address).await.ok()?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.ok()?;
        let request = hyper::Request::get("/healthz").header("host", address).header("connection", "close");
        let (response, _) = tokio::join!(sender.send_request(request.body(String::new()).ok()?), connection);
        response.ok()?.headers().get(FLIGHT_PORT_HEADER).cloned()
    };
    let header = tokio::time::timeout(PROBE_TIMEOUT, ask).await.ok()??;
    let ((scheme, port), (host, _)) = (header.to_str().ok()?.split_once(':')?, address.rsplit_once(':')?);
    Some(Error::invalid(format!(
        "{address} is the port of the web page (--http); Flight SQL is on port {port}, so use --url {scheme}://{host}:{port}"
    )))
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
