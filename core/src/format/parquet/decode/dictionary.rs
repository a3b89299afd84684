//! A column chunk's dictionary.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;
use bytes::Bytes;

use super::cut_short;
use super::values::{INLINE_BYTES, Picks, Values, find_strings};
use crate::error::Result;

pub struct Dictionary {
    values: Values,
    page: Bytes,
    count: usize,
    /// Absent for numbers that are looked up in the page itself. A decimal so stays 32 or 64 bits wide, and its
    /// dictionary within the cache, until a row is known to be wanted.
    decoded: Option<ArrayData>,
    /// What the views of `decoded` point into.
    string_buffers: Arc<[Buffer]>,
}

/// None if each value fits in its view. A batch of such strings is then measured without a pass over its rows.
fn string_buffers(decoded: &ArrayData) -> Arc<[Buffer]> {
    let is_long = |view: &u128| *view as u32 as usize > INLINE_BYTES;
    match decoded.buffers() {
        [_, buffers @ ..] if !buffers.is_empty() && decoded.buffer::<u128>(0).iter().any(is_long) => buffers.into(),
        _ => Arc::default(),
    }
}

impl Dictionary {
    pub fn new(values: &Values, page: Bytes, count: usize) -> Result<Self> {
        if count * values.width().unwrap_or(4) > page.len() {
            return Err(cut_short());
        }
        let mut dictionary =
            Self { values: values.clone(), page, count, decoded: None, string_buffers: Arc::default() };
        if !values.is_trivial() {
            let decoded = dictionary.to_array()?.to_data();
            dictionary.string_buffers = string_buffers(&decoded);
            dictionary.decoded = Some(decoded);
        }
        Ok(dictionary)
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn held_bytes(&self) -> usize {
        self.page.len() + self.decoded.as_ref().map_or(0, |decoded| decoded.buffers()[0].len())
    }

    pub fn to_array(&self) -> Result<ArrayRef> {
        let Self { values, page, count, decoded, .. } = self;
        if let Some(decoded) = decoded {
            return Ok(make_array(decoded.clone()));
        }
        if values.width().is_some() {
            return values.fixed(page, Picks::First(*count), None);
        }
        let mut starts = vec![0; *count];
        find_strings(page, 0, &mut starts).ok_or_else(cut_short)?;
        values.strings(page, &starts, Picks::First(*count), None)
    }

    /// Looks up some of `indices`, which must lie within the dictionary.
    pub fn look_up(&self, indices: &[u32], picks: Picks<'_>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let picked;
        let indices = match picks {
            Picks::First(count) => &indices[..count],
            Picks::These(positions) => {
                picked = Picks::These(positions).map(indices, |index| *index);
                picked.typed_data()
            }
        };
        let Some(decoded) = &self.decoded else {
            return self.values.fixed(&self.page, Picks::These(indices), nulls);
        };
        fn gather<T: ArrowNativeType>(decoded: &ArrayData, indices: &[u32]) -> Buffer {
            Picks::These(indices).map(decoded.buffer::<T>(0), |value| *value)
        }
        match self.values.data_type.primitive_width() {
            Some(1) => self.values.array(gather::<i8>(decoded, indices), indices.len(), nulls),
            Some(2) => self.values.array(gather::<i16>(decoded, indices), indices.len(), nulls),
            Some(8) => self.values.array(gather::<i64>(decoded, indices), indices.len(), nulls),
            Some(_) => self.values.array(gather::<i128>(decoded, indices), indices.len(), nulls),
            // SAFETY: every view is one of the dictionary's, and its buffers are left out only if none points into them.
            None => Ok(unsafe {
                self.values.views(gather::<u128>(decoded, indices), Arc::clone(&self.string_buffers), nulls)
            }),
        }
    }
}
