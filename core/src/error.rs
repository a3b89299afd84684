//! The one error type. Its kinds say what the caller should do, and `status` maps them to gRPC's and HTTP's codes.

use std::fmt;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Fix the statement, the request or the setting.
    Invalid,
    /// Fix the name: no such table, path, ticket or query.
    NotFound,
    /// Choose another name, or replace what has this one.
    Exists,
    /// Valid, but Alula does not do it.
    Unsupported,
    /// Log in, or log in again.
    Unauthenticated,
    /// Ask an administrator, or fix the store's credentials or the roots that are allowed.
    Denied,
    /// Fix the files.
    BadData,
    /// The files changed under the query: run it again.
    Changed,
    /// The store or the server did not answer: try later.
    Unavailable,
    /// Ask for less, or raise the limit.
    Exhausted,
    Cancelled,
    DeadlineExceeded,
    /// A bug: report it.
    Internal,
}

/// A kind, and a message written for a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        ErrorKind::Invalid.because(message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        ErrorKind::Internal.because(message)
    }

    /// Names the thing that the error is about: a file, a table, a key.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        self.kind.because(format!("{subject}: {}", self.message))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            return ours.clone();
        }
        let root = error.find_root();
        let kind = match root {
            DataFusionError::SQL(error, _) => return error.as_ref().clone().into(),
            DataFusionError::NotImplemented(what) => {
                return ErrorKind::Unsupported.because(format!("not supported: {what}"));
            }
            DataFusionError::ResourcesExhausted(what) => {
                return ErrorKind::Exhausted
                    .because(format!("the query needs more memory than --memory-limit leaves it: {what}"));
            }
            // Its message would go on to ask for a report to DataFusion.
            DataFusionError::Internal(what) => return Error::internal(what),
            DataFusionError::ExecutionJoin(_) => ErrorKind::Internal,
            DataFusionError::IoError(error) if error.kind() == std::io::ErrorKind::StorageFull => ErrorKind::Exhausted,
            DataFusionError::IoError(_) => ErrorKind::Unavailable,
            _ => ErrorKind::Invalid,
        };
        kind.because(root.message())
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        Self::invalid(match error {
            ParserError::TokenizerError(what) | ParserError::ParserError(what) => format!("syntax error: {what}"),
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".to_owned(),
        })
    }
}

/// The candidate nearest to a mistyped name, if any is near enough to have been meant.
pub fn nearest<'a>(wrong: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // `mean` is half like `year`, and not near it.
    nearest_within(wrong, candidates, if wrong.len() <= 2 { 0.5 } else { 0.51 })
}

/// The likeness of two names goes from 0 to 1.
pub fn nearest_within<'a>(
    wrong: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    least_likeness: f64,
) -> Option<&'a str> {
    // Comparing costs the product of the lengths, and no real name is longer than this.
    let wrong: String = wrong.to_lowercase().chars().take(128).collect();
    candidates
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= least_likeness)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// The end of a message about a wrong name: the nearest right one, or else the first few.
pub fn suggest(wrong: &str, candidates: &[impl AsRef<str>]) -> String {
    const MOST_LISTED: usize = 20;
    let names = || candidates.iter().map(AsRef::as_ref);
    match nearest(wrong, names()) {
        Some(name) => format!("; did you mean '{name}'?"),
        None if candidates.is_empty() => String::new(),
        None => {
            let more = if candidates.len() > MOST_LISTED { ", …" } else { "" };
            format!("; choose from {}{more}", names().take(MOST_LISTED).collect::<Vec<_>>().join(", "))
        }
    }
}
