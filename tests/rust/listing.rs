//! Listing is concurrent, bounded, streamed, pruned and shared.

use std::sync::Arc;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;

use super::server::{TestServer, error_of};
use super::store::Quirk;

/// A table `t` at `s3://test/t/`, in which each file holds its own number.
pub async fn table_of(names: impl IntoIterator<Item = String>, page_keys: usize) -> TestServer {
    let server = TestServer::start(&[("table", "t=s3://test/t/"), ("listing-lifetime", "1h")]).await;
    for (number, name) in (0..).zip(names) {
        server.store.put_numbers(&format!("t/{name}"), number..number + 1, 10).await;
    }
    server.store.set(|traffic| traffic.page_keys = Some(page_keys));
    server
}

fn numbered(files: usize) -> impl Iterator<Item = String> {
    (0..files).map(|file| format!("part-{file:05}.parquet"))
}

async fn many_paths(paths: i64, tables: &[&str]) -> TestServer {
    let urls = |table| (0..paths).map(|path| format!("s3://test/{table}/{path}/")).collect::<Vec<_>>().join(",");
    let flags: Vec<_> = tables.iter().map(|table| format!("{table}={}", urls(table))).collect();
    let server = TestServer::start(&flags.iter().map(|flag| ("table", flag.as_str())).collect::<Vec<_>>()).await;
    for (table, path) in tables.iter().flat_map(|table| (0..paths).map(move |path| (table, path))) {
        server.store.put_numbers(&format!("{table}/{path}/a.parquet"), path..path + 1, 10).await;
    }
    server
}

/// Runs the statements at once, and returns how many LISTs they make before any is answered.
async fn lists_in_flight(server: &TestServer, statements: &[&str], at_least: usize) -> usize {
    server.store.set(|traffic| traffic.hold.push("LIST"));
    let release = async {
        server.store.until(|traffic| traffic.held >= at_least).await;
        // A whole query passes through the pool meanwhile, so whatever else could start has started.
        server.rows("SELECT sum(value) FROM range(1000000)").await.unwrap();
        let mut held = 0;
        server.store.set(|traffic| (held, traffic.hold) = (traffic.held, Vec::new()));
        held
    };
    let (answers, held) =
        tokio::join!(futures::future::try_join_all(statements.iter().map(|sql| server.rows(sql))), release);
    assert!(answers.unwrap().iter().all(|rows| rows == &["44850"]));
    held
}

#[tokio::test]
async fn paths_are_listed_at_once_under_a_bound_for_the_query_and_one_for_all() {
    let server = many_paths(300, &["a", "b", "c", "d"]).await;
    assert_eq!(lists_in_flight(&server, &["SELECT sum(n) FROM a"], 256).await, 256);
    let statements = ["SELECT sum(n) FROM b", "SELECT sum(n) FROM c", "SELECT sum(n) FROM d"];
    assert_eq!(lists_in_flight(&server, &statements, 512).await, 512);
}

#[tokio::test]
async fn the_bound_shrinks_when_the_store_says_slow_down() {
    let server = many_paths(300, &["a"]).await;
    server.store.set(|traffic| (traffic.hold, traffic.throttle) = (vec!["LIST"], 256));
    let refuse_all_then_hold = async {
        server.store.until(|traffic| traffic.held == 256).await;
        server.store.set(|traffic| traffic.hold.clear());
        server.store.until(|traffic| traffic.throttle == 0).await;
    };
    assert_eq!(tokio::join!(server.rows("SELECT count(*) FROM a LIMIT 0"), refuse_all_then_hold).0.unwrap(), [""; 0]);
    server.rows("REFRESH TABLE a").await.unwrap();
    // It fell to half of what was in flight, and has grown by one for every eight answers since.
    assert!(lists_in_flight(&server, &["SELECT sum(n) FROM a"], 1).await < 200);
}

#[tokio::test]
async fn rows_flow_before_the_listing_ends() {
    let server = TestServer::start(&[("table", "t=s3://test/quick/,s3://test/slow/")]).await;
    server.store.put_numbers("quick/a.parquet", 0..3, 10).await;
    server.store.put_numbers("slow/a.parquet", 0..4, 10).await;
    server.store.set(|traffic| traffic.hold.push("LIST slow"));
    assert_eq!(server.rows("SELECT n FROM t LIMIT 1").await.unwrap(), ["0"]);

    let mut batches = server.client().await.execute("SELECT n FROM t").await.unwrap().unwrap().batches;
    assert_eq!(batches.try_next().await.unwrap().unwrap().num_rows(), 3);
    server.store.set(|traffic| traffic.hold.clear());
    assert_eq!(batches.try_next().await.unwrap().unwrap().num_rows(), 4);
    assert!(batches.try_next().await.unwrap().is_none());
}

