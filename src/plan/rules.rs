//! DataFusion as Alula configures it.

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use crate::catalog::{CATALOG_NAME, DEFAULT_SCHEMA};

/// The state that every query's own is copied from.
pub(super) fn template(threads: usize) -> SessionState {
    let mut config = SessionConfig::new()
        .with_target_partitions(threads)
        .with_default_catalog_and_schema(CATALOG_NAME, DEFAULT_SCHEMA)
        .with_create_default_catalog_and_schema(false)
        .with_information_schema(true);
    let options = config.options_mut();
    // As floats, 0.06 + 0.01 is less than 0.07.
    options.sql_parser.parse_float_as_decimal = true;
    SessionStateBuilder::new().with_config(config).with_default_features().build()
}
