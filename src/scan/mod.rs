//! From files to record batches.
//!
//! `snapshot` opens a `table` for one query and settles its `mapping`. `exec` is the plan's node. In an unordered scan,
//! `feed` turns files into pruned row groups, and each `partition` takes its next from the `queue` and has `decode`
//! read it. `ordered` merges the files of a sorted table instead. For workers, `travel` and `deal` carry a table and its files.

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

pub use exec::{FileFeed, ScanExec};
pub use key_filter::{BuildKeys, KeyFilter};
pub use ordered::ASCENDING;
pub use provider::OpenTable;
pub use splits::preference;
pub use summary::Part;
