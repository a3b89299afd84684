//! What the scan reads, and what it leaves unread.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use rand::prelude::*;

use super::server::TestServer;

/// One file, `t`, of 1,000 row groups with ten ascending numbers each. Its footer is cached.
async fn numbers() -> TestServer {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    server.store.put_numbers("t/a.parquet", 0..10_000, 10).await;
    server.rows("DESCRIBE t").await.unwrap();
    server.store.take_count("GET");
    server
}

#[tokio::test]
async fn only_the_row_groups_that_can_matter_are_downloaded() {
    let server = numbers().await;
    let cases = [
        ("SELECT count(*) FROM t", "10000", 0..=0),
        ("SELECT sum(n) FROM t", "49995000", 1000..=1000),
        ("SELECT count(*) FROM t WHERE n BETWEEN 15 AND 34", "20", 3..=3),
        ("SELECT count(*) FROM (SELECT n FROM t LIMIT 25) WHERE n >= 0", "25", 3..=3),
        ("SELECT count(*) FROM (VALUES (15), (34)) v(k) JOIN t ON n = k", "2", 2..=2),
        // The sort's filter tightens while the scan reads ahead.
        ("SELECT n FROM t ORDER BY n LIMIT 1", "0", 1..=20),
    ];
    for (sql, answer, downloads) in cases {
        assert_eq!(server.rows(sql).await.unwrap(), [answer], "{sql}");
        let count = server.store.take_count("GET");
        assert!(downloads.contains(&count), "{sql} made {count} requests");
    }
}

#[tokio::test]
async fn a_stalled_row_group_does_not_hold_up_the_others() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    server.store.put_numbers("t/a.parquet", 0..1, 10).await;
    server.store.put_numbers("t/b.parquet", 1..1001, 10).await;
    server.rows("DESCRIBE t").await.unwrap();
    server.store.take_count("GET");
    server.store.set(|traffic| traffic.hold.push("GET t/a"));
    let release = async {
        let of_b = |request: &&String| request.starts_with("GET t/b");
        server.store.until(|traffic| traffic.requests.iter().filter(of_b).count() == 100).await;
        server.store.set(|traffic| traffic.hold.clear());
    };
    assert_eq!(tokio::join!(server.rows("SELECT sum(n) FROM t"), release).0.unwrap(), ["500500"]);
}

#[tokio::test]
async fn a_recursive_query_scans_anew_in_each_round() {
    let sql = "WITH RECURSIVE walk AS (SELECT 0 AS at UNION ALL SELECT n FROM walk JOIN t ON n = at + 3000) \
               SELECT at FROM walk ORDER BY at";
    assert_eq!(numbers().await.rows(sql).await.unwrap(), ["0", "3000", "6000", "9000"]);
}

/// NaN, NULLs, long strings whose statistics are cut short, and a column that one file lacks.
#[tokio::test]
async fn pruning_never_changes_an_answer() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    let mut random = StdRng::seed_from_u64(1);
    let stem = "s".repeat(70);
    for file in 0..3 {
        let mut draw =
            || (0..60).map(|row| random.random_bool(0.8).then(|| row / 6 + random.random_range(0..2))).collect();
        let (i, f, s): (Vec<_>, Vec<_>, Vec<_>) = (draw(), draw(), draw());
        let float = |n: i64| [n as f64, f64::NAN, -f64::NAN][usize::from(n == 3) + 2 * usize::from(n == 7)];
        let columns: [(_, ArrayRef); 3] = [
            ("f", Arc::new(f.iter().map(|n| n.map(float)).collect::<Float64Array>())),
            ("s", Arc::new(s.iter().map(|n| n.map(|n| format!("{stem}{n}"))).collect::<StringArray>())),
            ("i", Arc::new(Int64Array::from(i))),
        ];
        let batch = RecordBatch::try_from_iter(columns.into_iter().take(2 + file)).unwrap();
        server.store.put_parquet(&format!("t/{file}.parquet"), &batch, 7).await;
    }
    for _ in 0..150 {
        let mut comparison = || {
            let (column, n) = (*["i", "f", "s"].choose(&mut random).unwrap(), random.random_range(0..12));
            let value = if column == "s" { format!("'{stem}{n}'") } else { n.to_string() };
            match *["=", "<>", "<", ">=", "IS DISTINCT FROM", "IS NULL", "IS NOT NULL"].choose(&mut random).unwrap() {
                test if test.ends_with("NULL") => format!("({column} {test})"),
                operator => format!("({column} {operator} {value})"),
            }
        };
        let (a, b) = (comparison(), comparison());
        let predicate = format!("{a} {} {b}", ["AND", "OR", "AND NOT"].choose(&mut random).unwrap());
        // An aggregate's own filter never reaches the scan.
        let sql =
            format!("SELECT (SELECT count(*) FROM t WHERE {predicate}) = count(*) FILTER (WHERE {predicate}) FROM t");
        assert_eq!(server.rows(&sql).await.unwrap(), ["true"], "{predicate}");
    }
}

/// The surveyed files of `many` hold fewer rows than `one` does, but all 300 hold more.
#[tokio::test]
async fn the_smaller_table_is_the_build_side() {
    let server = TestServer::start(&[("table", "many=s3://test/many/"), ("table", "one=s3://test/one/")]).await;
    server.store.put_numbers("one/a.parquet", 0..1000, 1000).await;
    for file in 0..300 {
        server.store.put_numbers(&format!("many/{file}.parquet"), 0..10, 10).await;
    }
    for tables in ["many JOIN one", "one JOIN many"] {
        let plan = &server.rows(&format!("EXPLAIN SELECT * FROM {tables} USING (n)")).await.unwrap()[1];
        assert!(plan.find("table=one").unwrap() < plan.find("table=many").unwrap(), "{plan}");
    }
}
