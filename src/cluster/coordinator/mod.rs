//! The server's side of a distributed query.
//!
//! `attempt` is one try at the query with the workers that are ready, and decides whether to distribute the plan.
//! `dispatch` is the plan node that runs a distributed plan and takes the workers' reports. `start` sends the stages
//! out and starts the coordinator's own part. `view` shows the plan with the metrics that the workers have reported.

mod attempt;
mod dispatch;
mod start;
mod view;

pub use attempt::Attempt;
pub use dispatch::Dispatch;
pub use view::outline;
