//! After a stop, the work that is still done is bounded. Work is counted in rows, never timed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use arrow::datatypes::DataType;
use datafusion::common::{JoinType, exec_err};
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlanBuilder, Volatility, col, create_udf, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;

use super::operators::*;
use alula_core::error::ErrorKind;
use alula_core::exec::join::Algorithm;
use alula_core::runtime::CpuPool;

const ENDLESS: i64 = 1_000_000_000_000;
const STOP_AFTER_ROWS: usize = 50_000;
/// Each thread may finish the batch that it is in.
const MOST_ROWS_AFTER_STOP: usize = THREADS * 8192;

/// An execution that stops itself from within: `tick(x)` returns `x`, and counts the rows that it has seen.
struct Trial {
    context: SessionContext,
    execution: Execution,
    rows_after_stop: Arc<AtomicUsize>,
}

impl Trial {
    fn new(cpu: &CpuPool, context: SessionContext, memory_limit: usize, stop_after_rows: usize) -> Self {
        let (execution, rows, rows_after_stop) =
            (Execution::new(cpu, memory_limit), AtomicUsize::new(0), Arc::default());
        let (scope, late): (_, Arc<AtomicUsize>) = (Arc::clone(&execution.scope), Arc::clone(&rows_after_stop));
        let tick = move |arguments: &[ColumnarValue]| {
            let count = arguments[0].to_array(1)?.len();
            if scope.stop_reason().is_some() && late.fetch_add(count, SeqCst) > 10 * MOST_ROWS_AFTER_STOP {
                return exec_err!("this would have run on for ever");
            }
            if rows.fetch_add(count, SeqCst) + count >= stop_after_rows {
                scope.stop(ErrorKind::Cancelled.because("enough"));
            }
            Ok(arguments[0].clone())
        };
        context.register_udf(create_udf(
            "tick",
            vec![DataType::Int64],
            DataType::Int64,
            Volatility::Volatile,
            Arc::new(tick),
        ));
        Self { context, execution, rows_after_stop }
    }

    /// Joins sides of which half the rows share each of two keys. The filter rejects every pair.
    async fn join(&self, join_type: JoinType, has_key: bool, left: &str, left_rows: i64) -> Arc<dyn ExecutionPlan> {
        let side = async |name: &str, value: &str, rows| {
            let sql = format!("SELECT value % 2 AS k, {value} AS v FROM generate_series(1, {rows})");
            LogicalPlanBuilder::from(self.context.sql(&sql).await.unwrap().into_unoptimized_plan()).alias(name).unwrap()
        };
        let tick = self.context.state().scalar_functions()["tick"].clone();
        let rejects: Expr = tick.call(vec![col("l.v") + col("r.v")]).lt(lit(0_i64));
        let keys = Vec::from_iter(has_key.then_some("k"));
        let right = side("r", "value", 20_000).await.build().unwrap();
        let join = side("l", left, left_rows).await.join(right, join_type, (keys.clone(), keys), Some(rejects));
        plan_as_written(&self.context, &join.unwrap().build().unwrap()).await
    }

    /// Returns the rows that were counted after the stop.
    async fn run(&self, plan: Arc<dyn ExecutionPlan>) -> usize {
        self.run_counting_spills(plan).await.0
    }

    /// Also returns how often the plan has spilled.
    async fn run_counting_spills(&self, plan: Arc<dyn ExecutionPlan>) -> (usize, usize) {
        let mut task = self.execution.start(&self.context, Arc::clone(&plan));
        tokio::select! {
            biased;
            () = self.execution.scope.token().cancelled() => {}
            outcome = &mut task => assert!(outcome.is_err() && self.execution.scope.stop_reason().is_some(), "{outcome:?}"),
        }
        self.execution.scope.idle().await;
        let spill_count = spills(&plan);
        // A plan keeps the rows that wait for a partition that has not started.
        drop(plan);
        self.execution.assert_released().await;
        (self.rows_after_stop.load(SeqCst), spill_count)
    }
}

#[tokio::test]
async fn every_join_stops_while_building_and_while_probing() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let operators = ["HashJoinExec", "SortMergeJoinExec", "SymmetricHashJoinExec", "NestedLoopJoinExec"];
    let with_keys = Algorithm::NAMED.into_iter().zip(operators).map(|((_, algorithm), name)| (algorithm, true, name));
    for (algorithm, has_key, operator) in with_keys.chain([(Algorithm::Hash, false, "NestedLoopJoinExec")]) {
        for join_type in JOIN_TYPES {
            for (left, left_rows) in [("tick(value)", ENDLESS), ("value", 20_000)] {
                let trial = Trial::new(&cpu, ours(algorithm), usize::MAX, STOP_AFTER_ROWS);
                let plan = trial.join(join_type, has_key, left, left_rows).await;
                let case = explain(&plan);
                assert!(case.contains(operator), "{case}");
                let late = trial.run(plan).await;
                assert!(late <= MOST_ROWS_AFTER_STOP, "{late} rows after the stop of\n{case}");
            }
        }
    }
}

/// The same trial fails for a join that has no checkpoints, which shows that it can.
#[tokio::test]
async fn a_join_without_checkpoints_runs_on() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let trial = Trial::new(&cpu, builtin(), usize::MAX, STOP_AFTER_ROWS);
    let plan = trial.join(JoinType::Inner, true, "value", 20_000).await;
    assert!(trial.run(plan).await > MOST_ROWS_AFTER_STOP);
}

