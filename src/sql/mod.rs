//! What SQL means.
//!
//! `dialect` and `tokens` help `sqlparser` to read it, within a `parse_budget`. `bind` turns the syntax tree into
//! relational algebra, and `functions` has what we add to DataFusion's functions.

mod bind;
mod dialect;
pub mod functions;
mod parse_budget;
mod tokens;

pub use bind::{BindError, Binder, BoundStatement, Missing, Parameters, Session, TableBinding, View};
pub use dialect::{SqlDialect, normalized, parameter_index, table_reference};
pub use parse_budget::{check_tree_depth, within_parse_budget};
pub use tokens::{blank_out_materialized, bracket_nested_joins};
