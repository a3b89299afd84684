//! Parquet.

mod bloom;
mod columns;
pub(crate) mod decode;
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

pub use columns::{ColumnMap, ColumnSource};
pub use footer::{FooterCache, OpenFile};
pub use morsel::Morsel;
pub use page_cache::{CachedPages, PageCache};
pub use reader::{ParquetCaches, ParquetReader, SMALL_FILE_BYTES};
pub use request::{Counters, ReadRequest};
pub use row_group::RowGroup;
pub use statistics::{Bound, RowGroupStatistics};
