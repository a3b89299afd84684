//! The part of Alula that runs for each row, and what that part builds on.
//!
//! It is a crate of its own so that it can be optimized for speed, while the `alula` crate above it is optimized for
//! size, which compiles in half the time. It serves that crate alone, and its interface may change at any time.

// Each module uses only those below it, which `tests/rust/layout.rs` checks. The blank lines keep rustfmt from sorting.
pub mod functions;

pub mod exec;

pub mod scan;

pub mod table;

pub mod format;

pub mod storage;

pub mod batch;

pub mod kernels;

pub mod runtime;

pub mod config;

pub mod messages;

pub mod machine;

pub mod tree;

pub mod types;

mod status;

pub mod text;

pub mod error;
