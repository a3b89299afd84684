//! Extracts and splits by regular expressions. Each kernel takes a text, a pattern, flags and a group's number.

use std::cell::RefCell;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use regex::{Regex, RegexBuilder};

use super::columns::{Latest, TextColumn, integers, kernel, list_of_texts, texts};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::runtime::checkpoint;

pub(super) const KERNELS: [Kernel; 3] = [
    kernel!("$regexp_extract", DataType::Utf8View, |it| Ok(each_row(it, false, extract)?.finish())),
    kernel!("$regexp_extract_all", list_of_texts(), |it| each_row(it, true, extract_all)?.finish_lists()),
    kernel!("$regexp_split", list_of_texts(), |it| each_row(it, true, split)?.finish_lists()),
];

thread_local! {
    /// By flags and then by pattern. Compiling takes as long as searching a thousand rows.
    static COMPILED: RefCell<Latest<Latest<Regex>>> = const { RefCell::new(Latest::NONE) };
}

fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    let pattern = if flags.contains('l') { regex::escape(pattern) } else { pattern.to_owned() };
    let mut builder = RegexBuilder::new(&pattern);
    for flag in flags.chars() {
        match flag {
            'i' | 'c' => builder.case_insensitive(flag == 'i'),
            's' | 'm' | 'n' | 'p' => builder.dot_matches_new_line(flag == 's'),
            'l' => continue,
            _ => return Err(Error::invalid(format!("'{flag}' is no flag here; write i, c, s or l"))),
        };
    }
    builder.build().map_err(|error| Error::invalid(error.to_string()))
}

type Search = fn(&Regex, &str, usize, &mut TextColumn) -> Result<()>;

fn each_row(arguments: &[ArrayRef], gives_lists: bool, search: Search) -> Result<TextColumn> {
    let [values, patterns, flags] = [texts(&arguments[0])?, texts(&arguments[1])?, texts(&arguments[2])?];
    let groups = integers(&arguments[3])?;
    let mut column = TextColumn::default();
    COMPILED.with_borrow_mut(|compiled| {
        for row in 0..values.len() {
            let is_valid =
                values.is_valid(row) && patterns.is_valid(row) && flags.is_valid(row) && groups.is_valid(row);
            if is_valid {
                let with_flags = compiled.get(flags.value(row), |_| Ok(Latest::NONE))?;
                let regex = with_flags.get(patterns.value(row), |pattern| compile(pattern, flags.value(row)))?;
                let group =
                    usize::try_from(groups.value(row)).map_err(|_| Error::invalid("a group cannot be negative"))?;
                search(regex, values.value(row), group, &mut column)?;
            }
            if gives_lists {
                column.end_list(is_valid);
            } else if !is_valid {
                column.push(None)?;
            }
        }
        Ok(column)
    })
}

/// Where nothing matches, the result is the empty text.
fn extract(regex: &Regex, text: &str, group: usize, column: &mut TextColumn) -> Result<()> {
    let found = if group == 0 { regex.find(text) } else { regex.captures(text).and_then(|groups| groups.get(group)) };
    column.push(Some(found.map_or("", |found| found.as_str())))
}

/// Each search may read to the text's end, so a long text passes a checkpoint for each.
fn check_between_matches(text: &str) -> Result<()> {
    if text.len() > 1024 { checkpoint::check() } else { Ok(()) }
}

fn extract_all(regex: &Regex, text: &str, group: usize, column: &mut TextColumn) -> Result<()> {
    if group >= regex.captures_len() {
        return Err(Error::invalid(format!("the pattern has no group {group}")));
    }
    regex.captures_iter(text).try_for_each(|groups| {
        check_between_matches(text)?;
        column.push(groups.get(group).map(|found| found.as_str()))
    })
}

/// An empty match at either end splits nothing off.
fn split(regex: &Regex, text: &str, _: usize, column: &mut TextColumn) -> Result<()> {
    let mut start = 0;
    for found in regex.find_iter(text).filter(|found| found.end() > 0 && found.start() < text.len()) {
        check_between_matches(text)?;
        column.push(Some(&text[start..found.start()]))?;
        start = found.end();
    }
    column.push(Some(&text[start..]))
}
