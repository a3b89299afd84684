//! A worker's side of a distributed query.
//!
//! `fragment` is the worker's part of one query: it owns the tasks' plans and reports to the coordinator. `tasks`
//! deserializes and runs each task, which is this worker's part of one stage. `key_filters` passes a join's key filters
//! to the same worker's tasks of the stages below.

mod fragment;
mod key_filters;
mod tasks;

pub use fragment::{Fragments, Resources};
