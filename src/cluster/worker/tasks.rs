//! A worker's tasks. The library keeps what it is given in a cache that lets go late, so it gets only a `Hollow` plan.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use datafusion::execution::config::SessionConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_distributed::{DistributedConfig, DistributedExt, NetworkBoundaryExt, TaskKey};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::future::join_all;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use prost::Message;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::fragment::RunningFragment;
use super::key_filters::CrossStageFilters;
use crate::cluster::Plan;
use crate::cluster::codec::{BuiltinCodec, read_all};
use crate::cluster::operators::{Node, Operator, Received};
use crate::cluster::transport::{Resolver, url_of};
use crate::optimizer::physical::Offers;
use alula_core::error::{Error, Result};
use alula_core::exec::walk;
use alula_core::messages::{self, Failure, given, malformed};
use alula_core::scan::ScanExec;

/// How long a task waits for its own worker's join, after another worker's has asked for its rows.
const FILTER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct StageTask {
    pub key: TaskKey,
    sent: Plan,
    input_stages: Vec<usize>,
    /// Made when its rows are first asked for, by when the stages above it have come.
    finished: OnceLock<Result<Finished>>,
    context: Arc<TaskContext>,
}

#[derive(Debug)]
struct Finished {
    plan: Plan,
    /// The filters that come from above, and those that go below.
    inherited: Offers,
    crossings: CrossStageFilters,
}

impl StageTask {
    pub fn running_plan(&self) -> Option<&Plan> {
        self.finished.get()?.as_ref().ok().map(|finished| &finished.plan)
    }

    fn finish(&self, all: &[Arc<Self>]) -> Result<&Finished> {
        let finish = || {
            let stage = self.key.stage_id;
            let above = all.iter().find(|task| task.input_stages.contains(&stage)).map(|task| task.finish(all));
            let inherited = above.transpose()?.and_then(|above| above.crossings.by_stage.get(&stage));
            let inherited = inherited.cloned().unwrap_or_default();
            let (mut crossings, config) =
                (CrossStageFilters::inheriting(&inherited), self.context.session_config().options());
            let plan = crate::optimizer::physical::finish(&self.sent, inherited.clone(), &mut crossings, config)?;
            Ok(Finished { plan, inherited, crossings })
        };
        self.finished.get_or_init(finish).as_ref().map_err(Error::clone)
    }

    /// The plan of the task above keeps this future if it never reads the partition. So it must not keep that task in turn.
    async fn execute(
        task: Weak<Self>,
        within: Weak<RunningFragment>,
        partition: usize,
    ) -> Result<SendableRecordBatchStream> {
        let task = given(task.upgrade())?;
        let Finished { plan, inherited, .. } = {
            let all = given(within.upgrade())?.tasks.lock().clone();
            task.finish(&all)?
        };
        let settled = join_all(inherited.iter().map(|(_, filter)| filter.settled.cancelled()));
        let _ = tokio::time::timeout(FILTER_PATIENCE, settled).await;
        Ok(plan.execute(partition, Arc::clone(&task.context))?)
    }
}

/// Reads a serialized plan.
#[derive(Debug)]
pub(super) struct Unpack(pub Weak<RunningFragment>);

impl PhysicalExtensionCodec for Unpack {
    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Plan],
        library: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> datafusion::error::Result<Plan> {
        let fragment = given(self.0.upgrade())?;
        let alarm =
            Alarm { failures: fragment.channels.failures.clone(), has_failed: Arc::clone(&fragment.has_failed) };
        let task =
            Arc::new(fragment.unpack(bytes, library.session_config()).inspect_err(|error| alarm.raise(error.clone()))?);
        fragment.tasks.lock().push(Arc::clone(&task));
        Ok(Node::<Hollow>::in_place_of(
            &task.sent,
            Hollow { fragment: self.0.clone(), task: Arc::downgrade(&task), alarm },
        ))
    }

    fn try_encode(
        &self,
        _: Plan,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> datafusion::error::Result<()> {
        Err(Error::internal("a worker sends no plans").into())
    }
}

impl RunningFragment {
    fn unpack(&self, serialized_plan: &[u8], library: &SessionConfig) -> Result<StageTask> {
        let (task, builtin) =
            (messages::Task::decode(serialized_plan).map_err(malformed)?, BuiltinCodec::new(&self.resources.context));
        let scan = |message: messages::Scan| {
            let (number, feed) = (message.number, Arc::new(Received::new(&message.feed_id)?));
            let (access, bound) = &self.files;
            let scan =
                ScanExec::from_message(message, (access, bound), feed, |bytes, input| builtin.read_expr(bytes, input))?;
            self.scans.lock().push((number, scan.clone()));
            Ok(Arc::new(scan) as Plan)
        };
        let (plan, context) = (read_all(task.nodes, &builtin, scan)?, self.context(library)?);
        let query_id = Uuid::from_slice(&task.plan_id).map_err(malformed)?;
        Ok(StageTask {
            key: TaskKey { query_id, stage_id: task.stage as usize, task_number: task.number as usize },
            input_stages: walk(&plan, |_| true)
                .filter_map(|(_, node)| Some(node.as_network_boundary()?.input_stage().num()))
                .collect(),
            sent: plan,
            finished: OnceLock::new(),
            context,
        })
    }

    /// Our settings and resources, with the task's number and feeds, which only the library's configuration has.
    fn context(&self, library: &SessionConfig) -> Result<Arc<TaskContext>> {
        let (ours, mut config) = (&self.resources.context, library.clone());
        *config.options_mut() = ours.session_config().options().as_ref().clone();
        let mut settings = DistributedConfig::from_session_config(library)?.clone();
        settings.worker_connection_buffer_budget_bytes = self.channels.links.window_bytes;
        config.options_mut().extensions.insert(settings);
        config.set_extension(Arc::clone(&self.resources.spills));
        config.set_distributed_channel_resolver(Resolver(Arc::clone(&self.channels)));
        // With a position that no worker has, so that the library's own shortcut does not pass our channels by.
        let (_, worker) = given(self.channels.own.as_ref())?;
        config.set_extension(Arc::new(worker.to_local_worker_context(url_of(usize::MAX)?)));
        Ok(Arc::new(TaskContext::default().with_session_config(config).with_runtime(ours.runtime_env())))
    }
}

/// Fails the assignment. The library would pass an error on without its kind, and take a panic for the end of the rows.
#[derive(Clone, Debug)]
struct Alarm {
    failures: mpsc::UnboundedSender<Failure>,
    has_failed: Arc<AtomicBool>,
}

impl Alarm {
    fn raise(&self, error: Error) {
        self.has_failed.store(true, Ordering::SeqCst);
        let _ = self.failures.send(error.into());
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.raise(Error::internal("the query hit a bug and was stopped"));
        }
    }
}

#[derive(Debug)]
struct Hollow {
    fragment: Weak<RunningFragment>,
    task: Weak<StageTask>,
    alarm: Alarm,
}

impl Operator for Hollow {
    const NAME: &str = "Hollow";

    fn execute(
        node: &Node<Self>,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let Hollow { fragment, task, alarm } = &*node.operator;
        let (started, alarm) = (StageTask::execute(task.clone(), fragment.clone(), partition), alarm.clone());
        let batches = started.map_err(Into::into).try_flatten_stream().or_else(move |error| {
            alarm.raise(error.into());
            std::future::pending()
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), batches.boxed())))
    }
}
