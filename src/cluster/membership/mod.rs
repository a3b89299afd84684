//! Which processes belong to the cluster.

mod replicas;
mod workers;

pub use replicas::Replicas;
pub use workers::{Member, Members};
