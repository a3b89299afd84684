//! A query's life: it is submitted, planned, fetched and ended, and the registry shows it throughout.

mod admission;
mod assist;
mod caller;
mod engine;
mod fill;
mod life;
mod monitor;
mod parameters;
mod progress;
mod registry;
mod report;
mod request;
mod supervise;
mod system;
mod totals;
mod turn;
mod work;
mod workspace;

pub use admission::Admission;
pub use caller::Caller;
pub use engine::{Engine, Shared};
pub use life::{Attachment, Query, State};
pub use parameters::Parameters;
pub use registry::Registry;
pub use report::Report;
pub use request::{Effect, Request, ResultSink, Submitted};
pub use totals::{Histogram, Totals};
