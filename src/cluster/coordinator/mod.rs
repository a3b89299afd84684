//! A server's side of a distributed query.

mod attempt;
mod dispatch;
mod start;
mod view;

pub use attempt::Attempt;
pub use dispatch::Dispatch;
pub use view::outline;
