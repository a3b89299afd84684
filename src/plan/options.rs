//! What a session can `SET`.

use crate::error::{Error, Result, suggest};

#[derive(Clone, Debug, Default)]
pub struct Options {}

/// A `SET` that has been checked, for the session to carry out.
#[derive(Clone, Debug)]
pub enum Change {}

impl Change {
    pub(super) fn parse(name: &str, _value: &str) -> Result<Self> {
        Err(Error::invalid(format!("unknown option '{name}'{}", suggest(name, &[] as &[&str]))))
    }
}

impl Options {
    pub fn apply(&mut self, change: Change) {
        match change {}
    }
}
