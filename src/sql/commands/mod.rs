//! Binds the statements that give no rows. They are checked here, and carried out by `query::dispatch`.
//!
//! `define` has tables and views, `insert` has rows for a session's tables, and `set` has a session's options.

mod define;
mod insert;
mod set;

pub use define::name_to_create;
pub use insert::{Columns, Insert, InsertSource};
pub use set::{Change, Options};
