//! `POST /v1/sql`: the body is a statement, and `Accept` chooses the format of its result.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use axum::Extension;
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use mime::Mime;

use super::Site;
use super::encode::{ResultEncoder, ResultFormat};
use super::results::Delivery;
use crate::query::Outcome;
use crate::session::Session;
use alula_core::error::{Error, Result};

const QUERY_ID: &str = "x-alula-query-id";
const OFFERED: [ResultFormat; 4] =
    [ResultFormat::JsonLines, ResultFormat::Csv { escapes_formulas: true }, ResultFormat::Arrow, ResultFormat::Parquet];

/// A client that hangs up drops this future or the body, either of which cancels the query.
pub(super) async fn run(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    let Some(format) = accepted(&headers) else {
        let offered = OFFERED.map(|format| format.content_type().split(';').next().unwrap_or_default()).join(", ");
        return Ok((StatusCode::NOT_ACCEPTABLE, format!("Accept must allow one of {offered}\n")).into_response());
    };
    let sql = alula_core::text::decode(body.into())?;
    if sql.trim_start().starts_with('{') {
        return Err(Error::invalid("the body must be the statement itself, and not JSON"));
    }
    let (query, outcome) = session.submit(session.request(&sql, None)).await?;
    let response = match outcome {
        Outcome::Rows(columns) => {
            let deliver = async {
                // Otherwise the query would wait for a reader.
                let encoder = ResultEncoder::new(format, &columns).inspect_err(|error| query.cancel(&error.message))?;
                Delivery::start(&site.engine, &query.id, &session.caller, encoder)?.respond_when_ready().await
            };
            deliver.await
        }
        Outcome::Done(rows) => row_count(rows, format).await,
    };
    Ok(([(QUERY_ID, query.id.clone())], response).into_response())
}

async fn row_count(rows: u64, format: ResultFormat) -> Result<Response> {
    let batch =
        RecordBatch::try_from_iter([("rows_changed", Arc::new(Int64Array::from(vec![rows as i64])) as ArrayRef)])?;
    let mut encoder = ResultEncoder::new(format, batch.schema_ref())?;
    let body = [encoder.encode(batch).await?, encoder.finish().await?].concat();
    Ok(([(CONTENT_TYPE, format.content_type())], body).into_response())
}

/// The format of the highest quality. Among equals, a type beats a wildcard, and then the first wins.
fn accepted(headers: &HeaderMap) -> Option<ResultFormat> {
    let lists = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let ranges: Vec<_> = lists.flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty()).collect();
    if ranges.is_empty() {
        return Some(ResultFormat::JsonLines);
    }
    let rank = |range: Mime| {
        let quality = range.get_param("q").map_or(Some(1.0), |quality| quality.as_str().parse::<f32>().ok())?;
        let format = format_of(&range)?;
        (quality > 0.0).then_some((((quality * 1000.0) as u32, range.subtype() != mime::STAR), format))
    };
    let ranked = ranges.into_iter().rev().filter_map(|range| rank(range.parse().ok()?));
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, format)| format)
}

fn format_of(range: &Mime) -> Option<ResultFormat> {
    Some(match range.essence_str() {
        "*/*" | "application/*" | "application/json" => ResultFormat::JsonLines,
        "application/x-ndjson" | "application/jsonl" | "application/x-jsonlines" => ResultFormat::JsonLines,
        "text/*" | "text/csv" => {
            ResultFormat::Csv { escapes_formulas: range.get_param("verbatim").is_none_or(|value| value != "true") }
        }
        other => OFFERED.into_iter().find(|format| format.content_type() == other)?,
    })
}
