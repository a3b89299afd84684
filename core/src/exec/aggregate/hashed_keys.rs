//! Numbers groups by hashing their keys. Hashing, storing and comparing each go through one key of all rows at a time.

use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, ByteView, Decimal128Array, MAX_INLINE_VIEW_LEN};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, Decimal128Type, Schema};
use datafusion::common::hash_utils::RandomState;

use super::slots::{MOST_GROUPS, Slots};
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::numbers::{from_integers, integers_of};

pub struct HashedKeys {
    keys: Vec<StoredKey>,
    slots: Slots,
    expected_groups: usize,
}

/// One key of all groups. A NULL's value is zero.
struct StoredKey {
    data_type: DataType,
    /// For a type of up to eight bytes.
    narrow: Vec<i64>,
    /// Decimals, or views into the heap.
    wide: Vec<u128>,
    heap: Vec<u8>,
    /// Empty until there has been a NULL.
    are_valid: Vec<bool>,
}

/// One key of a batch.
struct GivenKey {
    values: Given,
    nulls: Option<NullBuffer>,
}

enum Given {
    Narrow(ScalarBuffer<i64>),
    /// Decimals, or views that each hold their text.
    Wide(ScalarBuffer<u128>),
    /// Views, and what they point into.
    Texts(ScalarBuffer<u128>, BinaryViewArray),
}

fn is_wide(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8View | DataType::BinaryView | DataType::Decimal128(..))
}

fn is_long(view: u128) -> bool {
    view as u32 > MAX_INLINE_VIEW_LEN
}

