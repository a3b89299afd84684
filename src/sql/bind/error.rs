//! A fault in a statement, and where it is.

use std::fmt::Display;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::ast::Spanned;
use datafusion::sql::sqlparser::tokenizer::{Location, Span};

use alula_core::error::{Error, ErrorKind, nearest};

pub(super) type Result<T, E = BindError> = std::result::Result<T, E>;

pub struct BindError {
    pub error: Error,
    pub location: Option<Location>,
    /// What the caller may know more of.
    pub missing: Option<Missing>,
}

pub enum Missing {
    /// Or a field of a struct. Files that were not sampled may have it.
    Column,
    Table {
        name: String,
        is_in_view: bool,
    },
    /// The values of a `PIVOT`, which this query gives in its first column.
    PivotValues(Box<super::BoundSelect>),
}

impl BindError {
    /// The first position that it is given stays, which is that of the innermost node.
    pub(super) fn at(mut self, span: Span) -> Self {
        // The parser gives some nodes no position, as line 0.
        if self.location.is_none() && span.start.line > 0 {
            self.location = Some(span.start);
        }
        self
    }

    pub(super) fn lacking(self, missing: Missing) -> Self {
        Self { missing: Some(missing), ..self }
    }
}

impl From<Error> for BindError {
    fn from(error: Error) -> Self {
        Self { error, location: None, missing: None }
    }
}

impl From<DataFusionError> for BindError {
    fn from(error: DataFusionError) -> Self {
        Error::from(error).into()
    }
}

impl From<BindError> for Error {
    fn from(BindError { error, location, missing: _ }: BindError) -> Self {
        match location.filter(|_| !matches!(error.kind, ErrorKind::Cancelled | ErrorKind::DeadlineExceeded)) {
            Some(Location { line, column }) => error.kind.because(format!("{error} (Line: {line}, Column: {column})")),
            None => error,
        }
    }
}

pub(super) trait Locate<T> {
    /// Finding a node's position walks all of it, so that is done only for an error that has none yet.
    fn locate(self, node: &impl Spanned) -> Result<T>;
}

impl<T, E: Into<BindError>> Locate<T> for Result<T, E> {
    fn locate(self, node: &impl Spanned) -> Result<T> {
        self.map_err(Into::into).map_err(|error| if error.location.is_none() { error.at(node.span()) } else { error })
    }
}

pub(super) fn invalid(message: impl Into<String>) -> BindError {
    Error::invalid(message).into()
}

/// `instead` says what would work.
pub(super) fn unsupported(what: impl Display, instead: &str) -> BindError {
    ErrorKind::Unsupported.because(format!("{what} is not supported; {instead}")).into()
}

/// Refuses the first of these clauses that the statement has.
pub(super) fn refuse_any<const N: usize>(clauses: [(bool, &str, &str); N]) -> Result<()> {
    match clauses.into_iter().find(|(is_present, ..)| *is_present) {
        Some((_, clause, instead)) => Err(unsupported(clause, instead)),
        None => Ok(()),
    }
}

pub(super) const LEAVE_OUT: &str = "leave it out";

/// The sentence after a wrong name: the nearest right one, or else the first few.
pub(super) fn did_you_mean(wrong: &str, candidates: &[&str]) -> String {
    match nearest(wrong, candidates.iter().copied()) {
        Some(name) => format!(". Did you mean '{name}'?"),
        None => alula_core::error::suggest(wrong, candidates),
    }
}

/// The start of a node as it was written.
pub(super) fn quote(node: &impl Display) -> String {
    format!("'{}'", alula_core::text::abridge(&node.to_string(), 80))
}
