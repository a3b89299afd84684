//! Turns plainly encoded values into Arrow arrays.

use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryViewArray, FixedSizeBinaryArray, Int32Array, Int64Array, StringViewArray, make_array,
};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, DataType, TimeUnit};
use bytes::Bytes;
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use super::malformed;
use crate::error::{Error, ErrorKind, Result};
use crate::kernels::casts::checked;
use crate::kernels::collect::extend_inline;

const JULIAN_DAY_OF_1970: i64 = 2_440_588;
/// A view holds a value of up to this many bytes itself.
pub(super) const INLINE_BYTES: usize = 12;
/// The library checks a shorter text a character at a time.
const SHORT_TEXT_BYTES: usize = 64;

/// The message of the error for an INT96 that has more than microseconds.
pub const HAS_NANOSECONDS: &str = "a timestamp has nanoseconds";

/// How a column's values are stored, and what they become.
#[derive(Clone, Debug)]
pub struct Values {
    form: Form,
    pub data_type: DataType,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    /// An integer of 8 or 16 bits, which is stored in 32.
    Narrow,
    Bits32,
    Bits64,
    Decimal32,
    Decimal64,
    BigEndianDecimal(usize),
    /// `may_round` where the table declares the unit.
    Int96 {
        unit: TimeUnit,
        may_round: bool,
    },
    Bytes,
}

/// Which of a window's values are wanted.
#[derive(Clone, Copy)]
pub enum Picks<'a> {
    First(usize),
    These(&'a [u32]),
}

impl Picks<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::First(count) => count,
            Self::These(indices) => indices.len(),
        }
    }

    pub fn map<S, T: ArrowNativeType>(self, values: &[S], mut convert: impl FnMut(&S) -> T) -> Buffer {
        Buffer::from_vec(match self {
            Self::First(count) => values[..count].iter().map(convert).collect(),
            Self::These(indices) => {
                // The compiler does not unroll a loop that checks bounds.
                let (groups, rest) = indices.as_chunks::<4>();
                let mut pick = |index: u32| convert(&values[index as usize]);
                let groups = groups.iter().map(|[a, b, c, d]| [pick(*a), pick(*b), pick(*c), pick(*d)]);
                let mut picked = Vec::with_capacity(indices.len().div_ceil(4));
                extend_inline(&mut picked, groups);
                let mut picked = picked.into_flattened();
                picked.extend(rest.iter().map(|index| pick(*index)));
                picked
            }
        })
    }
}

impl Values {
    /// `None` for a type that is left to the library. `stored` is the file's Arrow type, and `wanted` the table's.
    pub fn of(column: &ColumnDescriptor, stored: &DataType, wanted: &DataType, is_declared: bool) -> Option<Self> {
        use DataType::*;
        let decimal = match stored {
            Decimal32(precision, scale) | Decimal64(precision, scale) | Decimal128(precision, scale) => {
                Some(Decimal128(*precision, *scale))
            }
            _ => None,
        };
        let (form, data_type) = match (column.physical_type(), stored, decimal) {
            (Type::INT32, _, Some(decimal)) => (Form::Decimal32, decimal),
            (Type::INT64, _, Some(decimal)) => (Form::Decimal64, decimal),
            (Type::FIXED_LEN_BYTE_ARRAY, _, Some(decimal)) if (1..=16).contains(&column.type_length()) => {
                (Form::BigEndianDecimal(column.type_length() as usize), decimal)
            }
            (Type::INT32, Int8 | Int16 | UInt8 | UInt16, _) if stored == wanted => (Form::Narrow, stored.clone()),
            (Type::INT32, Int8 | Int16 | UInt8 | UInt16, _) => (Form::Bits32, Int32),
            (Type::INT32, Int32 | UInt32 | Date32 | Time32(_), _) | (Type::FLOAT, Float32, _) => {
                (Form::Bits32, stored.clone())
            }
            (Type::INT64, Int64 | UInt64 | Timestamp(..) | Time64(_) | Duration(_), _) | (Type::DOUBLE, Float64, _) => {
                (Form::Bits64, stored.clone())
            }
            (Type::INT96, Timestamp(stored_unit, zone), _) => {
                let unit = if let Timestamp(unit, _) = wanted { *unit } else { *stored_unit };
                (Form::Int96 { unit, may_round: is_declared }, Timestamp(unit, zone.clone()))
            }
            (Type::BYTE_ARRAY, Utf8View | BinaryView, _) => (Form::Bytes, stored.clone()),
            _ => return None,
        };
        Some(Self { form, data_type })
    }

