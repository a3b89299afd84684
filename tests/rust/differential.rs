//! Our operators and rewrites give DataFusion's answers, on seeded random tables.
//!
//! Each test also checks that our plan has the code under test, since two runs of DataFusion's would agree as well.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::catalog::MemTable;
use datafusion::common::NullEquality;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, col, lit, when};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use rand::prelude::*;

use super::operators::*;
use crate::sql::function_registry;
use alula_core::exec::aggregate::{HashAggregateExec, position_of};
use alula_core::exec::join::{Algorithm, JoinExec};
use alula_core::exec::{BucketSortExec, LeadersExec, SortExec, WindowExec, walk};
use alula_core::functions::Guard;
use alula_core::runtime::CpuPool;

type Plan = Arc<dyn ExecutionPlan>;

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

/// The plan's operators of one type.
fn operators<T: ExecutionPlan>(plan: &Plan) -> Vec<&T> {
    walk(plan, |_| true).filter_map(|(_, node)| node.downcast_ref::<T>()).collect()
}

fn has<T: ExecutionPlan>(plan: &Plan) -> bool {
    !operators::<T>(plan).is_empty()
}

/// Whether an operator of this type has spilled. A sort or a repartition beside it does not count.
fn has_spilled<T: ExecutionPlan>(plan: &Plan) -> bool {
    operators::<T>(plan).into_iter().filter_map(|operator| operator.metrics()?.spill_count()).any(|files| files > 0)
}

/// Every part of every expression in the plan.
fn expression_parts(plan: &Plan) -> Vec<PhysicalExprRef> {
    let mut pending = Vec::new();
    for (_, node) in walk(plan, |_| true) {
        let mut add = |root: &PhysicalExprRef| -> datafusion::error::Result<TreeNodeRecursion> {
            pending.push(Arc::clone(root));
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(&mut add).unwrap();
    }
    let mut parts = Vec::new();
    while let Some(part) = pending.pop() {
        pending.extend(part.children().into_iter().cloned());
        parts.push(part);
    }
    parts
}

fn calls(parts: &[PhysicalExprRef]) -> Vec<&ScalarFunctionExpr> {
    parts.iter().filter_map(|part| part.downcast_ref::<ScalarFunctionExpr>()).collect()
}

/// Checks that the plan's one join has the `wanted` algorithm, unless that cannot join `on` these keys. Returns the one
/// that it has.
fn checked_algorithm(plan: &Plan, wanted: Algorithm, on: &[&str]) -> Algorithm {
    use datafusion::common::JoinType::{LeftAnti, LeftMark, LeftSemi};
    let planned = operators::<JoinExec>(plan);
    let expected = match (wanted, on) {
        (Algorithm::NestedLoop, _) => wanted,
        // The filter compares the sides once, which is no help where that settles build rows.
        (_, []) if matches!(planned[0].condition().join_type, LeftSemi | LeftAnti | LeftMark) => Algorithm::NestedLoop,
        (_, []) => Algorithm::Range,
        (Algorithm::SortMerge, ["float"]) => Algorithm::Hash,
        _ => wanted,
    };
    let planned: Vec<_> = planned.into_iter().map(JoinExec::algorithm).collect();
    assert_eq!(planned, [expected], "{wanted:?} on {on:?}\n{}", explain(plan));
    expected
}

#[tokio::test]
async fn joins() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let builtin = builtin();
    let ours = Algorithm::NAMED.map(|(name, algorithm)| (name, algorithm, ours(algorithm)));
    let keys: [&[&str]; 9] =
        [&["dense"], &["sparse"], &["text"], &["long"], &["plain"], &["money"], &["float"], &["dense", "few"], &[]];
    // The rows of each side and the number of key values: empty, tiny, skewed, several blocks, and built in parallel.
    let sizes =
        [(0, 5, 3), (5, 0, 3), (1, 1, 1), (40, 60, 30), (300, 200, 2), (20_000, 40, 200), (70_000, 9000, 60_000)];
    let (mut rows_compared, mut spilled) = (0, 0);
    // How often each algorithm ran when it was asked for.
    let mut runs = HashMap::from(Algorithm::NAMED.map(|(name, _)| (name, 0_usize)));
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
        for (name, algorithm, context) in ours.iter().filter(|(name, ..)| *name != "nested_loop" || !is_large) {
            let plan = plan_as_written(context, &join).await;
            if checked_algorithm(&plan, *algorithm, on) == *algorithm {
                *runs.entry(*name).or_default() += 1;
            }
            let actual = sorted(&run(&cpu, context, plan).await.unwrap());
            assert!(actual == expected, "{name} gave {} rows, not {}; {case}", actual.len(), expected.len());
        }
        let can_spill = |name| (name == "hash" && (!is_large || seed < 70)) || (name == "nested_loop" && !is_large);
        for (name, algorithm, context) in ours.iter().filter(|(name, ..)| can_spill(*name)) {
            let (plan, limit) =
                (plan_as_written(context, &join).await, *[1, 3000, 400_000].choose(&mut random).unwrap());
            checked_algorithm(&plan, *algorithm, on);
            let execution = Execution::new(&cpu, if is_large { 400_000 } else { limit });
            let actual = sorted(&execution.start(context, Arc::clone(&plan)).await.unwrap());
            assert!(
                actual == expected,
                "{name} gave {} rows in {limit} bytes, not {}; {case}",
                actual.len(),
                expected.len()
            );
            spilled += usize::from(has_spilled::<JoinExec>(&plan));
        }
        rows_compared += expected.len();
    }
    assert!(rows_compared > 500_000 && spilled > 100, "{rows_compared} rows, {spilled} spilled");
    assert!(runs.values().all(|count| *count >= 90), "{runs:?}");
}

