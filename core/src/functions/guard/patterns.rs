//! What matching a pattern costs.
//!
//! A search takes up to one step for each byte of the text and each state of the pattern. A pattern has about as many
//! states as bytes, unless it counts repeats, as `a{1000}` does.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use regex_syntax::hir::{Hir, HirKind};

use super::cost::{Cost, Row};
use super::growth::Search;
use crate::error::{Error, Result};
use crate::functions::long_texts::LONG_TEXT_BYTES;

pub(super) const MAX_PATTERN_BYTES: u64 = 8 << 10;
const MAX_FLAGS: u64 = 32;
const MAX_MATCH_STEPS: u64 = 1 << 28;
/// Counted repeats are common, and seldom as slow as they could be.
const MAX_REPEATED_MATCH_STEPS: u64 = 1 << 30;
/// A search keeps the bounds of every group for every state.
const MAX_GROUP_STATES: u64 = 1 << 20;
/// Each `$` of a replacement may be read to its end, for every match.
const MAX_REFERENCE_STEPS: u64 = 1 << 20;
const COMPILE_STEPS: u64 = 20_000;
/// A row of more steps is in a slice of its own.
const LONE_ROW_STEPS: u64 = super::sliced::MAX_SLICE_STEPS as u64;

/// Remembers the last pattern, which is mostly also the next.
#[derive(Default)]
pub(super) struct Weights {
    pattern: String,
    states: u64,
    groups: u64,
}

impl Weights {
    fn weigh(&mut self, pattern: &str) {
        if pattern == self.pattern {
            return;
        }
        // The function itself says what is wrong with a pattern.
        let parsed = pattern.contains('{').then(|| regex_syntax::parse(pattern).ok()).flatten();
        self.states = parsed.map_or(0, |parsed| states_of(&parsed)).max(pattern.len() as u64);
        self.groups = pattern.matches('(').count() as u64;
        pattern.clone_into(&mut self.pattern);
    }
}

/// The parser bounds the depth.
fn states_of(pattern: &Hir) -> u64 {
    match pattern.kind() {
        HirKind::Literal(text) => text.0.len() as u64,
        HirKind::Repetition(repeat) => {
            states_of(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into())
        }
        other => other.subs().iter().map(states_of).fold(1, u64::saturating_add),
    }
}

fn text_at<'a>(row: &'a Row, argument: usize) -> &'a str {
    fn text(values: &dyn Array, index: usize) -> &str {
        match values.data_type() {
            _ if values.is_null(index) => "",
            DataType::Utf8View => values.as_string_view().value(index),
            DataType::Utf8 => values.as_string::<i32>().value(index),
            DataType::LargeUtf8 => values.as_string::<i64>().value(index),
            _ => "",
        }
    }
    row.value(argument).map_or("", |(values, index)| text(values, index))
}

pub(super) fn like_steps(text_bytes: u64, pattern_bytes: u64) -> u64 {
    text_bytes.saturating_mul(pattern_bytes) / 8
}

/// Beyond a pass over the arguments.
pub(super) fn cost(row: &Row, search: Search, weights: &mut Weights) -> Result<Cost> {
    let text_bytes = row.count(0);
    let pattern_bytes = row.limit("the bytes of the pattern", row.count(1), MAX_PATTERN_BYTES)?;
    row.limit("the text's length times the pattern's", text_bytes * pattern_bytes, MAX_MATCH_STEPS)?;
    let flags = match search {
        Search::Like => {
            let compiling = if row.is_constant(1) { 0 } else { COMPILE_STEPS };
            return Ok(Cost { steps: like_steps(text_bytes, pattern_bytes) + compiling, bytes: 0 });
        }
        Search::Test | Search::Groups => 2,
        Search::Repeated(flags) => flags,
        Search::Replacing => 3,
    };
    // They are pasted into the pattern.
    if row.count(flags) > MAX_FLAGS || text_at(row, flags).contains([')', ':']) {
        return Err(Error::invalid("the flags of a regular expression are a few letters, such as 'i'"));
    }
    weights.weigh(text_at(row, 1));
    let Weights { states, groups, .. } = *weights;
    let what = "the text's length times the pattern's, with its repeats written out,";
    let mut steps = row.limit(what, text_bytes.saturating_mul(states), MAX_REPEATED_MATCH_STEPS)? / 8;
    if search != Search::Test {
        row.limit("the pattern's length times its groups", states.saturating_mul(groups), MAX_GROUP_STATES)?;
    }
    if !row.is_constant(1) || !row.is_constant(flags) {
        steps += COMPILE_STEPS + states;
    }
    if matches!(search, Search::Repeated(_) | Search::Replacing) && text_bytes > LONG_TEXT_BYTES as u64 {
        steps += LONE_ROW_STEPS;
    }
    let made = match search {
        Search::Groups => row.making_at_most((text_bytes + size_of::<u128>() as u64) * groups.max(1))?,
        Search::Replacing => {
            let references = text_at(row, 2).matches('$').count() as u64;
            row.limit("the replacement's length times its references", references * row.count(2), MAX_REFERENCE_STEPS)?;
            row.making_at_most((text_bytes + 1) * row.count(2))?
        }
        _ => Cost::default(),
    };
    Ok(Cost { steps, bytes: 0 }.plus(made))
}
