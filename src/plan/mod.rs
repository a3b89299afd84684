//! From SQL to a physical plan.
//!
//! `parse` reads a statement, and `expand` finds the tables and views that it names and has the binder make a
//! `statement` of it. After the optimizer, `rules` lists what is done to the physical plan; among that, `order` chooses
//! the order of joins by the estimates of `cost`. Parsing, binding and optimizing cannot yield, so unless the statement
//! is tiny they run off the CPU pool.

mod browse;
mod cost;
mod describe;
mod effects;
mod expand;
mod information;
mod options;
mod order;
mod parameters;
mod parse;
mod physical;
mod planner;
pub mod rules;
mod statement;

pub use browse::{Listed, TableType};
pub use cost::Estimator;
pub use describe::Description;
pub use effects::{Columns, Fill, FillSource, TransactionStep, name_to_create};
pub use options::{Change, Options};
pub use parse::{MAX_STATEMENT_BYTES, is_kill};
pub use physical::{is_movable, map_inputs};
pub use planner::{Planned, Planner, QueryPlanner};
pub use rules::{Borders, Offers, finish};
pub use statement::Statement;