/// With one key for most rows, neither holds its rows within the limit.
#[tokio::test]
async fn sort_merge_and_symmetric_joins_spill() {
    let (cpu, builtin) = (CpuPool::start(THREADS).unwrap(), builtin());
    for (seed, join_type) in JOIN_TYPES.into_iter().enumerate() {
        let mut random = StdRng::seed_from_u64(seed as u64);
        let mut scan = |name, rows, hot_share: i64| {
            let table = LogicalPlanBuilder::scan(name, provider_as_source(random_table(&mut random, rows, 5000)), None);
            let key = when((col("id") % lit(1000_i64)).lt(lit(hot_share)), lit(7_i32)).otherwise(col("dense")).unwrap();
            table.unwrap().project([col("id"), col("v"), key.alias("k")]).unwrap().alias(name).unwrap()
        };
        let (left, right) = (scan("l", 50_000, 800), scan("r", 3000, 1).build().unwrap());
        let filter = (col("l.v") + lit(40_i64)).lt(col("r.v"));
        let join = left.join(right, join_type, (vec!["k"], vec!["k"]), Some(filter)).unwrap().build().unwrap();
        let expected = sorted(&run(&cpu, &builtin, plan_as_written(&builtin, &join).await).await.unwrap());
        for algorithm in [Algorithm::SortMerge, Algorithm::SymmetricHash] {
            let context = ours(algorithm);
            let plan = plan_as_written(&context, &join).await;
            checked_algorithm(&plan, algorithm, &["k"]);
            let actual = sorted(&Execution::new(&cpu, 500_000).start(&context, Arc::clone(&plan)).await.unwrap());
            assert!(actual == expected, "{algorithm:?} {join_type} gave {} rows, not {}", actual.len(), expected.len());
            assert!(has_spilled::<JoinExec>(&plan), "{}", explain(&plan));
        }
    }
}