    /// Of one stored value, unless that varies.
    pub fn width(&self) -> Option<usize> {
        match self.form {
            Form::Narrow | Form::Bits32 | Form::Decimal32 => Some(4),
            Form::Bits64 | Form::Decimal64 => Some(8),
            Form::BigEndianDecimal(width) => Some(width),
            Form::Int96 { .. } => Some(12),
            Form::Bytes => None,
        }
    }

    /// Takes values of a fixed width. The picks must lie within `bytes`.
    pub fn fixed(&self, bytes: &[u8], picks: Picks<'_>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let values = match self.form {
            Form::Narrow => {
                let stored = picks.map(bytes.as_chunks().0, |value| i32::from_le_bytes(*value));
                let stored: ArrayRef = Arc::new(Int32Array::new(stored.into(), nulls));
                return checked(&stored, &self.data_type).map_err(malformed);
            }
            Form::Bits32 => picks.map(bytes.as_chunks().0, |value| i32::from_le_bytes(*value)),
            Form::Bits64 => picks.map(bytes.as_chunks().0, |value| i64::from_le_bytes(*value)),
            Form::Decimal32 => picks.map(bytes.as_chunks().0, |value| i128::from(i32::from_le_bytes(*value))),
            Form::Decimal64 => picks.map(bytes.as_chunks().0, |value| i128::from(i64::from_le_bytes(*value))),
            Form::BigEndianDecimal(width) => {
                macro_rules! by_width {
                    ($($width:literal)*) => {
                        match width {
                            $($width => picks.map(bytes.as_chunks::<$width>().0, big_endian),)*
                            _ => picks.map(bytes.as_chunks::<16>().0, big_endian),
                        }
                    };
                }
                by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
            }
            Form::Int96 { unit, may_round } => {
                let mut problem = None;
                let values = picks.map(bytes.as_chunks().0, |value| {
                    int96(value, unit, may_round).unwrap_or_else(|error| problem.replace(error).map_or(0, |_| 0))
                });
                problem.map_or(Ok(values), Err)?
            }
            Form::Bytes => return Err(Error::internal("strings have no fixed width")),
        };
        self.array(values, picks.len(), nulls)
    }

    pub fn array(&self, values: Buffer, length: usize, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        Ok(make_array(ArrayData::builder(self.data_type.clone()).len(length).add_buffer(values).nulls(nulls).build()?))
    }

    /// Takes strings whose `starts` came from `find_strings` on this page. The array points into the page.
    pub fn strings(
        &self,
        page: &Bytes,
        starts: &[u32],
        picks: Picks<'_>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let text_at = |start: u32| {
            let (length, rest) = page[start as usize..].split_first_chunk().unwrap_or((&[0; 4], &[]));
            &rest[..u32::from_le_bytes(*length) as usize]
        };
        if self.data_type == DataType::Utf8View {
            let is_text = |bytes: &[u8]| {
                bytes.len() < SHORT_TEXT_BYTES && bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
            };
            // A length whose bytes are ASCII parts two strings as any ASCII does, so one pass checks a run of those.
            let is_ascii = |start: &u32| text_at(*start).len() & 0x8080_8080 == 0;
            let is_run_text = |run: &[u32]| {
                let last = run[run.len() - 1];
                is_text(&page[run[0] as usize + 4..last as usize + 4 + text_at(last).len()])
            };
            let are_all_text = || {
                let has_short_gaps =
                    starts.iter().zip(starts.iter().skip(1)).fold(true, |all, (a, b)| all & (b - a < 4 + 0x80));
                match starts.split_last() {
                    Some((last, _)) if has_short_gaps && is_ascii(last) => is_run_text(starts),
                    _ => starts.chunk_by(|_, next| is_ascii(next)).all(is_run_text),
                }
            };
            let are_text = 4 * picks.len() > starts.len() && are_all_text()
                || match picks {
                    Picks::First(count) => starts[..count].iter().all(|start| is_text(text_at(*start))),
                    Picks::These(indices) => indices.iter().all(|index| is_text(text_at(starts[*index as usize]))),
                };
            if !are_text {
                return Err(malformed("a string is not UTF-8"));
            }
        }
        let views = picks.map(starts, |start| view(page, *start));
        // SAFETY: `find_strings` has found each value to lie within the page, and text has just been validated.
        Ok(unsafe { self.views(views, Arc::new([page.clone().into()]), nulls) })
    }

    /// Whether a value is decoded by a load and at most a sign extension.
    pub fn is_trivial(&self) -> bool {
        matches!(self.form, Form::Bits32 | Form::Bits64 | Form::Decimal32 | Form::Decimal64)
    }

    /// Arrow's own check would read every value again, which takes longer than decoding it.
    ///
    /// # Safety
    /// Each view must be well formed, lie within `buffers`, and be UTF-8 if the type is text.
    pub unsafe fn views(&self, views: Buffer, buffers: Arc<[Buffer]>, nulls: Option<NullBuffer>) -> ArrayRef {
        let views = ScalarBuffer::from(views);
        // SAFETY: the caller's.
        unsafe {
            match self.data_type {
                DataType::Utf8View => Arc::new(StringViewArray::new_unchecked(views, buffers, nulls)),
                _ => Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls)),
            }
        }
    }
}

