//! The calls of the Flight service. `arrow-flight`'s own SQL service hides some that Alula needs.

use std::ops::Deref;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{Command, DoPutPreparedStatementResult, DoPutUpdateResult};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest,
    HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use super::actions::{self, ACTIONS};
use super::call::Call;
use super::encode::schema_bytes;
use super::handles::{MAX_QUERY_PARAMETER_BYTES, MAX_UPDATE_PARAMETER_BYTES, decode_command, unsupported};
use super::metadata;
use super::polls::{Polled, Polls, not_polled};
use super::proto::{PreparedStatement, QueryTicket};
use super::relay::Relay;
use super::results::{self, ResultStream};
use super::upload::{Upload, ingest};
use super::wire::Wire;
use crate::cluster::Replicas;
use crate::query::{Engine, Outcome, Query};
use alula_core::error::{Error, Result};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

fn replies<T: Send + 'static>(messages: impl IntoIterator<Item = T>) -> Replies<T> {
    stream::iter(messages.into_iter().map(Ok).collect::<Vec<_>>()).boxed()
}

/// The `dyn` is for the compiler's sake. To prove that `Engine` is `Sync`, it walks every type of the SQL syntax tree,
/// and it would do so anew for each method of the `async_trait`, at two seconds each.
pub(super) struct Service(Box<dyn Deref<Target = Handler> + Send + Sync>);

impl Service {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self(Box::new(Box::new(Handler { engine, polls: Polls::default() })))
    }
}

impl Deref for Service {
    type Target = Handler;

    fn deref(&self) -> &Handler {
        &self.0
    }
}

pub(super) struct Handler {
    engine: Arc<Engine>,
    polls: Polls,
}

/// What a descriptor asks for.
enum Wanted {
    Statement(PreparedStatement),
    Metadata(Box<Command>),
}

impl Wanted {
    fn of(command: Command, call: &Call) -> Result<Self> {
        Ok(match command {
            Command::CommandStatementQuery(command) => Self::Statement(PreparedStatement::unbound(
                command.query,
                command.transaction_id.as_deref(),
                &call.session,
            )?),
            Command::CommandPreparedStatementQuery(command) => {
                Self::Statement(PreparedStatement::from_handle(command.prepared_statement_handle, &call.session)?)
            }
            other => Self::Metadata(Box::new(other)),
        })
    }
}

impl Handler {
    fn replicas(&self) -> &Replicas {
        &self.engine.shared.replicas
    }

    async fn submit(call: &Call, statement: PreparedStatement) -> Result<(Arc<Query>, Outcome)> {
        let request = statement.request(call).await?;
        call.session.submit(request).await
    }

    /// Also gives the query, if one waits to be fetched. A statement with an effect takes it here, since clients often
    /// never fetch the ticket.
    async fn info(call: &Call, descriptor: FlightDescriptor) -> Result<(FlightInfo, Option<Arc<Query>>)> {
        let (info, query) = match Wanted::of(decode_command(descriptor.cmd.clone())?, call)? {
            Wanted::Statement(statement) => {
                let (query, outcome) = Self::submit(call, statement).await?;
                let (columns, changed_rows) = match outcome {
                    Outcome::Rows(columns) => (Some(columns), -1),
                    Outcome::Done(rows) if call.session.server_takes_writes() => (None, rows as i64),
                    Outcome::Done(_) => (None, -1),
                };
                let ticket = QueryTicket { query_id: query.id.clone(), has_rows: columns.is_some() };
                let info = flight_info(&call.wire.schema_or_empty(columns), call.wire, ticket.to_ticket())?;
                // ADBC takes its row count from here.
                (
                    info.with_total_records(changed_rows).with_app_metadata(ticket.query_id),
                    ticket.has_rows.then_some(query),
                )
            }
            Wanted::Metadata(command) => (
                flight_info(metadata::schema(*command)?.as_ref(), call.wire, Ticket::new(descriptor.cmd.clone()))?,
                None,
            ),
        };
        Ok((info.with_descriptor(descriptor), query))
    }

    fn fetch(&self, call: &Call, query_id: &str) -> Result<ResultStream> {
        self.engine.registry().find_own(query_id, &call.session.caller)?;
        let polled =
            self.polls.take(query_id).inspect(|polled| polled.response.query().set_call_deadline(call.deadline));
        let start = || results::Response::start(&self.engine, query_id, call, call.deadline);
        Ok(polled.map_or_else(start, |polled| Ok(polled.response))?.into_stream())
    }

    /// Runs a statement whose caller wants no rows, and returns how many it has added or changed.
    async fn update(&self, call: &Call, statement: PreparedStatement) -> Result<u64, Status> {
        match Self::submit(call, statement).await? {
            (_, Outcome::Done(rows)) => Ok(rows),
            (query, Outcome::Rows(_)) => self.fetch(call, &query.id)?.try_fold(0, |_, _| async { Ok(0) }).await,
        }
    }

    async fn poll(&self, call: &Call, descriptor: FlightDescriptor) -> Result<PollInfo> {
        let polled = if let Command::TicketStatementQuery(command) = decode_command(descriptor.cmd.clone())? {
            let query =
                self.engine.registry().find_own(&QueryTicket::from_command(command)?.query_id, &call.session.caller)?;
            self.polls.take(&query.id).ok_or_else(|| query.failure().cloned().unwrap_or_else(not_polled))?
        } else {
            match Self::info(call, descriptor).await? {
                (info, Some(query)) => {
                    Polled { info, response: results::Response::start(&self.engine, &query.id, call, None)? }
                }
                (info, None) => return Ok(PollInfo { info: Some(info), progress: Some(1.0), ..PollInfo::default() }),
            }
        };
        self.polls.poll(polled, call.deadline, self.engine.shared.idle_timeout).await
    }
}

