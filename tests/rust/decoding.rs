//! Random files and predicates: the scan, at any number of threads and with pruning or without, gives what the
//! `parquet` crate's reader and DataFusion's filter do.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int32Type;
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::ObjectStoreExt;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use rand::prelude::*;

use super::server::{TestServer, as_text};
use alula_core::format::parquet::decode::snappy;

const COLUMNS: &str = "id, i, small, u, f, d, wide, s, long, b, day, list";

pub fn random_rows(random: &mut StdRng, ids: std::ops::Range<i64>) -> RecordBatch {
    let mut draw = |spread: i64| {
        let (nulls, drift) = (*[0.0, 0.0, 0.04, 0.3, 0.99, 1.0].choose(random).unwrap(), random.random_range(0..3));
        let value =
            |id: i64| (!random.random_bool(nulls)).then(|| drift * id / 500 + random.random_range(-spread..=spread));
        ids.clone().map(value).collect::<Vec<_>>().into_iter()
    };
    let decimals = |values: std::vec::IntoIter<Option<i64>>, precision| {
        let values: Decimal128Array = values.map(|n| n.map(i128::from)).collect();
        Arc::new(values.with_precision_and_scale(precision, 2).unwrap()) as ArrayRef
    };
    let long = |n: i64| format!("{}é{n}", "x".repeat((n.unsigned_abs() % 5 * 40) as usize));
    let columns: [ArrayRef; 12] = [
        Arc::new(Int64Array::from_iter_values(ids.clone())),
        Arc::new(draw(3).map(|n| n.map(|n| n as i32)).collect::<Int32Array>()),
        Arc::new(draw(50).map(|n| n.map(|n| n as i8)).collect::<Int8Array>()),
        Arc::new(draw(5).map(|n| n.map(|n| n as u32)).collect::<UInt32Array>()),
        Arc::new(draw(9).map(|n| n.map(|n| if n == 2 { f64::NAN } else { n as f64 / 2.0 })).collect::<Float64Array>()),
        decimals(draw(2000), 15),
        decimals(draw(2000), 30),
        Arc::new(draw(8).map(|n| n.map(|n| format!("s{n}"))).collect::<StringArray>()),
        Arc::new(draw(5000).map(|n| n.map(long)).collect::<StringArray>()),
        Arc::new(draw(1).map(|n| n.map(|n| n % 2 == 0)).collect::<BooleanArray>()),
        Arc::new(draw(1).map(|n| n.map(|n| n as i32)).collect::<Date32Array>()),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
            draw(2).map(|n| n.map(|n| (0..n as i32 % 4).map(Some))),
        )),
    ];
    let columns =
        COLUMNS.split(", ").zip(columns).map(|(name, values)| (name, values.clone(), values.null_count() > 0));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

