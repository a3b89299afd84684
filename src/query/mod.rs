//! A query's life: it is submitted, planned, fetched and ended, and the registry shows it throughout.

mod engine;
mod fill;
mod life;
mod parameters;
mod progress;
mod registry;
mod supervise;
mod system;
mod work;

pub use engine::{Effect, Engine, Request, ResultSink, Submitted};
pub use life::{Attachment, Query, State};
pub use parameters::Parameters;
pub use registry::Registry;
