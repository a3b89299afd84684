//! What the scan reads, and what it leaves unread.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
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
        ("SELECT n FROM t ORDER BY n DESC LIMIT 1", "9999", 1..=20),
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

/// The sampled files of `many` hold fewer rows than `one` does, but all 300 hold more.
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

/// A counter of the scan, from `EXPLAIN ANALYZE`, which rounds those of a thousand or more.
async fn counter(server: &TestServer, sql: &str, name: &str) -> f64 {
    let report = server.rows(&format!("EXPLAIN ANALYZE {sql}")).await.unwrap().concat();
    let text = report.split_once(&format!("{name}=")).unwrap().1.split([',', ']']).next().unwrap();
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    number.parse::<f64>().unwrap() * [1.0, 1e3, 1e6][["", "K", "M"].iter().position(|known| *known == unit).unwrap()]
}

/// One row group of about 13 MB: `n` ascends, and `even` is even and in no order.
async fn one_large_row_group(flags: &[(&'static str, &str)]) -> TestServer {
    let server = TestServer::start(&[&[("table", "t=s3://test/t/")], flags].concat()).await;
    let column = |value: fn(i64) -> i64| Arc::new(Int64Array::from_iter_values((0..800_000).map(value))) as ArrayRef;
    let batch =
        RecordBatch::try_from_iter([("n", column(|n| n)), ("even", column(|n| n * 7919 % 800_000 * 2))]).unwrap();
    let properties = WriterProperties::builder()
        .set_column_bloom_filter_fpp("even".into(), 0.01)
        .set_dictionary_page_size_limit(1000);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    server.store.put(&"t/a.parquet".into(), writer.into_inner().unwrap().into()).await.unwrap();
    server.rows("DESCRIBE t").await.unwrap();
    server
}

#[tokio::test]
async fn indexes_spare_the_pages_that_cannot_match() {
    let server = one_large_row_group(&[]).await;
    let some = "SELECT count(*), sum(n), max(even) > 0 FROM t WHERE n BETWEEN 400000 AND 400009 OR n = 5";
    assert_eq!(server.rows(some).await.unwrap(), ["11 4000050 true"]);
    assert!(counter(&server, some, "bytes_fetched").await < 1e6);
    assert_eq!(counter(&server, "SELECT n FROM t WHERE even = 4001", "rows_decoded").await, 0.0);
    assert_eq!(server.rows("SELECT n FROM t WHERE even = 15838").await.unwrap(), ["1"]);
}

#[tokio::test]
async fn one_row_group_is_fetched_and_decoded_in_parts() {
    let server = one_large_row_group(&[("threads", "4")]).await;
    server.store.take_count("");
    server.store.set(|traffic| traffic.hold.push("GET"));
    let release = async {
        server.store.until(|traffic| traffic.held == 4).await;
        server.store.set(|traffic| traffic.hold.clear());
    };
    let sql = "SELECT sum(n), sum(even) FROM t";
    assert!(tokio::join!(counter(&server, sql, "row_groups_split"), release).0 >= 1.0);
    assert_eq!(server.rows(sql).await.unwrap(), ["319999600000 639999200000"]);
}

#[tokio::test]
async fn a_spent_budget_stops_the_read_ahead_but_no_scan() {
    let server = TestServer::start(&[("table", "t=s3://test/t/"), ("memory-limit", "16MiB")]).await;
    // Twenty row groups of about a megabyte, against a budget of two.
    server.store.put_numbers("t/a.parquet", 0..2_000_000, 100_000).await;
    let sql = "SELECT sum(n) FROM t";
    let (info, query) = server.submit(sql).await;
    server.fetch(&info).await.unwrap().try_collect::<Vec<_>>().await.unwrap();
    assert!((1 << 20..8 << 20).contains(&query.memory.peak()), "{}", query.memory.peak());
    let answers = futures::future::try_join_all((0..6).map(|_| server.rows(sql))).await.unwrap();
    assert!(answers.iter().all(|rows| rows == &["1999999000000"]));
}

#[tokio::test]
async fn an_earlier_condition_guards_a_later_one() {
    let server = numbers().await;
    assert_eq!(server.rows("SELECT count(*) FROM t WHERE n <> 0 AND 100 / n > 9").await.unwrap(), ["10"]);
    assert!(server.rows("SELECT count(*) FROM t WHERE 100 / n > 9").await.unwrap_err().message.contains("by zero"));
}