#[tokio::test]
async fn a_limit_lists_one_page_and_a_late_failure_fails_the_query() {
    let server = table_of(numbered(1000), 300).await;
    assert_eq!(server.rows("SELECT n FROM t LIMIT 1").await.unwrap(), ["0"]);
    assert_eq!(server.store.take_count("LIST"), 1);
    server.store.set(|traffic| traffic.fail.push("LIST+"));
    assert!(server.rows("SELECT count(*) FROM t").await.unwrap_err().message.contains("a planted failure"));
    server.store.set(|traffic| traffic.fail.clear());
    assert_eq!(server.rows("SELECT count(*) FROM t").await.unwrap(), ["1000"]);
}

#[tokio::test]
async fn a_store_without_offsets_or_order_is_paged_through() {
    for quirk in [Quirk::IgnoresOffsets, Quirk::RefusesOffsets, Quirk::Unordered, Quirk::OrderedWithinPages] {
        let server = table_of(numbered(500), 50).await;
        server.store.set(|traffic| traffic.quirk = quirk);
        assert_eq!(server.rows("SELECT count(*), max(n) FROM t").await.unwrap(), ["500 499"], "{quirk:?}");
        assert!(server.store.take_count("LIST") <= 3 * 10 + 32, "{quirk:?}");
    }
}

#[tokio::test]
async fn folders_take_few_requests_whether_large_or_small() {
    for (folders, files) in [(73, 20), (1500, 1), (3, 500)] {
        let names = (0..folders * files).map(|file| format!("id={}/{}.parquet", file / files, file % files));
        let server = table_of(names, 100).await;
        assert_eq!(server.rows("SELECT count(*) FROM t").await.unwrap(), [(folders * files).to_string()]);
        let lists = server.store.take_count("LIST");
        assert!(lists <= 3 * 15 + 32, "{lists} requests for {folders} folders");
    }
}

#[tokio::test]
async fn predicates_and_joins_prune_folders_before_they_are_listed() {
    let day = |day: u64| chrono::NaiveDate::from_yo_opt(2024, 1).unwrap() + chrono::Days::new(day);
    let names =
        (0..60 * 3 * 8).map(|file| format!("day={}/hour={}/{}.parquet", day(file / 24), file / 8 % 3, file % 8));
    let server = table_of(names, 300).await;
    server.rows("DESCRIBE t").await.unwrap();
    let cases = [
        ("t WHERE day BETWEEN '2024-02-10' AND '2024-02-16'", 7 * 24, 1),
        ("t WHERE day IN ('2024-01-20', '2024-02-20') AND hour = 1", 16, 2),
        ("t WHERE date_part('day', day) = 29 AND n >= 0", 48, 2),
        ("t WHERE day = '2024-02-01' AND hour = 2 OR day = '2024-02-25' AND n < 0", 8, 2),
        ("(VALUES (DATE '2024-01-15'), (DATE '2024-02-28')) v(d) JOIN t ON day = d", 48, 2),
        ("t WHERE day > '2025-01-01'", 0, 0),
    ];
    for (from, rows, lists) in cases {
        server.store.take_count("");
        assert_eq!(server.rows(&format!("SELECT count(*) FROM {from}")).await.unwrap(), [rows.to_string()], "{from}");
        assert_eq!(server.store.take_count("LIST"), lists, "{from}");
    }
}

#[tokio::test]
async fn a_glob_narrows_the_prefix() {
    let server = TestServer::start(&[("table", "t=s3://test/t/part-0012*")]).await;
    for name in numbered(500) {
        server.store.put_numbers(&format!("t/{name}"), 0..1, 10).await;
    }
    server.store.set(|traffic| traffic.page_keys = Some(20));
    assert_eq!(server.rows("SELECT count(*) FROM t").await.unwrap(), ["10"]);
    assert_eq!(server.store.take_count("LIST"), 1);
}

