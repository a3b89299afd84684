//! Splitting a prefix into key ranges, in rounds with no clock: every name once, in few rounds and few requests.

use rand::prelude::*;

use alula_core::storage::listing::ranges::{Credit, Landmarks, Ranges, Span};
use alula_core::storage::store::{Cursor, ListEntry, ListPage, Start};

/// Returns the rounds and the requests. The replies of a round come in a random order, and each is acted on at once.
fn list(mut names: Vec<String>, page_keys: usize, random: &mut StdRng) -> (usize, usize) {
    names.sort();
    names.dedup();
    let (mut ranges, credit) = (Ranges::new(Span::default(), Landmarks::default(), true), Credit::new(24));
    let (mut sent, mut rounds, mut requests) = (ranges.plan(&credit, |_| true), 0, 0);
    while !ranges.is_complete() {
        let mut round = std::mem::take(&mut sent);
        assert!(!round.is_empty(), "the listing is stuck");
        (rounds, requests) = (rounds + 1, requests + round.len());
        round.shuffle(random);
        for (ticket, start) in round {
            let first = match start {
                Start::After(after) | Start::Next(Cursor::Token(after)) => names.partition_point(|name| *name <= after),
                _ => 0,
            };
            let page = &names[first..names.len().min(first + page_keys)];
            let next = page.last().filter(|_| first + page.len() < names.len()).cloned().map(Cursor::Token);
            let entries = page.iter().map(|name| ListEntry { name, size: 1, ..ListEntry::default() }).collect();
            ranges
                .accept(&ticket, Some(ListPage { entries, keys: page.len(), was_ordered: true, next }), &credit)
                .unwrap();
            sent.extend(ranges.plan(&credit, |_| true));
        }
    }
    let mut found: Vec<_> = ranges.found.iter().flat_map(|entries| entries.iter().map(|entry| entry.name)).collect();
    found.sort_unstable();
    assert!(found == names, "{} names were found of {}", found.len(), names.len());
    requests += sent.len();
    assert!(requests <= 3 * names.len().div_ceil(page_keys) + 32, "{requests} requests for {} names", names.len());
    (rounds, requests)
}

#[test]
fn fifty_pages_take_few_rounds_whatever_the_names() {
    let uuid = |n: u64| uuid::Uuid::from_u128(StdRng::seed_from_u64(n).random()).to_string();
    let minute = |n: u64| chrono::DateTime::from_timestamp(1_700_000_000 + 60 * n as i64, 0).unwrap();
    let letters =
        |n| StdRng::seed_from_u64(n).sample_iter(rand::distr::Alphanumeric).take(12).map(char::from).collect();
    let families: [(&str, &dyn Fn(u64) -> String); 11] = [
        ("counters", &|n| format!("part-{n:05}.parquet")),
        ("counters without padding", &|n| format!("file{n}.parquet")),
        ("UUIDs", &|n| format!("{}.parquet", uuid(n))),
        ("a long stem", &|n| format!("{}-{n:08}.parquet", "stem".repeat(100))),
        ("a stem and a UUID", &|n| format!("export_of_all_events_{}.parquet", uuid(n))),
        ("Spark's", &|n| format!("part-{:05}-{}-c000.snappy.parquet", n % 200, uuid(n / 200))),
        ("times", &|n| format!("events_{}.parquet", minute(n).format("%Y-%m-%dT%H-%M-%S"))),
        ("epochs", &|n| format!("{}.parquet", minute(n).timestamp_millis())),
        ("letters", &letters),
        ("ten jobs", &|n| format!("{}-{:05}.parquet", uuid(n % 10), n / 10)),
        ("folders", &|n| format!("id={n}/part-0.parquet")),
    ];
    for (family, name) in families {
        let (rounds, requests) = list((0..50_000).map(name).collect(), 1000, &mut StdRng::seed_from_u64(1));
        assert!(rounds <= 9, "{family} took {rounds} rounds and {requests} requests");
    }
}

#[test]
fn no_name_is_lost_or_repeated() {
    let pieces = ["0", "1", "9", "a", "f", "Z", "-", " ", "~", "/x", ".", "é", "数", "据", "🦆", "part-", "2024-12-31"];
    for seed in 0..300 {
        let mut random = StdRng::seed_from_u64(seed);
        let count = random.random_range(2..pieces.len());
        let used: Vec<_> = pieces.choose_multiple(&mut random, count).copied().collect();
        let (count, longest, page_keys) =
            (random.random_range(0..600), random.random_range(2..12), random.random_range(1..40));
        let mut name = || (0..random.random_range(1..longest)).map(|_| *used.choose(&mut random).unwrap()).collect();
        let names = (0..count).map(|_| name()).collect();
        list(names, page_keys, &mut random);
    }
}
