//! The wire protocols: they decode requests for the sessions and the engine, and encode the answers.
//!
//! `flight` serves Arrow Flight SQL to clients. `http` serves health checks, metrics, the web page and SQL over HTTP.
//! `peer` serves the calls that the processes of a cluster make to each other.

pub mod flight;
pub mod http;
pub mod peer;
