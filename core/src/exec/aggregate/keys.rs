//! Numbers the groups. Keys that are small numbers, or short strings, are packed into one word, which indexes an array
//! while their ranges are small. Then `hashed_keys` takes over, or for the types that it lacks, DataFusion's table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use super::hashed_keys::HashedKeys;
use super::numbers::{from_numbers, to_numbers};
use crate::error::Result;
use crate::kernels::quick_casts::as_views;

/// The array has at most this many slots, and unless they are few, so many for each row seen.
const MOST_DIRECT_SLOTS: u64 = 4 << 20;
const FEW_DIRECT_SLOTS: u64 = 16 << 10;
const DIRECT_SLOTS_PER_ROW: u64 = 256;
const BUCKET_SLOTS_PER_ROW: u64 = 8;
const FEW_GROUPS: usize = 1024;
const EMPTY: u32 = u32::MAX;

/// Plain strings, which casts and the parts of nested values are, are numbered as views.
pub struct GroupKeys {
    schema: SchemaRef,
    numbering: Numbering,
}

impl GroupKeys {
    pub fn new(schema: &SchemaRef, expected_groups: usize) -> Self {
        let fields = schema.fields().iter().map(|field| match field.data_type() {
            DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Utf8View)),
            _ => Arc::clone(field),
        });
        let with_views = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { schema: Arc::clone(schema), numbering: Numbering::new(&with_views, expected_groups) }
    }

    /// For a table that gets only so many rows, whose keys were picked by a hash and so lie far apart.
    pub fn for_bucket(schema: &SchemaRef, rows: usize) -> Self {
        let mut keys = Self::new(schema, rows);
        if let Numbering::Packed(packed) = &mut keys.numbering {
            packed.rows_seen = rows as u64;
            packed.most_slots = (BUCKET_SLOTS_PER_ROW * rows as u64).clamp(FEW_DIRECT_SLOTS, MOST_DIRECT_SLOTS);
        }
        keys
    }

    /// Whether one key indexes an array, so that even many groups take no time to move or to emit.
    pub fn is_one_array(&self) -> bool {
        matches!(&self.numbering, Numbering::Packed(packed) if packed.digits.len() == 1)
    }

    /// Sets each row's group.
    pub fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        let as_view = |key: &ArrayRef| match key.data_type() {
            DataType::Utf8 => Arc::new(as_views(key.as_string())) as ArrayRef,
            _ => Arc::clone(key),
        };
        self.numbering.intern(&keys.iter().map(as_view).collect::<Vec<_>>(), groups)
    }

    pub fn len(&self) -> usize {
        self.numbering.len()
    }

    pub fn bytes(&self) -> usize {
        self.numbering.bytes()
    }

    pub fn into_columns(self) -> Result<Vec<ArrayRef>> {
        let restore = |(key, field): (ArrayRef, &FieldRef)| match field.data_type() {
            DataType::Utf8 => Ok(cast(&key, &DataType::Utf8)?),
            _ => Ok(key),
        };
        self.numbering.into_columns()?.into_iter().zip(self.schema.fields()).map(restore).collect()
    }
}

enum Numbering {
    Packed(Packed),
    Hashed(HashedKeys),
    General(Box<dyn GroupValues>),
}

impl Numbering {
    fn new(schema: &SchemaRef, expected_groups: usize) -> Self {
        Self::Packed(Packed {
            schema: Arc::clone(schema),
            digits: vec![Digit { least: 0, values: 0, stride: 1 }; schema.fields().len()],
            words: Vec::with_capacity(expected_groups),
            slots: Vec::new(),
            rows_seen: 0,
            most_slots: MOST_DIRECT_SLOTS,
            expected_groups,
        })
    }

    fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        match self {
            Self::Hashed(table) => table.intern(keys, groups),
            Self::General(table) => Ok(table.intern(keys, groups)?),
            Self::Packed(packed) => {
                if packed.intern(keys, groups).is_some() {
                    return Ok(());
                }
                if let Some(mut table) = HashedKeys::new(&packed.schema, packed.expected_groups) {
                    if !packed.words.is_empty() {
                        table.take_over(&packed.columns()?)?;
                    }
                    *self = Self::Hashed(table);
                    return self.intern(keys, groups);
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

    fn len(&self) -> usize {
        match self {
            Self::Hashed(table) => table.len(),
            Self::General(table) => table.len(),
            Self::Packed(packed) => packed.words.len(),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Hashed(table) => table.bytes(),
            Self::General(table) => table.size(),
            Self::Packed(Packed { words, slots, .. }) => size_of_val(&words[..]) + size_of_val(&slots[..]),
        }
    }

    fn into_columns(self) -> Result<Vec<ArrayRef>> {
        match self {
            Self::Hashed(table) => table.into_columns(),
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
    /// Groups by their words.
    slots: Vec<u32>,
    rows_seen: u64,
    most_slots: u64,
    expected_groups: usize,
}

impl Packed {
    /// `None`, with nothing changed, if the keys do not fit.
    fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Option<()> {
        let columns = keys.iter().map(to_numbers).collect::<Option<Vec<_>>>()?;
        let rows = columns.first()?.len();
        let (mut digits, mut space) = (self.digits.clone(), 1_u64);
        for (digit, numbers) in digits.iter_mut().zip(&columns) {
            if let Some((least, most)) = range_of(numbers) {
                *digit = digit.covering(least, most)?;
            }
            digit.stride = space;
            space = space.checked_mul(digit.values.checked_add(1)?)?;
        }
        self.rows_seen += rows as u64;
        if space > (DIRECT_SLOTS_PER_ROW * self.rows_seen).clamp(FEW_DIRECT_SLOTS, self.most_slots) {
            return None;
        }
        if self.repack(digits) {
            self.slots = vec![EMPTY; space as usize];
            self.words.iter().zip(0..).for_each(|(word, group)| self.slots[*word as usize] = group);
        }
        self.slots.resize(space as usize, EMPTY);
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
        known.truncate(count);
    }

    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let column = |(digit, field): (&Digit, &FieldRef)| {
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

/// `None` if all are NULL.
fn range_of(numbers: &Int64Array) -> Option<(i64, i64)> {
    #[multiversion::multiversion(targets("x86_64+avx2+bmi2+popcnt"))]
    fn of_all(numbers: &[i64]) -> (i64, i64) {
        let (mut least, mut most) = (i64::MAX, i64::MIN);
        for number in numbers {
            (least, most) = (least.min(*number), most.max(*number));
        }
        (least, most)
    }
    if numbers.null_count() > 0 || numbers.is_empty() {
        min(numbers).zip(max(numbers))
    } else {
        Some(of_all(numbers.values()))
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
