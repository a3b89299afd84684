//! The kernels that the macros in `sql/macros` are made of. SQL cannot name them, and a macro gives them the right types.
//!
//! `json` reads JSON text along a `json_path`, `to_json` writes it, and `variant` turns Parquet's `VARIANT` into it.
//! `calendar` has differences of times and zones that vary, and `strftime` writes and reads times. `printf` formats
//! values, `regexps` extracts and splits by patterns, and `scalars` has the rest. `columns` is how they all take their
//! arguments and build their results.

mod calendar;
mod columns;
mod json;
mod json_path;
mod printf;
mod regexps;
mod scalars;
mod strftime;
mod to_json;
mod variant;

pub use json::{EXTRACTIONS, JSON_EXTRACT, JSON_LOCATE, JSON_VALIDATE};
pub use json_path::JsonPath;
pub use scalars::{WITH_BACKSLASHES, with_backslashes};
pub use variant::{VARIANT_TO_JSON, is_variant};

use crate::kernels::Kernel;

pub fn named(name: &str) -> Option<Kernel> {
    let all: [&[Kernel]; 8] = [
        &calendar::KERNELS,
        &json::KERNELS,
        &printf::KERNELS,
        &regexps::KERNELS,
        &scalars::KERNELS,
        &strftime::KERNELS,
        &to_json::KERNELS,
        &[VARIANT_TO_JSON],
    ];
    all.into_iter().flatten().find(|kernel| kernel.is_named(name)).copied()
}
