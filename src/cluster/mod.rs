//! Queries across machines. `datafusion-distributed` starts stages and carries rows between them.
//!
//! On a server, `members` watches the workers. For one `attempt` at a query, `place` decides where each operator runs and
//! `exchange` cuts the plan into stages; `dispatch` then runs it, and `view` shows it. On a worker, an `assignment` runs
//! its tasks. `codec` carries plans, over the `channels` and `links` between processes. `replicas` finds a query's server.

mod assignment;
mod attempt;
mod borders;
mod broadcast;
mod channels;
pub(crate) mod codec;
mod dispatch;
mod exchange;
mod feed;
mod links;
mod members;
mod node;
mod place;
mod replicas;
mod tasks;
mod view;
mod votes;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;

pub use assignment::{Assignments, Resources};
pub use attempt::Attempt;
pub use dispatch::Dispatch;
pub use links::{Links, SERVICE};
pub use members::{Member, Members};
pub use replicas::Replicas;

type Plan = Arc<dyn ExecutionPlan>;
