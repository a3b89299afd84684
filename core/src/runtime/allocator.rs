//! When mimalloc gives freed memory back to the kernel.
//!
//! Left alone, it does so on whichever thread next frees something: a query's thread, for tens of milliseconds. And
//! an idle server would keep gigabytes for good. So only the reaper does it.

use libmimalloc_sys::{mi_collect, mi_option_set, mi_option_t};

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: mi_option_t = 15;
/// Not -1, which would also forbid `trim`.
const A_DAY_IN_MILLISECONDS: std::ffi::c_long = 24 * 3600 * 1000;

/// `mi_option_minimal_purge_size`.
const LEAST_PURGE: mi_option_t = 44;
/// The kernel fills up a huge page that was given back in part, so an idle server would slowly grow again.
const A_HUGE_PAGE_IN_KIB: std::ffi::c_long = 2048;

/// Must be called before the process starts a second thread.
pub fn leave_trimming_to_the_reaper() {
    for (option, value) in [(PURGE_DELAY, A_DAY_IN_MILLISECONDS), (LEAST_PURGE, A_HUGE_PAGE_IN_KIB)] {
        // SAFETY: this takes no pointer, and writes an option that no other thread exists yet to read.
        unsafe { mi_option_set(option, value) }
    }
}

pub(super) fn trim() {
    // SAFETY: this takes no pointer, touches only freed memory, and may be called from any thread at any time.
    unsafe { mi_collect(true) }
}