/// Intervals of very different lengths on either side, bands, and bounds of several types, with and without a key.
#[tokio::test]
async fn range_joins() {
    let (cpu, builtin, ours) = (CpuPool::start(THREADS).unwrap(), builtin(), ours(Algorithm::Hash));
    let end_of = |side: &str| {
        let (v, few) = (col(format!("{side}.v")), col(format!("{side}.few")));
        col(format!("{side}.id")) + v.clone() * when(few.eq(lit(1_i64)), v).otherwise(lit(1_i64)).unwrap() / lit(8_i64)
    };
    let conditions = [
        col("r.id").gt_eq(col("l.id")).and(col("r.id").lt(end_of("l"))),
        col("l.id").gt(col("r.id")).and(col("l.id").lt_eq(end_of("r"))),
        col("l.id").lt(end_of("r")).and(end_of("l").gt(col("r.id"))),
        col("l.money").lt_eq(col("r.money")).and(col("l.float").gt(col("r.float"))),
        col("l.text").gt(col("r.text")).and(col("l.plain").lt(col("r.plain"))).and(col("l.v").not_eq(col("r.v"))),
        col("l.v").gt(col("r.v")).and(col("l.id").lt(col("r.id") * lit(2_i64))),
    ];
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let (join_type, condition) = (JOIN_TYPES[seed as usize / 6], &conditions[seed as usize % 6]);
        let (left_rows, right_rows) = if seed % 7 == 0 { (9000, 40) } else { (300, 200) };
        let mut scan =
            |name, rows| LogicalPlanBuilder::scan(name, provider_as_source(random_table(&mut random, rows, 50)), None);
        let (left, right) = (scan("l", left_rows).unwrap(), scan("r", right_rows).unwrap().build().unwrap());
        let keys = Vec::from_iter(random.random_bool(0.5).then_some("few"));
        let join = left.join(right, join_type, (keys.clone(), keys.clone()), Some(condition.clone())).unwrap();
        let columns = join.schema().columns().into_iter().filter(|it| ["id", "mark"].contains(&it.name()));
        let join = join.clone().project(columns.map(Expr::Column)).unwrap().build().unwrap();
        let expected = sorted(&run(&cpu, &builtin, plan_as_written(&builtin, &join).await).await.unwrap());
        for limit in [usize::MAX, 30_000] {
            let plan = plan_as_written(&ours, &join).await;
            let algorithm = if keys.is_empty() { Algorithm::Range } else { Algorithm::Hash };
            assert_eq!(operators::<JoinExec>(&plan)[0].algorithm(), algorithm);
            let actual = sorted(&Execution::new(&cpu, limit).start(&ours, plan).await.unwrap());
            assert!(actual == expected, "seed {seed}: {join_type} on {keys:?}, {condition}, in {limit} bytes");
        }
    }
}

/// Trying every pair would take hours.
#[tokio::test]
async fn a_range_join_tries_few_pairs() {
    let (cpu, ours) = (CpuPool::start(THREADS).unwrap(), ours(Algorithm::Hash));
    for key in ["", "a.value % 2 = b.value % 2 AND"] {
        let sql = format!(
            "SELECT count(*) FROM range(300000) a JOIN range(300000) b \
             ON {key} b.value >= a.value AND b.value < a.value + CASE a.value WHEN 0 THEN 300000 ELSE 2 END"
        );
        let count = run(&cpu, &ours, plan_sql(&ours, &sql).await).await.unwrap();
        let expected = if key.is_empty() { 300_000 + 2 * 299_999 - 1 } else { 150_000 + 299_999 };
        assert_eq!(count[0].column(0).as_ref(), &Int64Array::from(vec![expected]) as &dyn Array);
    }
}

