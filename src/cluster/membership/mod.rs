//! Which processes belong to the cluster.
//!
//! `workers` resolves the names in `--workers` and tracks which workers are ready. `replicas` finds, among the servers
//! behind one address, the one that owns a query.

mod replicas;
mod workers;

pub use replicas::Replicas;
pub use workers::{Member, Members};
