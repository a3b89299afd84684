//! Reads Parquet files.
//!
//! A table's `reader` opens each file by reading its `footer`. A `request` says what the scan wants of every file, and
//! `columns` finds the wanted columns in one file. Row groups are skipped by the footer's `statistics` and by `bloom`
//! filters, and pages by the `page_index`. `row_group` fetches the bytes that are left, and `decode` turns them into
//! batches, one `morsel` for each thread. `page_cache` keeps decompressed pages of local files. `whole_file` reads a
//! file outside any scan.
//!
//! `thrift` walks the encoding of Parquet's metadata, and `shapes` validates that metadata before the `parquet` crate
//! reads it.

mod bloom;
mod columns;
pub mod decode;
mod footer;
mod morsel;
mod page_cache;
mod page_index;
mod reader;
mod request;
mod row_group;
pub mod shapes;
mod statistics;
pub mod thrift;
mod whole_file;

pub use columns::{ColumnMap, ColumnSource};
pub use footer::OpenFile;
pub use footer::{name_apart, with_views};
pub use morsel::Morsel;
pub use reader::{ParquetCaches, ParquetReader, SMALL_FILE_BYTES};
pub use request::{Counters, ReadRequest};
pub use row_group::RowGroup;
pub use statistics::{Bound, RowGroupStatistics};
pub use whole_file::read_whole_file;
