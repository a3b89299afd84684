//! Paths into JSON, and the search for several of them in one pass over a document.

use std::fmt;

use serde::de::IgnoredAny;

use crate::error::{Error, Result};
use crate::kernels::json_scan::{self, Scanner, Target};
use crate::text::abridge;

const MAX_STEPS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    /// From zero, or if negative from the end.
    Index(i64),
    /// A key of an object or an index of an array, as in a JSON pointer.
    Either(String),
    AllItems,
    AllValues,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JsonPath(Vec<Step>);

impl JsonPath {
    /// `$.a[0]`, the pointer `/a/0`, or one plain key.
    pub fn parse(text: &str) -> Result<Self> {
        let pointed = |part: &str| Step::Either(part.replace("~1", "/").replace("~0", "~"));
        let steps = match text.split_at_checked(1) {
            Some(("$", rest)) => dollar_steps(rest),
            Some(("/", rest)) => Some(rest.split('/').take(MAX_STEPS + 1).map(pointed).collect()),
            _ => Some(vec![Step::Key(text.to_owned())]),
        };
        let wrong = || {
            let text = abridge(text, 80);
            Error::invalid(format!("'{text}' is no JSON path such as $.a[0].\"b c\", of at most {MAX_STEPS} steps"))
        };
        steps.filter(|steps| steps.len() <= MAX_STEPS).map(Self).ok_or_else(wrong)
    }

    pub fn has_wildcard(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::AllItems | Step::AllValues))
    }

    /// The text of the path that leads along both, if there is one.
    pub fn followed_by(&self, rest: &Self) -> Option<String> {
        let both = Self([&self.0[..], &rest.0].concat());
        let text = both.to_string();
        Self::parse(&text).is_ok_and(|parsed| parsed == both).then_some(text)
    }

    /// Calls `take` with each value that it leads to.
    pub(super) fn for_each_match<'a>(
        &self,
        document: &'a str,
        take: &mut dyn FnMut(&'a str),
    ) -> serde_json::Result<()> {
        serde_json::from_str::<IgnoredAny>(document)?;
        follow(&self.0, document.trim_ascii(), take)
    }
}

fn follow<'a>(steps: &[Step], value: &'a str, take: &mut dyn FnMut(&'a str)) -> serde_json::Result<()> {
    let Some((step, rest)) = steps.split_first() else {
        take(value);
        return Ok(());
    };
    let mut children = Vec::new();
    if value.starts_with('{') {
        let is_wanted = |key: &str| *step == Step::AllValues || step.key() == Some(key);
        json_scan::each_entry(value, |key, child| children.extend(is_wanted(key).then_some(child)))?;
    } else if value.starts_with('[') {
        let items = json_scan::items(value)?;
        children = if *step == Step::AllItems { items } else { Vec::from_iter(step.item_of(&items)) };
    }
    children.into_iter().try_for_each(|child| follow(rest, child, take))
}

fn dollar_steps(mut text: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !text.is_empty() && steps.len() <= MAX_STEPS {
        let step;
        (step, text) = if let Some(rest) = text.strip_prefix(".\"") {
            quoted_key(rest, '"')?
        } else if let Some(rest) = text.strip_prefix('.') {
            let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            match key {
                "" | "**" => return None,
                "*" => (Step::AllValues, rest),
                _ => (Step::Key(key.to_owned()), rest),
            }
        } else if let Some(quote @ ('"' | '\'')) = text.strip_prefix('[')?.chars().next() {
            let (key, rest) = quoted_key(&text[2..], quote)?;
            (key, rest.strip_prefix(']')?)
        } else {
            let (index, rest) = text[1..].split_once(']')?;
            (if index == "*" { Step::AllItems } else { Step::Index(index.trim_start_matches('#').parse().ok()?) }, rest)
        };
        steps.push(step);
    }
    Some(steps)
}

