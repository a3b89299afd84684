//! `$top(value, key…, directions)`: the value of the row that sorts first by keys of a fixed width.
//!
//! Of rows that tie, the first one seen wins. So calls with the same keys take their values from the same row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::{DataType, Field, FieldRef, UInt64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, SortExpr, Volatility, lit,
};

use crate::batch::compact_column;

/// The directions have two bits for each.
pub const MOST_TOP_KEYS: usize = 32;

/// Rows that have lost are dropped once there are this many more of them than groups.
const SPARE_ROWS: usize = 32 << 10;

/// A rank ends in its row's source: three bytes for the batch and four for the row. With a key of 64 bits, that is one
/// word.
const SOURCE_BYTES: usize = 7;
const SOURCE_MASK: u128 = (1 << (8 * SOURCE_BYTES)) - 1;
const MOST_BATCHES: usize = 1 << 24;
const WORD_BYTES: usize = size_of::<u128>();

pub fn top_function() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Top(Signature::variadic_any(Volatility::Immutable))))
}

/// It needs a `GROUP BY`.
pub fn top(value: Expr, order: &[SortExpr]) -> Expr {
    let directions =
        order.iter().rev().fold(0, |bits, key| bits << 2 | u64::from(key.nulls_first) << 1 | u64::from(!key.asc));
    let keys = order.iter().map(|key| key.expr.clone());
    top_function().call([value].into_iter().chain(keys).chain([lit(directions)]).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Top(Signature);

impl AggregateUDFImpl for Top {
    fn name(&self) -> &str {
        "$top"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    /// A group's state is its best row's arguments.
    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(position, input): (usize, &FieldRef)| {
            Arc::new(Field::new(format!("{}[{position}]", call.name), input.data_type().clone(), true))
        };
        Ok(call.input_fields.iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, _call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("$top is only for groups")
    }

    fn groups_accumulator_supported(&self, _call: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        let no_rows = call.expr_fields.iter().map(|field| arrow::array::new_empty_array(field.data_type())).collect();
        Ok(Box::new(Best { batches: vec![no_rows], rows: 0, bytes: 0, ranks: Vec::new(), words: 1 }))
    }
}

struct Best {
    /// The arguments that have come, with their rows and bytes in all. The first batch is empty, and gives the types.
    batches: Vec<Vec<ArrayRef>>,
    rows: usize,
    bytes: usize,
    /// The least rank of each group, in so many words.
    ranks: Vec<u128>,
    words: usize,
}

fn source_bits(batch: usize, row: usize) -> u128 {
    (batch as u128) << 32 | row as u128
}

/// Each row's keys and then its source, as words that compare in the order that is asked for.
fn ranks_of(rows: Rows, batch: usize) -> Result<(Vec<u128>, usize)> {
    let (count, key_bytes) = (rows.num_rows(), rows.row(0).data().len());
    let words = (key_bytes + SOURCE_BYTES).div_ceil(WORD_BYTES);
    // Whole words are read, so the last row needs bytes after it.
    let bytes = [rows.try_into_binary()?.value_data(), &vec![0; words * WORD_BYTES]].concat();
    let mut ranks = vec![0; count * words];
    for word in 0..words {
        let own_bits = 8 * key_bytes.saturating_sub(word * WORD_BYTES) as u32;
        let mask = !u128::MAX.unbounded_shr(own_bits);
        let windows = bytes[word * WORD_BYTES..].array_windows().step_by(key_bytes);
        for (row, (rank, window)) in ranks.chunks_exact_mut(words).zip(windows).enumerate() {
            let source = if word + 1 == words { source_bits(batch, row) } else { 0 };
            rank[word] = u128::from_be_bytes(*window) & mask | source;
        }
    }
    Ok((ranks, words))
}

impl Best {
    fn keep(&mut self, arguments: Vec<ArrayRef>) -> Result<()> {
        self.rows += arguments[0].len();
        self.bytes +=
            arguments.iter().map(|column| column.to_data().get_slice_memory_size()).sum::<Result<usize, _>>()?;
        self.batches.push(arguments);
        Ok(())
    }

    fn gather(&self, ranks: &[u128], columns: usize) -> Result<Vec<ArrayRef>> {
        let bits = ranks.chunks_exact(self.words).map(|rank| rank[self.words - 1] & SOURCE_MASK);
        let sources: Vec<_> = bits.map(|bits| ((bits >> 32) as usize, bits as u32 as usize)).collect();
        let column = |position: usize| {
            let parts: Vec<_> = self.batches.iter().map(|batch| batch[position].as_ref()).collect();
            Ok(interleave(&parts, &sources)?)
        };
        (0..columns).map(column).collect()
    }

    fn drop_losers(&mut self) -> Result<()> {
        let winners = self.gather(&self.ranks, self.batches[0].len())?;
        self.batches.truncate(1);
        (self.rows, self.bytes) = (0, 0);
        for (row, rank) in self.ranks.chunks_exact_mut(self.words).enumerate() {
            let last = &mut rank[self.words - 1];
            *last = *last & !SOURCE_MASK | source_bits(1, row);
        }
        self.keep(winners.iter().map(compact_column).collect::<Result<_, _>>()?)
    }

    fn emit(&mut self, groups: EmitTo, columns: usize) -> Result<Vec<ArrayRef>> {
        let words = match groups {
            EmitTo::All => EmitTo::All,
            EmitTo::First(count) => EmitTo::First(count * self.words),
        };
        let ranks = words.take_needed(&mut self.ranks);
        self.gather(&ranks, columns)
    }
}

impl GroupsAccumulator for Best {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.merge_batch(arguments, groups, count)
    }

    fn merge_batch(&mut self, arguments: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let [_, keys @ .., directions] = arguments else { return internal_err!("$top lacks its arguments") };
        let Some(directions) = directions.as_primitive::<UInt64Type>().values().first() else { return Ok(()) };
        let field = |(position, key): (usize, &ArrayRef)| {
            let bits = directions >> (2 * position);
            SortField::new_with_options(key.data_type().clone(), SortOptions::new(bits & 1 != 0, bits & 2 != 0))
        };
        let rows = RowConverter::new(keys.iter().enumerate().map(field).collect())?.convert_columns(keys)?;

        let (ranks, words) = ranks_of(rows, self.batches.len())?;
        self.words = words;
        self.ranks.resize(count * words, u128::MAX);
        if words == 1 {
            // With no branch to guess, the reads of many groups overlap.
            groups.iter().zip(ranks).for_each(|(group, rank)| self.ranks[*group] = rank.min(self.ranks[*group]));
        } else {
            for (group, rank) in groups.iter().zip(ranks.chunks_exact(words)) {
                let best = &mut self.ranks[group * words..][..words];
                if rank < best {
                    best.copy_from_slice(rank);
                }
            }
        }
        self.keep(arguments.to_vec())?;
        let is_full = self.rows > 2 * count + SPARE_ROWS || self.batches.len() == MOST_BATCHES;
        if is_full { self.drop_losers() } else { Ok(()) }
    }

    fn evaluate(&mut self, groups: EmitTo) -> Result<ArrayRef> {
        Ok(self.emit(groups, 1)?.swap_remove(0))
    }

    fn state(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(groups, self.batches[0].len())
    }

    fn convert_to_state(&self, arguments: &[ArrayRef], _: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(arguments.to_vec())
    }

    fn size(&self) -> usize {
        self.bytes + self.ranks.capacity() * WORD_BYTES
    }
}
