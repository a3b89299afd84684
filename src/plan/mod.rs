//! From SQL to a physical plan.
//!
//! Parsing and optimizing cannot yield, so they run off the CPU pool, on threads of their own. `rules` lists
//! what is done to a plan; among that, `order` chooses the order of joins by the estimates of `cost`.

mod balance;
mod cost;
mod guard;
mod limits;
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

pub use options::{Change, Options};
pub use planner::{Description, Planned, Planner, QueryPlanner};
