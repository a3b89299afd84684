//! Queries across machines. `datafusion-distributed` starts stages and carries rows between them.
//!
//! On a server, `members` watches the workers. For one `attempt` at a query, `position` decides where each operator runs and
//! `exchange` cuts the plan into stages; `dispatch` then runs it, and `view` shows it. On a worker, an `fragment` runs
//! its tasks. `codec` carries plans, over the `channels` and `links` between processes. `replicas` finds a query's server.

pub(crate) mod codec;
mod coordinator;
mod membership;
mod operators;
mod placement;
mod transport;
mod worker;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub use coordinator::{Attempt, Dispatch};
pub use membership::{Member, Members, Replicas};
pub use transport::{Links, SERVICE};
pub use worker::{Fragments, Resources};

type Plan = Arc<dyn ExecutionPlan>;