/// Runs each query on tables `t` of the given rows and key values. Our plan of it must pass `takes_our_path`.
async fn compare(sizes: &[(usize, i64)], takes_our_path: impl Fn(&Plan) -> bool, queries: &[String]) {
    let cpu = CpuPool::start(THREADS).unwrap();
    for (seed, (rows, values)) in sizes.iter().enumerate() {
        let table = random_table(&mut StdRng::seed_from_u64(seed as u64), *rows, *values);
        let (builtin, ours) = (builtin(), ours(Algorithm::Hash));
        for context in [&builtin, &ours] {
            context.register_table("t", table.clone()).unwrap();
        }
        for sql in queries {
            let plan = plan_sql(&ours, sql).await;
            assert!(*rows == 0 || takes_our_path(&plan), "{sql}\n{}", explain(&plan));
            let actual = run(&cpu, &ours, plan).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
            let expected = run(&cpu, &builtin, plan_sql(&builtin, sql).await).await.unwrap();
            let rows_of = if sql.ends_with("/* in order */") { encoded } else { sorted };
            assert!(rows_of(&actual) == rows_of(&expected), "{sql}, on {rows} rows with {values} values");
        }
    }
}

/// Whether only our aggregate groups rows, and each `DISTINCT` in its calls has become a grouping.
fn groups_by_ours(plan: &Plan) -> bool {
    let ours = operators::<HashAggregateExec>(plan);
    let has_distinct = ours.iter().flat_map(|aggregate| aggregate.functions()).any(|(call, _)| call.is_distinct());
    let builtin_groups = operators::<AggregateExec>(plan).iter().any(|it| it.group_expr().num_group_exprs() > 0);
    !ours.is_empty() && !has_distinct && !builtin_groups
}

#[tokio::test]
async fn aggregates() {
    let queries = [
        "SELECT dense, count(*), count(v), sum(money), min(text), count(float) FROM t GROUP BY 1",
        "SELECT text, few, avg(money), sum(v) FILTER (WHERE dense > 0), bool_or(v > 0) FROM t GROUP BY 1, 2",
        "SELECT DISTINCT float, plain FROM t",
        "SELECT v, array_agg(id ORDER BY id), first_value(text ORDER BY id), nth_value(id, 2 ORDER BY id) FROM t GROUP BY 1",
        "SELECT dense, median(money), count(DISTINCT v) FROM t GROUP BY 1",
        "SELECT few, count(DISTINCT dense), avg(v), avg(dense) FILTER (WHERE v > 0) FROM t GROUP BY 1",
        "SELECT dense, string_agg(text, '/' ORDER BY long DESC, id) FILTER (WHERE v > 0) FROM t GROUP BY 1",
        "SELECT sparse, long, money, few = 0, float, count(*) FROM t GROUP BY 1, 2, 3, 4, 5",
        "SELECT few, v, grouping(few), count(*), max(long) FROM t GROUP BY CUBE (few, v)",
        "SELECT count(*), sum(v) FROM t GROUP BY GROUPING SETS ((), (few), ())",
        "SELECT count(DISTINCT text), sum(DISTINCT v) FILTER (WHERE few = 0), count(*), avg(money) FROM t",
        "SELECT count(DISTINCT dense), count(DISTINCT v) FROM t",
        "SELECT few + 1, count(DISTINCT few), count(DISTINCT plain), min(text), count(v) FROM t GROUP BY 1",
    ];
    compare(&[(0, 1), (1, 1), (500, 7), (30_000, 20_000)], groups_by_ours, &queries.map(str::to_owned)).await;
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
    compare(&[(1, 1)], groups_by_ours, &queries).await;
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
        assert!(has_spilled::<HashAggregateExec>(&plan), "{sql}\n{}", explain(&plan));
    }
}

/// Whether our aggregate's keys all have types that its table packs into one word, as long as their values fit.
fn has_packable_keys(plan: &Plan) -> bool {
    use DataType::*;
    let aggregates = operators::<HashAggregateExec>(plan);
    let mut keys = aggregates.iter().flat_map(|aggregate| aggregate.key_schema().fields().iter());
    keys.all(|key| {
        matches!(key.data_type(), Int16 | Int64 | Boolean | Date32 | Timestamp(..) | Decimal128(..) | Utf8View)
    })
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
    compare(&[(1, 1)], |plan| groups_by_ours(plan) && has_packable_keys(plan), &keys.map(query)).await;
}

