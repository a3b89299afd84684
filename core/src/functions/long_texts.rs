//! Functions of which DataFusion's take time in proportion to the product of two lengths. Ours take over where those
//! are long. They are linear, or else pass a checkpoint after each match.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, Int64Array, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use regex::Regex;

use crate::batch::{RowBytes, scalar_bytes};
use crate::error::Result;
use crate::kernels::on_arrays;
use crate::runtime::checkpoint;

/// For a set of characters, or a needle.
const LONG_PATTERN_BYTES: usize = 128;
/// Each search for the next match may read the rest of the text.
pub(super) const LONG_TEXT_BYTES: usize = 4 << 10;

fn has_long_pattern(call: &ScalarFunctionArgs) -> bool {
    call.args.get(1).is_some_and(|patterns| match patterns {
        ColumnarValue::Scalar(pattern) => scalar_bytes(pattern) > LONG_PATTERN_BYTES,
        ColumnarValue::Array(patterns) => RowBytes::of(patterns).widest() > LONG_PATTERN_BYTES,
    })
}

fn as_views(texts: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(texts, &DataType::Utf8View)?.as_string_view().clone())
}

/// `btrim`, `ltrim` and `rtrim`.
pub(super) fn trim(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !has_long_pattern(&call) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    let trim_one = |text: &str, set: &str| {
        let set: HashSet<char> = set.chars().collect();
        let is_in_set = |character| set.contains(&character);
        match builtin.name() {
            "ltrim" => text.trim_start_matches(is_in_set),
            "rtrim" => text.trim_end_matches(is_in_set),
            _ => text.trim_matches(is_in_set),
        }
        .to_owned()
    };
    on_arrays(&call.args, |arguments| {
        let (texts, sets) = (as_views(&arguments[0])?, as_views(&arguments[1])?);
        let trimmed: StringViewArray = texts.iter().zip(&sets).map(|(text, set)| Some(trim_one(text?, set?))).collect();
        Ok(cast(&trimmed, call.return_type())?)
    })
}

pub(super) fn strpos(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if !has_long_pattern(&call) {
        return Ok(builtin.invoke_with_args(call)?);
    }
    let position = |text: &str, needle: &str| text.find(needle).map_or(0, |start| character_at(text, start));
    on_arrays(&call.args, |arguments| {
        let (texts, needles) = (as_views(&arguments[0])?, as_views(&arguments[1])?);
        let found: Int64Array =
            texts.iter().zip(&needles).map(|(text, needle)| Some(position(text?, needle?))).collect();
        Ok(cast(&found, call.return_type())?)
    })
}

/// From 1.
fn character_at(text: &str, byte: usize) -> i64 {
    text[..byte].chars().count() as i64 + 1
}

/// The arguments of a call on one long text, none of them NULL. The guard gives each such text a call of its own.
struct LongRow(Vec<ScalarValue>);

impl LongRow {
    fn of(call: &ScalarFunctionArgs) -> Result<Option<Self>> {
        if call.number_rows > 1 || call.args.iter().any(|it| matches!(it, ColumnarValue::Array(it) if it.is_empty())) {
            return Ok(None);
        }
        let value = |argument: &ColumnarValue| match argument {
            ColumnarValue::Scalar(value) => Ok(value.clone()),
            ColumnarValue::Array(values) => ScalarValue::try_from_array(values, 0),
        };
        let row = Self(call.args.iter().map(value).collect::<Result<_, _>>()?);
        let is_long = row.text(0).len() > LONG_TEXT_BYTES && !row.0.iter().any(ScalarValue::is_null);
        Ok(is_long.then_some(row))
    }

    fn text(&self, argument: usize) -> &str {
        self.0.get(argument).and_then(|value| value.try_as_str()?).unwrap_or("")
    }

    fn number(&self, argument: usize, default: i64) -> i64 {
        if let Some(ScalarValue::Int64(Some(number))) = self.0.get(argument) { *number } else { default }
    }

