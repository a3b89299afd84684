//! Tables that are folders and globs of files.
//!
//! `inference` infers a table's schema from the start of its listing and a sample of its footers. It collects what they
//! show in `inferred`, and `partitions` types the partition columns by the folders' names. `mapping` is the result: the
//! table's columns, and where each file has them. `text` does all that for CSV and JSON files, which have no footers.
//!
//! `source` streams the files as file tasks, less the partition folders that `prune` rules out. `serialize` sends a
//! worker what it needs to read the files as the coordinator would.

mod inference;
mod inferred;
mod mapping;
mod partitions;
mod prune;
mod serialize;
mod source;
mod text;

pub use inference::{SchemaNeeds, Wildcard, take_snapshot};
pub use inferred::InferredSchema;
pub use serialize::FileAccess;
pub use text::{TextSample, has_text_files, take_text_snapshot};