/// The endpoint has no location, since a server in a container does not know its outside address.
fn flight_info(schema: &Schema, wire: Wire, ticket: Ticket) -> Result<FlightInfo> {
    let info = FlightInfo { schema: schema_bytes(schema, wire)?, ..FlightInfo::new() };
    Ok(info.with_endpoint(FlightEndpoint::new().with_ticket(ticket)).with_total_records(-1).with_total_bytes(-1))
}

#[async_trait]
impl FlightService for Service {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    /// The credentials have come in the headers, and the token goes back in them.
    async fn handshake(&self, _request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        Ok(Response::new(replies([HandshakeResponse::default()])))
    }

    async fn get_flight_info(&self, mut request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let call = Call::of(&mut request)?;
        Ok(Response::new(Handler::info(&call, request.into_inner()).await?.0))
    }

    async fn poll_flight_info(&self, mut request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        let call = Call::of(&mut request)?;
        if let Some((mut relay, request)) =
            Relay::of(self.replicas(), &request, QueryTicket::query_of(&request.get_ref().cmd))?
        {
            let answer = relay.client.poll_flight_info(request).await;
            return Ok(Response::new(answer.map_err(|status| relay.explain(status))?.into_inner()));
        }
        Ok(Response::new(self.poll(&call, request.into_inner()).await?))
    }

    async fn get_schema(&self, mut request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let call = Call::of(&mut request)?;
        let schema = match Wanted::of(decode_command(request.into_inner().cmd)?, &call)? {
            Wanted::Statement(statement) => {
                let request = statement.request(&call).await?;
                call.wire.schema_or_empty(self.engine.columns(request).await?)
            }
            Wanted::Metadata(command) => metadata::schema(*command)?,
        };
        Ok(Response::new(SchemaResult { schema: schema_bytes(&schema, call.wire)? }))
    }

    async fn do_get(&self, mut request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let call = Call::of(&mut request)?;
        if let Some((mut relay, request)) =
            Relay::of(self.replicas(), &request, QueryTicket::query_of(&request.get_ref().ticket))?
        {
            let answers = relay.client.do_get(request).await;
            return relay.pass_back(answers);
        }
        let stream = match decode_command(request.into_inner().ticket)? {
            Command::TicketStatementQuery(command) => match QueryTicket::from_command(command)? {
                QueryTicket { query_id, has_rows: true } => self.fetch(&call, &query_id)?,
                QueryTicket { has_rows: false, .. } => {
                    results::constant(RecordBatch::new_empty(Schema::empty().into()))
                }
            },
            other => results::constant(metadata::answer(other, &call, &self.engine).await?),
        };
        Ok(Response::new(stream))
    }

    async fn do_put(&self, mut request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let call = Call::of(&mut request)?;
        let mut rest = request.into_inner();
        let first = rest.message().await?.unwrap_or_default();
        let empty =
            || Error::invalid("the upload is empty or has no descriptor; ADBC needs a batch, even one of no rows");
        let descriptor = first.flight_descriptor.clone().ok_or_else(empty)?;
        let upload = Upload { first: Some(first), rest, patience: self.engine.shared.idle_timeout };
        let answer = |message: Vec<u8>| Response::new(replies([PutResult { app_metadata: message.into() }]));
        let rows = match decode_command(descriptor.cmd)? {
            Command::CommandPreparedStatementQuery(command) => {
                let mut statement = PreparedStatement::from_handle(command.prepared_statement_handle, &call.session)?;
                let _room = statement.bind(upload, MAX_QUERY_PARAMETER_BYTES).await?;
                statement.values().await?;
                let bound = DoPutPreparedStatementResult { prepared_statement_handle: Some(statement.to_handle()) };
                return Ok(answer(bound.encode_to_vec()));
            }
            Command::CommandPreparedStatementUpdate(command) => {
                let mut statement = PreparedStatement::from_handle(command.prepared_statement_handle, &call.session)?;
                let _room = statement.bind(upload, MAX_UPDATE_PARAMETER_BYTES).await?;
                self.update(&call, statement).await?
            }
            Command::CommandStatementUpdate(command) => {
                let statement =
                    PreparedStatement::unbound(command.query, command.transaction_id.as_deref(), &call.session)?;
                self.update(&call, statement).await?
            }
            Command::CommandStatementIngest(command) => ingest(command, upload, &call).await?,
            other => return Err(unsupported(&other).into()),
        };
        // Never -1, on which JDBC runs the statement again.
        Ok(answer(DoPutUpdateResult { record_count: rows as i64 }.encode_to_vec()))
    }

    async fn do_action(&self, mut request: Request<Action>) -> Reply<Self::DoActionStream> {
        let call = Call::of(&mut request)?;
        if let Some((mut relay, request)) =
            Relay::of(self.replicas(), &request, actions::query_of(request.get_ref()).ok())?
        {
            let answers = relay.client.do_action(request).await;
            return relay.pass_back(answers);
        }
        let body = actions::perform(request.into_inner(), &call, &self.engine).await?;
        Ok(Response::new(replies(body.map(arrow_flight::Result::new))))
    }

    async fn list_actions(&self, _request: Request<Empty>) -> Reply<Self::ListActionsStream> {
        let describe = |(name, purpose): (&str, &str)| ActionType { r#type: name.into(), description: purpose.into() };
        Ok(Response::new(replies(ACTIONS.map(describe))))
    }

    async fn list_flights(&self, _request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Err(Status::unimplemented("ListFlights is not supported; run SHOW TABLES"))
    }

    async fn do_exchange(&self, _request: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        Err(Status::unimplemented("DoExchange is not supported"))
    }
}
