//! Observability: what users and operators can see of queries.
//!
//! `progress` reads a running plan's metrics, and `completion` how much of it is done. `report` gathers all that is
//! shown of one query, and `system` serves the reports as `system.queries`. `totals` adds up the queries that have
//! ended.

mod completion;
mod progress;
mod report;
mod system;
mod totals;

pub use progress::{Progress, Watched};
pub use report::{Report, milliseconds};
pub use system::SystemTables;
pub use totals::{Histogram, Totals};
