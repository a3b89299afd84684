//! From SQL to a physical plan.
//!
//! `parse` reads a statement, `expand` finds the tables and views that it names, and `resolve` makes a logical plan of
//! it. `rules` lists what is then done to a plan; among that, `order` chooses the order of joins by the estimates of
//! `cost`. Parsing and optimizing cannot yield, so unless the statement is tiny they run off the CPU pool.

mod browse;
mod context;
mod cost;
mod describe;
mod effects;
mod expand;
mod guard;
mod information;
mod names;
mod options;
mod order;
mod parameters;
mod parse;
mod planner;
mod repair;
mod resolve;
mod rewrite;
pub mod rules;

pub use browse::{Listed, TableType};
pub use cost::Estimator;
pub use describe::Description;
pub use effects::{Columns, Fill, FillSource, TransactionStep, name_to_create};
pub use guard::Guard;
pub use options::{Change, Options};
pub use parse::MAX_STATEMENT_BYTES;
pub use planner::{Planned, Planner, QueryPlanner};
pub use rewrite::{is_movable, map_inputs};
pub use rules::{Borders, Distributor, Offers, finish};
