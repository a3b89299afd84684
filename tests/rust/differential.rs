//! Our operators and rewrites give DataFusion's answers, on seeded random tables.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::catalog::MemTable;
use datafusion::common::NullEquality;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlanBuilder, col, lit};
use rand::prelude::*;

use super::operators::*;
use crate::exec::join::Algorithm;
use crate::runtime::CpuPool;

/// Columns of many types, each with up to `keys` values and some NULLs, in uneven batches and partitions.
fn random_table(random: &mut StdRng, rows: usize, keys: i64) -> Arc<MemTable> {
    let nulls = *[0.0, 0.0, 0.1].choose(random).unwrap();
    let mut draw = |keys: i64| -> Int64Array {
        (0..rows).map(|_| (!random.random_bool(nulls)).then(|| random.random_range(0..keys) - keys / 2)).collect()
    };
    let text = |numbers: Int64Array, width: usize| -> ArrayRef {
        Arc::new(numbers.iter().map(|n| n.map(|n| format!("{n:0width$}"))).collect::<StringViewArray>())
    };
    let float = |n: i64| if n == 1 { f64::NAN } else { n as f64 / 4.0 };
    let columns: [(_, ArrayRef); 10] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("dense", cast(&draw(keys), &DataType::Int32).unwrap()),
        ("sparse", Arc::new(draw(keys).unary::<_, arrow::datatypes::Int64Type>(|n| n.wrapping_mul(1 << 47)))),
        ("text", text(draw(keys), 14)),
        ("long", text(draw(keys), 130)),
        ("plain", cast(&draw(keys), &DataType::Utf8).unwrap()),
        ("money", cast(&draw(keys), &DataType::Decimal128(20, 2)).unwrap()),
        ("float", Arc::new(draw(keys).iter().map(|n| n.map(float)).collect::<Float64Array>())),
        ("few", Arc::new(draw(3))),
        ("v", Arc::new(draw(100))),
    ];
    let all = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap();
    let mut partitions = vec![Vec::new(); random.random_range(1..=4)];
    let mut start = 0;
    while start < rows {
        let length = (*[0, 1, 100, 3000, 8192].choose(random).unwrap()).min(rows - start);
        partitions.choose_mut(random).unwrap().push(all.slice(start, length));
        start += length;
    }
    Arc::new(MemTable::try_new(all.schema(), partitions).unwrap())
}

/// Each row as bytes.
fn encoded(batches: &[RecordBatch]) -> Vec<Vec<u8>> {
    let Some(first) = batches.first() else { return Vec::new() };
    let all = concat_batches(first.schema_ref(), batches).unwrap();
    let converter = RowConverter::new(all.columns().iter().map(|c| SortField::new(c.data_type().clone())).collect());
    converter.unwrap().convert_columns(all.columns()).unwrap().iter().map(|row| row.data().to_vec()).collect()
}

fn sorted(batches: &[RecordBatch]) -> Vec<Vec<u8>> {
    let mut rows = encoded(batches);
    rows.sort_unstable();
    rows
}

