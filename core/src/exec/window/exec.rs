//! The window operator: gathers one partition of its sorted input at a time, and adds the functions' columns.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties};
use futures::TryStreamExt;

use super::functions::{Function, FunctionKind, WindowPartition};
use super::picks::Pick;
use super::running::{Changes, Runner, Running};
use crate::batch::{BATCH_BYTES, Coalescer, array_bytes, batch_bytes, compact, concat};
use crate::error::Result;
use crate::exec::{evaluate, new_batch};
use crate::runtime::{BatchSource, checkpoint};
use crate::tree::Plan;

/// Takes the place of DataFusion's window operators once the plan is final.
#[derive(Clone, Debug)]
pub struct WindowExec {
    input: Plan,
    windows: Vec<Arc<dyn WindowExpr>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowExec {
    /// `None` unless `plan` is a window operator that we can run quicker, or that may work long on one batch.
    pub fn replacing(plan: &Plan) -> Option<Self> {
        let windows = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(bounded) if bounded.input_order_mode != InputOrderMode::Sorted => return None,
            Some(bounded) if running(bounded.window_expr()).is_some() => bounded.window_expr(),
            Some(bounded) if bounded.window_expr().iter().all(|window| streams_briskly(window.as_ref())) => {
                return None;
            }
            Some(bounded) => bounded.window_expr(),
            None => plan.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        windows.iter().all(|window| FunctionKind::is_drivable(window.as_ref())).then(|| Self {
            input: Arc::clone(plan.children()[0]),
            windows: windows.to_vec(),
            properties: Arc::clone(plan.properties()),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn windows(&self) -> &[Arc<dyn WindowExpr>] {
        &self.windows
    }
}

fn running(windows: &[Arc<dyn WindowExpr>]) -> Option<Vec<Running>> {
    windows.iter().map(|window| Running::of(window.as_ref())).collect()
}

/// Whether a row's value takes constant time and few rows around it. DataFusion then need not hold the partition.
fn streams_briskly(window: &dyn WindowExpr) -> bool {
    const NEAR_ROWS: u64 = 8192;
    let frame = window.get_window_frame();
    let is_near = |bound: &WindowFrameBound| match bound {
        WindowFrameBound::Preceding(rows) | WindowFrameBound::Following(rows) => {
            rows.is_null() || u64::try_from(rows.clone()).is_ok_and(|rows| rows <= NEAR_ROWS)
        }
        WindowFrameBound::CurrentRow => true,
    };
    let has_near_rows =
        frame.units == WindowFrameUnits::Rows && is_near(&frame.start_bound) && is_near(&frame.end_bound);
    match Pick::of(window) {
        // It goes through the values that lie between for each row, and ahead also through the NULLs.
        Some(pick) if pick.ignores_nulls => return !pick.uses_frame && (-64..0).contains(&pick.count),
        Some(pick) if !pick.uses_frame => return pick.count.unsigned_abs() <= NEAR_ROWS,
        _ => {}
    }
    match FunctionKind::of(window) {
        Some(FunctionKind::Standard(_, "row_number" | "rank" | "dense_rank")) | None => true,
        Some(FunctionKind::Standard(..)) => has_near_rows,
        Some(FunctionKind::Aggregate(aggregate)) => {
            has_near_rows
                && !aggregate.is_distinct()
                && matches!(aggregate.fun().name(), "count" | "sum" | "avg" | "min" | "max")
        }
    }
}

impl DisplayAs for WindowExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.windows.iter().map(|window| window.name()).collect();
        write!(f, "WindowExec: functions=[{}]", names.join(", "))
    }
}

impl ExecutionPlan for WindowExec {
    fn name(&self) -> &str {
        "WindowExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> datafusion::error::Result<Plan> {
        Ok(Arc::new(Self { input: children.swap_remove(0), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> datafusion::error::Result<TreeNodeRecursion>,
    ) -> datafusion::error::Result<TreeNodeRecursion> {
        let parts = self.windows.iter().map(|window| window.all_expressions());
        apply_expression_roots(
            parts.flat_map(|part| [part.args, part.partition_by_exprs, part.order_by_exprs].concat()),
            f,
        )
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let partitions = Changes::of(self.windows[0].partition_by().to_vec());
        if let Some(functions) = running(&self.windows) {
            let runner =
                Runner { input: self.input.execute(partition, context)?, schema: self.schema(), partitions, functions };
            return Ok(runner.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)));
        }
        let memory = MemoryConsumer::new("window").register(context.memory_pool());
        let windower = Windower {
            picks: self.windows.iter().map(|window| Pick::of(window.as_ref()).filter(|it| it.ignores_nulls)).collect(),
            windows: self.windows.clone(),
            schema: self.schema(),
            pieces: VecDeque::new(),
            partitions,
            functions: Vec::new(),
            position: 0,
            output: Coalescer::new(self.schema(), context.session_config().batch_size()),
            partition_memory: memory.new_empty(),
            memory,
            input: Some(self.input.execute(partition, context)?),
        };
        Ok(windower.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}

/// Some rows of one partition.
struct Piece {
    rows: RecordBatch,
    starts_partition: bool,
    /// The bytes reserved for its batch, which the batch's last piece gives back.
    reserved: usize,
}

struct Windower {
    windows: Vec<Arc<dyn WindowExpr>>,
    /// For each window that skips NULLs.
    picks: Vec<Option<Pick>>,
    schema: SchemaRef,
    /// `None` once it has ended.
    input: Option<SendableRecordBatchStream>,
    pieces: VecDeque<Piece>,
    partitions: Changes,
    /// Set up for the partition of the first piece, which is this far into it.
    functions: Vec<Function>,
    position: usize,
    output: Coalescer,
    /// For the pieces.
    memory: MemoryReservation,
    /// For the functions' arguments and states.
    partition_memory: MemoryReservation,
}

impl Windower {
    /// Adds a batch's pieces, and returns whether the input had one.
    async fn read(&mut self) -> Result<bool> {
        let Some(input) = &mut self.input else {
            return Ok(false);
        };
        let Some(batch) = input.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).try_next().await? else {
            self.input = None;
            return Ok(false);
        };
        let batch = compact(&batch)?;
        let reserved = batch_bytes(&batch);
        self.memory.try_grow(reserved)?;
        let starts = self.partitions.within(&batch)?;
        let mut range = 0..0;
        for rows in starts.chunk_by(|_, starts| !starts) {
            range = range.end..range.end + rows.len();
            checkpoint::pass().await;
            self.pieces.push_back(Piece {
                rows: batch.slice(range.start, range.len()),
                starts_partition: rows[0],
                reserved: if range.end == batch.num_rows() { reserved } else { 0 },
            });
        }
        Ok(true)
    }

    /// Reads on to the end of the partition that the first piece starts, and sets up its functions.
    async fn start_partition(&mut self) -> Result<()> {
        let mut count = 1;
        while (count < self.pieces.len() || self.read().await?) && !self.pieces[count].starts_partition {
            count += 1;
        }
        let rows = self.pieces.range(..count).map(|piece| piece.rows.num_rows()).sum();
        let finished = std::mem::take(&mut self.functions);
        if self.position > LARGE_PARTITION_ROWS {
            checkpoint::discard(finished);
        }
        self.partition_memory.free();
        let memory = &self.partition_memory;
        for (window, pick) in self.windows.iter().zip(&self.picks) {
            let (mut arguments, mut order) = (Vec::new(), Vec::new());
            for expr in window.expressions() {
                arguments.push(whole_column(&expr, self.pieces.range(..count), rows, memory).await?);
            }
            for key in window.order_by() {
                order.push(whole_column(&key.expr, self.pieces.range(..count), rows, memory).await?);
            }
            let partition = WindowPartition { arguments, order, rows };
            self.functions.push(Function::new(window.as_ref(), pick.as_ref(), partition, memory).await?);
        }
        self.position = 0;
        Ok(())
    }

    /// Gives as many of the piece's rows as their values have room for, and puts the others back.
    async fn emit(&mut self, Piece { mut rows, reserved, .. }: Piece) -> Result<()> {
        let (all, most_bytes) = (rows.num_rows(), BATCH_BYTES / self.functions.len());
        let mut count = all;
        for function in &mut self.functions {
            count = function.prepare(self.position..self.position + count, most_bytes).await?;
        }
        if count < all {
            self.pieces.push_front(Piece { rows: rows.slice(count, all - count), starts_partition: false, reserved });
            rows = rows.slice(0, count);
        } else {
            self.memory.shrink(reserved);
        }
        let values = self.functions.iter_mut().map(|function| function.take(count));
        let columns = rows.columns().iter().cloned().chain(values).collect();
        self.position += count;
        self.output.push(new_batch(&self.schema, columns, count)?)
    }
}

/// Copying or freeing the columns of a larger partition takes more than a time slice.
const LARGE_PARTITION_ROWS: usize = 64 << 10;

async fn whole_column(
    expr: &PhysicalExprRef,
    pieces: impl Iterator<Item = &Piece> + Send,
    rows: usize,
    memory: &MemoryReservation,
) -> Result<ArrayRef> {
    let mut parts = Vec::new();
    for piece in pieces {
        checkpoint::pass().await;
        let part = evaluate([expr], &piece.rows)?.swap_remove(0);
        // A column's values are only copied into the whole.
        memory.try_grow(array_bytes(&part) * if expr.is::<Column>() { 1 } else { 2 })?;
        parts.push(part);
    }
    if rows > LARGE_PARTITION_ROWS { checkpoint::off_pool(|| concat(&parts)) } else { concat(&parts) }
}

impl BatchSource for Windower {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.output.pop() {
                return Ok(Some(batch));
            }
            checkpoint::pass().await;
            if self.pieces.is_empty() && !self.read().await? {
                self.output.finish()?;
                return Ok(self.output.pop());
            }
            if self.pieces[0].starts_partition {
                self.start_partition().await?;
            }
            if let Some(piece) = self.pieces.pop_front() {
                self.emit(piece).await?;
            }
        }
    }
}
