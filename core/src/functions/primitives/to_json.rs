//! Writes values as JSON. A time is a string in SQL's form, and a float that is not finite is a string too.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::columns::{check_length, kernel, texts, written};
use crate::error::{Error, Result};
use crate::kernels::Kernel;

/// The last two take JSON texts, of which NULL stands for `null`.
pub(super) const KERNELS: [Kernel; 3] = [
    kernel!("$to_json", DataType::Utf8View, |it| {
        let (write, nulls) = (writer(&it[0])?, it[0].logical_nulls());
        written(it[0].len(), |row, text| write(row, text).map(|()| nulls.as_ref().is_none_or(|it| it.is_valid(row))))
    }),
    kernel!("$json_array", DataType::Utf8View, |it| enclosed(it, false)),
    kernel!("$json_object", DataType::Utf8View, |it| enclosed(it, true)),
];

/// Appends one row of its array.
type Writer = Box<dyn Fn(usize, &mut String) -> Result<()>>;

fn push_string(value: &str, text: &mut String) {
    text.push_str(&serde_json::Value::from(value).to_string());
}

/// A key must be a string.
fn push_key(json: &str, text: &mut String) {
    if json.starts_with('"') {
        text.push_str(json)
    } else {
        push_string(json, text)
    }
    text.push(':');
}

/// Between `brackets`, with commas.
fn push_all(
    [open, close]: [char; 2],
    positions: impl Iterator<Item = usize>,
    text: &mut String,
    mut push: impl FnMut(usize, &mut String) -> Result<()>,
) -> Result<()> {
    text.push(open);
    for (count, position) in positions.enumerate() {
        text.extend((count > 0).then_some(','));
        push(position, text)?;
        check_length(text)?;
    }
    text.push(close);
    Ok(())
}

fn writer(values: &ArrayRef) -> Result<Writer> {
    let write = writer_of_valid(values)?;
    let nulls = values.logical_nulls();
    Ok(Box::new(move |row, text| {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            return write(row, text);
        }
        text.push_str("null");
        Ok(())
    }))
}

fn writer_of_valid(values: &ArrayRef) -> Result<Writer> {
    use DataType::*;
    Ok(match values.data_type() {
        Dictionary(_, plain) => writer(&cast(values, plain)?)?,
        LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
            writer(&cast(values, &List(item.clone()))?)?
        }
        List(_) => {
            let (offsets, write) =
                (values.as_list::<i32>().offsets().clone(), writer(values.as_list::<i32>().values())?);
            Box::new(move |row, text| {
                push_all(['[', ']'], offsets[row] as usize..offsets[row + 1] as usize, text, &write)
            })
        }
        Struct(fields) => {
            let fields = fields.clone();
            let writers = values.as_struct().columns().iter().map(writer).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, text| {
                push_all(['{', '}'], 0..fields.len(), text, |position, text| {
                    push_string(fields[position].name(), text);
                    text.push(':');
                    writers[position](row, text)
                })
            })
        }
        Map(..) => {
            let map = values.as_map();
            let (offsets, write_key, write_value) = (map.offsets().clone(), writer(map.keys())?, writer(map.values())?);
            Box::new(move |row, text| {
                push_all(['{', '}'], offsets[row] as usize..offsets[row + 1] as usize, text, |entry, text| {
                    let mut key = String::new();
                    write_key(entry, &mut key)?;
                    push_key(&key, text);
                    write_value(entry, text)
                })
            })
        }
        _ => leaf_writer(values)?,
    })
}

fn leaf_writer(values: &ArrayRef) -> Result<Writer> {
    let options = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
        .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));
    let formatter = ArrayFormatter::try_new(values, &options)?;
    let data_type = values.data_type().clone();
    let has_clock = matches!(data_type, DataType::Timestamp(..) | DataType::Time32(_) | DataType::Time64(_));
    let plain = written(values.len(), |row, text| {
        formatter.value(row).write(text)?;
        if has_clock || data_type.is_decimal() {
            trim_zeros(text, has_clock);
        }
        Ok(true)
    })?;
    let plain = texts(&plain)?;
    let is_bare = data_type.is_numeric() || data_type == DataType::Boolean;
    Ok(Box::new(move |row, text| {
        match plain.value(row) {
            value if is_bare && !matches!(value, "NaN" | "inf" | "-inf") => text.push_str(value),
            value => push_string(value, text),
        }
        Ok(())
    }))
}

/// At the end of a fraction, and in the minutes of an offset.
fn trim_zeros(text: &mut String, has_clock: bool) {
    if has_clock && text.len() > 6 && text.ends_with(":00") && text[text.len() - 6..].starts_with(['+', '-']) {
        text.truncate(text.len() - 3);
    }
    let Some(point) = text.find('.') else { return };
    let end = text[point..].find(['+', '-']).map_or(text.len(), |offset| point + offset);
    let kept = text[..end].trim_end_matches('0').len().max(point + 2);
    text.replace_range(kept..end, "");
}

fn enclosed(arguments: &[ArrayRef], is_object: bool) -> Result<ArrayRef> {
    let columns = arguments.iter().map(texts).collect::<Result<Vec<_>>>()?;
    if is_object && columns.len() % 2 == 1 {
        return Err(Error::invalid("json_object needs a value for each key"));
    }
    let brackets = if is_object { ['{', '}'] } else { ['[', ']'] };
    written(arguments[0].len(), |row, text| {
        let json = |column: usize| columns[column].is_valid(row).then(|| columns[column].value(row));
        let step = 1 + usize::from(is_object);
        push_all(brackets, (0..columns.len()).step_by(step), text, |column, text| {
            if is_object {
                push_key(json(column).ok_or_else(|| Error::invalid("a key of json_object cannot be NULL"))?, text);
            }
            text.push_str(json(column + step - 1).unwrap_or("null"));
            Ok(())
        })?;
        Ok(true)
    })
}