    /// `None` if it is wrong, which DataFusion will say in its own words.
    fn regex(&self, flags: &str) -> Option<Arc<Regex>> {
        thread_local! {
            static LAST: RefCell<Option<Arc<Regex>>> = const { RefCell::new(None) };
        }
        let pattern = if flags.is_empty() { self.text(1).to_owned() } else { format!("(?{flags}){}", self.text(1)) };
        LAST.with_borrow_mut(|last| {
            if last.as_ref().is_none_or(|last| last.as_str() != pattern) {
                *last = Regex::new(&pattern).ok().map(Arc::new);
            }
            last.clone()
        })
    }

    /// The byte at which the search starts, by the third argument, if that lies within the text.
    fn start(&self) -> Option<usize> {
        let skipped = usize::try_from(self.number(2, 1).checked_sub(1)?).ok()?;
        self.text(0).char_indices().nth(skipped).map(|(byte, _)| byte)
    }
}

/// Passes a checkpoint before every few matches.
fn checked<T>(matches: impl Iterator<Item = T>) -> impl Iterator<Item = Result<T>> {
    matches
        .enumerate()
        .map(|(count, found)| if count % 8 == 0 { checkpoint::check().map(|()| found) } else { Ok(found) })
}

fn answer(value: impl Into<ScalarValue>, call: &ScalarFunctionArgs) -> Result<ColumnarValue> {
    Ok(value.into().cast_to(call.return_type())?.into())
}

pub(super) fn regexp_count(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    if let Some(row) = LongRow::of(&call)?
        && let Some((regex, start)) = row.regex(row.text(3)).zip(row.start())
    {
        let count =
            checked(regex.find_iter(&row.text(0)[start..])).try_fold(0_i64, |count, it| it.map(|_| count + 1))?;
        return answer(count, &call);
    }
    Ok(builtin.invoke_with_args(call)?)
}

pub(super) fn regexp_instr(builtin: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    // With a subexpression, only the first match is looked at.
    if let Some(row) = LongRow::of(&call)?.filter(|row| row.number(3, 1) > 1 && row.number(5, 0) <= 0)
        && let Some((regex, start)) = row.regex(row.text(4)).zip(row.start())
    {
        for (found, number) in checked(regex.find_iter(&row.text(0)[start..])).zip(1..) {
            let found = found?;
            if number == row.number(3, 1) {
                return answer(character_at(row.text(0), start + found.start()), &call);
            }
        }
        return answer(0_i64, &call);
    }
    Ok(builtin.invoke_with_args(call)?)
}

/// `None` unless all matches in one long text are to be replaced.
pub(super) fn replace_all_matches(call: &ScalarFunctionArgs) -> Result<Option<ColumnarValue>> {
    /// `\1`, which the library writes as `${1}`.
    static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\\{1,2}(\d+)").ok());
    let Some(row) = LongRow::of(call)?.filter(|row| row.text(3).contains('g')) else { return Ok(None) };
    let Some((regex, reference)) = row.regex(&row.text(3).replace('g', "")).zip(REFERENCE.as_ref()) else {
        return Ok(None);
    };
    let (text, replacement) = (row.text(0), reference.replace_all(row.text(2), "$${$1}"));
    let (mut replaced, mut end) = (String::new(), 0);
    let mut copy_up_to = |found: regex::Match, replaced: &mut String| {
        replaced.push_str(&text[end..found.start()]);
        end = found.end();
    };
    if replacement.contains('$') {
        for groups in checked(regex.captures_iter(text)) {
            let groups = groups?;
            copy_up_to(groups.get_match(), &mut replaced);
            groups.expand(&replacement, &mut replaced);
        }
    } else {
        for found in checked(regex.find_iter(text)) {
            copy_up_to(found?, &mut replaced);
            replaced.push_str(&replacement);
        }
    }
    replaced.push_str(&text[end..]);
    answer(replaced, call).map(Some)
}
