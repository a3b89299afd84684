//! What a session and a statement tell the optimizer's rules.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::config::{ConfigEntry, ConfigExtension, ConfigOptions, ExtensionOptions};
use datafusion::error::Result;

use alula_core::exec::join::Algorithm;
use alula_core::tree::Plan;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// For every join to which it can apply.
    pub join: Algorithm,
    /// Whether to apply the rules that only make a query faster.
    pub is_optimizing: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { join: Algorithm::Hash, is_optimizing: true }
    }
}

pub trait Distributor: Debug + Send + Sync {
    /// Whether workers are to run it. Its scans must have their filters.
    fn takes(&self, plan: &Plan) -> bool;

    /// The plan lacks only what `finish` adds.
    fn distribute(self: Arc<Self>, plan: Plan) -> Result<Plan>;
}

/// A physical rule is given only DataFusion's configuration, so these reach it as an extension of that.
#[derive(Clone, Debug, Default)]
pub struct RuleOptions {
    pub settings: Settings,
    /// Present where there are workers.
    pub distributor: Option<Arc<dyn Distributor>>,
    /// For `EXPLAIN ANALYZE`.
    pub shows_estimates: bool,
}

impl RuleOptions {
    pub fn of(config: &ConfigOptions) -> Self {
        config.extensions.get().cloned().unwrap_or_default()
    }
}

impl ConfigExtension for RuleOptions {
    const PREFIX: &'static str = "alula_rules";
}

impl ExtensionOptions for RuleOptions {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn std::any::Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, key: &str, _value: &str) -> Result<()> {
        not_impl_err!("setting {key} by name")
    }

    /// `SHOW ALL` lists none of these.
    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}
