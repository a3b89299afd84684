//! In a table whose schema is inferred from a sample, no column is lost in silence and no partition's value misread.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::listing::table_of;
use super::server::TestServer;

/// 400 files on two pages, in folders that a second level of keys tells apart.
async fn large() -> TestServer {
    table_of((0..400).map(|file| format!("all/id={}/{file}.parquet", 100 + file / 10)), 300).await
}

async fn put(server: &TestServer, name: &str, columns: [(&str, i64); 2]) {
    let columns = columns.map(|(name, value)| (name, Arc::new(Int64Array::from(vec![value])) as ArrayRef));
    server.store.put_parquet(name, &RecordBatch::try_from_iter(columns).unwrap(), 10).await;
}

#[tokio::test]
async fn a_wildcard_reports_a_late_column_and_the_next_query_has_it() {
    for (select, answer) in [("*", "1000 7 999"), ("* EXCLUDE (id)", "1000 7")] {
        let server = large().await;
        put(&server, "t/all/id=999/last.parquet", [("n", 1000), ("late", 7)]).await;
        let sql = format!("SELECT {select} FROM t ORDER BY n DESC LIMIT 1");
        assert!(server.rows(&sql).await.unwrap_err().message.contains("last.parquet has a column 'late'"));
        assert_eq!(server.rows(&sql).await.unwrap(), [answer]);
    }
}

#[tokio::test]
async fn a_late_column_is_found_when_named_and_disturbs_no_other_query() {
    for (sql, answer) in
        [("SELECT max(Late) FROM t", "7"), ("SELECT count(*) FROM (SELECT DISTINCT n, id FROM t)", "401")]
    {
        let server = large().await;
        put(&server, "t/all/id=999/last.parquet", [("n", 1000), ("LATE", 7)]).await;
        assert_eq!(server.rows(sql).await.unwrap(), [answer]);
    }
}

#[tokio::test]
async fn a_late_partition_value_widens_its_column() {
    for late in ["abc", "0999", "999.0"] {
        let server = large().await;
        server.store.set(|traffic| traffic.page_keys = Some(if late == "0999" { 1000 } else { 300 }));
        server.store.put_numbers(&format!("t/all/id={late}/a.parquet"), 1000..1001, 10).await;
        // Its columns stay the same, so it starts over by itself.
        assert_eq!(server.rows("SELECT count(DISTINCT id) FROM t").await.unwrap(), ["41"]);
        assert_eq!(server.rows("SELECT id FROM t WHERE n = 1000").await.unwrap(), [late]);
    }
    let server = large().await;
    server.store.put_numbers("t/all/id=abc/a.parquet", 1000..1001, 10).await;
    assert!(
        server.rows("SELECT max(id) FROM t").await.unwrap_err().message.contains("has 'abc' as its partition 'id'")
    );
    assert_eq!(server.rows("SELECT max(id) FROM t").await.unwrap(), ["abc"]);
}

#[tokio::test]
async fn a_late_file_that_contradicts_its_folder_keeps_its_own_values() {
    let server = large().await;
    put(&server, "t/all/id=999/last.parquet", [("n", 1000), ("id", 5)]).await;
    assert_eq!(server.rows("SELECT min(id), max(id) FROM t").await.unwrap(), ["5 139"]);
    assert_eq!(server.rows("SELECT n FROM t WHERE id = 5").await.unwrap(), ["1000"]);
}
