//! Numbers the groups. Keys that are small numbers, or short strings, are packed into one word, which indexes an array
//! where their ranges are small and a hash table where not. Once they no longer fit, DataFusion's table takes over.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::compute::{max, min};
use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::numbers::{from_numbers, to_numbers};
use crate::error::Result;

/// An array is used if it has at most this many slots, and so many for each row seen.
const MOST_DIRECT_SLOTS: u64 = 4 << 20;
const DIRECT_SLOTS_PER_ROW: u64 = 32;
const FEW_GROUPS: usize = 1024;
const EMPTY: u32 = u32::MAX;

pub enum GroupKeys {
    Packed(Packed),
    General(Box<dyn GroupValues>),
}

impl GroupKeys {
    pub fn new(schema: &SchemaRef, expected_groups: usize) -> Self {
        Self::Packed(Packed {
            schema: Arc::clone(schema),
            digits: vec![Digit { least: 0, values: 0, stride: 1 }; schema.fields().len()],
            words: Vec::with_capacity(expected_groups),
            slots: Vec::new(),
            is_direct: false,
            rows_seen: 0,
            expected_groups,
        })
    }

    /// Sets each row's group. New groups are numbered in the order in which they come.
    pub fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        match self {
            Self::General(table) => Ok(table.intern(keys, groups)?),
            Self::Packed(packed) => {
                if packed.intern(keys, groups).is_some() {
                    return Ok(());
                }
                let mut table = new_group_values(Arc::clone(&packed.schema), &GroupOrdering::None)?;
                if !packed.words.is_empty() {
                    let known = packed.columns()?;
                    table.intern(&known, groups)?;
                    // It may number the new keys of one batch in any order, so the accumulators would be mixed up.
                    if groups.iter().enumerate().any(|(slot, group)| slot != *group) {
                        table = intern_in_order(&packed.schema, &known)?;
                    }
                }
                *self = Self::General(table);
                self.intern(keys, groups)
            }
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::General(table) => table.len(),
            Self::Packed(packed) => packed.words.len(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::General(table) => table.size(),
            Self::Packed(Packed { words, slots, .. }) => size_of_val(&words[..]) + size_of_val(&slots[..]),
        }
    }

    pub fn into_columns(self) -> Result<Vec<ArrayRef>> {
        match self {
            Self::General(mut table) => Ok(table.emit(EmitTo::All)?),
            Self::Packed(packed) => packed.columns(),
        }
    }
}

/// A row at a time, which only keys with equal 64-bit hashes make necessary.
fn intern_in_order(schema: &SchemaRef, keys: &[ArrayRef]) -> Result<Box<dyn GroupValues>> {
    let (mut table, mut group) = (new_group_values(Arc::clone(schema), &GroupOrdering::None)?, Vec::new());
    for row in 0..keys[0].len() {
        table.intern(&keys.iter().map(|key| key.slice(row, 1)).collect::<Vec<_>>(), &mut group)?;
    }
    Ok(table)
}

/// One key's part of a word: zero for NULL, and then `values` numbers from `least` on.
#[derive(Clone, Copy)]
struct Digit {
    least: i64,
    values: u64,
    stride: u64,
}

impl Digit {
    fn of(self, word: u64) -> Option<i64> {
        (word / self.stride % (self.values + 1)).checked_sub(1).map(|offset| self.least.wrapping_add_unsigned(offset))
    }

    fn part(self, number: i64) -> u64 {
        (number.wrapping_sub(self.least) as u64).wrapping_add(1).wrapping_mul(self.stride)
    }

    /// Grows by at least half, so that ascending keys do not make every batch repack the table.
    fn covering(self, least: i64, most: i64) -> Option<Self> {
        let (start, end) = (i128::from(self.least), i128::from(self.least) + i128::from(self.values));
        let (least, beyond, slack) = (i128::from(least), i128::from(most) + 1, i128::from(self.values / 2));
        let (start, end) = match self.values {
            0 => (least, beyond),
            _ => (if least < start { least - slack } else { start }, if beyond > end { beyond + slack } else { end }),
        };
        Some(Self { least: start.try_into().ok()?, values: (end - start).try_into().ok()?, ..self })
    }
}

pub struct Packed {
    schema: SchemaRef,
    digits: Vec<Digit>,
    /// Each group's keys.
    words: Vec<u64>,
    /// Groups by their words, or else by open addressing, at most half full.
    slots: Vec<u32>,
    is_direct: bool,
    rows_seen: u64,
    expected_groups: usize,
}

