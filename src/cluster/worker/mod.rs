//! A worker's side of a distributed query.

mod fragment;
mod key_filters;
mod tasks;

pub use fragment::{Fragments, Resources};
