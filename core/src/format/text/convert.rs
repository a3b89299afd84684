//! Makes an array of one column's cells. An empty cell is NULL, and one that does not fit is noted.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, ListArray, MAX_INLINE_VIEW_LEN, NullBufferBuilder, PrimitiveArray, StringArray,
    StringViewArray, StructArray, make_view, new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, FieldRef, Fields, Float64Type, Int64Type, Time64MicrosecondType,
    TimeUnit, TimestampMicrosecondType,
};

use super::values::{self, Conventions};
use super::{Syntax, TextFormat, csv, json};
use crate::error::{ErrorKind, Result};
use crate::runtime::checkpoint;
use crate::text::{abridge, type_name};

pub(super) struct Converter<'a> {
    format: &'a TextFormat,
    /// The column's type was given, not inferred.
    is_given: bool,
    /// The cells that do not fit, and what is wrong with the first of them.
    pub misfits: Vec<&'a str>,
    pub first_fault: Option<String>,
}

impl<'a> Converter<'a> {
    pub fn new(format: &'a TextFormat, is_given: bool) -> Self {
        Self { format, is_given, misfits: Vec::new(), first_fault: None }
    }

    #[cold]
    fn note(&mut self, cell: &'a str, fault: impl FnOnce() -> String) {
        self.misfits.push(cell);
        self.first_fault.get_or_insert_with(fault);
    }

    fn note_misfit(&mut self, cell: &'a str, data_type: &DataType) {
        self.note(cell, || format!("'{}' is no {}", abridge(cell, 60), type_name(data_type)));
    }

