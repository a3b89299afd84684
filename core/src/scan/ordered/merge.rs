//! Merges the rows of one key range, checks their order, and keeps each key's newest.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat, take};

use super::codes::{SortCodes, bits_of};
use super::{Order, out_of_order};
use crate::error::Result;
use crate::runtime::{Holding, checkpoint, new_batch};
use crate::scan::request::ScanRequest;
use crate::storage::DataFile;

/// One file's rows in a range.
pub struct FileRows {
    pub file: Arc<DataFile>,
    pub batches: Vec<RecordBatch>,
}

pub struct KeyRange {
    /// In the order of their files' paths.
    pub pieces: Vec<FileRows>,
}

pub struct Merged {
    pub batches: Vec<RecordBatch>,
    _holding: Holding,
}

pub async fn merge(request: Arc<ScanRequest>, order: Arc<Order>, KeyRange { pieces }: KeyRange) -> Result<Merged> {
    let (schema, holding) = (&request.output.schema, request.read.hold());
    let batches = || pieces.iter().flat_map(|piece| &piece.batches);
    let column = |column: usize| concat(&batches().map(|batch| batch.column(column).as_ref()).collect::<Vec<_>>());
    let rows: usize = batches().map(RecordBatch::num_rows).sum();
    holding.resize(rows * size_of::<u128>() * (1 + request.output.columns.len()));

    let mut keys = SortCodes::of(&column(order.keys[0])?)?;
    for key in &order.keys[1..] {
        checkpoint::pass().await;
        keys = keys.then(&SortCodes::of(&column(*key)?)?);
    }
    let mut rest = keys.values.as_slice();
    for FileRows { file, batches } in &pieces {
        if !rest.split_off(..batches.iter().map(RecordBatch::num_rows).sum()).is_some_and(<[u64]>::is_sorted) {
            return Err(out_of_order(file, "its rows are"));
        }
    }
    let has_no_old_rows = || order.version.is_none() || keys.values.is_sorted_by(|a, b| a < b);
    if keys.values.is_sorted() && has_no_old_rows() {
        let delivered = |batch: &RecordBatch| {
            new_batch(schema, batch.columns()[..schema.fields().len()].to_vec(), batch.num_rows())
        };
        return Ok(Merged { batches: batches().map(delivered).collect::<Result<_>>()?, _holding: holding });
    }

    checkpoint::pass().await;
    request.read.counters.rows_merged.add(rows);
    let versions = order
        .version
        .map(|version| column(version).map_err(Into::into).and_then(|values| ages(&values)))
        .transpose()?;
    let chosen = UInt32Array::from(choose(keys, versions.as_deref()));
    let mut columns = Vec::new();
    for index in 0..schema.fields().len() {
        checkpoint::pass().await;
        columns.push(take(&column(index)?, &chosen, None)?);
    }
    let merged = new_batch(schema, columns, chosen.len())?;
    let starts = (0..chosen.len()).step_by(request.read.batch_rows);
    let batches = starts.map(|start| merged.slice(start, request.read.batch_rows.min(chosen.len() - start))).collect();
    Ok(Merged { batches, _holding: holding })
}

/// Codes for versions, among which NULL is the oldest.
fn ages(versions: &ArrayRef) -> Result<Vec<u64>> {
    let mut codes = SortCodes::of(versions)?.values;
    if let Some(nulls) = versions.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        codes.iter_mut().zip(&nulls).for_each(|(code, is_valid)| *code = if is_valid { *code + 1 } else { 0 });
    }
    Ok(codes)
}

/// The rows to deliver, in order. Of equal versions the last row wins.
fn choose(keys: SortCodes, versions: Option<&[u64]>) -> Vec<u32> {
    let row_bits = bits_of(keys.values.len() as u64);
    let keys = keys.within(u64::BITS - row_bits);
    let row_of = |packed: u64| (packed & ((1 << row_bits) - 1)) as u32;
    // Where the keys lie close together, each has a slot for its newest row, and nothing needs sorting.
    if let Some(versions) = versions.filter(|_| keys.bits <= row_bits + 1) {
        let mut newest = vec![u32::MAX; 1 << keys.bits];
        for ((key, version), row) in keys.values.iter().zip(versions).zip(0..) {
            let slot = &mut newest[*key as usize];
            let is_newer = versions.get(*slot as usize).is_none_or(|known| known <= version);
            *slot = std::hint::select_unpredictable(is_newer, row, *slot);
        }
        newest.retain(|row| *row != u32::MAX);
        return newest;
    }
    let mut packed = keys.values;
    packed.iter_mut().zip(0..).for_each(|(key, row)| *key = *key << row_bits | row);
    // This sort finds the pieces, which are in order, and merges them.
    packed.sort();
    let Some(versions) = versions else {
        return packed.into_iter().map(row_of).collect();
    };
    let equal_keys = packed.chunk_by(|a, b| a >> row_bits == b >> row_bits);
    equal_keys
        .filter_map(|rows| rows.iter().map(|packed| row_of(*packed)).max_by_key(|row| versions[*row as usize]))
        .collect()
}
