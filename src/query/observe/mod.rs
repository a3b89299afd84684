//! Observability: what users and operators can see of queries.
//!
//! `progress` reads a running plan's progress and metrics. `report` gathers all that is shown of one query, and
//! `system` serves the reports as `system.queries`. `totals` adds up the queries that have ended.

mod progress;
mod report;
mod system;
mod totals;

pub use progress::{Progress, Watched};
pub use report::{Report, milliseconds};
pub use system::SystemTables;
pub use totals::{Histogram, Totals};
