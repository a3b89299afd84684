//! The window operator: adds the functions' columns to each batch of its sorted input.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::execution_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, InputOrderMode, PlanProperties};

use super::functions::{Function, FunctionKind};
use super::tape::{Tape, TapeCursor};
use crate::batch::BATCH_BYTES;
use crate::error::Result;
use crate::exec::new_batch;
use crate::exec::spill::Room;
use crate::runtime::BatchSource;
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
    /// `None` unless `plan` is a window operator that we can run.
    pub fn replacing(plan: &Plan) -> Option<Self> {
        let windows = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(bounded) if bounded.input_order_mode != InputOrderMode::Sorted => return None,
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
        let room = Room::new("window", &context, &self.metrics);
        let mut tape = Tape::new(self.input.execute(partition, context)?, self.windows[0].as_ref(), &room);
        let function = |window: &Arc<dyn WindowExpr>| Function::new(window.as_ref(), &mut tape, room.essential());
        let windower = Windower {
            functions: self.windows.iter().map(function).collect::<Result<_>>()?,
            unchecked: self.windows.clone(),
            schema: self.schema(),
            tape,
            current: TapeCursor::default(),
            next_row: 0,
        };
        Ok(windower.into_stream(self.schema(), BaselineMetrics::new(&self.metrics, partition)))
    }
}

struct Windower {
    schema: SchemaRef,
    tape: Tape,
    functions: Vec<Function>,
    /// A call's constants are checked at the first row.
    unchecked: Vec<Arc<dyn WindowExpr>>,
    /// The batch that is being given.
    current: TapeCursor,
    next_row: usize,
}

impl Windower {
    /// Returns whether there was one.
    async fn start_batch(&mut self) -> Result<bool> {
        if let Some(last) = self.next_row.checked_sub(1) {
            let needed = self.functions.iter().map(Function::needed_row).fold(self.next_row, usize::min);
            self.tape.forget(needed, last).await;
        }
        if self.next_row == self.tape.rows && !self.tape.read().await? {
            return Ok(false);
        }
        for window in self.unchecked.drain(..) {
            if let Some(FunctionKind::Standard(standard, _)) = FunctionKind::of(window.as_ref()) {
                standard.get_standard_func_expr().create_evaluator()?;
            }
        }
        self.current.seek(&mut self.tape, self.next_row).await?;
        for function in &mut self.functions {
            function.start(self.current.rows.clone(), &mut self.tape).await?;
        }
        Ok(true)
    }
}

impl BatchSource for Windower {
    /// Gives as many of the current batch's rows as their values have room for.
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.next_row == self.current.rows.end && !self.start_batch().await? {
            return Ok(None);
        }
        let (mut count, most_bytes) = (usize::MAX, BATCH_BYTES / self.functions.len());
        for function in &mut self.functions {
            count = count.min(function.prepare(most_bytes, &mut self.tape).await?);
        }
        let rows = self.next_row..self.next_row + count;
        self.next_row = rows.end;
        let passed = (0..self.schema.fields().len() - self.functions.len()).map(|it| self.current.slice(it, &rows));
        let values = self.functions.iter_mut().map(|function| function.take(count));
        new_batch(&self.schema, passed.chain(values).collect(), count).map(Some)
    }
}
