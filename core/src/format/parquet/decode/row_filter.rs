//! Applies a scan's row filter to one window after another, reading only the columns and rows that it needs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, new_null_array};
use arrow::buffer::BooleanBuffer;

use super::column::Column;
use super::flat::Coded;
use super::pages::Scratch;
use super::values::Picks;
use crate::error::Result;
use crate::format::parquet::columns::ColumnMap;
use crate::format::parquet::row_group::DeletedRows;
use crate::format::row_filter::{RowFilter, Step};

/// An optional step that lets more than this fraction through is not worth its time.
const USEFUL_SELECTIVITY: f64 = 0.75;
const LONGEST_REST: usize = 63;
/// A filter that keeps changing is judged anew on a dictionary only of at most this size.
const SMALL_DICTIONARY: usize = 2048;
const WORD_ROWS: usize = 64;

/// The rows of a window that have passed so far.
#[derive(Default)]
pub struct Selection {
    is_all: bool,
    count: usize,
    rows: Vec<u32>,
}

impl Selection {
    pub fn picks(&self) -> Picks<'_> {
        if self.is_all { Picks::First(self.count) } else { Picks::These(&self.rows[..self.count]) }
    }

    /// Keeps the listed rows that pass, without a branch on each.
    fn retain(&mut self, passes: impl Fn(usize) -> bool) {
        let (rows, mut kept) = (&mut self.rows[..self.count], 0);
        for index in 0..rows.len() {
            let row = rows[index];
            rows[kept] = row;
            kept += usize::from(passes(row as usize));
        }
        self.count = kept;
    }

    /// Keeps the rows whose entries of the dictionary pass.
    fn retain_entries(&mut self, Coded { indices, has_nulls }: Coded<'_>, verdicts: &Verdicts) {
        if !self.is_all {
            return self.retain(|row| verdicts.entries[indices[row] as usize]);
        }
        let run = if has_nulls { verdicts.run_with_null } else { verdicts.run };
        let kept = passing_rows(&indices[..self.count], &verdicts.entries, run, &mut self.rows);
        (self.is_all, self.count) = (kept == self.count, kept);
    }

    /// Drops some ascending rows.
    fn remove(&mut self, rows: impl Iterator<Item = u32>) {
        let mut rows = rows.peekable();
        if self.count == 0 || rows.peek().is_none() {
            return;
        }
        if self.is_all {
            let (mut kept, mut next) = (0, 0);
            for row in rows.chain([self.count as u32]) {
                self.rows[kept..].iter_mut().zip(next..row).for_each(|(slot, row)| *slot = row);
                kept += (row - next) as usize;
                next = row + 1;
            }
            (self.is_all, self.count) = (false, kept);
            return;
        }
        let last = self.rows[self.count - 1];
        let mut is_removed = vec![false; last as usize + 1];
        rows.take_while(|row| *row <= last).for_each(|row| is_removed[row as usize] = true);
        self.retain(|row| !is_removed[row]);
    }

    /// Keeps the picks at some ascending positions.
    fn narrow(&mut self, indices: impl Iterator<Item = u32>) {
        let mut kept = 0;
        for index in indices {
            self.rows[kept] = if self.is_all { index } else { self.rows[index as usize] };
            kept += 1;
        }
        (self.is_all, self.count) = (false, kept);
    }
}

/// For each byte, the positions of its set bits, and then zeros.
const SET_BITS: [[u8; 8]; 256] = {
    let (mut table, mut entry) = ([[0; 8]; 256], 0_usize);
    while entry < 256 * 8 {
        let (byte, bit) = (entry / 8, entry % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u8;
        }
        entry += 1;
    }
    table
};

/// Judges 64 rows at a time, and then lists those that pass eight at a time. Returns how many they are. `rows` must have
/// room for a word more than there are indices.
#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn passing_rows(indices: &[u32], entries: &[bool], run: Option<(u32, u32)>, rows: &mut [u32]) -> usize {
    let mut kept = 0;
    for (first_row, indices) in (0..).step_by(WORD_ROWS).zip(indices.chunks(WORD_ROWS)) {
        let mut passes = [0_u8; WORD_ROWS];
        let each = passes.iter_mut().zip(indices);
        if let Some((start, length)) = run {
            for (passes, index) in each {
                *passes = (index.wrapping_sub(start) < length).into();
            }
        } else {
            for (passes, index) in each {
                *passes = entries[*index as usize].into();
            }
        }
        for (first_row, eight) in (first_row..).step_by(8).zip(passes.as_chunks::<8>().0) {
            // The product gathers the low bit of each byte in its highest byte.
            let bits = u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            rows[kept..kept + 8].copy_from_slice(&SET_BITS[bits as usize].map(|bit| first_row + u32::from(bit)));
            kept += bits.count_ones() as usize;
        }
    }
    kept
}

/// The start and length of the entries that pass, if they follow each other. They may wrap around, as for `<>`.
fn run_of(entries: &BooleanBuffer) -> Option<(u32, u32)> {
    match entries.set_slices().take(3).collect::<Vec<_>>()[..] {
        [(start, end)] => Some((start as u32, (end - start) as u32)),
        [(0, end), (start, last)] if last == entries.len() => {
            Some((start as u32, (end as u32).wrapping_sub(start as u32)))
        }
        _ => None,
    }
}

/// What a step says of each entry of a dictionary, and then of NULL.
struct Verdicts {
    entries: Vec<bool>,
    /// `run_of` the entries, without and with that for NULL.
    run: Option<(u32, u32)>,
    run_with_null: Option<(u32, u32)>,
    any: bool,
}

