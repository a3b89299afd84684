//! What SQL means.
//!
//! `dialect` tells `sqlparser` how to read it, `bind` turns the syntax tree into relational algebra, and `functions`
//! has what we add to DataFusion's functions.

mod bind;
mod dialect;
pub mod functions;

pub use bind::{BindError, Binder, BoundStatement, Missing, Parameters, Session, TableBinding, View};
pub use dialect::{SqlDialect, blank_out_materialized, normalized, parameter_index, table_reference};