#[tokio::test]
async fn every_other_operator_stops() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let (endless, counted) = (format!("generate_series(1, {ENDLESS})"), "generate_series(1, 600000)");
    // An aggregate above takes all the rows without giving any, and makes `tick` count what comes out.
    let output_of = |query: String| format!("SELECT max(tick(n)) FROM ({query})");
    let queries = [
        format!("SELECT sum(tick(a.value + b.value)) FROM {counted} a, {counted} b"),
        format!("SELECT count(*) FROM {endless} WHERE tick(value) < 0"),
        format!("SELECT tick(value) % 1000003 AS k, count(*) FROM {endless} GROUP BY k"),
        format!("SELECT count(DISTINCT tick(value)), count(DISTINCT value % 7) FROM {endless}"),
        format!("SELECT tick(value) AS n FROM {endless} ORDER BY n DESC"),
        format!("SELECT count(*) FROM {counted} a WHERE value NOT IN (SELECT nullif(tick(value), 5) FROM {endless})"),
        output_of(format!("SELECT DISTINCT value * 7 AS n FROM {counted}")),
        output_of(format!("SELECT value AS n FROM {counted} ORDER BY value * 7919 % 600011 LIMIT 599999")),
        output_of(format!("SELECT sum(value) OVER () + value AS n FROM {counted}")),
        output_of(format!("SELECT count(*) OVER (ORDER BY value % 2) AS n FROM {counted}")),
        output_of(format!("SELECT unnest(range(value % 2 + 100)) AS n FROM {endless}")),
        "WITH RECURSIVE r(n) AS (SELECT * FROM range(999) UNION ALL SELECT tick(n) FROM r) SELECT max(n) FROM r".into(),
    ];
    for sql in queries {
        let trial = Trial::new(&cpu, ours(Algorithm::Hash), usize::MAX, STOP_AFTER_ROWS);
        let late = trial.run(plan_sql(&trial.context, &sql).await).await;
        assert!(late <= MOST_ROWS_AFTER_STOP, "{late} rows after the stop of {sql}");
    }
}

#[tokio::test]
async fn a_sort_stops_while_spilling_and_while_merging() {
    let cpu = CpuPool::start(THREADS).unwrap();
    for sql in [
        format!("SELECT tick(value) AS n FROM generate_series(1, {ENDLESS}) ORDER BY n DESC"),
        "SELECT max(tick(value)) FROM (SELECT * FROM range(300000) ORDER BY value * 7919 % 600011 LIMIT 299999)".into(),
    ] {
        let trial = Trial::new(&cpu, ours(Algorithm::Hash), 100_000, 2 * STOP_AFTER_ROWS);
        assert!(trial.run(plan_sql(&trial.context, &sql).await).await <= MOST_ROWS_AFTER_STOP);
    }
}

#[tokio::test]
async fn joins_and_aggregates_stop_while_spilling_and_afterwards() {
    let cpu = CpuPool::start(THREADS).unwrap();
    for (has_key, left, left_rows) in
        [(true, "tick(value)", ENDLESS), (true, "value", 20_000), (false, "value", 20_000)]
    {
        let trial = Trial::new(&cpu, ours(Algorithm::Hash), 100_000, STOP_AFTER_ROWS);
        let plan = trial.join(JoinType::Full, has_key, left, left_rows).await;
        let (late_rows, spill_count) = trial.run_counting_spills(plan).await;
        assert!(late_rows <= MOST_ROWS_AFTER_STOP && spill_count > 0, "{late_rows} rows, {spill_count} spills");
    }
    for sql in [
        format!("SELECT DISTINCT tick(value) FROM generate_series(1, {ENDLESS})"),
        "SELECT max(tick(n)) FROM (SELECT DISTINCT value * 7 AS n FROM range(300000))".into(),
    ] {
        let trial = Trial::new(&cpu, ours(Algorithm::Hash), 500_000, 2 * STOP_AFTER_ROWS);
        let plan = plan_sql(&trial.context, &sql).await;
        let (late_rows, spill_count) = trial.run_counting_spills(plan).await;
        assert!(late_rows <= MOST_ROWS_AFTER_STOP && spill_count > 0, "{late_rows} rows, {spill_count} spills");
    }
}

/// `slow` is counted by the row and takes text, so it is wrapped as `levenshtein` is.
#[tokio::test]
async fn a_costly_function_stops_within_its_batch() {
    let cpu = CpuPool::start(THREADS).unwrap();
    let (context, execution) = (ours(Algorithm::Hash), Execution::new(&cpu, usize::MAX));
    let (scope, rows) = (Arc::clone(&execution.scope), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&rows);
    let slow = move |arguments: &[ColumnarValue]| {
        counted.fetch_add(arguments[0].to_array(1)?.len(), SeqCst);
        scope.stop(ErrorKind::Cancelled.because("enough"));
        Ok(arguments[0].clone())
    };
    context.register_udf(create_udf(
        "slow",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        Arc::new(slow),
    ));
    let _task =
        execution.start(&context, plan_sql(&context, "SELECT slow(lpad('', value % 2 + 999)) FROM range(8192)").await);
    execution.scope.token().cancelled().await;
    execution.assert_released().await;
    assert!((1..100).contains(&rows.load(SeqCst)), "{rows:?}");
}
