//! What is shown of queries.

mod progress;
mod report;
mod system;
mod totals;

pub use progress::{Progress, Watched};
pub use report::{Report, milliseconds};
pub use system::SystemTables;
pub use totals::{Histogram, Totals};
