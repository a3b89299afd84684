//! Runs queries across machines. The `datafusion-distributed` library starts stages and carries rows between them.
//!
//! `membership` knows which workers and replicas there are. `placement` decides where each operator runs and cuts the
//! plan into stages, adding the plan nodes of `operators`. `coordinator` runs that plan from the server's side, and
//! `worker` runs one worker's fragment of it. `codec` serializes plans, and `transport` carries the calls between
//! processes.

pub(crate) mod codec;
mod coordinator;
mod membership;
mod operators;
mod placement;
mod transport;
mod worker;

use alula_core::tree::Plan;

pub use coordinator::{Attempt, Dispatch};
pub use membership::{Member, Members, Replicas};
pub use transport::{Links, SERVICE};
pub use worker::{Fragments, Resources};
