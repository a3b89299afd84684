//! Calls between the processes of a cluster.
//!
//! `links` holds the connections, and checks that the other end belongs to the cluster. `channels` carries one query's
//! `datafusion-distributed` calls over them, and reports which worker has failed.

mod channels;
mod links;

pub use channels::{Channels, FRAGMENT_HEADER, Resolver, loss, url_of};
pub use links::{Links, SERVICE};
