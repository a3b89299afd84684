//! Functions that are defined in SQL, as `name(parameters) = body`. The binder puts the body in the place of a call.
//!
//! A definition starts a line, after its description in a comment, and goes on in indented lines. `|` parts its names.
//! The first definition whose parameters take a call's arguments counts, and with none a built-in function of that
//! name does. A body may call the `$kernels` of `functions::primitives`.
//!
//! | Before the names | Meaning |
//! |---|---|
//! | `JSON` | The result is JSON text, which `to_json` and its kin do not quote again |
//! | `AGGREGATE` | The call's `DISTINCT`, `ORDER BY`, `FILTER` and `OVER` go to each aggregate in the body |
//! | `BINDER` | It has no body, since the binder has code for it |
//!
//! `parameter` has the types of parameters. `lacking` names what to use for a function that Alula does not have, and
//! `reference` lists the macros beside the built-in functions.

mod lacking;
mod parameter;
mod reference;

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use datafusion::sql::sqlparser::ast;

pub use lacking::advice_on;
pub use parameter::{Parameter, ParameterType};
#[cfg(test)]
pub use reference::reference_page;
pub use reference::{FunctionSummary, function_summaries, stand_ins};

use super::parse::parse_own;
use alula_core::error::Result;

/// Each with its heading in the reference.
const FILES: [(&str, &str); 5] = [
    ("JSON", include_str!("json.sql")),
    ("Dates and times", include_str!("times.sql")),
    ("Aggregates", include_str!("aggregates.sql")),
    ("Text and numbers", include_str!("scalars.sql")),
    ("Lists, structs and maps", include_str!("lists.sql")),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MacroKind {
    Scalar,
    Aggregate,
    Binder,
}

#[derive(Debug)]
pub struct Macro {
    pub names: Vec<&'static str>,
    pub parameters: Vec<Parameter>,
    pub kind: MacroKind,
    pub gives_json: bool,
    section: &'static str,
    /// Empty if the one before describes it too.
    description: &'static str,
    text: &'static str,
    body: OnceLock<Result<ast::Expr>>,
}

pub fn all_macros() -> &'static [Macro] {
    static ALL: LazyLock<Vec<Macro>> =
        LazyLock::new(|| FILES.into_iter().flat_map(|(section, text)| definitions(section, text)).collect());
    &ALL
}

pub fn macros_named(name: &str) -> &'static [&'static Macro] {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Macro>>> = LazyLock::new(|| {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for definition in all_macros() {
            definition.names.iter().for_each(|name| by_name.entry(*name).or_default().push(definition));
        }
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

fn definitions(section: &'static str, mut text: &'static str) -> Vec<Macro> {
    let mut macros = Vec::new();
    let mut description = "";
    while !text.is_empty() {
        let last_line_end = text.match_indices('\n').find(|(at, _)| !text[at + 1..].starts_with(' '));
        let entry;
        (entry, text) = text.split_at(last_line_end.map_or(text.len(), |(at, _)| at + 1));
        match entry.trim_end().strip_prefix("-- ") {
            Some(comment) => description = comment,
            None if entry.trim().is_empty() => {}
            None => macros.push(Macro::new(section, std::mem::take(&mut description), entry)),
        }
    }
    macros
}

impl Macro {
    fn new(section: &'static str, description: &'static str, entry: &'static str) -> Self {
        let (head, rest) = entry.split_once('(').expect("a macro has parameters");
        let (parameters, body) = rest.split_once(')').expect("its parameters end");
        let (marks, names): (Vec<_>, Vec<_>) = head
            .split(|letter: char| letter == '|' || letter.is_whitespace())
            .filter(|word| !word.is_empty())
            .partition(|word| word.starts_with(char::is_uppercase));
        let kinds = [("AGGREGATE", MacroKind::Aggregate), ("BINDER", MacroKind::Binder)];
        Self {
            names,
            parameters: parameters.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Parameter::new).collect(),
            kind: kinds.into_iter().find(|(mark, _)| marks.contains(mark)).map_or(MacroKind::Scalar, |(_, kind)| kind),
            gives_json: marks.contains(&"JSON"),
            section,
            description,
            text: body.trim_start().trim_start_matches('='),
            body: OnceLock::new(),
        }
    }

    pub fn body(&self) -> Result<&ast::Expr> {
        self.body.get_or_init(|| parse_own(self.text, |parser| parser.parse_expr())).as_ref().map_err(Clone::clone)
    }

    pub fn gives_rows(&self) -> bool {
        self.text.trim_start().starts_with("unnest(")
    }

    pub fn takes_count(&self, arguments: usize) -> bool {
        match self.parameters.last() {
            Some(last) if last.is_repeated => arguments + 1 >= self.parameters.len(),
            _ => arguments == self.parameters.len(),
        }
    }

    /// For the argument at a position, of as many as it takes.
    pub fn parameter_at(&self, position: usize) -> &Parameter {
        &self.parameters[position.min(self.parameters.len() - 1)]
    }

    /// How often a parameter stands in the body.
    pub fn uses_of(&self, parameter: &Parameter) -> usize {
        let words = self.text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.filter(|word| *word == parameter.name).count()
    }

    /// As a user would write a call of it by this `name`.
    pub fn usage(&self, name: &str) -> String {
        format!("{name}({})", self.parameters.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    }
}