#[tokio::test]
async fn queries_share_a_load_that_outlives_the_one_that_started_it() {
    for held in ["LIST+", "GET t/part-00399"] {
        let server = table_of(numbered(400), 300).await;
        server.store.set(|traffic| traffic.hold.push(held));
        let (info, first) = server.submit("SELECT count(*) FROM t").await;
        let stream = server.fetch(&info).await.unwrap();
        server.store.until(|traffic| traffic.held > 0).await;
        // A query that passes no checkpoint while a whole other one runs has come to wait for the store.
        let settle = async |query: &crate::query::Query| loop {
            let passed = query.scope.tripwire.passed();
            server.rows("SELECT sum(value) FROM range(3000000)").await.unwrap();
            if query.scope.tripwire.passed() == passed {
                break;
            }
        };
        // Or the first could still ask for pages of its own, which the second has not joined.
        settle(&first).await;

        let (info, second) = server.submit("SELECT count(*) FROM t").await;
        let answer = server.fetch(&info).await.unwrap();
        let made = |traffic: &super::store::Traffic| traffic.requests.iter().filter(|r| r.starts_with(held)).count();
        settle(&second).await;
        let mut before = 0;
        server.store.set(|traffic| before = made(traffic));
        first.cancel("the test");
        assert_eq!(error_of(stream).await.code(), tonic::Code::Cancelled);
        server.store.set(|traffic| assert_eq!((made(traffic), traffic.held), (before, before)));
        server.store.set(|traffic| traffic.hold.clear());
        answer.try_collect::<Vec<_>>().await.unwrap();
        assert_eq!(second.ended().await, Ok(()));
    }
}

#[tokio::test]
async fn a_listing_lasts_until_a_refresh_or_a_changed_file() {
    let server = table_of(numbered(3), 1000).await;
    let sum = async || server.rows("SELECT sum(n) FROM t").await.unwrap();
    assert_eq!(sum().await, ["3"]);
    server.store.put_numbers("t/new.parquet", 10..11, 10).await;
    assert_eq!(sum().await, ["3"]);
    assert_eq!(server.store.take_count("LIST"), 1);
    server.rows("REFRESH TABLE public.T;").await.unwrap();
    assert_eq!(sum().await, ["13"]);
    server.store.put_numbers("t/new.parquet", 20..22, 10).await;
    assert_eq!(sum().await, ["44"]);
    Arc::clone(&server.store).delete(&"t/new.parquet".into()).await.unwrap();
    assert_eq!(sum().await, ["3"]);
    assert!(server.rows("REFRESH TABLE tt").await.unwrap_err().message.contains("did you mean 't'"));
    assert!(server.rows("REFRESH t").await.unwrap_err().message.contains("write REFRESH TABLE"));
}

#[tokio::test(start_paused = true)]
async fn a_listing_ends_with_its_lifetime() {
    use alula_core::config::{Config, Given};
    use alula_core::storage::{FileKind, Location, RequestBound, TableUrls};
    use alula_core::table::Lake;
    let lake = Lake::new(&Config::load(&Given::default()).unwrap());
    let store = Arc::new(super::store::TestStore::default());
    lake.storage.stores.mount("test", store.clone());
    store.put_numbers("t/a.parquet", 0..1, 10).await;
    let location = [Arc::new(Location::parse("s3://test/t/", "/".as_ref()).unwrap())];
    for (seconds, lists) in [(0, 1), (9, 0), (1, 1)] {
        tokio::time::advance(std::time::Duration::from_secs(seconds)).await;
        let mut files =
            TableUrls::new(&lake.storage, &location, FileKind::Parquet, &RequestBound::default().for_table())
                .files(None, true);
        assert_eq!(files.next().await.unwrap().unwrap().len(), 1);
        assert_eq!(store.take_count("LIST"), lists);
    }
}

#[tokio::test]
async fn a_table_format_is_found_although_its_log_is_beyond_the_first_page() {
    for (data, log) in [("0", "_delta_log/00000000000000000000.json"), ("data/", "metadata/v1.metadata.json")] {
        let server = table_of(numbered(400).map(|name| format!("{data}{name}")).chain([log.to_owned()]), 300).await;
        let damaged = server.rows("SELECT n FROM t LIMIT 1").await.unwrap_err();
        assert!(damaged.message.contains(&format!("{log}: not ")), "{damaged}");
        let refused = server.rows("SELECT n FROM read_parquet('s3://test/t/') LIMIT 1").await.unwrap_err();
        assert!(refused.message.contains("deleted rows"), "{refused}");
    }
}

#[tokio::test]
async fn nothing_is_listed_until_a_query_names_the_table() {
    let server = TestServer::start(&[("table", "t=s3://test/t/")]).await;
    assert!(server.rows("SHOW TABLES").await.unwrap().contains(&"alula public t BASE TABLE".to_owned()));
    assert_eq!(server.store.take_count(""), 0);
}