pub fn write(batch: &RecordBatch, random: &mut StdRng, has_indexes: bool) -> Vec<u8> {
    let codecs = [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::LZ4_RAW,
        Compression::ZSTD(Default::default()),
        Compression::LZ4,
    ];
    let properties = WriterProperties::builder()
        .set_compression(*codecs.choose(random).unwrap())
        .set_writer_version(*[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0].choose(random).unwrap())
        .set_dictionary_enabled(random.random_bool(0.8))
        .set_dictionary_page_size_limit(*[100, 4000, 1 << 20].choose(random).unwrap())
        .set_write_batch_size(random.random_range(50..300))
        .set_data_page_size_limit(*[1500, 1 << 20].choose(random).unwrap())
        .set_data_page_row_count_limit(*[333, 20_000].choose(random).unwrap())
        .set_max_row_group_row_count(Some(*[700, 5000, 1 << 20].choose(random).unwrap()))
        .set_write_page_header_statistics(random.random())
        .set_statistics_enabled(if has_indexes { EnabledStatistics::Page } else { EnabledStatistics::None })
        .set_bloom_filter_enabled(has_indexes);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn predicate(random: &mut StdRng, depth: usize) -> String {
    let (n, id) = (random.random_range(-4..20_i64), random.random_range(0..7000));
    let operator = *["=", "=", "<>", "<", ">=", "IS DISTINCT FROM"].choose(random).unwrap();
    let column = *COLUMNS.split(", ").collect::<Vec<_>>().choose(random).unwrap();
    match random.random_range(if depth == 0 { 6 } else { 0 }..21) {
        0..4 => format!("({}) AND ({})", predicate(random, depth - 1), predicate(random, depth - 1)),
        4 => format!("({}) OR ({})", predicate(random, depth - 1), predicate(random, depth - 1)),
        5 => format!("NOT ({})", predicate(random, depth - 1)),
        6 => format!("id BETWEEN {id} AND {}", id + 40 * n),
        7 => format!("id IN ({id}, {n}, 99999, 99998)"),
        8 => format!("{} {operator} {n}", ["i", "small", "u", "f"].choose(random).unwrap()),
        9 => format!("{} {operator} {n}.{n:02}", ["d", "wide"].choose(random).unwrap(), n = n.abs()),
        10 => format!("s {operator} 's{n}'"),
        11 => format!("long {operator} 'é{}'", 5 * n),
        12 => format!("long LIKE '%é{n}%'"),
        13 => format!("{column} IS NULL"),
        14 => format!("{column} IS NOT NULL"),
        15 => format!("coalesce(i, 1) % 3 = {}", n % 3),
        16 => format!("day {operator} CAST({n} AS DATE)"),
        17 => format!("f BETWEEN {n} AND {}", n + 2),
        18 => format!("long {} '%xé{n}%{}'", ["LIKE", "NOT LIKE"].choose(random).unwrap(), id % 10),
        19 => format!("long {} '%XXX%{n}%'", ["ILIKE", "NOT ILIKE"].choose(random).unwrap()),
        _ => "(b OR i < small)".to_owned(),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_scan_matches_a_naive_read() {
    for seed in 0..16 {
        let (mut random, disk) = (StdRng::seed_from_u64(seed), tempfile::tempdir().unwrap());
        let (threads, root) =
            ((1 + seed % 8).to_string(), if seed % 3 == 0 { disk.path().to_str().unwrap() } else { "s3://test" });
        let tables = ["pruned", "whole"].map(|name| format!("{name}={root}/{name}/"));
        let server = TestServer::start(&[("threads", &threads), ("table", &tables[0]), ("table", &tables[1])]).await;
        let mut files = Vec::new();
        for ids in [0..6000, 6000..6001, 6001..random.random_range(6002..7000)] {
            let batch = random_rows(&mut random, ids.clone());
            for table in ["pruned", "whole"] {
                let (key, bytes) =
                    (format!("{table}/{}.parquet", ids.start), write(&batch, &mut random, table == "pruned"));
                std::fs::create_dir_all(disk.path().join(table)).unwrap();
                std::fs::write(disk.path().join(&key), &bytes).unwrap();
                server.store.put(&key.into(), bytes.into()).await.unwrap();
            }
            files.push(
                RecordBatch::try_from_iter_with_nullable(
                    COLUMNS.split(", ").zip(batch.columns()).map(|(n, c)| (n, c.clone(), true)),
                )
                .unwrap(),
            );
        }
        let naive = SessionContext::new_with_config(
            SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true),
        );
        naive.register_batch("t", arrow::compute::concat_batches(&files[0].schema(), &files).unwrap()).unwrap();

        for round in 0..10 {
            let columns: Vec<_> =
                COLUMNS.split(", ").filter(|name| *name == "id" || round == 0 || random.random_bool(0.2)).collect();
            let filter = if round == 0 { "true".to_owned() } else { predicate(&mut random, 2) };
            let first = ["i", "s DESC", "d NULLS FIRST", "id DESC"].choose(&mut random).unwrap();
            let order = if round % 3 == 2 { format!("{first}, id LIMIT 7") } else { "id".to_owned() };
            let sql = |table| format!("SELECT {} FROM {table} WHERE {filter} ORDER BY {order}", columns.join(", "));
            let expected = as_text(&naive.sql(&sql("t")).await.unwrap().collect().await.unwrap());
            let expected: Vec<_> = expected.iter().map(|row| row.join(" ")).collect();
            for table in ["pruned", "whole"] {
                assert!(server.rows(&sql(table)).await.unwrap() == expected, "seed {seed}: {}", sql(table));
            }
        }
    }
}

#[tokio::test]
async fn a_damaged_page_never_gives_more_than_an_error_that_names_the_file() {
    let server = TestServer::start(&[("table", "t=s3://test/t/"), ("listing-lifetime", "0s")]).await;
    let mut random = StdRng::seed_from_u64(1);
    let batch = random_rows(&mut random, 0..300);
    let mut failures = 0;
    for _ in 0..60 {
        let mut bytes = write(&batch, &mut random, false);
        let data_end = bytes.len() - 8 - u32::from_le_bytes(bytes[bytes.len() - 8..][..4].try_into().unwrap()) as usize;
        (0..20).for_each(|_| bytes[random.random_range(4..data_end)] = random.random());
        server.store.put(&"t/a.parquet".into(), bytes.into()).await.unwrap();
        if let Err(error) = server.rows("SELECT count(*) FROM (SELECT DISTINCT * FROM t)").await {
            assert!(error.message.contains("s3://test/t/a.parquet"), "{error}");
            failures += 1;
        }
    }
    assert!(failures > 30);
}

#[test]
fn snappy_agrees_with_the_reference_on_good_and_damaged_input() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..400 {
        let (mut plain, length, symbols) = (Vec::new(), random.random_range(0..5000), random.random_range(1..=255));
        let number_bits = random.random_bool(0.5).then(|| random.random_range(1..48));
        while plain.len() < length {
            if let Some(bits) = number_bits {
                plain.extend(random.random_range(0..1_u64 << bits).to_le_bytes());
                continue;
            }
            let (count, back) = (random.random_range(1..90), random.random_range(1..=plain.len().clamp(1, 300)));
            let is_copy = back <= plain.len() && random.random();
            (0..count).for_each(|_| {
                plain.push(if is_copy { plain[plain.len() - back] } else { random.random_range(0..symbols) })
            });
        }
        let mut stored = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        for damage in 0..4 {
            let (mut ours, mut theirs) = (vec![0; plain.len()], vec![0; plain.len()]);
            let written = snappy::decompress(&stored, &mut ours).unwrap();
            let is_good = snap::raw::Decoder::new().decompress(&stored, &mut theirs) == Ok(plain.len());
            assert_eq!((written == Some(plain.len())).then_some(ours), is_good.then_some(theirs));
            assert!(is_good || damage > 0);
            *stored.choose_mut(&mut random).unwrap() = random.random();
        }
    }
}

#[test]
fn numbers_of_every_width_are_unpacked_from_any_bit() {
    let mut random = StdRng::seed_from_u64(2);
    for (width, first) in (0..=32).flat_map(|width| [0, 1, 5, 8].map(|first| (width, first))) {
        let count = random.random_range(0..300);
        let page: Vec<u8> = (0..usize::div_ceil((first + count) * width, 8)).map(|_| random.random()).collect();
        let bit = |index: usize| u32::from(page[index / 8] >> (index % 8) & 1);
        let expected =
            (first..first + count).map(|value| (0..width).map(|at| bit(value * width + at) << at).sum::<u32>());
        let mut values = vec![u32::MAX; count];
        alula_core::format::parquet::decode::unpack::unpack(&page, first * width, width, &mut values);
        assert_eq!(values, expected.collect::<Vec<_>>(), "{width} bits from value {first}");
    }
}
