//! Decodes a morsel of one row group into batches.
//!
//! Rows are taken in windows that end where a page of any column does. `row_filter` picks a window's rows, and only
//! those are then read from each `column`.
//!
//! `flat` reads the common kinds of column. It takes a chunk's `pages`, each of which has a `header` and is
//! decompressed by `codecs` or `snappy`. `hybrid` and `unpack` decode levels and the indices into a `dictionary`,
//! `values` decodes plain values, and `positions` maps rows to values where there are NULLs.
//!
//! `general` reads all other columns with the `parquet` crate, to which `library_pages` gives pages that it has
//! checked.

mod codecs;
mod column;
mod dictionary;
mod flat;
mod general;
pub mod header;
pub mod hybrid;
mod library_pages;
mod pages;
mod positions;
mod row_filter;
pub mod snappy;
pub mod unpack;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use parquet::file::metadata::ColumnChunkMetaData;

use column::Column;
pub(super) use column::flat_values;
use general::GeneralColumn;
pub use pages::Scratch;
pub use values::int96_timestamps;

use super::morsel::Morsel;
use super::request::ReadRequest;
use super::row_group::Loaded;
use crate::batch::BATCH_BYTES;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Holding, meter, new_batch};
use crate::types::slot_bytes;
use row_filter::RowSelector;

/// What a value takes once decoded, however little it takes in the file.
const DECODED_VALUE_BYTES: usize = 16;

fn malformed(cause: impl ToString) -> Error {
    ErrorKind::BadData.because(cause.to_string())
}

fn cut_short() -> Error {
    malformed("a page has fewer values than its header gives")
}

/// A long list or a long string takes next to nothing in a file if it repeats. Only a flat column's strings still share
/// their bytes once they are decoded.
fn decoded_bytes(chunk: &ColumnChunkMetaData, is_flat: bool) -> i64 {
    let value_bytes = i64::from(chunk.column_descr().type_length()).max(DECODED_VALUE_BYTES as i64);
    let string_bytes = if is_flat { None } else { chunk.unencoded_byte_array_data_bytes() };
    let content_bytes = chunk.uncompressed_size().max(string_bytes.unwrap_or(0));
    chunk.num_values().saturating_mul(value_bytes).saturating_add(content_bytes)
}

pub struct Decoder {
    request: Arc<ReadRequest>,
    morsel: Arc<Morsel>,
    loaded: Arc<Loaded>,
    columns: Vec<Column>,
    selector: RowSelector,
    pub scratch: Scratch,
    batch_rows: usize,
    holding: Holding,
}

impl Decoder {
    pub async fn start(request: &Arc<ReadRequest>, morsel: Arc<Morsel>) -> Result<Self> {
        let row_group = &morsel.row_group;
        let loaded = row_group.loaded().await?;
        let (map, metadata) = (&row_group.columns, row_group.metadata());
        let per_row = |total: i64| (total / metadata.num_rows().max(1)).max(0) as usize;
        let value_bytes = |leaf| DECODED_VALUE_BYTES + per_row(metadata.column(leaf).uncompressed_size());
        let cost_of = |column| map.leaves_of(column).map(value_bytes).fold(0, usize::saturating_add);
        let decoded_bytes_of = |column| {
            let is_flat = flat_values(map, row_group.index, column).is_some();
            let leaves = map.leaves_of(column).map(|leaf| per_row(decoded_bytes(metadata.column(leaf), is_flat)));
            leaves.fold(0, usize::saturating_add).max(slot_bytes(map.wanted.field(column).data_type()))
        };
        let wanted = 0..map.wanted.fields().len();
        // Wide rows make for shorter batches, which bounds both a batch's memory and the time to decode it.
        let row_bytes = wanted.clone().map(decoded_bytes_of).fold(1, usize::saturating_add);
        let cache = request.is_lookup().then(|| request.reader.cached_pages(&row_group.file)).flatten();
        let rows = loaded.rows.iter().map(|rows| rows.len()).sum();
        Ok(Self {
            request: Arc::clone(request),
            columns: wanted
                .map(|column| Column::new(row_group, &loaded, column, cache.clone()))
                .collect::<Result<_>>()?,
            selector: RowSelector::new(&request.filter, rows, |column| {
                cost_of(column).saturating_sub(DECODED_VALUE_BYTES - 2) as f64
            }),
            scratch: Scratch::default(),
            batch_rows: (BATCH_BYTES / row_bytes).clamp(1, request.batch_rows),
            holding: request.hold(),
            loaded,
            morsel,
        })
    }

    /// The next window's rows that pass the filter, which may be none.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        // The library panics on some damaged pages, and the user needs to know in which file.
        let decoded = catch_unwind(AssertUnwindSafe(|| meter::apart(|| self.decode())))
            .unwrap_or_else(|_| Err(malformed("a page is malformed")));
        let row_group = &self.morsel.row_group;
        // A file overwritten meanwhile explains any error, and makes any batch suspect.
        row_group.file.verify(&self.loaded.bytes)?;
        decoded.map_err(|error| match error.kind {
            ErrorKind::BadData => row_group.file.damaged(error),
            ErrorKind::Changed if error.message == values::HAS_NANOSECONDS => {
                self.request.reader.set_nanoseconds(true);
                let advice = "the table's timestamps now have them, so run the query again";
                error.kind.because(format!("{}: {error}; {advice}", row_group.file.url()))
            }
            ErrorKind::Unsupported | ErrorKind::Unavailable => error.about(row_group.file.url()),
            _ => error,
        })
    }

    fn decode(&mut self) -> Result<Option<RecordBatch>> {
        let Self { request, morsel, loaded, columns, selector, scratch, batch_rows, .. } = self;
        let (row_group, map) = (&morsel.row_group, &morsel.row_group.columns);
        let Some(mut window) = morsel.next_window(&loaded.rows, *batch_rows) else {
            return Ok(None);
        };
        for (index, column) in columns.iter_mut().enumerate() {
            let open = || {
                let rows = loaded
                    .rows
                    .iter()
                    .map(|rows| rows.start.max(window.start)..rows.end)
                    .filter(|rows| !rows.is_empty());
                GeneralColumn::new(row_group, index, &loaded.bytes, rows, *batch_rows)
            };
            let end = column.seek(window.start, scratch, open)?;
            window.end = window.end.min(end);
        }
        morsel.advance(window.end);
        columns.iter_mut().for_each(|column| column.enter(&window));
        selector.select(&window, row_group.deleted.as_ref(), columns, map, scratch)?;

        let picks = selector.selection.picks();
        request.counters.rows_decoded.add(window.len());
        let batch = if picks.len() == 0 {
            RecordBatch::new_empty(Arc::clone(&request.decoded))
        } else {
            let read = |column: &usize| {
                let values = columns[*column].read(&window, picks, scratch)?;
                map.widen(*column, &values).map_err(|error| match error.kind {
                    // `next_batch` names the file in these.
                    ErrorKind::Changed | ErrorKind::Unsupported => error,
                    _ => error.about(row_group.file.url()),
                })
            };
            new_batch(&request.decoded, request.projection.iter().map(read).collect::<Result<_>>()?, picks.len())?
        };
        self.holding.resize(self.columns.iter().map(Column::held_bytes).sum());
        Ok(Some(batch))
    }
}
