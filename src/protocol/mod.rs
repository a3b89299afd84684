//! Wire formats.

pub mod flight;
pub mod http;
pub mod peer;
