//! `DoAction`: preparing statements, cancelling queries and closing sessions.

use std::time::Duration;

use arrow::datatypes::Schema;
use arrow_flight::sql::{ActionCancelQueryResult, ActionCreatePreparedStatementResult, Command};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use bytes::Bytes;
use prost::Message;

use super::call::Call;
use super::encode::schema_bytes;
use super::handles::{decode, decode_command, encode_command, unsupported};
use super::proto::{CloseSessionResult, PreparedStatement, QueryTicket, close_session_result};
use super::wire;
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::query::{Registry, State};

pub(super) const ACTIONS: [(&str, &str); 5] = [
    ("CreatePreparedStatement", "Finds a statement's columns and parameters, and returns a handle"),
    ("ClosePreparedStatement", "Does nothing, since the server keeps nothing for a handle"),
    ("CancelFlightInfo", "Stops the query that a FlightInfo stands for"),
    ("CancelQuery", "The older form of CancelFlightInfo"),
    ("CloseSession", "Stops the session's queries and forgets its options"),
];

/// A cancel waits this long for the query to stop, and then answers that it is still stopping.
const CANCEL_PATIENCE: Duration = Duration::from_secs(1);

/// Returns the body of the action's result, if it has one.
pub(super) async fn perform(action: Action, call: &Call<'_>, registry: &Registry) -> Result<Option<Bytes>> {
    let body = match action.r#type.as_str() {
        "CreatePreparedStatement" => match decode_command(action.body)? {
            Command::ActionCreatePreparedStatementRequest(request) => {
                encode_command(&prepare(request.query, call).await?)
            }
            other => return Err(unsupported(&other)),
        },
        "ClosePreparedStatement" => return Ok(None),
        "CancelFlightInfo" => {
            let request: CancelFlightInfoRequest = decode(action.body, "cancel request")?;
            let status = cancel(request.info.unwrap_or_default(), registry, "CancelFlightInfo").await?;
            CancelFlightInfoResult::new(status).encode_to_vec().into()
        }
        "CancelQuery" => match decode_command(action.body)? {
            Command::ActionCancelQueryRequest(request) => {
                // The two actions number their results alike.
                let status = cancel(decode(request.info, "FlightInfo")?, registry, "CancelQuery").await?;
                encode_command(&ActionCancelQueryResult { result: status.into() })
            }
            other => return Err(unsupported(&other)),
        },
        "CloseSession" => {
            call.session.close();
            CloseSessionResult { status: close_session_result::Status::Closed.into() }.encode_to_vec().into()
        }
        other => {
            let hint = suggest(other, &ACTIONS.map(|(name, _)| name));
            return Err(ErrorKind::Unsupported.because(format!("unknown action '{other}'{hint}")));
        }
    };
    Ok(Some(body))
}

async fn prepare(sql: String, call: &Call<'_>) -> Result<ActionCreatePreparedStatementResult> {
    let description = call.session.describe(&sql, call.deadline).await?;
    // JDBC takes a statement with no columns for an update.
    let columns = description.columns.map_or_else(|| Schema::empty().into(), |columns| wire::schema(&columns));
    Ok(ActionCreatePreparedStatementResult {
        prepared_statement_handle: PreparedStatement::unbound(sql).to_handle(),
        dataset_schema: schema_bytes(&columns)?,
        parameter_schema: schema_bytes(&wire::parameter_schema(&description.parameters))?,
    })
}

async fn cancel(info: FlightInfo, registry: &Registry, action: &str) -> Result<CancelStatus> {
    let query = registry.find(&query_id(info)?)?;
    query.cancel(action);
    let _ = tokio::time::timeout(CANCEL_PATIENCE, query.ended()).await;
    Ok(match query.state() {
        State::Cancelled => CancelStatus::Cancelled,
        State::Queued | State::Running => CancelStatus::Cancelling,
        State::Finished | State::Failed => CancelStatus::NotCancellable,
    })
}

/// From the ticket, or else from `app_metadata`, which is simple to fill in by hand.
fn query_id(info: FlightInfo) -> Result<String> {
    match info.endpoint.into_iter().find_map(|endpoint| endpoint.ticket) {
        Some(ticket) => match decode_command(ticket.ticket)? {
            Command::TicketStatementQuery(command) => Ok(QueryTicket::from_command(command)?.query_id),
            _ => Err(ErrorKind::NotFound.because("the FlightInfo does not stand for a query")),
        },
        None if info.app_metadata.is_empty() => {
            Err(Error::invalid("the FlightInfo has neither a ticket nor a query id"))
        }
        None => Ok(String::from_utf8_lossy(&info.app_metadata).into_owned()),
    }
}
