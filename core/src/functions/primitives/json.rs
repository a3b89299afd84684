//! Reads JSON that is held as text. A malformed document is an error, wherever its fault lies.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use serde::de::IgnoredAny;

use super::columns::{Latest, TextColumn, kernel, list_of_texts, texts, written};
use super::json_path::{JsonPath, PathTree};
use crate::error::{Error, Result};
use crate::kernels::{Kernel, json_scan, on_arrays};
use crate::text::abridge;

pub const JSON_EXTRACT: Kernel = kernel!("$json_extract", DataType::Utf8View, |it| extract(it, as_json));
/// These take a document and a path.
pub const EXTRACTIONS: [Kernel; 3] = [
    JSON_EXTRACT,
    kernel!("$json_extract_string", DataType::Utf8View, |it| extract(it, as_text)),
    kernel!("$json_value", DataType::Utf8View, |it| extract(it, as_scalar)),
];

/// Takes a document and constant paths, and gives a struct with the value at each. It never fails on a malformed
/// document, but gives that for every path, so that the error is left to whoever uses the value.
pub const JSON_LOCATE: Kernel = Kernel::nullable(
    "$json_locate",
    |types| Ok(DataType::Struct(located_fields(types.len() - 1))),
    |arguments, _| {
        let paths = arguments[1..].iter().map(|path| texts(&path.to_array(1)?)).collect::<Result<Vec<_>>>()?;
        let paths: Vec<_> = paths.iter().map(|path| path.iter().flatten().next().unwrap_or("$")).collect();
        on_arrays(&arguments[..1], |documents| locate(&documents[0], &paths))
    },
);

/// Gives the text back.
pub const JSON_VALIDATE: Kernel = kernel!("$json", DataType::Utf8View, |it| {
    let documents = texts(&it[0])?;
    documents
        .iter()
        .flatten()
        .try_for_each(|document| parsed(document, serde_json::from_str::<IgnoredAny>).map(drop))?;
    Ok(Arc::new(documents))
});

pub(super) const KERNELS: [Kernel; 10] = [
    EXTRACTIONS[0],
    EXTRACTIONS[1],
    EXTRACTIONS[2],
    JSON_LOCATE,
    JSON_VALIDATE,
    kernel!("$json_extract_all", list_of_texts(), extract_all),
    kernel!("$json_keys", list_of_texts(), keys),
    kernel!("$json_array_length", DataType::Int64, array_length),
    kernel!("$json_type", DataType::Utf8View, type_of),
    kernel!("$json_valid", DataType::Boolean, |it| {
        let is_valid = |text: &str| serde_json::from_str::<IgnoredAny>(text).is_ok();
        Ok(Arc::new(texts(&it[0])?.iter().map(|text| text.map(is_valid)).collect::<BooleanArray>()))
    }),
];

fn parsed<'a, T>(document: &'a str, parse: impl FnOnce(&'a str) -> serde_json::Result<T>) -> Result<T> {
    parse(document).map_err(|error| {
        let document = abridge(document, 60);
        Error::invalid(format!("'{document}' is not JSON: {error}; json_valid tells such texts from the others"))
    })
}

/// Adds what a function makes of a value to a column.
type Presentation = fn(&str, &mut TextColumn) -> Result<()>;

/// Without the spaces between its parts, and with no more escapes than its strings need.
fn as_json(value: &str, column: &mut TextColumn) -> Result<()> {
    if !value.bytes().any(|byte| byte <= b' ' || byte == b'\\') {
        return column.push(Some(value));
    }
    let (mut compact, mut rest) = (String::with_capacity(value.len()), value);
    loop {
        let (between, strings) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        compact.extend(between.split_ascii_whitespace());
        let mut reader = serde_json::Deserializer::from_str(strings).into_iter::<IgnoredAny>();
        let Some(Ok(_)) = reader.next() else { return column.push(Some(&compact)) };
        let string;
        (string, rest) = strings.split_at(reader.byte_offset());
        // Half of a surrogate pair is no text, and stays as it is.
        match string.contains('\\').then(|| serde_json::from_str::<serde_json::Value>(string)) {
            Some(Ok(text)) => compact.push_str(&text.to_string()),
            _ => compact.push_str(string),
        }
    }
}

