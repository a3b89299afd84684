//! Random trees, stores and predicates: listing and pruning give what a naive walk does.

use std::collections::BTreeMap;

use object_store::ObjectStoreExt;
use rand::prelude::*;

use super::server::TestServer;
use super::store::Quirk;

/// Each value as a folder spells it, and as SQL does.
const A: [(&str, &str); 7] = [
    ("1", "1"),
    ("2", "2"),
    ("10", "10"),
    ("11", "11"),
    ("-3", "-3"),
    ("100", "100"),
    ("__HIVE_DEFAULT_PARTITION__", "NULL"),
];
const B: [(&str, &str); 8] = [
    ("x", "'x'"),
    ("x-y", "'x-y'"),
    ("x y", "'x y'"),
    ("x%2Fy", "'x/y'"),
    ("x+", "'x+'"),
    ("é", "'é'"),
    ("", "''"),
    ("NULL", "'NULL'"),
];
const LITTER: [&str; 4] = ["_SUCCESS", "_temporary/0/a.parquet", ".a.parquet.crc", "notes.md"];

/// Each data file's name, with its partitions' values.
fn tree(random: &mut StdRng) -> BTreeMap<String, (&'static str, &'static str)> {
    let mut files = BTreeMap::new();
    let most = *[1, 4, 30].choose(random).unwrap();
    for ((a, a_value), (b, b_value)) in A.iter().flat_map(|a| B.iter().map(move |b| (*a, *b))) {
        let key = ["a", "A"][usize::from(random.random_bool(0.1))];
        let (folder, values) = match random.random_range(0..20) {
            0 => (String::new(), ("NULL", "NULL")),
            1 => (format!("{key}={a}/"), (a_value, "NULL")),
            2 => (format!("old/{key}={a}/b={b}/more/"), (a_value, b_value)),
            3..12 => (format!("{key}={a}/b={b}/"), (a_value, b_value)),
            _ => continue,
        };
        for _ in 0..random.random_range(1..=most) {
            files.insert(
                format!("{folder}{}{:x}.parquet", ["", "p-"].choose(random).unwrap(), random.random::<u16>()),
                values,
            );
        }
    }
    files.insert("a=1/b=x/p-0.parquet".to_owned(), ("1", "'x'"));
    files
}

fn predicate(random: &mut StdRng, depth: usize) -> String {
    let (a, other, b) = (A.choose(random).unwrap().1, A.choose(random).unwrap().1, B.choose(random).unwrap().1);
    match random.random_range(if depth == 0 { 3 } else { 0 }..14) {
        0 => format!("({} AND {})", predicate(random, depth - 1), predicate(random, depth - 1)),
        1 => format!("({} OR {})", predicate(random, depth - 1), predicate(random, depth - 1)),
        2 => format!("(NOT {})", predicate(random, depth - 1)),
        3 => format!("(a = {a})"),
        4 => format!("(a BETWEEN {a} AND {other})"),
        5 => format!("(a NOT IN ({a}, {other}, 5, 6))"),
        6 => "(a % 2 = 0)".to_owned(),
        7 => "(a IS NULL)".to_owned(),
        8 => format!("(b >= {b})"),
        9 => format!("(b IS DISTINCT FROM {b})"),
        10 => "(upper(b) LIKE 'X%')".to_owned(),
        11 => "(coalesce(a, 0) + length(b) > 4)".to_owned(),
        12 => "(n % 3 = 0)".to_owned(),
        _ => "(n > a)".to_owned(),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn listing_and_pruning_match_a_naive_walk() {
    let quirks = [Quirk::IgnoresOffsets, Quirk::RefusesOffsets, Quirk::Unordered];
    type Selects = fn(&str) -> bool;
    let globs: [(&str, Selects); 4] = [
        ("", |_| true),
        ("**/p-*", |name| name.rsplit('/').next().unwrap().starts_with("p-")),
        ("a=1*/b=x*", |name| name.starts_with("a=1") && name.split('/').nth(1).unwrap().starts_with("b=x")),
        (",{root}/t/a=1/", |_| true),
    ];
    for seed in 0..40 {
        let mut random = StdRng::seed_from_u64(seed);
        let (files, disk) = (tree(&mut random), tempfile::tempdir().unwrap());
        let (glob, selects) = globs[seed as usize / 8 % globs.len()];
        let root = if seed % 8 == 7 { disk.path().to_str().unwrap() } else { "s3://test" };
        let urls = format!("{root}/t/{}", glob.replace("{root}", root)).replace(',', "', '");
        let config = disk.path().join("alula.toml");
        // The columns are declared, since a schema inferred from part of the tree would refuse some first queries.
        let columns = if files.len() > 200 { "columns = 'n BIGINT, a BIGINT, b TEXT'" } else { "" };
        std::fs::write(&config, format!("[tables.t]\npaths = ['{urls}']\n{columns}")).unwrap();
        let server = TestServer::start(&[("config", config.to_str().unwrap())]).await;
        let (quirk, page_keys) =
            (quirks.get(seed as usize % 8).copied().unwrap_or_default(), random.random_range(2..50));
        // A very short page may be in order by chance.
        let page_keys = if quirk == Quirk::Unordered { page_keys + 10 } else { page_keys };
        server.store.set(|traffic| (traffic.quirk, traffic.page_keys) = (quirk, Some(page_keys)));

        let mut rows = Vec::new();
        for (n, (name, (a, b))) in (0..).zip(&files) {
            let litter = format!("{}{}", name.trim_end_matches(|c| c != '/'), LITTER.choose(&mut random).unwrap());
            for name in [name.as_str()].into_iter().chain(random.random_bool(0.2).then_some(litter.as_str())) {
                let key = format!("t/{name}");
                server.store.put_numbers(&key, n..n + 1, 10).await;
                let bytes = server.store.get(&object_store::path::Path::parse(&key).unwrap()).await.unwrap().bytes();
                std::fs::create_dir_all(disk.path().join(&key).parent().unwrap()).unwrap();
                std::fs::write(disk.path().join(&key), bytes.await.unwrap()).unwrap();
            }
            rows.extend(selects(name).then(|| format!("({n}, {a}, {b})")));
        }
        let naive = format!("(VALUES {}) v(n, a, b)", rows.join(", "));
        for round in 0..6 {
            let filter = if round == 3 { "true".to_owned() } else { predicate(&mut random, 2) };
            let select =
                ["n, a, b FROM {} ORDER BY n", "a, count(*), min(n), count(b), max(b) FROM {} GROUP BY a ORDER BY a"];
            let sql =
                |from: &str| format!("SELECT {}", select[round % 2].replace("{}", &format!("{from} WHERE {filter}")));
            let about = format!("seed {seed}, {quirk:?}, {urls}: {}", sql("t"));
            let mut answer = server.rows(&sql("t")).await;
            // Inference stops after a time, so a stall may leave it with too narrow a type for a partition.
            if answer.as_ref().is_err_and(|error| error.message.contains("run the query again")) {
                answer = server.rows(&sql("t")).await;
            }
            assert_eq!(answer, Ok(server.rows(&sql(&naive)).await.unwrap()), "{about}");
            if random.random_bool(0.5) {
                server.rows("REFRESH TABLE t").await.unwrap();
            }
        }
    }
}