#[inline(always)]
fn mix(hash: u64, low: u64, high: u64) -> u64 {
    let product = u128::from(hash ^ low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x9e37_79b9_7f4a_7c15);
    ((product >> 64) as u64 ^ product as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

fn zero_where_null<T: ArrowNativeType>(values: ScalarBuffer<T>, nulls: Option<&NullBuffer>) -> ScalarBuffer<T> {
    let Some(nulls) = nulls else { return values };
    let mut values = values.to_vec();
    (!nulls.inner()).set_indices().for_each(|row| values[row] = T::default());
    values.into()
}

impl GivenKey {
    fn new(key: &ArrayRef) -> Result<Self> {
        let nulls = key.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        let values = if let Some(decimals) = key.as_primitive_opt::<Decimal128Type>() {
            Given::Wide(zero_where_null(decimals.values().inner().clone().into(), nulls.as_ref()))
        } else if is_wide(key.data_type()) {
            let texts = key.as_string_view_opt().map(|texts| texts.clone().to_binary_view());
            let texts = texts.unwrap_or_else(|| key.as_binary_view().clone());
            let views = zero_where_null(texts.views().clone(), nulls.as_ref());
            if texts.data_buffers().is_empty() { Given::Wide(views) } else { Given::Texts(views, texts) }
        } else {
            let values = integers_of(key).ok_or_else(|| Error::internal("a key has changed its type"))?;
            Given::Narrow(zero_where_null(values, nulls.as_ref()))
        };
        Ok(Self { values, nulls })
    }

    fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    fn add_to(&self, hashes: &mut [u64]) {
        let of_wide = |hash: u64, value: u128| mix(hash, value as u64, (value >> 64) as u64);
        match &self.values {
            Given::Narrow(values) => {
                hashes.iter_mut().zip(values).for_each(|(hash, it)| *hash = mix(*hash, *it as u64, 0))
            }
            Given::Wide(values) => hashes.iter_mut().zip(values).for_each(|(hash, it)| *hash = of_wide(*hash, *it)),
            Given::Texts(views, texts) => {
                let hasher = RandomState::with_seed(0);
                for (row, (hash, view)) in hashes.iter_mut().zip(views).enumerate() {
                    *hash =
                        of_wide(*hash, if is_long(*view) { hasher.hash_one(texts.value(row)).into() } else { *view });
                }
            }
        }
        if let Some(nulls) = &self.nulls {
            (!nulls.inner()).set_indices().for_each(|row| hashes[row] = mix(hashes[row], 0, 1));
        }
    }
}

impl StoredKey {
    /// Adds the keys of these rows, after those of so many `known` groups.
    fn extend(&mut self, given: &GivenKey, rows: &[u32], known: usize) {
        let rows = rows.iter().map(|row| *row as usize);
        if given.nulls.is_some() || !self.are_valid.is_empty() {
            self.are_valid.resize(known, true);
            self.are_valid.extend(rows.clone().map(|row| given.is_valid(row)));
        }
        match &given.values {
            Given::Narrow(values) => self.narrow.extend(rows.map(|row| values[row])),
            Given::Wide(values) => self.wide.extend(rows.map(|row| values[row])),
            Given::Texts(views, texts) => self.wide.extend(rows.map(|row| {
                if !is_long(views[row]) {
                    return views[row];
                }
                let copy = ByteView::from(views[row]).with_buffer_index(0).with_offset(self.heap.len() as u32);
                self.heap.extend_from_slice(texts.value(row));
                copy.as_u128()
            })),
        }
    }

    #[inline(always)]
    fn has_text(&self, group: usize, view: u128, texts: &BinaryViewArray, row: usize) -> bool {
        let own = self.wide[group];
        if !is_long(view) {
            return own == view;
        }
        own as u64 == view as u64 && self.heap[ByteView::from(own).offset as usize..].starts_with(texts.value(row))
    }

    /// Whether each of these rows has the key of its group, for rows from `first` on.
    fn all_equal(&self, given: &GivenKey, first: usize, groups: &[usize]) -> bool {
        fn are_equal<T: PartialEq>(stored: &[T], given: &[T], groups: &[usize]) -> bool {
            given.iter().zip(groups).fold(true, |all, (value, group)| all & (stored[*group] == *value))
        }
        let mut rows = (first..).zip(groups);
        let has_values = match &given.values {
            Given::Narrow(values) => are_equal(&self.narrow, &values[first..], groups),
            Given::Wide(values) => are_equal(&self.wide, &values[first..], groups),
            Given::Texts(views, texts) => {
                rows.clone().all(|(row, group)| self.has_text(*group, views[row], texts, row))
            }
        };
        let has_no_nulls = self.are_valid.is_empty() && given.nulls.is_none();
        let is_valid = |group: usize| self.are_valid.get(group).is_none_or(|is_valid| *is_valid);
        has_values && (has_no_nulls || rows.all(|(row, group)| is_valid(*group) == given.is_valid(row)))
    }

    fn into_column(self) -> Result<ArrayRef> {
        let Self { data_type, narrow, wide, heap, are_valid } = self;
        let nulls = are_valid.contains(&false).then(|| NullBuffer::from(are_valid));
        if !is_wide(&data_type) {
            return from_integers(narrow.into(), nulls, &data_type);
        }
        if data_type.is_decimal() {
            return Ok(Arc::new(Decimal128Array::new(Buffer::from_vec(wide).into(), nulls).with_data_type(data_type)));
        }
        let buffers: Vec<Buffer> = if heap.is_empty() { Vec::new() } else { vec![heap.into()] };
        // SAFETY: each view is zero or one that was given, and a long one points at the copy of its bytes. Those were
        // text if the type is. Arrow's check would read them all again.
        unsafe {
            let texts = BinaryViewArray::new_unchecked(wide.into(), buffers, nulls);
            Ok(if data_type.is_string() { Arc::new(texts.to_string_view_unchecked()) } else { Arc::new(texts) })
        }
    }
}

impl HashedKeys {
    /// `None` for keys of other types than numbers, times and views.
    pub fn new(schema: &Schema, expected_groups: usize) -> Option<Self> {
        let key = |data_type: &DataType| {
            let is_narrow = data_type.primitive_width().is_some_and(|bytes| bytes <= size_of::<i64>());
            let is_known = is_narrow && !matches!(data_type, DataType::Interval(_)) || *data_type == DataType::Boolean;
            let (narrow, wide, heap, are_valid) = Default::default();
            (is_known || is_wide(data_type)).then(|| StoredKey {
                data_type: data_type.clone(),
                narrow,
                wide,
                heap,
                are_valid,
            })
        };
        let keys = schema.fields().iter().map(|field| key(field.data_type())).collect::<Option<_>>()?;
        Some(Self { keys, slots: Slots::default(), expected_groups })
    }

    pub fn len(&self) -> usize {
        self.slots.groups
    }

    pub fn bytes(&self) -> usize {
        let of_key = |key: &StoredKey| size_of_val(&key.narrow[..]) + size_of_val(&key.wide[..]) + key.heap.len();
        self.slots.bytes() + self.keys.iter().map(of_key).sum::<usize>()
    }

    /// Makes room for the rows, and hashes them.
    fn prepare(&mut self, keys: &[ArrayRef]) -> Result<(Vec<GivenKey>, Vec<u64>)> {
        let most_groups = self.len() + keys[0].len();
        if most_groups > MOST_GROUPS || self.keys.iter().any(|key| i32::try_from(key.heap.len()).is_err()) {
            return Err(ErrorKind::Exhausted.because("too many groups have one hash"));
        }
        self.slots.make_room(most_groups.max(self.expected_groups));
        let given: Vec<_> = keys.iter().map(GivenKey::new).collect::<Result<_>>()?;
        let mut hashes = vec![0; keys[0].len()];
        given.iter().for_each(|key| key.add_to(&mut hashes));
        Ok((given, hashes))
    }

    fn store(&mut self, given: &[GivenKey], rows: &[u32]) {
        let known = self.slots.groups - rows.len();
        self.keys.iter_mut().zip(given).for_each(|(key, given)| key.extend(given, rows, known));
    }

    /// Makes each row the next group. No two may be equal.
    pub fn take_over(&mut self, keys: &[ArrayRef]) -> Result<()> {
        let (given, hashes) = self.prepare(keys)?;
        hashes.iter().for_each(|hash| _ = self.slots.find(*hash, |_| false));
        self.store(&given, &Vec::from_iter(0..hashes.len() as u32));
        Ok(())
    }

    /// Sets each row's group.
    pub fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        let (given, hashes) = self.prepare(keys)?;
        groups.resize(hashes.len(), 0);
        let first_rows = self.slots.guess(&hashes, groups);
        self.store(&given, &first_rows);
        let all_equal = |keys: &[StoredKey], first: usize, groups: &[usize]| {
            keys.iter().zip(&given).all(|(key, given)| key.all_equal(given, first, groups))
        };
        if first_rows.len() == groups.len() || all_equal(&self.keys, 0, groups) {
            return Ok(());
        }
        for (row, group) in groups.iter_mut().enumerate() {
            if !all_equal(&self.keys, row, &[*group]) {
                let known = self.len();
                *group = self.slots.find(hashes[row], |group| all_equal(&self.keys, row, &[group]));
                if self.len() > known {
                    self.store(&given, &[row as u32]);
                }
            }
        }
        Ok(())
    }

    pub fn into_columns(self) -> Result<Vec<ArrayRef>> {
        self.keys.into_iter().map(StoredKey::into_column).collect()
    }
}
