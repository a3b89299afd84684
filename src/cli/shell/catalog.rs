//! What the shell asks the server about its tables and functions.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow_flight::sql::{CommandGetTableTypes, CommandGetTables, CommandStatementQuery};

use crate::cli::client::Client;
use alula_core::error::{Error, Result};

pub(super) struct TablePath {
    pub catalog: String,
    pub schema: String,
    pub name: String,
}

/// The cheapest call that needs a log-in.
pub(super) async fn greet(client: &mut Client) -> Result<()> {
    client.collect(CommandGetTableTypes {}).await.map(drop)
}

/// Opens none of them.
pub(super) async fn tables(client: &mut Client) -> Result<Vec<TablePath>> {
    let batches = client.collect(CommandGetTables::default()).await?;
    let paths = texts(&batches, 0).zip(texts(&batches, 1)).zip(texts(&batches, 2));
    Ok(paths.map(|((catalog, schema), name)| TablePath { catalog, schema, name }).collect())
}

pub(super) async fn functions(client: &mut Client) -> Result<Vec<String>> {
    let query =
        "SELECT DISTINCT routine_name FROM information_schema.routines WHERE NOT starts_with(routine_name, '$')";
    let batches = client.collect(CommandStatementQuery { query: query.to_owned(), transaction_id: None }).await?;
    Ok(texts(&batches, 0).collect())
}

/// `table` is SQL: whatever may follow `FROM`. The statement is bound, and not run.
pub(super) async fn columns_of(client: &mut Client, table: &str) -> Result<SchemaRef> {
    // The position would be one in a statement that the user has not typed.
    let without_position = |error: Error| match error.message.rsplit_once(" (Line: ") {
        Some((message, _)) => error.kind.because(message),
        None => error,
    };
    client.columns(&format!("SELECT * FROM {table}")).await.map_err(without_position)
}

fn texts(batches: &[RecordBatch], column: usize) -> impl Iterator<Item = String> {
    let columns = batches.iter().filter_map(move |batch| batch.columns().get(column)?.as_string_opt::<i32>());
    columns.flatten().map(|text| text.unwrap_or_default().to_owned())
}