/// Whether our kernels subtract and multiply decimals, and none of DataFusion's arithmetic is left.
fn computes_by_kernels(plan: &Plan) -> bool {
    let parts = expression_parts(plan);
    let calls = calls(&parts);
    let gives_decimals = |kernel: &str| {
        calls.iter().any(|call| call.name() == kernel && matches!(call.return_type(), DataType::Decimal128(..)))
    };
    gives_decimals("$subtract") && gives_decimals("$multiply") && !parts.iter().any(|part| part.is::<BinaryExpr>())
}

#[tokio::test]
async fn arithmetic_on_decimals() {
    let list = "money * money, money - 0.125, 1 - money * v, money + v, money * NULL::DECIMAL(5, 1), \
                money * 900000000000000000.5 + money, -9223372036854775808 * money * money";
    let queries =
        [format!("SELECT id, {list} FROM t"), "SELECT few, sum(money * (1 - money)) FROM t GROUP BY 1".to_owned()];
    compare(&[(0, 1), (3000, 300)], computes_by_kernels, &queries).await;
}

/// Whether every call is in our aggregate and has a position, which is what gives it our accumulator for quantiles.
fn merges_quantiles(plan: &Plan) -> bool {
    let aggregates = operators::<HashAggregateExec>(plan);
    let mut functions = aggregates.iter().flat_map(|aggregate| aggregate.functions());
    groups_by_ours(plan) && !has::<AggregateExec>(plan) && functions.all(|(call, _)| position_of(call).is_some())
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
    compare(&[(0, 1), (2, 5), (70_001, 2), (90_002, 50_000)], merges_quantiles, &queries).await;
}

fn has_only_our_windows(plan: &Plan) -> bool {
    has::<WindowExec>(plan) && !has::<BoundedWindowAggExec>(plan) && !has::<WindowAggExec>(plan)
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
        "PARTITION BY text ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING",
    ];
    let aggregates = "count(*) OVER w, sum(money) OVER w, max(text) OVER w, count(*) FILTER (WHERE v > 0) OVER w, \
                      avg(money) OVER w, avg(v) OVER w, min(dense) OVER w, max(money) OVER w, sum(v::DOUBLE / 4) OVER w";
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
    compare(&[(0, 1), (1, 1), (300, 20), (301, 20), (9000, 50), (9001, 50)], has_only_our_windows, &queries).await;
}

/// One partition far larger than the limit, with functions that look back, ahead, and at all of it.
#[tokio::test]
async fn windows_that_spill() {
    let (cpu, builtin, ours) = (CpuPool::start(THREADS).unwrap(), builtin(), ours(Algorithm::Hash));
    let table = random_table(&mut StdRng::seed_from_u64(1), 60_000, 30_000);
    for context in [&builtin, &ours] {
        context.register_table("t", table.clone()).unwrap();
    }
    for calls in [
        "sum(v) OVER (), max(text) OVER ()",
        "lag(long, 40000) OVER w, lead(text, 45000) OVER w",
        "ntile(10) OVER w, cume_dist() OVER w, first_value(long) OVER w",
        "last_value(text) OVER (w ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
        "count(v) OVER (w RANGE BETWEEN 50000 PRECEDING AND 49990 PRECEDING)",
    ] {
        let sql = format!("SELECT id, long, {calls} FROM t WINDOW w AS (ORDER BY id)");
        let plan = plan_sql(&ours, &sql).await;
        let actual = Execution::new(&cpu, 8 << 20).start(&ours, Arc::clone(&plan)).await.unwrap();
        // DataFusion lets no window extend another.
        let sql = sql.replace("(w ", "(ORDER BY id ");
        assert!(
            sorted(&actual) == sorted(&run(&cpu, &builtin, plan_sql(&builtin, &sql).await).await.unwrap()),
            "{sql}"
        );
        assert!(has_spilled::<WindowExec>(&plan), "{sql}\n{}", explain(&plan));
    }
}

