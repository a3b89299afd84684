//! A query's lifecycle: it is submitted, planned, fetched and ended, and the registry shows it throughout.

mod admission;
mod caller;
mod dispatch;
mod engine;
mod fragment;
mod lifecycle;
mod monitor;
mod observe;
mod parameters;
mod registry;
mod request;
mod supervise;
mod workspace;

pub use admission::Admission;
pub use caller::Caller;
pub use engine::{Engine, Shared};
pub use lifecycle::{Attachment, Query, State};
pub use observe::{Histogram, Report, Totals};
pub use parameters::Parameters;
pub use registry::Registry;
pub use request::{Answer, Outcome, Request, ResultSink};