#[tokio::test]
async fn joins() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let (builtin, ours) = (builtin(), Algorithm::NAMED.map(|(name, algorithm)| (name, ours(algorithm))));
    let keys: [&[&str]; 9] =
        [&["dense"], &["sparse"], &["text"], &["long"], &["plain"], &["money"], &["float"], &["dense", "few"], &[]];
    // The rows of each side and the number of key values: empty, tiny, skewed, several blocks, and built in parallel.
    let sizes =
        [(0, 5, 3), (5, 0, 3), (1, 1, 1), (40, 60, 30), (300, 200, 2), (20_000, 40, 200), (70_000, 9000, 60_000)];
    let (mut rows_compared, mut spilled) = (0, 0);
    for seed in 0..140 {
        let mut random = StdRng::seed_from_u64(seed);
        let (join_type, (left_rows, right_rows, values)) = (JOIN_TYPES[seed as usize % 10], sizes[seed as usize % 7]);
        let is_large = left_rows * right_rows > 100_000;
        let on = *keys[..keys.len() - usize::from(is_large)].choose(&mut random).unwrap();
        let mut scan = |name, rows| {
            let table =
                LogicalPlanBuilder::scan(name, provider_as_source(random_table(&mut random, rows, values)), None);
            let payload = ["id", "v"].into_iter().chain(on.iter().copied());
            table.unwrap().project(payload.map(col)).unwrap()
        };
        let (left, right) = (scan("l", left_rows), scan("r", right_rows));
        let filter = (on.is_empty() || random.random_bool(0.5)).then(|| (col("l.v") + lit(20_i64)).lt(col("r.v")));
        let nulls = if random.random_bool(0.3) && !is_large {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
        let case = format!("seed {seed}: {join_type} on {on:?}, {filter:?}, {nulls:?}");
        let join = left.join_detailed(right.build().unwrap(), join_type, (on.to_vec(), on.to_vec()), filter, nulls);
        let join = join.unwrap().build().unwrap();

        let expected = sorted(&run(&cpu, &builtin, plan_as_written(&builtin, &join).await).await.unwrap());
        for (name, context) in ours.iter().filter(|(name, _)| *name != "nested_loop" || !is_large) {
            let actual = sorted(&run(&cpu, context, plan_as_written(context, &join).await).await.unwrap());
            assert!(actual == expected, "{name} gave {} rows, not {}; {case}", actual.len(), expected.len());
        }
        // The other two hold their rows in memory.
        let can_spill = |name| (name == "hash" && (!is_large || seed < 70)) || (name == "nested_loop" && !is_large);
        for (name, context) in ours.iter().filter(|(name, _)| can_spill(*name)) {
            let (plan, limit) =
                (plan_as_written(context, &join).await, *[1, 3000, 400_000].choose(&mut random).unwrap());
            let execution = Execution::new(&cpu, if is_large { 400_000 } else { limit });
            let actual = sorted(&execution.start(context, Arc::clone(&plan)).await.unwrap());
            assert!(
                actual == expected,
                "{name} gave {} rows in {limit} bytes, not {}; {case}",
                actual.len(),
                expected.len()
            );
            spilled += usize::from(spills(&plan) > 0);
        }
        rows_compared += expected.len();
    }
    assert!(rows_compared > 500_000 && spilled > 100, "{rows_compared} rows, {spilled} spilled");
}

/// Runs each query on tables `t` of the given rows and key values. `operator` must be in our plan.
async fn compare(sizes: &[(usize, i64)], operator: &str, queries: &[String]) {
    let cpu = CpuPool::start(THREADS).unwrap();
    for (seed, (rows, values)) in sizes.iter().enumerate() {
        let table = random_table(&mut StdRng::seed_from_u64(seed as u64), *rows, *values);
        let (builtin, ours) = (builtin(), ours(Algorithm::Hash));
        for context in [&builtin, &ours] {
            context.register_table("t", table.clone()).unwrap();
        }
        for sql in queries {
            let plan = plan_sql(&ours, sql).await;
            assert!(*rows == 0 || explain(&plan).contains(operator), "{sql}\n{}", explain(&plan));
            let actual = run(&cpu, &ours, plan).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
            let expected = run(&cpu, &builtin, plan_sql(&builtin, sql).await).await.unwrap();
            let rows_of = if sql.ends_with("/* in order */") { encoded } else { sorted };
            assert!(rows_of(&actual) == rows_of(&expected), "{sql}, on {rows} rows with {values} values");
        }
    }
}

#[tokio::test]
async fn aggregates() {
    let queries = [
        "SELECT dense, count(*), count(v), sum(money), min(text), count(float) FROM t GROUP BY 1",
        "SELECT text, few, avg(money), sum(v) FILTER (WHERE dense > 0), bool_or(v > 0) FROM t GROUP BY 1, 2",
        "SELECT DISTINCT float, plain FROM t",
        "SELECT v, array_agg(id ORDER BY id), first_value(text ORDER BY id), nth_value(id, 2 ORDER BY id) FROM t GROUP BY 1",
        "SELECT dense, median(money), count(DISTINCT v) FROM t GROUP BY 1",
        "SELECT few, v, grouping(few), count(*), max(long) FROM t GROUP BY CUBE (few, v)",
        "SELECT count(*), sum(v) FROM t GROUP BY GROUPING SETS ((), (few), ())",
        "SELECT count(DISTINCT text), sum(DISTINCT v) FILTER (WHERE few = 0), count(*), avg(money) FROM t",
        "SELECT count(DISTINCT dense), count(DISTINCT v) FROM t",
        "SELECT few + 1, count(DISTINCT few), count(DISTINCT plain), min(text), count(v) FROM t GROUP BY 1",
    ];
    compare(&[(0, 1), (1, 1), (500, 7), (30_000, 20_000)], "HashAggregateExec", &queries.map(str::to_owned)).await;
}

