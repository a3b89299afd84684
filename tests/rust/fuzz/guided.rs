//! The entry points for libFuzzer, which then is the test binary's `main`.

use std::path::Path;

use parking_lot::Mutex;

use super::{Check, target_named};

/// As the server's, which is given more memory than it touches.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static CHECK: Mutex<Option<Check>> = Mutex::new(None);

fn start() {
    // libFuzzer's hook takes any panic for a finding, even one of a library that Alula turns into an error.
    drop(std::panic::take_hook());
    let setting = |name| std::env::var(name).expect("tests/fuzz sets it");
    let target = target_named(&setting("FUZZ_TARGET"));
    for (number, input) in target.good_inputs.iter().enumerate() {
        std::fs::write(Path::new(&setting("FUZZ_CORPUS")).join(format!("good-{number}")), input).unwrap();
    }
    *CHECK.lock() = Some(target.check);
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| CHECK.lock().as_mut().unwrap()(input));
