//! What the build side tells the probe side's scans of each key: its range, and a bitmap or Bloom filter of its values.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::Accumulator;

use super::index::BuildCodes;
use super::keys::{Codes, code_range, codes_of};
use super::store::RowStore;
use crate::error::Result;
use crate::exec::spread;
use crate::format::KeySet;
use crate::runtime::checkpoint;
use crate::scan::BuildKeys;

const LISTED_KEYS: usize = 2048;
/// A bitmap may take this many bits for each row, or fill the second-level cache, before a Bloom filter does better.
const BITMAP_BITS_PER_ROW: u64 = 256;
const SMALL_BITMAP_BITS: u64 = 4 << 20;
/// With three bits set in one word, about one miss in a hundred passes.
const BLOOM_ROWS_PER_WORD: usize = 4;

/// The least and greatest value of a key, if it has any and statistics could be compared with them.
pub async fn key_range(rows: &RowStore, column: usize, data_type: &DataType) -> Result<Option<[ScalarValue; 2]>> {
    if !(data_type.is_primitive() || data_type.is_string())
        || data_type.is_floating()
        || matches!(data_type, DataType::Interval(_))
    {
        return Ok(None);
    }
    let (mut min, mut max) = (MinAccumulator::try_new(data_type)?, MaxAccumulator::try_new(data_type)?);
    for block in rows.blocks() {
        checkpoint::pass().await;
        min.update_batch(&block.columns()[column..=column])?;
        max.update_batch(&block.columns()[column..=column])?;
    }
    Ok(Some([min.evaluate()?, max.evaluate()?]).filter(|[min, _]| !min.is_null()))
}

/// Also returns the set, which must be kept for as long as the scans are to use it.
pub async fn describe(
    source: &BuildCodes,
    column: usize,
    range: [ScalarValue; 2],
) -> Result<(BuildKeys, Arc<dyn KeySet>)> {
    let rows = source.rows.len();
    let most_bits = SMALL_BITMAP_BITS.max(BITMAP_BITS_PER_ROW * rows as u64);
    let dense = code_range(&range)?.filter(|(least, most)| most.wrapping_sub(*least) < most_bits);
    let words =
        dense.map_or(rows.div_ceil(BLOOM_ROWS_PER_WORD), |(least, most)| most.wrapping_sub(least) as usize / 64 + 2);
    let bits = Arc::new(Bits { least: dense.map(|(least, _)| least), words: source.zeroed(words).await? });
    let shared = Arc::clone(&bits);
    let insert = move |(): &mut (), _, codes: &Codes| codes.for_each(|_, code| shared.insert(code));
    source.each_block_by(source.workers(), move |block| Codes::of_column(block.column(column)), insert).await?;

    let listed =
        source.rows.blocks().first().filter(|_| rows <= LISTED_KEYS).map(|block| Arc::clone(block.column(column)));
    let set: Arc<dyn KeySet> = bits;
    Ok((BuildKeys { range: Some(range), listed, set: Arc::downgrade(&set) }, set))
}

struct Bits {
    /// Present for a bitmap. Its last word is empty, and stands for all keys out of range.
    least: Option<u64>,
    words: Vec<AtomicU64>,
}

#[inline(always)]
fn in_bitmap(words: &[AtomicU64], least: u64, code: u64) -> (&AtomicU64, u64) {
    let offset = code.wrapping_sub(least);
    (&words[(offset / 64).min(words.len() as u64 - 1) as usize], offset % 64)
}

#[inline(always)]
fn in_bloom_filter(words: &[AtomicU64], code: u64) -> (&AtomicU64, u64) {
    let hash = spread(code);
    let bits = 1 << ((hash >> 14) & 63) | 1 << ((hash >> 20) & 63) | 1 << ((hash >> 26) & 63);
    (&words[(((hash >> 32) * words.len() as u64) >> 32) as usize], bits)
}

impl Bits {
    #[inline]
    fn insert(&self, code: u64) {
        let (word, bits) = match self.least.map(|least| in_bitmap(&self.words, least, code)) {
            Some((word, bit)) => (word, 1 << bit),
            None => in_bloom_filter(&self.words, code),
        };
        if word.load(Relaxed) & bits != bits {
            word.fetch_or(bits, Relaxed);
        }
    }
}

impl KeySet for Bits {
    fn may_contain(&self, values: &dyn Array) -> Result<BooleanBuffer> {
        let passed = BooleanBuffer::new(test(self, &codes_of(values)?).into(), 0, values.len());
        Ok(values.logical_nulls().map_or_else(|| passed.clone(), |nulls| &passed & nulls.inner()))
    }
}

/// A bit for each code.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn test(bits: &Bits, codes: &[u64]) -> Vec<u64> {
    let (words, mut verdicts) = (&bits.words[..], Vec::with_capacity(codes.len().div_ceil(64)));
    for codes in codes.chunks(64) {
        let mut verdict = 0;
        if let Some(least) = bits.least {
            for (index, code) in codes.iter().enumerate() {
                let (word, bit) = in_bitmap(words, least, *code);
                verdict |= (word.load(Relaxed) >> bit & 1) << index;
            }
        } else {
            for (index, code) in codes.iter().enumerate() {
                let (word, bits) = in_bloom_filter(words, *code);
                verdict |= u64::from(word.load(Relaxed) & bits == bits) << index;
            }
        }
        verdicts.push(verdict.to_le());
    }
    verdicts
}
