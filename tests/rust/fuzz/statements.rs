//! SQL text, from the statements of `tests/corpus`, planned and run.

use regex::Regex;

use super::Target;
use super::session::{Session, assert_no_bug, start_server};

/// An input is the number of a corpus file, whose tables it may use, and then the statement.
pub fn sql() -> Target {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let mut paths: Vec<_> =
        folder.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "sql").collect();
    paths.sort();

    let (runtime, server) = start_server();
    runtime.block_on(server.store.put_numbers("t/a.parquet", 0..10, 10));
    let flight = runtime.block_on(server.flight());
    let mut sessions = Vec::new();
    let mut good_inputs = Vec::new();
    for (number, path) in (0..).zip(paths) {
        let mut session = Session::new(&flight);
        for sql in std::fs::read_to_string(path).unwrap().split("\n\n") {
            if sql.starts_with("CREATE TEMP") {
                // A few need the TPC-H tables, which are not here.
                assert_no_bug(&runtime.block_on(session.run(sql)), sql);
            }
            good_inputs.push([&[number], sql.as_bytes()].concat());
        }
        sessions.push(session);
    }

    let has_effect = Regex::new(r"(?i)\b(create|insert|drop|set|reset|use|begin|start)\b").unwrap();
    let check = move |input: &[u8]| {
        let _kept_alive = &server;
        let Some((number, text)) = input.split_first() else { return };
        let sql = String::from_utf8_lossy(text);
        let index = usize::from(*number) % sessions.len();
        // In a session of its own, so that later inputs find the same tables.
        let session = if has_effect.is_match(&sql) { &mut Session::new(&flight) } else { &mut sessions[index] };
        assert_no_bug(&runtime.block_on(session.run(&sql)), &sql);
    };
    Target { good_inputs, check: Box::new(check) }
}
