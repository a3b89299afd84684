//! The plan nodes that only distributed plans have.
//!
//! `feed` carries a scan's files from the coordinator's listing to the workers. `broadcast` guards the input of a
//! broadcast against panics and uncounted memory. `semi_join` combines the workers' results of a semi or anti join.
//! `node` implements DataFusion's `ExecutionPlan` once for all such small nodes.

mod broadcast;
mod feed;
mod node;
mod semi_join;

pub use broadcast::BroadcastGuard;
pub use feed::{FedScan, Received};
pub use node::{Node, Operator};
pub use semi_join::{NumberRows, Tally};
