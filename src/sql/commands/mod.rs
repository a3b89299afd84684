//! The statements that give no rows.

mod insert;
mod set;

pub use insert::{Columns, Insert, InsertSource, TransactionStep, name_to_create};
pub use set::{Change, Options};
