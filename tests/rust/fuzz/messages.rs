//! Tickets, commands, handles and the parameters in them, sent to every call that takes one.

use arrow::array::RecordBatch;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::*;
use arrow_flight::utils::batches_to_flight_data;
use arrow_flight::{Action, FlightDescriptor, Ticket};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use rand::prelude::*;
use tonic::Status;
use tonic::transport::Channel;

use super::Target;
use super::session::{assert_no_bug, start_server};
use crate::tests::decoding::random_rows;
use crate::tests::server::{TestServer, descriptor};

const COMMAND: u8 = 0;
const ACTIONS: [&str; 7] = [
    "CreatePreparedStatement",
    "ClosePreparedStatement",
    "CancelFlightInfo",
    "CancelQuery",
    "GetProgress",
    "SetSessionOptions",
    "EndTransaction",
];

fn encode(command: impl ProstMessageExt) -> Vec<u8> {
    command.as_any().encode_to_vec()
}

/// An input is a command, or with a higher first byte the body of an action.
pub fn handles() -> Target {
    let (runtime, server) = start_server();
    let mut flight = runtime.block_on(server.flight());
    let good_inputs = runtime.block_on(good_inputs(&server));
    let check = move |input: &[u8]| {
        let _kept_alive = &server;
        let Some((kind, body)) = input.split_first() else { return };
        let body = Bytes::copy_from_slice(body);
        let action = usize::from(*kind).checked_sub(1).and_then(|index| ACTIONS.get(index));
        runtime.block_on(async {
            match action {
                Some(action) => assert_no_bug(&flight.do_action(Action::new(*action, body)).await, action),
                None => send_command(&mut flight, body).await,
            }
        });
    };
    Target { good_inputs, check: Box::new(check) }
}

async fn send_command(flight: &mut FlightServiceClient<Channel>, command: Bytes) {
    assert_no_bug(&read(flight, Ticket::new(command.clone())).await, "DoGet");
    let info = flight.get_flight_info(FlightDescriptor::new_cmd(command)).await;
    assert_no_bug(&info, "GetFlightInfo");
    if let Some(ticket) = info.ok().and_then(|info| info.into_inner().endpoint.pop()?.ticket) {
        assert_no_bug(&read(flight, ticket).await, "DoGet of its ticket");
    }
}

async fn read(flight: &mut FlightServiceClient<Channel>, ticket: Ticket) -> Result<(), Status> {
    flight.do_get(ticket).await?.into_inner().take(4).try_for_each(|_| async { Ok(()) }).await
}

async fn good_inputs(server: &TestServer) -> Vec<Vec<u8>> {
    server.store.put_numbers("t/a.parquet", 0..10, 10).await;
    let (info, _) = server.submit("SELECT 1").await;
    let pattern = Some("f%_\\_".to_owned());
    let mut commands = vec![
        descriptor("SELECT 1").cmd.to_vec(),
        info.endpoint[0].ticket.as_ref().unwrap().ticket.to_vec(),
        encode(CommandGetTables { table_name_filter_pattern: pattern, include_schema: true, ..Default::default() }),
        encode(CommandGetSqlInfo { info: vec![0, 1, 500] }),
        encode(CommandGetXdbcTypeInfo { data_type: Some(4) }),
    ];
    let values = random_rows(&mut StdRng::seed_from_u64(0), 0..2);
    for column in 0..values.num_columns() {
        let prepared_statement_handle = bound_handle(server, values.project(&[column]).unwrap()).await;
        commands.push(encode(CommandPreparedStatementQuery { prepared_statement_handle }));
    }
    let bodies = [
        encode(ActionCreatePreparedStatementRequest { query: "SELECT $1 + 1".into(), transaction_id: None }),
        encode(ActionClosePreparedStatementRequest { prepared_statement_handle: "\n\u{1}1".into() }),
        arrow_flight::CancelFlightInfoRequest::new(info.clone()).encode_to_vec(),
        encode(ActionCancelQueryRequest { info: info.encode_to_vec().into() }),
        info.app_metadata.to_vec(),
        b"\n\x11\n\x08timezone\x12\x05\n\x03UTC".to_vec(),
        encode(ActionEndTransactionRequest { transaction_id: "1".into(), action: 1 }),
    ];
    let kinds = commands.into_iter().map(|command| (COMMAND, command)).chain((1..).zip(bodies));
    kinds.map(|(kind, body)| [vec![kind], body].concat()).collect()
}

async fn bound_handle(server: &TestServer, parameters: RecordBatch) -> Bytes {
    let mut flight = server.flight().await;
    let request = encode(ActionCreatePreparedStatementRequest { query: "SELECT $1".into(), transaction_id: None });
    let mut results = flight.do_action(Action::new(ACTIONS[0], request)).await.unwrap().into_inner();
    let result = Any::decode(results.message().await.unwrap().unwrap().body).unwrap();
    let prepared: ActionCreatePreparedStatementResult = result.unpack().unwrap().unwrap();
    let command = CommandPreparedStatementQuery { prepared_statement_handle: prepared.prepared_statement_handle };
    let mut upload = batches_to_flight_data(&parameters.schema(), vec![parameters]).unwrap();
    upload[0].flight_descriptor = Some(FlightDescriptor::new_cmd(encode(command)));
    let mut results = flight.do_put(futures::stream::iter(upload)).await.unwrap().into_inner();
    let result = DoPutPreparedStatementResult::decode(results.message().await.unwrap().unwrap().app_metadata);
    result.unwrap().prepared_statement_handle.unwrap()
}
