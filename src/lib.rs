//! Alula answers SQL over Parquet files through Arrow Flight SQL.
//!
//! Its interface is the `alula` command and the protocols that it serves, so this library exposes only the
//! command's entry point. `docs/architecture.md` follows a query through the modules.

#![cfg_attr(all(test, feature = "fuzz"), no_main)]

mod cli;

// Each module uses only those below it.
mod server;

mod flight;
mod http;
mod peers;

mod session;

mod query;

mod cluster;

mod plan;

mod sql;

mod optimizer;

mod algebra;

mod catalog;

mod exec;

mod scan;

mod batch;

mod kernels;
mod lake;

mod runtime;

mod config;
mod messages;

mod types;

mod error;
mod machine;
mod text;

pub use cli::main;

/// One test binary, since each would link DataFusion anew. Being part of the crate, it needs no public surface.
#[cfg(test)]
#[path = "../tests/rust/mod.rs"]
mod tests;