struct Stage {
    step: Arc<Step>,
    /// With the step's generation. The inner `None` means that the dictionary could not be judged.
    verdicts: Option<(Option<u64>, Option<Verdicts>)>,
    /// How many windows an optional step is yet to sit out, and how many it did the last time.
    rest: (usize, usize),
    /// How many rows it will see at most. Judging a larger dictionary would take longer than judging them.
    rows: usize,
}

pub struct RowSelector {
    stages: Vec<Stage>,
    pub selection: Selection,
}

impl RowSelector {
    pub fn new(filter: &RowFilter, rows: usize, cost_of: impl Fn(usize) -> f64) -> Self {
        let stages =
            filter.in_order(cost_of).into_iter().map(|step| Stage { step, verdicts: None, rest: (0, 0), rows });
        Self { stages: stages.collect(), selection: Selection::default() }
    }

    pub fn select(
        &mut self,
        window: &Range<usize>,
        mut deleted: Option<&DeletedRows>,
        columns: &mut [Column],
        map: &ColumnMap,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let selection = &mut self.selection;
        (selection.is_all, selection.count) = (true, window.len());
        if (!self.stages.is_empty() || deleted.is_some()) && selection.rows.len() < window.len() + WORD_ROWS {
            selection.rows.resize(window.len() + WORD_ROWS, 0);
        }
        for stage in &mut self.stages {
            // Steps are quickest while all rows are left, but a deleted row must not make one fail.
            if let Some(deleted) = deleted.take_if(|_| stage.step.can_fail) {
                selection.remove(deleted.within(window));
            }
            let before = selection.count;
            if before == 0 {
                break;
            }
            if stage.rest.0 > 0 {
                stage.rest.0 -= 1;
                continue;
            }
            if !stage.select_by_dictionary(window, selection, columns, map, scratch)? {
                let read =
                    |column: &usize| map.widen(*column, &columns[*column].read(window, selection.picks(), scratch)?);
                let values = stage.step.columns.iter().map(read).collect::<Result<_>>()?;
                match stage.step.evaluate(values, before) {
                    Ok(passed) if passed.count_set_bits() < before => selection.narrow(passed.set_indices_u32()),
                    // The operator that has an optional step's filter fails, if the row gets that far.
                    Err(error) if !stage.step.is_optional => return Err(error),
                    _ => {}
                }
            }
            stage.step.observe(before, selection.count);
            let is_useless = stage.step.is_optional && selection.count as f64 > USEFUL_SELECTIVITY * before as f64;
            let rest = if is_useless { (2 * stage.rest.1 + 1).min(LONGEST_REST) } else { 0 };
            stage.rest = (rest, rest);
        }
        if let Some(deleted) = deleted {
            selection.remove(deleted.within(window));
        }
        Ok(())
    }
}

impl Stage {
    /// Returns whether it could.
    fn select_by_dictionary(
        &mut self,
        window: &Range<usize>,
        selection: &mut Selection,
        columns: &mut [Column],
        map: &ColumnMap,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let [position] = self.step.columns[..] else { return Ok(false) };
        let Column::Flat(column) = &mut columns[position] else { return Ok(false) };
        let Some(dictionary) = column.dictionary(scratch)? else { return Ok(false) };
        let generation = self.step.generation();
        if self.verdicts.as_ref().is_none_or(|(known, _)| *known != generation) {
            let is_worth_it = dictionary.len() <= SMALL_DICTIONARY
                || (generation.is_none() && dictionary.len() <= self.rows.min(16 * selection.count));
            if !is_worth_it {
                return Ok(false);
            }
            self.verdicts = Some((
                generation,
                judge(&self.step, dictionary.to_array().and_then(|entries| map.widen(position, &entries))),
            ));
        }
        let Some((_, Some(verdicts))) = &self.verdicts else { return Ok(false) };
        if verdicts.any {
            selection.retain_entries(column.coded(window, scratch)?, verdicts);
        } else {
            selection.narrow(std::iter::empty());
        }
        Ok(true)
    }
}

/// An entry that makes the step fail may be in no row that reaches it, so then the rows are judged instead.
fn judge(step: &Step, dictionary: Result<ArrayRef>) -> Option<Verdicts> {
    let dictionary = dictionary.ok()?;
    let null = step.evaluate(vec![new_null_array(dictionary.data_type(), 1)], 1).ok()?.value(0);
    let entries = step.evaluate(vec![Arc::clone(&dictionary)], dictionary.len()).ok()?;
    let mut with_null = BooleanBufferBuilder::new(entries.len() + 1);
    with_null.append_buffer(&entries);
    with_null.append(null);
    let with_null = with_null.finish();
    Some(Verdicts {
        entries: one_byte_each(&with_null),
        run: run_of(&entries),
        run_with_null: run_of(&with_null),
        any: with_null.count_set_bits() > 0,
    })
}

/// The bits must start at a whole byte.
fn one_byte_each(bits: &BooleanBuffer) -> Vec<bool> {
    const BITS_OF: [[bool; 8]; 256] = {
        let (mut table, mut entry) = ([[false; 8]; 256], 0);
        while entry < 256 * 8 {
            table[entry / 8][entry % 8] = (entry / 8) >> (entry % 8) & 1 == 1;
            entry += 1;
        }
        table
    };
    let mut bytes = bits.values().iter().map(|byte| BITS_OF[usize::from(*byte)]).collect::<Vec<_>>().into_flattened();
    bytes.truncate(bits.len());
    bytes
}
