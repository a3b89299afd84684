//! Keeps batches bounded in bytes as well as rows.
//!
//! `size` measures rows in bytes, and cuts batches by size. `coalesce` gathers small batches, `concat` concatenates
//! arrays, and `compact` releases buffers that are hardly used. `evaluate` runs expressions on as many rows at a time
//! as there is room for. `steps` sorts arrays that cannot be cut into batches, and `blocks` gathers rows from many
//! batches.

mod blocks;
mod coalesce;
mod compact;
mod concat;
mod evaluate;
mod size;
mod steps;

pub use blocks::{BLOCK_ROWS, Blocks, NARROW_ROW_BYTES, locate};
pub use coalesce::Coalescer;
pub use compact::{compact, compact_column, take_compact, without_other_rows};
pub use concat::concat;
pub use evaluate::{Footprint, Slicer, evaluate_condition};
pub use size::{RowBytes, array_bytes, batch_bytes, cut, is_within, runs_within, scalar_bytes, widest_row_bound};
pub use steps::{EncodedRows, STEP_ROWS, gather, sort_by};

/// What an operator hands on at once, unless a single row is larger.
pub const BATCH_BYTES: usize = 4 << 20;

/// `0..length` in steps of at most `step`.
pub fn slices(length: usize, step: usize) -> impl Iterator<Item = std::ops::Range<usize>> + Send {
    (0..length).step_by(step).map(move |start| start..length.min(start + step))
}