/// Enough groups to fill the first phase's table, give it up, and split the buckets again.
#[tokio::test]
async fn large_aggregates() {
    let check = |aggregate, rows, groups| {
        format!(
            "SELECT count(*), sum(k * a) FROM (SELECT value * 7919 % {groups} AS k, {aggregate} AS a \
             FROM generate_series(1, {rows}) GROUP BY 1)"
        )
    };
    let queries = [check("count(*)", 1_000_000, 900_001), check("median(value)", 1_200_000, 9001)];
    compare(&[(1, 1)], "HashAggregateExec", &queries).await;
}

#[tokio::test]
async fn aggregates_that_spill() {
    let (cpu, builtin, ours) = (CpuPool::start(THREADS).unwrap(), builtin(), ours(Algorithm::Hash));
    let table = random_table(&mut StdRng::seed_from_u64(0), 40_000, 30_000);
    for context in [&builtin, &ours] {
        context.register_table("t", table.clone()).unwrap();
    }
    for sql in [
        "SELECT long, count(*), max(text), avg(money) FROM t GROUP BY 1",
        "SELECT dense, few, sum(money), min(long) FROM t GROUP BY ROLLUP (dense, few)",
        "SELECT dense, array_sort(array_agg(long)) FROM t WHERE dense IS NOT NULL GROUP BY 1",
    ] {
        let plan = plan_sql(&ours, sql).await;
        let actual = Execution::new(&cpu, 2 << 20).start(&ours, Arc::clone(&plan)).await.unwrap();
        assert!(sorted(&actual) == sorted(&run(&cpu, &builtin, plan_sql(&builtin, sql).await).await.unwrap()), "{sql}");
        assert!(spills(&plan) > 0, "{sql}");
    }
}

/// Keys that rise, fall, spread out or grow long make the packed table change its form with groups in it.
#[tokio::test]
async fn aggregates_whose_keys_outgrow_their_range() {
    let keys = [
        "value / 3",
        "nullif(-value / 3, -9000)",
        "value / 5000, (value % 7 - value / 9000)::SMALLINT, value % 2 = 0",
        "value % 50 * (1 << (value / 1050))",
        "CASE WHEN value > 59000 THEN 9223372036854775807 WHEN value > 58000 THEN -9223372036854775807 - 1 ELSE value % 9 END",
        "arrow_cast(repeat('é', value / 12000) || chr(value % 3), 'Utf8View'), value % 5",
        "(value % 9)::DECIMAL(38, 2) * (1 << (value / 1050))::DECIMAL(19, 0), (value % 4)::INT::DATE",
        "arrow_cast(value % 77, 'Timestamp(Second, Some(\"+05:00\"))')",
    ];
    let query = |keys| format!("SELECT {keys}, sum(value) FROM generate_series(1, 60000) GROUP BY {keys}");
    compare(&[(1, 1)], "HashAggregateExec", &keys.map(query)).await;
}

#[tokio::test]
async fn arithmetic_on_decimals() {
    let list = "money * money, money - 0.125, 1 - money * v, money + v, money * NULL::DECIMAL(5, 1), \
                money * 900000000000000000.5 + money, -9223372036854775808 * money * money";
    let queries =
        [format!("SELECT id, {list} FROM t"), "SELECT few, sum(money * (1 - money)) FROM t GROUP BY 1".to_owned()];
    compare(&[(0, 1), (3000, 300)], "", &queries).await;
}

/// Groups large enough to be narrowed down, with few values and with many. These positions weigh exactly.
#[tokio::test]
async fn quantiles() {
    let percentiles = ["(0.25) WITHIN GROUP (ORDER BY id)", "(0.125) WITHIN GROUP (ORDER BY dense DESC)", "(v, 0.5)"];
    let list = format!(
        "median(money), median(few), median(float), median(id::REAL), percentile_cont{}",
        percentiles.join(", percentile_cont")
    );
    let queries = [format!("SELECT {list} FROM t"), format!("SELECT id % 2, {list} FROM t GROUP BY 1")];
    compare(&[(0, 1), (2, 5), (70_001, 2), (90_002, 50_000)], "HashAggregateExec", &queries).await;
}