#[tokio::test]
async fn the_first_rows_of_each_partition() {
    let windows = [
        "row_number() OVER (PARTITION BY dense ORDER BY v DESC, id)",
        "rank() OVER (PARTITION BY text, few ORDER BY float NULLS FIRST)",
        "rank() OVER (PARTITION BY few ORDER BY long DESC NULLS LAST, money)",
    ];
    let queries =
        windows.map(|call| format!("SELECT * FROM (SELECT id, {call} AS position FROM t) WHERE position <= 3"));
    let is_thinned_out = |plan: &Plan| has::<LeadersExec>(plan) && has::<BucketSortExec>(plan);
    compare(&[(20_000, 3), (20_001, 900), (20_002, 900)], is_thinned_out, &queries).await;
}

/// What is sorted by a window's keys above it must not get the partitions in the order of their buckets.
#[tokio::test]
async fn a_window_whose_order_is_used() {
    let rows = "SELECT dense, id, sum(v) OVER (PARTITION BY dense ORDER BY id) AS total FROM t";
    let queries = ["ORDER BY dense, id", "ORDER BY dense, id LIMIT 50", "ORDER BY dense, total, id LIMIT 50"];
    compare(&[(20_000, 900)], has::<WindowExec>, &queries.map(|tail| format!("{rows} {tail} /* in order */"))).await;
}

#[tokio::test]
async fn sorts_by_keys_of_every_kind() {
    let keys = [
        "dense",
        "sparse",
        "text",
        "long",
        "plain",
        "money",
        "float",
        "few > 0",
        "v::SMALLINT",
        "dense::DATE",
        "(v::DOUBLE / 4)::REAL",
        "substr(long, 96)",
        "repeat('a', v % 3) || repeat(chr(0), few + 1)",
        "money * 100000000000000000",
        "arrow_cast(abs(sparse) * 100, 'UInt64') * arrow_cast(2, 'UInt64')",
        "arrow_cast(money, 'Decimal256(40, 2)')",
    ];
    let mut random = StdRng::seed_from_u64(0);
    let query = |first: &str| {
        let mut order = String::new();
        for key in [first, keys.choose(&mut random).unwrap()] {
            let direction = ["ASC", "DESC"].choose(&mut random).unwrap();
            order += &format!("{key} {direction} NULLS {}, ", ["FIRST", "LAST"].choose(&mut random).unwrap());
        }
        format!("SELECT id FROM t ORDER BY {order} id /* in order */")
    };
    compare(&[(300, 50), (20_000, 2), (20_001, 400), (20_002, 400)], has::<SortExec>, &keys.map(query)).await;
}

/// We compute these without the library's kernel, and must agree with it.
#[tokio::test]
async fn quick_casts_and_string_functions() {
    let time = "arrow_cast(sparse / 999, 'Timestamp(Microsecond, None)')";
    let text =
        "arrow_cast(repeat('é', v % 20) || CASE few WHEN 0 THEN '\u{212a}ΣK' ELSE 'k\u{17f}' END || text, 'Utf8View')";
    let queries = [
        format!(
            "SELECT id, t::DATE, t + INTERVAL '36 hours', t - INTERVAL '3 days' FROM (SELECT id, {time} AS t FROM t)"
        ),
        "SELECT id, dense::BIGINT a, v::TINYINT b, dense::DECIMAL(20, 0) c, TRY_CAST(dense AS TINYINT) d, TRY_CAST(dense AS SMALLINT UNSIGNED) e FROM t"
            .into(),
        "SELECT sum(dense), avg(v::SMALLINT), sum(sparse / 1000) FROM t".into(),
        // One row's end and the next one's start make a match that is in neither.
        "SELECT id, text LIKE '%1-%', text LIKE '%10%', long NOT LIKE '%200%', plain::TEXT FROM t".into(),
        format!(
            "SELECT id, length(s), s ILIKE '%KS%', s NOT ILIKE 'k%0%', md5(s), s LIKE '%ék%', s NOT LIKE '%00%' FROM (SELECT id, {text} AS s FROM t)"
        ),
    ];
    compare(&[(3000, 700), (3001, 700), (20_000, 3)], |_| true, &queries).await;
}

