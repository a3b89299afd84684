//! A query's life: it is submitted, planned, fetched and ended, and the registry shows it throughout.

mod engine;
mod life;
mod registry;
mod supervise;
mod system;
mod work;

pub use engine::{Engine, Request, ResultSink, Submitted};
pub use life::{Attachment, Query, State};
pub use registry::Registry;
