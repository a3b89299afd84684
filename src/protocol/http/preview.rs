//! Runs the page's SQL, and gives the start of its result as text.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use async_trait::async_trait;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Site;
use crate::query::Outcome;
use crate::query::ResultSink;
use crate::session::Session;
use alula_core::error::Result;
use alula_core::format::write::ValueTexts;
use alula_core::runtime::{self, checkpoint};
use alula_core::text::full_type_name;
use alula_core::types::plain_type;

const MOST_ROWS: usize = 10_000;
/// No row is begun after this.
const MOST_BYTES: usize = 16 << 20;
/// Past this, a row keeps only the start of each value.
const MOST_WHOLE_BYTES: usize = 32 << 20;
const START_BYTES: usize = 2000;

#[derive(Deserialize)]
pub(super) struct Statement {
    sql: String,
}

#[derive(Default, Serialize)]
struct Preview {
    rows: Vec<Vec<Option<Cell>>>,
    has_more: bool,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Whole(String),
    Cut { start: String },
}

/// A browser that leaves drops this future, which cancels the query.
pub(super) async fn run(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
    Json(Statement { sql }): Json<Statement>,
) -> Result<Response> {
    let (query, columns) = match session.submit(session.request(&sql, None)).await? {
        (query, Outcome::Rows(columns)) => (query, columns),
        (query, Outcome::Done(added)) => return Ok(Json(json!({ "id": query.id, "added": added })).into_response()),
    };
    let preview = Arc::<Mutex<Preview>>::default();
    let _call = site.engine.fetch(&query.id, &session.caller, Box::new(Collector(Arc::clone(&preview))), None)?;
    query.ended().await?;
    let preview = std::mem::take(&mut *preview.lock());
    // Megabytes of JSON would hold up the I/O runtime, and with it every cancel.
    let respond = move || {
        let answer = json!({ "id": query.id, "columns": describe(&columns), "preview": preview });
        Ok(Json(answer).into_response())
    };
    runtime::spawn_blocking(respond).await
}

pub(super) fn describe(columns: &Schema) -> Value {
    let describe = |field: &FieldRef| {
        let kind = match plain_type(field.data_type()) {
            DataType::Boolean => "boolean",
            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => "time",
            other if other.is_numeric() => "number",
            other if other.is_string() => "text",
            _ => "other",
        };
        json!({ "name": field.name(), "type": full_type_name(field.data_type()), "kind": kind })
    };
    columns.fields().iter().map(describe).collect()
}

impl Preview {
    fn cell(&mut self, text: String) -> Cell {
        let is_cut = text.len() > START_BYTES && self.bytes + text.len() > MOST_WHOLE_BYTES;
        self.bytes += text.len();
        if is_cut {
            Cell::Cut { start: text[..text.floor_char_boundary(START_BYTES)].to_owned() }
        } else {
            Cell::Whole(text)
        }
    }
}

struct Collector(Arc<Mutex<Preview>>);

#[async_trait]
impl ResultSink for Collector {
    async fn start(&mut self, _schema: SchemaRef) -> Result<()> {
        Ok(())
    }

    async fn send(&mut self, batch: RecordBatch) -> Result<()> {
        let preview = &mut *self.0.lock();
        let columns = batch.columns().iter().map(|column| ValueTexts::new(column)).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            checkpoint::check()?;
            if preview.rows.len() == MOST_ROWS || preview.bytes > MOST_BYTES {
                preview.has_more = true;
                break;
            }
            preview.bytes += batch.num_columns() * size_of::<Cell>();
            let cell = |texts: &ValueTexts| Ok(texts.get(row)?.map(|text| preview.cell(text)));
            let cells = columns.iter().map(cell).collect::<Result<_>>()?;
            preview.rows.push(cells);
        }
        Ok(())
    }

    fn rows_if_full(&self) -> Option<u64> {
        let preview = self.0.lock();
        preview.has_more.then_some(preview.rows.len() as u64)
    }
}