#[tokio::test]
async fn windows() {
    let frames = [
        "PARTITION BY few",
        "PARTITION BY dense ORDER BY v",
        "ORDER BY v DESC NULLS LAST RANGE BETWEEN 3 PRECEDING AND 2 FOLLOWING",
        "ORDER BY few RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING",
        "PARTITION BY few ORDER BY v GROUPS BETWEEN 2 PRECEDING AND 1 PRECEDING",
        "PARTITION BY few ORDER BY id ROWS BETWEEN 5 FOLLOWING AND 9000 FOLLOWING",
    ];
    let aggregates = "count(*) OVER w, sum(money) OVER w, max(text) OVER w, count(*) FILTER (WHERE v > 0) OVER w";
    let mut queries = frames.map(|frame| format!("SELECT id, {aggregates} FROM t WINDOW w AS ({frame})")).to_vec();
    let by_peers = "percent_rank() OVER w, cume_dist() OVER w, rank() OVER w, dense_rank() OVER w";
    let by_rows = "ntile(7) OVER w, ntile(9999) OVER w, row_number() OVER w, lag(text, 2, 'x') OVER w, lead(v) OVER w, \
                   lag(v) IGNORE NULLS OVER w, lead(v, 2) IGNORE NULLS OVER w, last_value(v) OVER w, nth_value(v, 3) OVER w";
    let running = "sum(v) OVER w, sum(money) OVER w, min(money) OVER w, max(nullif(v, 49)) OVER w, row_number() OVER w";
    for partition in ["", "PARTITION BY dense"] {
        queries.push(format!(
            "SELECT id, rank() OVER w, dense_rank() OVER w FROM t WINDOW w AS ({partition} ORDER BY v, few)"
        ));
        queries.push(format!(
            "SELECT id, {running} FROM t WINDOW w AS ({partition} ORDER BY id ROWS UNBOUNDED PRECEDING)"
        ));
        queries.push(format!("SELECT id, {by_peers} FROM t WINDOW w AS ({partition} ORDER BY v)"));
        queries.push(format!("SELECT id, {by_rows} FROM t WINDOW w AS ({partition} ORDER BY id)"));
    }
    compare(&[(0, 1), (1, 1), (300, 20), (301, 20), (9000, 50), (9001, 50)], "WindowExec", &queries).await;
}

#[tokio::test]
async fn sorts() {
    let queries = [
        "SELECT * FROM t ORDER BY text DESC, float NULLS FIRST, id /* in order */",
        "SELECT id FROM t ORDER BY v, id DESC LIMIT 10001 OFFSET 3 /* in order */",
        "SELECT value FROM generate_series(1, 1700000) ORDER BY value * 7919 % 1700003 LIMIT 1700000 /* in order */",
    ];
    compare(&[(0, 1), (150_000, 1000)], "MergeSortExec", &queries.map(str::to_owned)[..2]).await;
    compare(&[(1, 1)], "MergeSortExec", &queries.map(str::to_owned)[2..]).await;
}

#[tokio::test]
async fn a_sort_that_spills_in_several_passes() {
    let (cpu, ours) = (CpuPool::start(THREADS).unwrap(), ours(Algorithm::Hash));
    ours.sql("SET datafusion.execution.target_partitions = 1").await.unwrap();
    let plan = plan_sql(&ours, "SELECT value * 7919 % 500009 AS n FROM generate_series(0, 500008) ORDER BY n").await;
    let batches = Execution::new(&cpu, 100_000).start(&ours, Arc::clone(&plan)).await.unwrap();
    let numbers = concat_batches(&plan.schema(), &batches).unwrap();
    assert_eq!(numbers.column(0).as_ref(), &Int64Array::from_iter_values(0..500_009) as &dyn Array);
    let spills = plan.metrics().unwrap().spill_count().unwrap();
    assert!(spills > 62, "{spills}");
}

#[tokio::test]
async fn sliced_expressions() {
    let expressions = [
        "text ~ '0[1-5]$', text !~* plain, regexp_like(long, '7.*7'), regexp_replace(long, '0+', plain)",
        "text LIKE '%1%2%', text NOT LIKE '0%0%1', text LIKE '-%%0%', plain::TEXT LIKE '1%1', text LIKE '%1_%2', long LIKE '%00%00'",
        "text LIKE '%' || plain, text NOT ILIKE plain, text || NULL",
        "levenshtein(text, plain), repeat(plain, v), lpad(text, v + 50, 'x'), concat(long, '-', text), md5(long)",
        "string_to_array(text, '0'), range(v), substr(long, 120), replace(long, '0', 'oo'), starts_with(text, '-')",
    ];
    compare(&[(0, 1), (3000, 30)], "", &expressions.map(|list| format!("SELECT id, {list} FROM t"))).await;
}