/// Notes where each of the next strings has its length, and returns where the last one ends.
pub fn find_strings(page: &[u8], mut position: usize, starts: &mut [u32]) -> Option<usize> {
    for start in starts {
        *start = position as u32;
        position += 4 + u32::from_le_bytes(*page.get(position..)?.first_chunk()?) as usize;
    }
    (position <= page.len()).then_some(position)
}

/// A stored string is its length and then its bytes, which is how a view starts too.
fn view(page: &[u8], start: u32) -> u128 {
    let rest = &page[start as usize..];
    let word = u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    }));
    match word as u32 as usize {
        length @ ..=INLINE_BYTES => word & (u128::MAX >> (8 * (INLINE_BYTES - length))),
        _ => u128::from(word as u64) | u128::from(start + 4) << 96,
    }
}

fn big_endian<const WIDTH: usize>(value: &[u8; WIDTH]) -> i128 {
    let mut bytes = [0; 16];
    bytes[..WIDTH].copy_from_slice(value);
    i128::from_be_bytes(bytes) >> (8 * (16 - WIDTH))
}

/// For INT96 values that the library has read as bytes.
pub fn int96_timestamps(stored: &FixedSizeBinaryArray, wanted: &DataType, may_round: bool) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, _) = wanted else {
        return Err(Error::internal("an INT96 is wanted as no timestamp"));
    };
    let values = stored.iter().map(|bytes| bytes.map(|bytes| int96(&bytes.as_chunks().0[0], *unit, may_round)));
    Ok(cast(&values.map(Option::transpose).collect::<Result<Int64Array>>()?, wanted)?)
}

/// Nanoseconds within a day, and then the Julian day.
fn int96(value: &[u8; 12], unit: TimeUnit, may_round: bool) -> Result<i64> {
    let [n0, n1, n2, n3, n4, n5, n6, n7, day @ ..] = *value;
    let (nanos, days) =
        (i64::from_le_bytes([n0, n1, n2, n3, n4, n5, n6, n7]), i64::from(i32::from_le_bytes(day)) - JULIAN_DAY_OF_1970);
    let tick = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => {
            let too_far =
                "a timestamp lies beyond the years 1678 to 2261 that nanoseconds hold; declare its column TIMESTAMP(6)";
            let exact = i128::from(days) * 86_400_000_000_000 + i128::from(nanos);
            return i64::try_from(exact).map_err(|_| ErrorKind::Unsupported.because(too_far));
        }
    };
    if nanos % tick != 0 && !may_round {
        return Err(ErrorKind::Changed.because(HAS_NANOSECONDS));
    }
    // Spark lets the day wrap when it writes a time near the end of the range, and wrapping here undoes that.
    Ok(days.wrapping_mul(86_400_000_000_000 / tick).wrapping_add(nanos / tick))
}
