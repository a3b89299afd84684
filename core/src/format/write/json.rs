//! Writes rows as JSON lines. Left alone, Arrow writes NaN and the infinities as `null`, and refuses a union or a map
//! whose keys are not text.

use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, RecordBatch};
use arrow::datatypes::{DataType, FieldRef, Float16Type, Float32Type, Float64Type};
use arrow::error::ArrowError;
use arrow::json::writer::{LineDelimited, NullableEncoder, make_encoder};
use arrow::json::{Encoder, EncoderFactory, EncoderOptions, WriterBuilder};

use super::ValueTexts;
use crate::error::Result;

pub(super) fn write_rows(rows: &RecordBatch, lines: &mut Vec<u8>) -> Result<()> {
    let settings = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(Lossless));
    Ok(settings.build::<_, LineDelimited>(lines).write(rows)?)
}

#[derive(Debug)]
struct Lossless;

impl EncoderFactory for Lossless {
    fn make_default_encoder<'a>(
        &self,
        _field: &'a FieldRef,
        values: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = match values.data_type() {
            DataType::Float16 | DataType::Float32 | DataType::Float64 => Box::new(Floats(values)),
            // Arrow would write the error about a time beyond its calendar as if that were the value.
            other if other.is_temporal() => Box::new(Strings::of(values)?),
            DataType::Union(..) => Box::new(Strings::of(values)?),
            DataType::Map(..) if !values.as_map().key_type().is_string() => {
                let maps = values.as_map();
                let values = make_encoder(&maps.entries().fields()[1], maps.values(), options)?;
                Box::new(Objects { maps, keys: Strings::of(maps.keys())?, values })
            }
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, values.logical_nulls())))
    }
}

struct Floats<'a>(&'a dyn Array);

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.0.data_type() {
            DataType::Float16 => write_float(self.0.as_primitive::<Float16Type>().value(row).to_f32(), out),
            DataType::Float32 => write_float(self.0.as_primitive::<Float32Type>().value(row), out),
            _ => write_float(self.0.as_primitive::<Float64Type>().value(row), out),
        }
    }
}

/// JSON has no number for the three strings, and most languages parse them as floats.
fn write_float(value: impl Into<f64> + serde::Serialize + Copy, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => write_json("Infinity", out),
        f64::NEG_INFINITY => write_json("-Infinity", out),
        wide if wide.is_nan() => write_json("NaN", out),
        _ => write_json(value, out),
    }
}

fn write_json(value: impl serde::Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("a number or a string goes into a vector");
}

/// Any values, as the strings that show them.
struct Strings<'a>(ValueTexts<'a>);

impl<'a> Strings<'a> {
    fn of(values: &'a dyn Array) -> Result<Self, ArrowError> {
        ValueTexts::new(values).map(Self).map_err(|error| ArrowError::ExternalError(Box::new(error)))
    }
}

impl Encoder for Strings<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        // An encoder has no other way to fail. The query ends with the error.
        let text = self.0.get(row).unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error)));
        write_json(text.unwrap_or_default(), out);
    }
}

struct Objects<'a> {
    maps: &'a MapArray,
    keys: Strings<'a>,
    values: NullableEncoder<'a>,
}

impl Encoder for Objects<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let offsets = self.maps.value_offsets();
        let entries = offsets[row] as usize..offsets[row + 1] as usize;
        out.push(b'{');
        for entry in entries.clone() {
            if entry > entries.start {
                out.push(b',');
            }
            self.keys.encode(entry, out);
            out.push(b':');
            if self.values.is_null(entry) { out.extend_from_slice(b"null") } else { self.values.encode(entry, out) }
        }
        out.push(b'}');
    }
}
