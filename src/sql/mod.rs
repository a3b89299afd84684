//! What SQL means.
//!
//! `dialect` and `tokens` help `sqlparser` to read it, within a `parse_budget`. `bind` turns the syntax tree into
//! relational algebra, and `functions` has what we add to DataFusion's functions.

mod bind;
mod browse;
mod commands;
mod dialect;
pub mod functions;
mod information_schema;
mod parse;
mod planner;
mod prepare;
mod query_plan;
mod resolve;
mod statement;
mod template;

pub use bind::{BindContext, BindError, Binder, BoundSelect, BoundView, Missing, Placeholders, TableBinding};
pub use browse::{Listed, TableType};
pub use commands::{Change, Columns, Insert, InsertSource, Options, name_to_create};
pub use dialect::{
    SqlDialect, blank_out_materialized, bracket_nested_joins, normalized, parameter_index, table_reference,
};
pub use parse::{MAX_STATEMENT_BYTES, check_tree_depth, is_kill, within_parse_budget};
pub use planner::{Planner, QueryPlanner};
pub use prepare::Description;
pub use query_plan::QueryPlan;
pub use statement::{BoundStatement, SessionChange, TransactionStep};
pub use template::session_template;
