//! DataFusion as Alula configures it: its options, and our functions and rules.

use std::sync::Arc;

use datafusion::config::{ConfigNonZeroUsize, ConfigOptions};
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use crate::catalog::{CATALOG_NAME, DEFAULT_TIME_ZONE};
use crate::optimizer::physical::{logical_rules, physical_rules};
use alula_core::error::Result;
use alula_core::exec::aggregate::aggregate_functions;
use alula_core::exec::window_functions;
use alula_core::functions::scalar_functions;

/// The state that every query's own is copied from. It has no functions, since copying them would take a good part of a
/// small query's time, and only the binder looks them up.
pub fn session_template(threads: usize) -> SessionState {
    let mut config = SessionConfig::new().with_target_partitions(threads).with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.catalog.default_catalog = CATALOG_NAME.to_owned();
    options.execution.time_zone = Some(DEFAULT_TIME_ZONE.to_owned());
    options.optimizer.max_passes = 1;
    // The check takes a column that is nullable only in the physical plan for a fault.
    options.execution.skip_physical_aggregate_schema_check = true;
    // A repartition that spills must finish each file after one batch. If two threads each leave a file open, the
    // reader waits on the first for a batch that went into the second, while the writers wait for the reader.
    options.execution.max_spill_file_size_bytes = ConfigNonZeroUsize::try_new(1).expect("one is not zero");

    SessionStateBuilder::new()
        .with_config(config)
        .with_optimizer_rules(logical_rules())
        .with_physical_optimizer_rules(physical_rules())
        .build()
}

/// Every function, by its names. Queries share it.
pub fn function_registry() -> SessionState {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    config.options_mut().execution.time_zone = Some(DEFAULT_TIME_ZONE.to_owned());
    SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_scalar_functions(scalar_functions())
        .with_aggregate_functions(aggregate_functions())
        .with_window_functions(window_functions())
        .build()
}

/// The `registry` for a session that has set a time zone. `now()` and its kind take the zone when they are made.
pub fn functions_in_zone(registry: &SessionState, config: &ConfigOptions) -> Result<SessionState> {
    let mut in_zone = registry.clone();
    for function in registry.scalar_functions().values() {
        if let Some(function) = function.inner().with_updated_config(config) {
            in_zone.register_udf(Arc::new(function))?;
        }
    }
    Ok(in_zone)
}