/// From after the opening quote. Also returns what follows the closing one.
fn quoted_key(text: &str, quote: char) -> Option<(Step, &str)> {
    let mut key = String::new();
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            '\\' => key.push(letters.next()?),
            letter if letter == quote => return Some((Step::Key(key), letters.as_str())),
            letter => key.push(letter),
        }
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("$")?;
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) | Step::Either(key) => write!(f, ".\"{}\"", key.replace('\\', "\\\\").replace('"', "\\\"")),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::AllItems => f.write_str("[*]"),
            Step::AllValues => f.write_str(".*"),
        })
    }
}

impl Step {
    fn key(&self) -> Option<&str> {
        if let Self::Key(key) | Self::Either(key) = self { Some(key) } else { None }
    }

    fn item_of<'a>(&self, items: &[&'a str]) -> Option<&'a str> {
        let index = match self {
            Self::Index(index) => *index,
            Self::Either(text) => text.parse().ok()?,
            _ => return None,
        };
        items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?).copied()
    }
}

/// Some paths without wildcards as a tree, in which those that start alike share their first nodes.
#[derive(Default)]
pub(super) struct PathTree {
    /// The paths that end here, by their numbers.
    ends: Vec<usize>,
    steps: Vec<Step>,
    children: Vec<PathTree>,
    /// An object that is being searched, with the spaces after it that the scanner needs.
    padded: String,
    scanner: Scanner,
}

impl PathTree {
    pub fn of(paths: &[&str]) -> Result<Self> {
        let mut root = Self::default();
        for (number, text) in paths.iter().enumerate() {
            let path = JsonPath::parse(text)?;
            if path.has_wildcard() {
                return Err(Error::invalid("a JSON path with * gives a list, so it must be a literal of json_extract"));
            }
            let mut node = &mut root;
            for step in path.0 {
                let position = node.steps.iter().position(|known| *known == step).unwrap_or_else(|| {
                    node.steps.push(step);
                    node.children.push(Self::default());
                    node.steps.len() - 1
                });
                node = &mut node.children[position];
            }
            node.ends.push(number);
        }
        Ok(root)
    }

    /// Sets the value of each path that the document has. Of two equal keys the first counts.
    pub fn search<'a>(&mut self, document: &'a str, found: &mut [Option<&'a str>]) -> serde_json::Result<()> {
        found.fill(None);
        let value = document.trim_ascii();
        let is_checked = self.visit(value, found)?;
        if !is_checked && !json_scan::is_plain_scalar(value) {
            serde_json::from_str::<IgnoredAny>(document)?;
        }
        Ok(())
    }

    /// Returns whether it has had to go through the value, which shows that to be valid.
    fn visit<'a>(&mut self, value: &'a str, found: &mut [Option<&'a str>]) -> serde_json::Result<bool> {
        self.ends.iter().for_each(|number| _ = found[*number].get_or_insert(value));
        let Self { steps, children, padded, scanner, .. } = self;
        if steps.is_empty() {
            return Ok(false);
        }
        if value.starts_with('[') {
            let items = json_scan::items(value)?;
            for (step, child) in steps.iter().zip(children) {
                step.item_of(&items).map(|item| child.visit(item, found)).transpose()?;
            }
            return Ok(true);
        }
        if !value.starts_with('{') {
            return Ok(false);
        }
        // A key and a pointer's step may have the same text, so the scanner gives only the first that has it.
        let mut descend = |first: usize, inner: &'a str| {
            let alike = (first..steps.len()).filter(|other| steps[*other].key() == steps[first].key());
            // What was found in an object that is valid cannot be malformed, and any other object is reported.
            alike.for_each(|other| _ = children[other].visit(inner, found));
        };
        let position_of = |key: &str| steps.iter().position(|step| step.key() == Some(key));
        padded.clear();
        padded.extend([value, json_scan::PADDING]);
        let target_of = |key: &str| Some(position_of(key).map_or(Target::Unread, Target::Cell));
        if scanner.split(padded, value.len(), |first, span| descend(first, &value[span]), target_of).is_none() {
            json_scan::each_entry(value, |key, inner| position_of(key).into_iter().for_each(|it| descend(it, inner)))?;
        }
        Ok(true)
    }
}