fn as_text(value: &str, column: &mut TextColumn) -> Result<()> {
    match value.strip_prefix('"') {
        Some(rest) if rest.as_bytes().contains(&b'\\') => {
            column.push(Some(&parsed(value, serde_json::from_str::<String>)?))
        }
        Some(rest) => column.push(rest.strip_suffix('"')),
        None if value == "null" => column.push(None),
        None => as_json(value, column),
    }
}

fn as_scalar(value: &str, column: &mut TextColumn) -> Result<()> {
    column.push((!value.starts_with(['{', '[', 'n'])).then_some(value))
}

fn extract(arguments: &[ArrayRef], present: Presentation) -> Result<ArrayRef> {
    let (documents, paths) = (texts(&arguments[0])?, texts(&arguments[1])?);
    let mut trees = Latest::NONE;
    let mut column = TextColumn::default();
    for (document, path) in documents.iter().zip(&paths) {
        let mut found = [None];
        if let Some((document, path)) = document.zip(path) {
            let tree = trees.get(path, |path| PathTree::of(&[path]))?;
            parsed(document, |document| tree.search(document, &mut found))?;
        }
        match found {
            [Some(value)] => present(value, &mut column)?,
            [None] => column.push(None)?,
        }
    }
    Ok(column.finish())
}

fn located_fields(count: usize) -> Fields {
    (0..count).map(|number| Field::new(number.to_string(), DataType::Utf8View, true)).collect()
}

fn locate(documents: &ArrayRef, paths: &[&str]) -> Result<ArrayRef> {
    let documents = texts(documents)?;
    let mut tree = PathTree::of(paths)?;
    let mut columns: Vec<_> = paths.iter().map(|_| TextColumn::default()).collect();
    let mut found = vec![None; paths.len()];
    for document in &documents {
        if document.is_none_or(|document| tree.search(document, &mut found).is_err()) {
            found.fill(document);
        }
        columns.iter_mut().zip(&found).try_for_each(|(column, value)| column.push(*value))?;
    }
    let columns = columns.into_iter().map(TextColumn::finish).collect();
    Ok(Arc::new(StructArray::try_new(located_fields(paths.len()), columns, None)?))
}

fn extract_all(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (documents, paths) = (texts(&arguments[0])?, texts(&arguments[1])?);
    let mut parsed_paths = Latest::NONE;
    let mut column = TextColumn::default();
    for (document, path) in documents.iter().zip(&paths) {
        if let Some((document, path)) = document.zip(path) {
            let path = parsed_paths.get(path, JsonPath::parse)?;
            let mut values = Vec::new();
            parsed(document, |document| path.for_each_match(document, &mut |value| values.push(value)))?;
            values.into_iter().try_for_each(|value| as_json(value, &mut column))?;
        }
        column.end_list(document.and(path).is_some());
    }
    column.finish_lists()
}

// These take what `$json_extract` gives, which is valid and has no spaces around it.

fn keys(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut column = TextColumn::default();
    for value in &texts(&arguments[0])? {
        let mut keys = Vec::new();
        if let Some(object) = value.filter(|value| value.starts_with('{')) {
            parsed(object, |object| json_scan::each_entry(object, |key, _| keys.push(key.to_owned())))?;
        }
        keys.iter().try_for_each(|key| column.push(Some(key)))?;
        column.end_list(value.is_some());
    }
    column.finish_lists()
}

fn array_length(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let length = |value: &str| match value.starts_with('[') {
        true => Ok(parsed(value, serde_json::from_str::<Vec<IgnoredAny>>)?.len() as i64),
        false => Ok(0),
    };
    let values = texts(&arguments[0])?;
    Ok(Arc::new(values.iter().map(|value| value.map(length).transpose()).collect::<Result<Int64Array>>()?))
}

/// By DuckDB's names.
fn type_of(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let values = texts(&arguments[0])?;
    written(values.len(), |row, name| {
        let value = values.value(row);
        name.push_str(match value.bytes().next() {
            Some(b'{') => "OBJECT",
            Some(b'[') => "ARRAY",
            Some(b'"') => "VARCHAR",
            Some(b't' | b'f') => "BOOLEAN",
            Some(b'n') => "NULL",
            _ if value.parse::<u64>().is_ok() => "UBIGINT",
            _ if value.parse::<i64>().is_ok() => "BIGINT",
            _ => "DOUBLE",
        });
        Ok(values.is_valid(row))
    })
}
