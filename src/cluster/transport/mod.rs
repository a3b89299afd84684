//! Calls between processes.

mod channels;
mod links;

pub use channels::{Channels, FRAGMENT_HEADER, Resolver, loss, url_of};
pub use links::{Links, SERVICE};
