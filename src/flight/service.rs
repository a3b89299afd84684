//! The calls of the Flight service. `arrow-flight`'s own SQL service hides some that Alula needs.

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
use super::handles::{decode_command, unsupported};
use super::proto::{PreparedStatement, QueryTicket};
use super::{results, sql_info, wire};
use crate::error::{Error, Result};
use crate::query::Engine;
use crate::session::Sessions;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

fn replies<T: Send + 'static>(messages: impl IntoIterator<Item = T>) -> Replies<T> {
    stream::iter(messages.into_iter().map(Ok).collect::<Vec<_>>()).boxed()
}

pub(super) struct Service {
    engine: Arc<Engine>,
    sessions: Sessions,
}

impl Service {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { sessions: Sessions::new(Arc::clone(&engine)), engine }
    }

    fn call<T>(&self, request: &Request<T>) -> Call<'_> {
        Call::new(&self.sessions, request.metadata())
    }

    /// A statement with an effect takes it here, since clients often never fetch the ticket.
    async fn submit(call: &Call<'_>, statement: PreparedStatement) -> Result<FlightInfo> {
        let (query, columns) = call.session.submit(&statement.sql, statement.values().await?, call.deadline).await?;
        let ticket = QueryTicket { query_id: query.id.clone(), has_rows: columns.is_some() };
        let schema = columns.map_or_else(|| Schema::empty().into(), |columns| wire::schema(&columns));
        Ok(flight_info(&schema, ticket.to_ticket())?.with_app_metadata(ticket.query_id))
    }

    /// Runs a statement whose caller wants no rows.
    async fn update(&self, call: &Call<'_>, statement: PreparedStatement) -> Result<Vec<u8>, Status> {
        let (query, columns) = call.session.submit(&statement.sql, statement.values().await?, call.deadline).await?;
        if columns.is_some() {
            results::fetch(&self.engine, &query.id, call.deadline)?.try_for_each(|_| async { Ok(()) }).await?;
        }
        // Never -1, on which JDBC runs the statement again.
        Ok(DoPutUpdateResult { record_count: 0 }.encode_to_vec())
    }
}

/// The endpoint has no location, since a server in a container does not know its outside address.
fn flight_info(schema: &Schema, ticket: Ticket) -> Result<FlightInfo> {
    let info = FlightInfo { schema: schema_bytes(schema)?, ..FlightInfo::new() };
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

    /// Nobody has to log in, but a client that was given a password expects a token for it.
    async fn handshake(&self, _request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        let call = Call { session: self.sessions.resume([]), deadline: None };
        Ok(call.respond(replies([HandshakeResponse::default()])))
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let call = self.call(&request);
        let descriptor = request.into_inner();
        let info = match decode_command(descriptor.cmd.clone())? {
            Command::CommandStatementQuery(command) => {
                Self::submit(&call, PreparedStatement::unbound(command.query)).await?
            }
            Command::CommandPreparedStatementQuery(command) => {
                Self::submit(&call, PreparedStatement::from_handle(command.prepared_statement_handle)?).await?
            }
            Command::CommandGetSqlInfo(command) => {
                flight_info(sql_info::answer(command)?.schema_ref(), Ticket::new(descriptor.cmd.clone()))?
            }
            other => return Err(unsupported(&other).into()),
        };
        Ok(call.respond(info.with_descriptor(descriptor)))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let call = self.call(&request);
        let stream = match decode_command(request.into_inner().ticket)? {
            Command::TicketStatementQuery(command) => match QueryTicket::from_command(command)? {
                QueryTicket { query_id, has_rows: true } => results::fetch(&self.engine, &query_id, call.deadline)?,
                QueryTicket { has_rows: false, .. } => {
                    results::constant(&RecordBatch::new_empty(Schema::empty().into()))?
                }
            },
            Command::CommandGetSqlInfo(command) => results::constant(&sql_info::answer(command)?)?,
            other => return Err(unsupported(&other).into()),
        };
        Ok(call.respond(stream))
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let call = self.call(&request);
        let mut rest = request.into_inner();
        let first = rest.message().await?.unwrap_or_default();
        let descriptor =
            first.flight_descriptor.clone().ok_or_else(|| Error::invalid("the upload has no descriptor"))?;
        let upload = stream::iter([Ok(first)]).chain(rest);
        let answer = match decode_command(descriptor.cmd)? {
            Command::CommandPreparedStatementQuery(command) => {
                let mut statement = PreparedStatement::from_handle(command.prepared_statement_handle)?;
                statement.bind(upload).await?;
                DoPutPreparedStatementResult { prepared_statement_handle: Some(statement.to_handle()) }.encode_to_vec()
            }
            Command::CommandPreparedStatementUpdate(command) => {
                let mut statement = PreparedStatement::from_handle(command.prepared_statement_handle)?;
                statement.bind(upload).await?;
                self.update(&call, statement).await?
            }
            Command::CommandStatementUpdate(command) => {
                self.update(&call, PreparedStatement::unbound(command.query)).await?
            }
            other => return Err(unsupported(&other).into()),
        };
        Ok(call.respond(replies([PutResult { app_metadata: answer.into() }])))
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let call = self.call(&request);
        let body = actions::perform(request.into_inner(), &call, &self.engine.registry).await?;
        Ok(call.respond(replies(body.map(arrow_flight::Result::new))))
    }

    async fn list_actions(&self, _request: Request<Empty>) -> Reply<Self::ListActionsStream> {
        let describe = |(name, purpose): (&str, &str)| ActionType { r#type: name.into(), description: purpose.into() };
        Ok(Response::new(replies(ACTIONS.map(describe))))
    }

    async fn list_flights(&self, _request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Err(Status::unimplemented("ListFlights is not supported; run SHOW TABLES"))
    }

    async fn poll_flight_info(&self, _request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Err(Status::unimplemented("PollFlightInfo is not supported; call GetFlightInfo"))
    }

    async fn get_schema(&self, _request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        Err(Status::unimplemented("GetSchema is not supported; prepare the statement to learn its schema"))
    }

    async fn do_exchange(&self, _request: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        Err(Status::unimplemented("DoExchange is not supported"))
    }
}
