//! What a session can `SET`.

use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};

use crate::error::{Error, Result, suggest};
use crate::exec::join::Algorithm;

const JOIN: &str = "alula.join";
const AUTO: &str = "auto";

/// Travels to the optimizer's rules as an extension of DataFusion's own options.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The algorithm to use wherever it can apply, or `None` to let the planner choose.
    join: Option<Algorithm>,
    /// Set by the planner, for `EXPLAIN ANALYZE`.
    pub(super) shows_estimates: bool,
}

/// A `SET` that has been checked, for the session to carry out.
#[derive(Clone, Debug)]
pub enum Change {
    Join(Option<Algorithm>),
}

impl Change {
    pub(super) fn parse(name: &str, value: &str) -> Result<Self> {
        if name != JOIN {
            return Err(Error::invalid(format!("unknown option '{name}'{}", suggest(name, &[JOIN]))));
        }
        let choices: Vec<_> = join_choices().collect();
        match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(value)) {
            Some((_, algorithm)) => Ok(Self::Join(*algorithm)),
            None => {
                let names: Vec<_> = choices.iter().map(|(choice, _)| choice).collect();
                Err(Error::invalid(format!("{JOIN} cannot be '{value}'{}", suggest(value, &names))))
            }
        }
    }
}

fn join_choices() -> impl Iterator<Item = (&'static str, Option<Algorithm>)> {
    [(AUTO, None)].into_iter().chain(Algorithm::NAMED.map(|(name, algorithm)| (name, Some(algorithm))))
}

impl Options {
    pub(super) fn join_of(config: &ConfigOptions) -> Algorithm {
        config.extensions.get::<Self>().and_then(|options| options.join).unwrap_or(Algorithm::Hash)
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Join(algorithm) => self.join = algorithm,
        }
    }
}

impl ConfigExtension for Options {
    const PREFIX: &'static str = "alula";
}

impl ExtensionOptions for Options {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn std::any::Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, value: &str) -> datafusion::error::Result<()> {
        self.apply(Change::parse(&format!("{}.{key}", Self::PREFIX), value)?);
        Ok(())
    }

    /// What `SHOW alula.join` reads.
    fn entries(&self) -> Vec<ConfigEntry> {
        let value = join_choices().find(|(_, algorithm)| *algorithm == self.join).map(|(name, _)| name.to_owned());
        vec![ConfigEntry {
            key: JOIN.to_owned(),
            value,
            description: "The join algorithm to use wherever it can apply",
        }]
    }
}
