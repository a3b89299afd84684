//! The plan nodes that only distributed plans have.

mod broadcast;
mod feed;
mod node;
mod semi_join;

pub use broadcast::BroadcastGuard;
pub use feed::{FedScan, Received};
pub use node::{Node, Operator};
pub use semi_join::{NumberRows, Tally};
