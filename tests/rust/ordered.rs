//! Tables with `sorted_by` and `version`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use rand::prelude::*;

use super::server::TestServer;

/// Host, time, version and value.
type Row = (Option<String>, Option<i64>, Option<i64>, i64);

/// `sorted` and `newest` are the same files, at `s3://test/t/`.
async fn serve(threads: usize) -> TestServer {
    let config = tempfile::NamedTempFile::new().unwrap();
    let table = "paths = 's3://test/t/'\nsorted_by = ['host', 'TS']";
    std::fs::write(&config, format!("[tables.sorted]\n{table}\n[tables.newest]\n{table}\nversion = 'seq'")).unwrap();
    TestServer::start(&[("config", config.path().to_str().unwrap()), ("threads", &threads.to_string())]).await
}

async fn put(server: &TestServer, name: &str, rows: &[Row], row_group_rows: usize) {
    let numbers = |of: fn(&Row) -> Option<i64>| Arc::new(rows.iter().map(of).collect::<Int64Array>()) as ArrayRef;
    let hosts: ArrayRef = Arc::new(rows.iter().map(|row| row.0.clone()).collect::<StringArray>());
    let columns = [("host", hosts), ("ts", numbers(|r| r.1)), ("seq", numbers(|r| r.2)), ("v", numbers(|r| Some(r.3)))];
    server
        .store
        .put_parquet(&format!("t/{name}.parquet"), &RecordBatch::try_from_iter(columns).unwrap(), row_group_rows)
        .await;
}

/// NULLs last.
fn key((host, ts, ..): &Row) -> (bool, Option<String>, bool, Option<i64>) {
    (host.is_none(), host.clone(), ts.is_none(), *ts)
}