#[tokio::test]
async fn sorts() {
    let queries = [
        "SELECT * FROM t ORDER BY text DESC, float NULLS FIRST, id /* in order */",
        "SELECT id FROM t ORDER BY v, id DESC LIMIT 10001 OFFSET 3 /* in order */",
        "SELECT value FROM generate_series(1, 1700000) ORDER BY value * 7919 % 1700003 LIMIT 1700000 /* in order */",
    ];
    compare(&[(0, 1), (150_000, 1000)], has::<SortExec>, &queries.map(str::to_owned)[..2]).await;
    compare(&[(1, 1)], has::<SortExec>, &queries.map(str::to_owned)[2..]).await;
}

#[tokio::test]
async fn a_sort_that_spills_in_several_passes() {
    let (cpu, ours) = (CpuPool::start(THREADS).unwrap(), ours(Algorithm::Hash));
    ours.sql("SET datafusion.execution.target_partitions = 1").await.unwrap();
    let plan = plan_sql(&ours, "SELECT value * 7919 % 500009 AS n FROM generate_series(0, 500008) ORDER BY n").await;
    assert!(plan.is::<SortExec>(), "{}", explain(&plan));
    let batches = Execution::new(&cpu, 100_000).start(&ours, Arc::clone(&plan)).await.unwrap();
    let numbers = concat_batches(&plan.schema(), &batches).unwrap();
    assert_eq!(numbers.column(0).as_ref(), &Int64Array::from_iter_values(0..500_009) as &dyn Array);
    let spills = plan.metrics().unwrap().spill_count().unwrap();
    assert!(spills > 62, "{spills}");
}

/// The names of the functions and operators that the plan calls a slice at a time, sorted, once for each call.
fn sliced_calls(plan: &Plan) -> String {
    let functions = function_registry();
    let is_sliced = |call: &ScalarFunctionExpr| {
        let guards = [Guard::OfOperator, Guard::OfFunction];
        guards.into_iter().filter_map(|guard| guard.make(call.name(), &functions)).any(|made| *made == *call.fun())
    };
    let parts = expression_parts(plan);
    let mut names: Vec<_> = calls(&parts).into_iter().filter(|call| is_sliced(call)).map(|call| call.name()).collect();
    names.sort_unstable();
    names.join(" ")
}

/// Each list comes with its sliced calls. `starts_with` becomes a plain `LIKE`.
#[tokio::test]
async fn sliced_expressions() {
    let cases = [
        (
            "text ~ '0[1-5]$', text !~* plain, regexp_like(long, '7.*7'), regexp_replace(long, '0+', plain)",
            "regexp_fails_ignoring_case regexp_like regexp_matches regexp_replace",
        ),
        (
            "text LIKE '%1%2%', text NOT LIKE '0%0%1', text LIKE '-%%0%', plain::TEXT LIKE '1%1', text LIKE '%1_%2', long LIKE '%00%00'",
            "like like like like like not_like",
        ),
        ("text LIKE '%' || plain, text NOT ILIKE plain, text || NULL", "concatenate concatenate like not_ilike"),
        (
            "levenshtein(text, plain), repeat(plain, v), lpad(text, v + 50, 'x'), concat(long, '-', text), md5(long)",
            "concat levenshtein lpad md5 repeat",
        ),
        (
            "string_to_array(text, '0'), range(v), substr(long, 120), replace(long, '0', 'oo'), starts_with(text, '-')",
            "range replace string_to_array substr",
        ),
    ];
    for (list, sliced) in cases {
        let query = format!("SELECT id, {list} FROM t");
        compare(&[(0, 1), (3000, 30)], |plan| sliced_calls(plan) == sliced, &[query]).await;
    }
}
