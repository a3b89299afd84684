//! The scan operator. Each partition takes its next row group from one queue, so none idles while work remains.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::utils::conjunction_opt;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType, apply_expression_roots};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricValue, MetricsSet, Time,
};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

use super::decode::Decoder;
use super::estimate::estimate;
use super::feed::{Counters, Request};
use super::prune::Pruner;
use super::queue::{RowGroupQueue, Work};
use super::summary::{self, Part};
use super::survey::Survey;
use crate::lake::Traffic;
use crate::runtime::{BatchSource, PerExecution, checkpoint};

/// What a scan reads and delivers.
#[derive(Debug)]
pub(super) struct Output {
    pub schema: SchemaRef,
    /// The table's columns that are read, and their schema.
    pub columns: Vec<usize>,
    pub wanted: SchemaRef,
    /// Present where the scan delivers a summary of those columns, and not their rows.
    pub parts: Option<Vec<Part>>,
}

#[derive(Clone, Debug)]
pub struct ScanExec {
    survey: Arc<Survey>,
    output: Arc<Output>,
    /// Used only to prune; the operators that handed them down still apply them to rows.
    filters: Vec<PhysicalExprRef>,
    /// The scan may stop once it has delivered this many rows in all.
    limit: Option<usize>,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    queue: PerExecution<RowGroupQueue>,
}

impl ScanExec {
    pub(super) fn new(survey: Arc<Survey>, output: Output, limit: Option<usize>, partitions: usize) -> Self {
        let schema = Arc::clone(&output.schema);
        let mut statistics = match output.parts {
            None => estimate(&survey, &output.columns, &output.wanted),
            Some(_) => {
                let files = survey.sample.len() as f64 * survey.scale;
                Statistics::new_unknown(&schema).with_num_rows(Precision::Inexact(2 * files as usize))
            }
        };
        if limit.is_some() {
            statistics = statistics.to_inexact();
        }
        let metrics = ExecutionPlanMetricsSet::new();
        let Traffic { lists, gets, retries, bytes, .. } = &*survey.traffic;
        for (name, count) in
            [("list_requests", lists), ("get_requests", gets), ("retries", retries), ("bytes_fetched", bytes)]
        {
            MetricBuilder::new(&metrics).build(MetricValue::Count { name: name.into(), count: count.clone() });
        }
        let partitioning = Partitioning::UnknownPartitioning(partitions);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative);
        Self {
            survey,
            output: Arc::new(output),
            filters: Vec::new(),
            limit,
            statistics: Arc::new(statistics),
            properties: Arc::new(properties),
            metrics,
            queue: PerExecution::default(),
        }
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> =
            self.properties.eq_properties.schema().fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "ScanExec: table={}, columns=[{}]", self.survey.table.name, columns.join(", "))?;
        if self.output.parts.is_some() {
            f.write_str(", from footers")?;
        }
        if let Some(filter) = conjunction_opt(self.filters.iter().cloned()) {
            write!(f, ", prune={filter}")?;
        }
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    /// Also what `reset_state` calls, so it must give a copy with a queue of its own.
    fn with_new_children(self: Arc<Self>, _children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::clone(&self)))
    }

    /// Operators fill a dynamic filter only if they find it here.
    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.filters, f)
    }

    fn handle_child_pushdown_result(
        &self,
        _phase: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut scan = self.clone();
        // A filter from above a limit must see the rows that the limit lets through, pruned or not.
        for offer in offered.parent_filters.iter().filter(|_| self.limit.is_none()) {
            if !scan.filters.contains(&offer.filter) {
                scan.filters.push(Arc::clone(&offer.filter));
            }
        }
        Ok(FilterPushdownPropagation::all_unsupported(offered).with_updated_node(Arc::new(scan) as _))
    }

    fn statistics_from_inputs(&self, _inputs: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(match args.partition() {
            None => Arc::clone(&self.statistics),
            // Any partition may get any of the rows.
            Some(_) => Arc::new(Statistics::clone(&self.statistics).to_inexact()),
        })
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let partitions = self.properties.partitioning.partition_count();
        let queue = self.queue.join(partitions, || {
            let request = Request {
                survey: Arc::clone(&self.survey),
                output: Arc::clone(&self.output),
                pruner: Pruner::new(conjunction_opt(self.filters.iter().cloned()), self.schema()),
                limit: self.limit,
                memory: MemoryConsumer::new("scan").register(context.memory_pool()),
                counters: Counters::new(&self.metrics),
            };
            RowGroupQueue::new(request, partitions)
        });
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let batch_rows = context.session_config().batch_size().min(self.limit.unwrap_or(usize::MAX)).max(1);
        let source = ScanPartition {
            queue,
            output: Arc::clone(&self.output),
            decoder: None,
            batch_rows,
            decoding: metrics.elapsed_compute().clone(),
        };
        Ok(source.into_stream(self.schema(), metrics))
    }
}

struct ScanPartition {
    queue: Arc<RowGroupQueue>,
    output: Arc<Output>,
    decoder: Option<Decoder>,
    batch_rows: usize,
    decoding: Time,
}

impl BatchSource for ScanPartition {
    async fn next_batch(&mut self) -> crate::error::Result<Option<RecordBatch>> {
        loop {
            checkpoint::pass().await;
            if let Some(decoder) = &mut self.decoder {
                let _timer = self.decoding.timer();
                match (decoder.next_batch()?, &self.output.parts) {
                    (Some(batch), Some(parts)) => {
                        return summary::of_rows(&batch, parts, &self.output.schema).map(Some);
                    }
                    (Some(batch), None) => return Ok(Some(batch)),
                    (None, _) => self.decoder = None,
                }
            }
            match self.queue.next().await? {
                Some(Work::RowGroup(row_group)) => self.decoder = Some(row_group.into_decoder(self.batch_rows).await?),
                Some(Work::Ready(batch)) => return Ok(Some(batch)),
                None => return Ok(None),
            }
        }
    }
}