    /// `None` for NULL.
    #[inline(always)]
    fn text(&mut self, cell: &'a str) -> Option<Cow<'a, str>> {
        if self.format.syntax == Syntax::Csv {
            let text = csv::unquote(cell);
            return (!text.is_empty() && self.format.options.null.as_deref() != Some(&text)).then_some(text);
        }
        let text = if cell.is_empty() { return None } else { json::unquote(cell) };
        if text.is_none() {
            self.note_misfit(cell, &DataType::Utf8);
        }
        text
    }

    #[inline(always)]
    fn value<T>(&mut self, cell: &'a str, data_type: &DataType, read: &impl Fn(&str) -> Option<T>) -> Option<T> {
        // Most cells need no unquoting or trimming.
        if self.format.options.null.is_none()
            && let Some(value) = (*read)(cell)
        {
            return Some(value);
        }
        if cell.is_empty() { None } else { self.value_within(cell, data_type, read) }
    }

    #[inline(never)]
    fn value_within<T>(&mut self, cell: &'a str, data_type: &DataType, read: &dyn Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text(cell).filter(|text| !text.trim().is_empty() || self.format.syntax == Syntax::Json)?;
        let value = read(text.trim());
        if value.is_none() {
            self.note_misfit(cell, data_type);
        }
        value
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        cells: &[&'a str],
        data_type: &DataType,
        read: impl Fn(&str) -> Option<T::Native>,
    ) -> PrimitiveArray<T> {
        let mut values = vec![T::Native::default(); cells.len()];
        let mut nulls = NullBufferBuilder::new(cells.len());
        for (value, cell) in values.iter_mut().zip(cells) {
            match self.value(cell, data_type, &read) {
                Some(read) => {
                    *value = read;
                    nulls.append_non_null();
                }
                None => nulls.append_null(),
            }
        }
        PrimitiveArray::new(values.into(), nulls.finish())
    }

    fn texts(&mut self, cells: &[&'a str]) -> StringViewArray {
        let mut views = vec![0; cells.len()];
        let mut long_texts = Vec::new();
        let mut nulls = NullBufferBuilder::new(cells.len());
        for (view, cell) in views.iter_mut().zip(cells) {
            let Some(text) = self.text(cell) else {
                nulls.append_null();
                continue;
            };
            nulls.append_non_null();
            *view = make_view(text.as_bytes(), 0, long_texts.len() as u32);
            if text.len() > MAX_INLINE_VIEW_LEN as usize {
                long_texts.extend_from_slice(text.as_bytes());
            }
        }
        // SAFETY: each view is of a whole `str`, which is inline or at that offset of the one buffer. A chunk is far
        // below 4 GiB, and unquoting never makes a text longer. Arrow's builder takes twice as long, which is 5% of a scan.
        unsafe { StringViewArray::new_unchecked(views.into(), [Buffer::from_vec(long_texts)], nulls.finish()) }
    }

    pub fn convert(&mut self, cells: &[&'a str], data_type: &DataType) -> Result<ArrayRef> {
        checkpoint::check()?;
        let Conventions { has_decimal_comma, is_month_first } = self.format.conventions;
        let is_given = self.is_given;
        let is_number = move |text: &str| is_given || !values::is_code(text);
        let values: ArrayRef = match data_type {
            DataType::Null => return Ok(new_null_array(data_type, cells.len())),
            DataType::Struct(fields) => return self.structs(cells, fields, data_type),
            DataType::List(item) => return self.lists(cells, item, data_type),
            nested if nested.is_nested() => {
                return Err(ErrorKind::Unsupported.because(format!("text cannot be read as {}", type_name(nested))));
            }
            DataType::Boolean => Arc::new(
                cells.iter().map(|cell| self.value(cell, data_type, &values::boolean)).collect::<BooleanArray>(),
            ),
            _ if data_type.is_signed_integer() => {
                let read = |text: &str| text.parse().ok().filter(|_| is_number(text));
                Arc::new(self.primitives::<Int64Type>(cells, data_type, read))
            }
            _ if data_type.is_floating() => Arc::new(self.primitives::<Float64Type>(
                cells,
                data_type,
                #[inline(always)]
                |text: &str| values::double(text, has_decimal_comma).filter(|_| is_number(text)),
            )),
            _ if data_type.is_numeric() => {
                let read = |text: &str| {
                    let plain = values::plain_number(text, has_decimal_comma)?;
                    plain.parse::<f64>().is_ok().then(|| plain.into_owned())
                };
                Arc::new(cells.iter().map(|cell| self.value(cell, data_type, &read)).collect::<StringArray>())
            }
            DataType::Date32 => {
                Arc::new(self.primitives::<Date32Type>(cells, data_type, |text| values::date(text, is_month_first)))
            }
            DataType::Time64(TimeUnit::Microsecond) => {
                Arc::new(self.primitives::<Time64MicrosecondType>(cells, data_type, values::time))
            }
            DataType::Timestamp(unit, zone) if *unit != TimeUnit::Nanosecond || is_month_first.is_some() => {
                let read = |text: &str| {
                    let (micros, has_offset) = values::timestamp(text, is_month_first)?;
                    (is_given || has_offset == zone.is_some()).then_some(micros)
                };
                Arc::new(
                    self.primitives::<TimestampMicrosecondType>(cells, data_type, read).with_timezone_opt(zone.clone()),
                )
            }
            _ => Arc::new(self.texts(cells)),
        };
        if values.data_type() == data_type {
            return Ok(values);
        }
        let typed = cast(&values, data_type)?;
        for row in (0..cells.len()).filter(|row| typed.is_null(*row) && values.is_valid(*row)) {
            self.note_misfit(cells[row], data_type);
        }
        Ok(typed)
    }

    /// Calls `split` for each cell that is not NULL, with its row. Returns which those are.
    fn each_nested(
        &mut self,
        cells: &[&'a str],
        data_type: &DataType,
        mut split: impl FnMut(&mut Self, usize, &'a str) -> serde_json::Result<()>,
    ) -> Option<NullBuffer> {
        let is_valid = |(row, cell): (usize, &&'a str)| {
            let is_split = !cell.is_empty() && self.format.syntax == Syntax::Json && split(self, row, cell).is_ok();
            if !is_split && !cell.is_empty() {
                self.note_misfit(cell, data_type);
            }
            is_split
        };
        Some(cells.iter().enumerate().map(is_valid).collect::<NullBuffer>()).filter(|nulls| nulls.null_count() > 0)
    }

    fn structs(&mut self, cells: &[&'a str], fields: &Fields, data_type: &DataType) -> Result<ArrayRef> {
        let mut columns = vec![vec![""; cells.len()]; fields.len()];
        let mut keys = Keys::new(fields);
        let nulls = self.each_nested(cells, data_type, |converter, row, object| {
            json::each_entry(object, |key, cell| match keys.position(key) {
                Some(position) => columns[position][row] = cell,
                None if converter.is_given || cell.is_empty() => {}
                None => converter.note(object, || format!("the key '{}' is new", abridge(key, 60))),
            })
        });
        let columns = fields.iter().zip(columns).map(|(field, cells)| self.convert(&cells, field.data_type()));
        Ok(Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            columns.collect::<Result<_>>()?,
            nulls,
            cells.len(),
        )?))
    }

    fn lists(&mut self, cells: &[&'a str], item: &FieldRef, data_type: &DataType) -> Result<ArrayRef> {
        let (mut items, mut lengths) = (Vec::new(), vec![0; cells.len()]);
        let nulls = self.each_nested(cells, data_type, |_, row, array| {
            let before = items.len();
            items.extend(json::items(array)?);
            lengths[row] = items.len() - before;
            Ok(())
        });
        let items = self.convert(&items, item.data_type())?;
        Ok(Arc::new(ListArray::try_new(Arc::clone(item), OffsetBuffer::from_lengths(lengths), items, nulls)?))
    }
}

/// Finds the field of each key of some objects. Those mostly have their keys in one order, which saves the search.
pub(super) struct Keys<'a> {
    fields: &'a Fields,
    by_name: datafusion::common::HashMap<&'a str, usize>,
    expected: usize,
}

impl<'a> Keys<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        let by_name = fields.iter().enumerate().map(|(position, field)| (field.name().as_str(), position)).collect();
        Self { fields, by_name, expected: 0 }
    }

    #[inline]
    pub fn position(&mut self, key: &str) -> Option<usize> {
        let is_expected = self.fields.get(self.expected).is_some_and(|field| field.name() == key);
        let position = if is_expected { self.expected } else { *self.by_name.get(key)? };
        self.expected = if position + 1 == self.fields.len() { 0 } else { position + 1 };
        Some(position)
    }
}