impl Packed {
    /// `None`, with nothing changed, if the keys do not fit.
    fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Option<()> {
        let columns = keys.iter().map(to_numbers).collect::<Option<Vec<_>>>()?;
        let rows = columns.first()?.len();
        let (mut digits, mut space) = (self.digits.clone(), 1_u64);
        for (digit, numbers) in digits.iter_mut().zip(&columns) {
            if let Some((least, most)) = min(numbers).zip(max(numbers)) {
                *digit = digit.covering(least, most)?;
            }
            digit.stride = space;
            space = space.checked_mul(digit.values.checked_add(1)?)?;
        }
        self.rows_seen += rows as u64;
        let has_moved = self.repack(digits);
        let is_direct = space <= MOST_DIRECT_SLOTS.min(DIRECT_SLOTS_PER_ROW * self.rows_seen);
        let room = 2 * (self.words.len() + rows).max(self.expected_groups).max(1);
        if has_moved || is_direct != self.is_direct || (!is_direct && self.slots.len() < room) {
            let slots = if is_direct { space as usize } else { room.next_power_of_two() };
            (self.slots, self.is_direct) = (vec![EMPTY; slots], is_direct);
            let known = self.words.clone();
            self.words.clear();
            self.find(&known, groups);
        } else if is_direct {
            self.slots.resize(space as usize, EMPTY);
        }
        self.find(&pack(&self.digits, &columns), groups);
        Some(())
    }

    /// Returns whether the words have changed. They stay as they are when the last key only ascends.
    fn repack(&mut self, digits: Vec<Digit>) -> bool {
        let old = std::mem::replace(&mut self.digits, digits);
        let has_moved =
            old.iter().zip(&self.digits).any(|(old, new)| (old.least, old.stride) != (new.least, new.stride));
        match (&old[..], &self.digits[..]) {
            _ if !has_moved => {}
            ([old], [new]) => {
                let shift = old.least.abs_diff(new.least);
                self.words.iter_mut().for_each(|word| *word += if *word == 0 { 0 } else { shift });
            }
            (old, new) => {
                for word in &mut self.words {
                    *word = old.iter().zip(new).map(|(old, new)| old.of(*word).map_or(0, |key| new.part(key))).sum();
                }
            }
        }
        has_moved
    }

    fn find(&mut self, words: &[u64], groups: &mut Vec<usize>) {
        let (known, slots) = (&mut self.words, &mut self.slots[..]);
        groups.resize(words.len(), 0);
        if self.is_direct {
            // Where groups are few, nearly all batches bring no new one.
            if known.len() < FEW_GROUPS {
                groups.iter_mut().zip(words).for_each(|(group, word)| *group = slots[*word as usize] as usize);
                if !groups.contains(&(EMPTY as usize)) {
                    return;
                }
            }
            // Without a branch on whether a group is new, which nothing predicts.
            let mut count = known.len();
            known.resize(count + words.len() + 1, 0);
            for (group, word) in groups.iter_mut().zip(words) {
                let slot = &mut slots[*word as usize];
                let is_new = *slot == EMPTY;
                (known[count], *slot) = (*word, (*slot).min(count as u32));
                (*group, count) = (*slot as usize, count + usize::from(is_new));
            }
            return known.truncate(count);
        }
        let (shift, mask) = (u64::BITS - slots.len().ilog2(), slots.len() - 1);
        for (group, word) in groups.iter_mut().zip(words) {
            let mut slot_index = (crate::exec::spread(*word) >> shift) as usize;
            while known.get(slots[slot_index] as usize).is_some_and(|other| other != word) {
                slot_index = (slot_index + 1) & mask;
            }
            if slots[slot_index] == EMPTY {
                slots[slot_index] = known.len() as u32;
                known.push(*word);
            }
            *group = slots[slot_index] as usize;
        }
    }

    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let column = |(digit, field): (&Digit, &arrow::datatypes::FieldRef)| {
            let numbers = match self.digits.len() == 1 && !self.words.contains(&0) {
                // Spares the divisions.
                true => Int64Array::from_iter_values(
                    self.words.iter().map(|word| digit.least.wrapping_add_unsigned(word - 1)),
                ),
                false => self.words.iter().map(|word| digit.of(*word)).collect(),
            };
            from_numbers(&numbers, field.data_type())
        };
        self.digits.iter().zip(self.schema.fields()).map(column).collect()
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
fn pack(digits: &[Digit], columns: &[Int64Array]) -> Vec<u64> {
    let mut words = vec![0_u64; columns[0].len()];
    for (digit, numbers) in digits.iter().zip(columns) {
        match numbers.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => {
                for (word, number) in words.iter_mut().zip(numbers.values()) {
                    *word += digit.part(*number);
                }
            }
            Some(nulls) => nulls.valid_indices().for_each(|row| words[row] += digit.part(numbers.value(row))),
        }
    }
    words
}
