//! Small kernels on texts, lists and histograms.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{DataType, Int64Type};
use percent_encoding::percent_decode_str;

use super::columns::{TextColumn, doubles, each_pair, kernel, list_of_texts, texts, written};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::text::url_encoded;

/// Takes a pattern and its escape character.
pub const WITH_BACKSLASHES: Kernel = kernel!("$with_backslashes", DataType::Utf8View, |it| {
    let escapes = texts(&it[1])?;
    let escape = escapes.iter().flatten().next().and_then(|escape| escape.chars().next()).unwrap_or('\\');
    each_text(it, |pattern| Ok(with_backslashes(pattern, escape)))
});

pub(super) const KERNELS: [Kernel; 9] = [
    kernel!("$split", list_of_texts(), split),
    kernel!("$regexp_escape", DataType::Utf8View, |it| each_text(it, |text| Ok(regex::escape(text)))),
    kernel!("$url_encode", DataType::Utf8View, |it| each_text(it, |text| Ok(url_encoded(text)))),
    kernel!("$url_decode", DataType::Utf8View, |it| {
        let not_text = |_| Error::invalid("url_decode: the bytes are not UTF-8");
        each_text(it, |text| Ok(percent_decode_str(text).decode_utf8().map_err(not_text)?.into_owned()))
    }),
    WITH_BACKSLASHES,
    kernel!("$jaro_winkler", DataType::Float64, |it| {
        each_pair::<_, _, _, Float64Array>(&texts(&it[0])?, &texts(&it[1])?, |a, b| {
            Ok(Some(strsim::jaro_winkler(a, b)))
        })
    }),
    kernel!("$hamming", DataType::Int64, |it| {
        let distance = |a, b| strsim::hamming(a, b).map_err(|_| Error::invalid("hamming takes texts of one length"));
        each_pair::<_, _, _, Int64Array>(&texts(&it[0])?, &texts(&it[1])?, |a, b| Ok(Some(distance(a, b)? as i64)))
    }),
    kernel!("$list_where", |types| types[0].clone(), list_where),
    kernel!("$histogram_quantile", |types| key_type(&types[0]), histogram_quantile),
];

fn each_text(arguments: &[ArrayRef], convert: impl Fn(&str) -> Result<String>) -> Result<ArrayRef> {
    let values = texts(&arguments[0])?;
    written(values.len(), |row, text| {
        if values.is_valid(row) {
            *text = convert(values.value(row))?;
        }
        Ok(values.is_valid(row))
    })
}

/// A pattern of `LIKE` with another `escape` character, as one with backslashes.
pub fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut rewritten, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        let meant = if character == escape { characters.next().unwrap_or(escape) } else { character };
        if meant == '\\' || character == escape && matches!(meant, '%' | '_') {
            rewritten.push('\\');
        }
        rewritten.push(meant);
    }
    rewritten
}

/// An empty separator splits into characters, and NULL does not split.
fn split(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut column = TextColumn::default();
    for (text, separator) in texts(&arguments[0])?.iter().zip(&texts(&arguments[1])?) {
        match (text, separator) {
            (None, _) | (Some(""), Some("")) => {}
            (Some(""), _) | (_, None) => column.push(text)?,
            (Some(text), Some("")) => text.split_inclusive(|_| true).try_for_each(|part| column.push(Some(part)))?,
            (Some(text), Some(separator)) => text.split(separator).try_for_each(|part| column.push(Some(part)))?,
        }
        column.end_list(text.is_some());
    }
    column.finish_lists()
}

/// The items for which a second list has true.
fn list_where(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (lists, masks) = (arguments[0].as_list::<i32>(), arguments[1].as_list::<i32>());
    let truths = masks.values().as_boolean();
    let mut kept = Vec::new();
    let mut ends = vec![0];
    for row in 0..lists.len() {
        if lists.is_valid(row) && masks.is_valid(row) {
            let items =
                |lists: &ListArray| lists.value_offsets()[row] as usize..lists.value_offsets()[row + 1] as usize;
            let pairs = items(lists).zip(items(masks));
            kept.extend(pairs.filter(|(_, at)| truths.is_valid(*at) && truths.value(*at)).map(|(item, _)| item as u32));
        }
        ends.push(kept.len() as i32);
    }
    let (item, _, values, nulls) = lists.clone().into_parts();
    let nulls = NullBuffer::union(nulls.as_ref(), masks.nulls());
    let values = take(&values, &UInt32Array::from(kept), None)?;
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::new(ends.into()), values, nulls)?))
}

fn key_type(map: &DataType) -> DataType {
    match map {
        DataType::Map(entries, _) if let DataType::Struct(fields) = entries.data_type() => {
            fields[0].data_type().clone()
        }
        _ => DataType::Null,
    }
}

/// The first key at or below which a fraction of the counts lies. A negative fraction counts from the greatest key.
fn histogram_quantile(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let histograms = arguments[0].as_map();
    let counts = histograms.values().as_primitive::<Int64Type>().values();
    let rows = (0..histograms.len()).map(|row| histograms.is_valid(row).then_some(row));
    let positions = each_pair::<_, _, _, UInt32Array>(rows, &doubles(&arguments[1])?, |row, fraction| {
        if !(-1.0..=1.0).contains(&fraction) {
            return Err(Error::invalid(format!("a quantile lies between 0 and 1, and not at {fraction}")));
        }
        let mut entries = histograms.value_offsets()[row] as usize..histograms.value_offsets()[row + 1] as usize;
        let total = counts[entries.clone()].iter().sum::<i64>() as f64;
        // Taken from the total, so that 0.7 of 10 is not rounded up to 8.
        let mut wanted = (total - (total - total * fraction.abs() + 1e-9).floor()) as i64;
        let is_reached = |entry: &usize| {
            wanted -= counts[*entry];
            wanted <= 0
        };
        let found = if fraction.is_sign_negative() { entries.rfind(is_reached) } else { entries.find(is_reached) };
        Ok(found.map(|entry| entry as u32))
    })?;
    Ok(take(histograms.keys(), &positions, None)?)
}
