//! Runs the page's SQL, and gives the start of its result as text.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use async_trait::async_trait;
use axum::extract::State;
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Site;
use crate::query::Outcome;
use crate::query::ResultSink;
use crate::session::Session;
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::runtime::checkpoint;

const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 4 << 20;
const VALUE_BYTES: usize = 2000;

#[derive(Deserialize)]
pub(super) struct Statement {
    sql: String,
}

#[derive(Default, Serialize)]
struct Preview {
    rows: Vec<Vec<Option<String>>>,
    has_more: bool,
    #[serde(skip)]
    bytes: usize,
}

/// A browser that leaves drops this future, which cancels the query.
pub(super) async fn run(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
    Json(Statement { sql }): Json<Statement>,
) -> Result<Json<Value>> {
    let (query, columns) = match session.submit(session.request(&sql, None)).await? {
        (query, Outcome::Rows(columns)) => (query, columns),
        (query, Outcome::Done(added)) => return Ok(Json(json!({ "id": query.id, "added": added }))),
    };
    let preview = Arc::<Mutex<Preview>>::default();
    let _call = site.engine.fetch(&query.id, &session.caller, Box::new(Collector(Arc::clone(&preview))), None)?;
    query.ended().await.or_else(|error| if error == enough() { Ok(()) } else { Err(error) })?;
    Ok(Json(json!({ "id": query.id, "columns": describe(&columns), "preview": *preview.lock() })))
}

pub(super) fn describe(columns: &Schema) -> Value {
    let describe = |field: &arrow::datatypes::FieldRef| {
        let data_type = field.data_type();
        json!({ "name": field.name(), "type": data_type.to_string().replace("View", ""), "is_number": data_type.is_numeric() })
    };
    columns.fields().iter().map(describe).collect()
}

fn enough() -> Error {
    ErrorKind::Cancelled.because("the page shows only the first rows of a result")
}

struct Collector(Arc<Mutex<Preview>>);

#[async_trait]
impl ResultSink for Collector {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let (preview, options) = (&mut *self.0.lock(), FormatOptions::new().with_null("NULL"));
        let open = |column| Ok((ArrayFormatter::try_new(column, &options)?, Array::logical_nulls(column)));
        let columns: Vec<_> = batch.columns().iter().map(|column| open(column.as_ref())).collect::<Result<_>>()?;
        for row in 0..batch.num_rows() {
            checkpoint::check()?;
            if preview.rows.len() == MOST_ROWS || preview.bytes > MOST_BYTES {
                preview.has_more = true;
                return Err(enough());
            }
            let mut texts = Vec::new();
            for (values, nulls) in &columns {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                let text = alula_core::text::abridge(&values.value(row).try_to_string()?, VALUE_BYTES);
                preview.bytes += text.len() + size_of::<String>();
                texts.push((!is_null).then_some(text));
            }
            preview.rows.push(texts);
        }
        Ok(())
    }
}
