//! Fuzzing of all that Alula parses itself. A target has good inputs, and checks what any input at all is answered.
//!
//! The tests here damage the good inputs at random, from a seed. `tests/fuzz` gives the same targets to libFuzzer.

mod decoders;
mod files;
#[cfg(feature = "fuzz")]
mod guided;
mod messages;
mod mutate;
mod plans;
mod session;
mod statements;

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::prelude::*;

/// Panics if the input gets an answer that no input may get.
type Check = Box<dyn FnMut(&[u8]) + Send>;

struct Target {
    good_inputs: Vec<Vec<u8>>,
    check: Check,
}

fn target_named(name: &str) -> Target {
    match name {
        "footers" => files::footers(),
        "pages" => files::pages(),
        "page_headers" => decoders::page_headers(),
        "snappy" => decoders::snappy(),
        "hybrid" => decoders::hybrid(),
        "handles" => messages::handles(),
        "plans" => plans::plans(),
        "sql" => statements::sql(),
        _ => panic!("there is no fuzz target '{name}'"),
    }
}

fn check_damaged_inputs(name: &str, count: u64) {
    let Target { good_inputs, mut check } = target_named(name);
    let damage = if name == "sql" { mutate::words } else { mutate::bytes };
    let mut failures = Vec::new();
    for seed in 0..count {
        let input = damage(&good_inputs, &mut StdRng::seed_from_u64(seed));
        if catch_unwind(AssertUnwindSafe(|| check(&input))).is_err() {
            failures.push(seed);
        }
    }
    assert!(failures.is_empty(), "{name} fails for the seeds {failures:?}");
}

#[test]
fn damaged_footers() {
    check_damaged_inputs("footers", 600);
}

#[test]
fn damaged_pages() {
    check_damaged_inputs("pages", 600);
}

#[test]
fn damaged_page_headers() {
    check_damaged_inputs("page_headers", 20_000);
}

#[test]
fn damaged_snappy() {
    check_damaged_inputs("snappy", 2000);
}

#[test]
fn damaged_hybrid_runs() {
    check_damaged_inputs("hybrid", 5000);
}

#[test]
fn damaged_tickets_and_handles() {
    check_damaged_inputs("handles", 1000);
}

#[test]
fn damaged_plans() {
    check_damaged_inputs("plans", 5000);
}

#[test]
fn damaged_statements() {
    check_damaged_inputs("sql", 3000);
}
