//! Iceberg REST catalogs, which say what tables there are and what each one's current metadata is.
//!
//! `client` makes the protocol's requests, with what `login` adds to each. `namespaces` lists what a catalog holds.
//! `table` loads one table for a statement, and `credentials` are those that come with it for reading its files. Tokens
//! and credentials expire, so each is a `lease`.

mod client;
mod credentials;
mod lease;
mod login;
mod namespaces;
mod table;

pub use client::RestCatalog;
pub use namespaces::Namespace;
pub use table::RestTable;
pub(in crate::table) use table::{LoadedTable, TableVendor};
