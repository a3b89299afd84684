//! Runs a scan: turns the file tasks of a table's snapshot into record batches.
//!
//! `provider` presents the snapshot to DataFusion, and makes the plan node in `exec`. `estimate` gives that node its
//! statistics. Each execution has a `request`, which says what to read.
//!
//! `opener` reads the files' footers as the files are found. `scheduler` prunes their row groups and starts to download
//! the rest into a `queue`, from which each `partition` takes the next one to decode. For a top-k, `ranking` puts the
//! most promising row groups first. `ordered` merges the files of a sorted table instead, and `text` scans
//! CSV and JSON files.
//!
//! `key_filter` brings a join's keys to the scan, `summary` answers `count`, `min` and `max` from footers, and `splits`
//! assigns files to workers.

mod estimate;
mod exec;
mod key_filter;
mod opener;
mod ordered;
mod partition;
mod provider;
mod queue;
mod ranking;
mod request;
mod scheduler;
mod splits;
mod summary;
mod text;

pub use exec::{FileFeed, ScanExec};
pub use key_filter::{BuildKeys, KeyFilter};
pub use ordered::ASCENDING;
pub use provider::OpenTable;
pub use request::FieldPath;
pub use splits::preference;
pub use summary::Part;
