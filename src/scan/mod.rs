//! From files to record batches.
//!
//! `survey` opens a `table` for one query and settles its `layout`. `exec` is the plan's node. In an unordered scan,
//! `feed` turns files into pruned row groups, and each `partition` takes its next from the `queue` and has `decode`
//! read it. `ordered` merges the files of a sorted table instead. For workers, `travel` and `deal` carry a table and its files.

mod bloom;
mod budget;
mod columns;
mod conform;
mod deal;
pub(crate) mod decode;
mod estimate;
mod exec;
mod feed;
mod filter;
mod findings;
mod folders;
mod key_filter;
mod layout;
mod matching;
mod opener;
mod ordered;
mod page_index;
mod partition;
mod partitions;
mod profile;
mod provider;
mod prune;
mod queue;
mod ranking;
mod request;
mod row_group;
mod schema;
mod share;
mod statistics;
mod summary;
mod survey;
mod table;
mod travel;

pub use budget::ScanBudget;
pub use deal::{Dealt, preference};
pub use exec::{FileFeed, ScanExec};
pub use key_filter::{BuildKeys, KeyFilter, KeySet};
pub use ordered::ASCENDING;
pub use profile::{Profile, as_numbers};
pub use provider::OpenTable;
pub use summary::Part;
pub use survey::{Needs, Wildcard};
pub use table::Table;
pub use travel::FileAccess;