fn of_one_host(times: impl IntoIterator<Item = i64>) -> Vec<Row> {
    times.into_iter().map(|ts| (Some("a".to_owned()), Some(ts), Some(1), ts)).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn merging_matches_a_naive_sort() {
    for seed in 0..24 {
        let (mut random, server) = (StdRng::seed_from_u64(seed), serve(1 + seed as usize % 8).await);
        // Some are large enough for several ranges, and in some one key has more versions than a range has rows.
        let most_rows = if seed % 6 == 0 { 30_000 } else { 300 };
        let (hosts, times) =
            (*[1, 3, 500].choose(&mut random).unwrap(), *[1, 40, 100_000].choose(&mut random).unwrap());
        let (stem, step) =
            ("h".repeat(*[1, 20, 70].choose(&mut random).unwrap()), *[1, 1 << 45].choose(&mut random).unwrap());
        let (nulls, mut all) = (*[0.0, 0.05].choose(&mut random).unwrap(), Vec::<Row>::new());
        for file in 0..random.random_range(1..8) {
            let first_host = random.random_range(0..3) * hosts / 2;
            let mut rows: Vec<Row> = Vec::new();
            for _ in 0..random.random_range(1..most_rows) {
                let mut draw = |end: i64| (!random.random_bool(nulls)).then(|| random.random_range(0..end));
                let host = draw(hosts).map(|host| format!("{stem}{:04}", first_host + host));
                rows.push((host, draw(times).map(|ts| (ts - 20) * step), draw(4), (all.len() + rows.len()) as i64));
            }
            rows.sort_by_key(key);
            put(&server, &file.to_string(), &rows, random.random_range(most_rows / 20..most_rows)).await;
            all.extend(rows);
        }
        all.sort_by_key(key);
        let mut newest = BTreeMap::<_, Row>::new();
        for row in &all {
            let kept = newest.entry(key(row)).or_insert_with(|| row.clone());
            if row.2 >= kept.2 {
                kept.clone_from(row);
            }
        }
        let (newest, host): (Vec<_>, _) = (newest.into_values().collect(), format!("{stem}{:04}", hosts / 2));
        type Passes<'a> = &'a dyn Fn(&Row) -> bool;
        let filters: [(String, Passes<'_>); 5] = [
            ("true".into(), &|_| true),
            ("v % 3 = 0 AND v < 400".into(), &|row| row.3 % 3 == 0 && row.3 < 400),
            ("seq < 2".into(), &|row| row.2.is_some_and(|seq| seq < 2)),
            (format!("host = '{host}' AND ts >= 0"), &|row| row.0.as_ref() == Some(&host) && row.1 >= Some(0)),
            ("v IN (SELECT value FROM range(50, 90))".into(), &|row| (50..90).contains(&row.3)),
        ];
        for (filter, passes) in filters {
            let values =
                |rows: &[Row]| rows.iter().filter(|row| passes(row)).map(|row| row.3.to_string()).collect::<Vec<_>>();
            let (expected, about) = (values(&newest), format!("seed {seed}: {filter}"));
            let rows = async |sql: &str| server.rows(&sql.replace("{}", &filter)).await.unwrap();
            assert!(rows("SELECT v FROM newest WHERE {} ORDER BY host, ts").await == expected, "{about}");
            assert_eq!(rows("SELECT count(*) FROM newest WHERE {}").await, [expected.len().to_string()], "{about}");
            assert_eq!(
                rows("SELECT v FROM newest WHERE {} ORDER BY host, ts LIMIT 3").await,
                expected[..expected.len().min(3)],
                "{about}"
            );
            let least = newest.iter().filter(|row| passes(row)).map(|row| row.3).min().map(|v| v.to_string());
            assert_eq!(
                rows("SELECT v FROM newest WHERE {} ORDER BY v LIMIT 1").await,
                Vec::from_iter(least),
                "{about}"
            );
        }
        let keys = |row: &Row| {
            format!("{} {}", row.0.as_deref().unwrap_or("NULL"), row.1.map_or("NULL".into(), |ts| ts.to_string()))
        };
        assert!(
            server.rows("SELECT host, ts FROM sorted").await.unwrap() == all.iter().map(keys).collect::<Vec<_>>(),
            "seed {seed}"
        );
        let groups = server.rows("SELECT host, ts FROM sorted GROUP BY host, ts ORDER BY host, ts").await.unwrap();
        assert!(groups == newest.iter().map(keys).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[tokio::test]
async fn the_key_needs_no_sort() {
    let server = serve(4).await;
    put(&server, "a", &of_one_host(0..50_000), 10_000).await;
    let mut client = server.client().await;
    super::server::rows(&mut client, "SET alula.join = 'sort_merge'").await.unwrap();
    let cases = [
        ("SELECT v FROM newest ORDER BY host, ts", 50_000),
        ("SELECT v FROM sorted WHERE host = 'a' AND v % 2 = 0 ORDER BY ts", 25_000),
        ("SELECT host, ts, sum(v) FROM newest GROUP BY host, ts ORDER BY host, ts", 50_000),
        ("SELECT a.v FROM newest a JOIN sorted b ON a.host = b.host AND a.ts = b.ts", 50_000),
        ("SELECT row_number() OVER (PARTITION BY host ORDER BY ts) FROM sorted", 50_000),
    ];
    for (sql, count) in cases {
        let plan = &super::server::rows(&mut client, &format!("EXPLAIN {sql}")).await.unwrap()[1][1];
        assert!(!plan.contains("SortExec"), "{plan}");
        assert_eq!(super::server::rows(&mut client, sql).await.unwrap().len(), count, "{sql}");
    }
}

#[tokio::test]
async fn files_that_overlap_nothing_are_not_merged() {
    let server = serve(2).await;
    for (name, host) in [("1", "c"), ("2", "a"), ("3", "b")] {
        let rows: Vec<_> = (0..100).map(|ts| (Some(host.to_owned()), Some(ts), None, ts)).collect();
        put(&server, name, &rows, 30).await;
    }
    let report = server.rows("EXPLAIN ANALYZE SELECT * FROM newest").await.unwrap().concat();
    assert!(report.contains("output_rows=300") && report.contains("rows_merged=0"), "{report}");
}

#[tokio::test]
async fn disorder_is_an_error_that_names_the_file() {
    let hosts = |names: [&str; 2]| names.map(|host| (Some(host.to_owned()), Some(1), None, 0)).to_vec();
    let cases = [
        (of_one_host([1, 3, 2]), 10, "its rows are"),
        (of_one_host((0..40_000).chain(5..40_000)), 40_000, "its rows are"),
        (of_one_host((0..50_000).rev()), 50_000, "its rows are"),
        (hosts(["b", "a"]), 1, "its row groups' statistics are"),
    ];
    for (rows, row_group_rows, what) in cases {
        let server = serve(2).await;
        put(&server, "a", &of_one_host(0..40_000), 1000).await;
        put(&server, "bad", &rows, row_group_rows).await;
        for table in ["sorted", "newest"] {
            let error = server.rows(&format!("SELECT sum(v) FROM {table}")).await.unwrap_err();
            assert!(error.message.contains(&format!("t/bad.parquet: {what} not in the order")), "{error}");
        }
    }
}

#[tokio::test]
async fn a_float_key_has_one_zero_and_one_nan() {
    let server = serve(2).await;
    let hosts = Float64Array::from(vec![0.0, -0.0, 1.0, f64::NAN, -f64::NAN]);
    let numbers = |values: [i64; 5]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let columns = [("host", Arc::new(hosts) as ArrayRef), ("ts", numbers([7; 5])), ("seq", numbers([2, 1, 3, 4, 5]))];
    server.store.put_parquet("t/a.parquet", &RecordBatch::try_from_iter(columns).unwrap(), 2).await;
    assert_eq!(server.rows("SELECT seq FROM newest ORDER BY host").await.unwrap(), ["2", "3", "5"]);
}
