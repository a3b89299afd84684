//! Saves a whole result from the page.
//!
//! A browser streams only a link to disk, and sends no token with a link. So the page first submits the statement, and
//! gets a link that nobody can guess and that works once.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Site;
use super::encode::{ResultEncoder, ResultFormat};
use super::results::Delivery;
use crate::query::{Caller, Outcome};
use crate::session::Session;
use alula_core::error::{Error, ErrorKind, Result};

const LINK_LIFETIME: Duration = Duration::from_secs(60);
const MAX_LINKS: u64 = 10_000;

pub(super) struct Downloads(Cache<String, Download>);

impl Default for Downloads {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MAX_LINKS).time_to_live(LINK_LIFETIME).build())
    }
}

#[derive(Clone)]
struct Download {
    query_id: String,
    caller: Arc<Caller>,
    columns: arrow::datatypes::SchemaRef,
    kind: FileType,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FileType {
    Csv,
    Parquet,
}

impl FileType {
    fn format(self) -> ResultFormat {
        match self {
            Self::Csv => ResultFormat::Csv { escapes_formulas: true },
            Self::Parquet => ResultFormat::Parquet,
        }
    }

    fn disposition(self) -> &'static str {
        match self {
            Self::Csv => "attachment; filename=\"result.csv\"",
            Self::Parquet => "attachment; filename=\"result.parquet\"",
        }
    }
}

#[derive(Deserialize)]
pub(super) struct SaveOrder {
    sql: String,
    format: FileType,
}

pub(super) async fn prepare(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
    Json(SaveOrder { sql, format: kind }): Json<SaveOrder>,
) -> Result<Json<Value>> {
    let no_rows = || Error::invalid("the statement gives no rows to save");
    // Submitting any other statement would carry it out.
    let columns = site.engine.columns(session.request(&sql, None)).await?.ok_or_else(no_rows)?;
    ResultEncoder::new(kind.format(), &columns)?;
    let (query, Outcome::Rows(columns)) = session.submit(session.request(&sql, None)).await? else {
        return Err(no_rows());
    };
    let ticket = Uuid::new_v4().to_string();
    let answer = json!({ "id": query.id, "url": format!("api/downloads/{ticket}") });
    site.downloads.0.insert(ticket, Download { query_id: query.id.clone(), caller: session.caller, columns, kind });
    Ok(Json(answer))
}

pub(super) async fn fetch(State(site): State<Arc<Site>>, Path(ticket): Path<String>) -> Result<Response> {
    let links = &site.downloads.0;
    // Removing also finds a link that has expired.
    let found = links.get(&ticket).and_then(|_| links.remove(&ticket));
    let gone = || ErrorKind::NotFound.because("the link was used or has expired; save the result again");
    let Download { query_id, caller, columns, kind } = found.ok_or_else(gone)?;
    let encoder = ResultEncoder::new(kind.format(), &columns)?;
    // A browser shows a slow or failed download as such only if it has begun. Otherwise it opens the error as a page.
    let response = Delivery::start(&site.engine, &query_id, &caller, encoder)?.respond_at_once();
    Ok(([(CONTENT_DISPOSITION, kind.disposition())], response).into_response())
}
