//! Sorted right rows of an ASOF join in memory, and the search for the last one before a left row.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows};
use datafusion::common::HashMap;
use datafusion::execution::memory_pool::MemoryReservation;

use super::{AsofCondition, Layout};
use crate::batch::{BLOCK_ROWS, Blocks, array_bytes, batch_bytes};
use crate::error::Result;
use crate::exec::sort::{has_words, rough_words};
use crate::runtime::checkpoint;

/// A row's number, and the offset or the word of its time.
const INDEX_BYTES_PER_ROW: usize = 16;
/// What a key takes in the hash table, beside its bytes. Each row may have its own.
const ENTRY_BYTES: usize = 64;

/// A *position* counts rows in the sort order. A *number* is what `Blocks` knows a row by.
pub struct Timeline {
    condition: AsofCondition,
    pub rows: Blocks,
    /// By position.
    numbers: Vec<u32>,
    /// Absent where the join has no keys.
    keys: Option<KeyRuns>,
    times: Times,
    _memory: MemoryReservation,
}

struct KeyRuns {
    encoder: RowConverter,
    positions: HashMap<Box<[u8]>, Range<u32>>,
}

/// By position. Both forms ascend within a key.
enum Times {
    Words(Vec<i64>),
    Encoded(RowConverter, Rows),
}

/// The left rows that have a partner, in order, and the number of each one's partner.
pub struct Partners {
    pub left: Vec<u32>,
    pub right: Vec<u32>,
}

/// The positions among which a left row's partner is, if it has one.
struct Span {
    row: u32,
    start: u32,
    len: u32,
}

/// The most that a block takes in a timeline.
pub fn bytes_to_index(layout: &Layout, block: &RecordBatch) -> usize {
    let operand_bytes: usize = layout.right_operands(block).iter().map(|it| array_bytes(it)).sum();
    let entry_bytes = if layout.condition.key_count > 0 { ENTRY_BYTES } else { 0 };
    batch_bytes(block) + operand_bytes + block.num_rows() * (INDEX_BYTES_PER_ROW + entry_bytes)
}

/// Whether different values always have different words.
fn fits_a_word(data_type: &DataType) -> bool {
    has_words(data_type) && data_type.primitive_width().is_some_and(|bytes| bytes <= size_of::<i64>())
}

impl Timeline {
    /// The `blocks` are in order, and `memory` has what `bytes_to_index` asks for them.
    pub async fn new(layout: &Layout, blocks: Vec<RecordBatch>, memory: MemoryReservation) -> Result<Self> {
        let (condition, count) = (layout.condition, blocks.iter().map(RecordBatch::num_rows).sum());
        let mut times = if fits_a_word(layout.right.field(layout.right.fields().len() - 1).data_type()) {
            Times::Words(Vec::with_capacity(count))
        } else {
            let encoder = layout.encoder(condition.key_count..condition.key_count + 1)?;
            let encoded = encoder.empty_rows(count, 0);
            Times::Encoded(encoder, encoded)
        };
        let keys = if condition.key_count > 0 { Some(KeyRuns::new(layout, &blocks).await?) } else { None };
        let (mut rows, mut numbers) = (Blocks::new(&layout.right), Vec::with_capacity(count));
        for block in blocks {
            checkpoint::pass().await;
            let time = &layout.right_operands(&block)[condition.key_count..];
            match &mut times {
                Times::Words(words) => words.extend(ascending_words(&time[0], condition)?),
                Times::Encoded(encoder, encoded) => encoder.append(encoded, time)?,
            }
            let first = (rows.batches().len() * BLOCK_ROWS) as u32;
            numbers.extend(first..first + block.num_rows() as u32);
            rows.push(block);
        }
        Ok(Self { condition, rows, numbers, keys, times, _memory: memory })
    }

    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty()
    }

    /// Takes the operands of a left batch.
    pub fn find(&self, operands: &[ArrayRef]) -> Result<Partners> {
        let (keys, time) = operands.split_at(self.condition.key_count);
        let nulls = time[0].logical_nulls();
        let rows = (0..time[0].len()).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)));
        let span = |row: usize, run: &Range<u32>| Span { row: row as u32, start: run.start, len: run.end - run.start };
        let spans = match &self.keys {
            Some(KeyRuns { encoder, positions }) => {
                let keys = encoder.convert_columns(keys)?;
                rows.filter_map(|row| Some(span(row, positions.get(keys.row(row).data())?))).collect()
            }
            None if self.is_empty() => Vec::new(),
            None => rows.map(|row| span(row, &(0..self.numbers.len() as u32))).collect(),
        };
        let condition = self.condition;
        Ok(match &self.times {
            Times::Words(right) => {
                let left = ascending_words(&time[0], condition)?;
                self.search(spans, |position, row| condition.is_before(right[position], left[row]))
            }
            Times::Encoded(encoder, right) => {
                let left = encoder.convert_columns(time)?;
                self.search(spans, |position, row| condition.is_before(right.row(position), left.row(row)))
            }
        })
    }

    /// A binary search for each span. They all take their steps together, so that their cache misses overlap.
    fn search(&self, mut spans: Vec<Span>, is_before: impl Fn(usize, usize) -> bool) -> Partners {
        let longest = spans.iter().map(|span| span.len).max().unwrap_or(1);
        for _ in 0..u64::from(longest).next_power_of_two().ilog2() {
            for Span { row, start, len } in &mut spans {
                let half = *len / 2;
                let moves = is_before((*start + half) as usize, *row as usize);
                *start += std::hint::select_unpredictable(moves, half, 0);
                *len -= half;
            }
        }
        spans.retain(|span| is_before(span.start as usize, span.row as usize));
        Partners {
            left: spans.iter().map(|span| span.row).collect(),
            right: spans.iter().map(|span| self.numbers[span.start as usize]).collect(),
        }
    }
}

/// Words that rise along the sort order.
fn ascending_words(times: &ArrayRef, condition: AsofCondition) -> Result<Vec<i64>> {
    let flip = if condition.is_descending() { !0 } else { 0 };
    Ok(rough_words(times)?.iter().map(|word| word ^ flip).collect())
}

impl KeyRuns {
    async fn new(layout: &Layout, blocks: &[RecordBatch]) -> Result<Self> {
        let key_count = layout.condition.key_count;
        let (encoder, mut runs) = (layout.encoder(0..key_count)?, Vec::<(Box<[u8]>, Range<u32>)>::new());
        for block in blocks {
            checkpoint::pass().await;
            for key in &encoder.convert_columns(&layout.right_operands(block)[..key_count])? {
                let position = runs.last().map_or(0, |(_, run)| run.end);
                match runs.last_mut() {
                    Some((last, run)) if **last == *key.data() => run.end += 1,
                    _ => runs.push((key.data().into(), position..position + 1)),
                }
            }
        }
        // A table that grew could not be stopped meanwhile.
        let mut positions = HashMap::with_capacity(runs.len());
        while !runs.is_empty() {
            checkpoint::pass().await;
            positions.extend(runs.drain(runs.len().saturating_sub(BLOCK_ROWS)..));
        }
        Ok(Self { encoder, positions })
    }
}
