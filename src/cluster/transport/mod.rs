//! Calls between processes.

mod channels;
mod links;

pub use channels::{ASSIGNMENT_HEADER, Channels, Resolver, loss, url_of};
pub use links::{Links, SERVICE};
