//! Has the library send the stages, and starts the feeds and the coordinator's own part.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion_distributed::{
    DistributedConfig, DistributedExec, DistributedExt, RouteTasksEvent, RouteTasksEventResponse,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use prost::Message;
use tokio::sync::mpsc;

use super::Dispatch;
use crate::cluster::Plan;
use crate::cluster::codec::SerializedPlan;
use crate::cluster::operators::{FedScan, Node, Operator};
use crate::cluster::placement::route;
use crate::cluster::transport::{Channels, Resolver, url_of};
use alula_core::error::{self, Error};
use alula_core::messages::{given, malformed};
use alula_core::runtime::{self, Task};

pub(super) struct Started {
    pub batches: SendableRecordBatchStream,
    /// The workers forget their tasks when this is dropped.
    _stages: SendableRecordBatchStream,
    _assigners: Vec<Task<()>>,
}

pub(super) async fn start(
    dispatch: &Dispatch,
    local: &TaskContext,
    channels: &Arc<Channels>,
) -> error::Result<Started> {
    let assign_splits = |fed: &Arc<FedScan>| {
        let (fed, failures) = (Arc::clone(fed), channels.failures.clone());
        let assigning = runtime::spawn(async move { fed.assign_splits().await });
        runtime::spawn(async move {
            let _ = assigning.await.map_err(|error| failures.send(error.into()));
            Ok(())
        })
    };
    let _assigners = dispatch.fed.iter().map(assign_splits).collect();
    let (context, (sender, mut prepared)) = (context(dispatch, local, channels)?, mpsc::unbounded_channel());
    let head = Node::<HandBack>::plan(HandBack(sender), vec![Arc::clone(&dispatch.head)], dispatch.head.schema(), 1);
    let mut _stages = DistributedExec::new(head).execute(0, Arc::clone(&context))?;
    let head = tokio::select! {
        Some(head) = prepared.recv() => head,
        ended = _stages.try_next() => return Err(ended.err().map_or_else(|| malformed("no plan"), Error::from)),
    };
    let head = crate::optimizer::physical::finish(&head, Vec::new(), &mut (), context.session_config().options())?;
    let batches = dispatch.view.head.get_or_init(|| head).execute(0, context)?;
    Ok(Started { batches, _stages, _assigners })
}

/// The query's own. A shared subplan is started from within another distributed plan, and must not get that one's codec.
struct PlainConfig(SessionConfig);

fn context(dispatch: &Dispatch, local: &TaskContext, channels: &Arc<Channels>) -> Result<Arc<TaskContext>> {
    let outer = local.session_config();
    let plain = outer.get_extension().unwrap_or_else(|| Arc::new(PlainConfig(outer.clone())));
    let (mut config, addresses) = (plain.0.clone().with_extension(plain), dispatch.view.addresses.clone());
    config.set_distributed_channel_resolver(Resolver(Arc::clone(channels)));
    config.set_distributed_user_codec(Pack(dispatch.fed.clone()));
    config.set_distributed_work_unit_feed(|node: &Node<FedScan>| Some(&node.operator.feed));
    config.set_distributed_route_tasks_handler(move |stage: RouteTasksEvent<'_>| {
        let workers = route(stage.plan, stage.task_count, &addresses.iter().map(String::as_str).collect::<Vec<_>>());
        let urls = workers.into_iter().map(url_of).collect::<error::Result<_>>();
        Some(urls.map(RouteTasksEventResponse::new).map_err(Into::into))
    });
    let settings = DistributedConfig::from_config_options_mut(config.options_mut())?;
    settings.compression = "none".to_owned();
    settings.worker_connection_buffer_budget_bytes = channels.links.window_bytes;
    Ok(Arc::new(TaskContext::default().with_session_config(config).with_runtime(local.runtime_env())))
}

/// Gives us the coordinator's part once the library has connected it with its stages. If the library ran it, a result
/// would not end before every listing had, even under a `LIMIT`.
#[derive(Debug)]
struct HandBack(mpsc::UnboundedSender<Plan>);

impl Operator for HandBack {
    const NAME: &str = "HandBack";

    fn execute(node: &Node<Self>, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let _ = node.operator.0.send(Arc::clone(&node.inputs[0]));
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), futures::stream::pending())))
    }
}

/// Writes serialized plans. The library also copies each fed scan by writing and reading it, for which its number is enough.
#[derive(Debug)]
struct Pack(Vec<Arc<FedScan>>);

impl PhysicalExtensionCodec for Pack {
    fn try_encode(&self, plan: Plan, bytes: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        match Node::<FedScan>::operator_of(&plan) {
            Some(fed) => bytes.extend((fed.number as u64).encode_to_vec()),
            None => bytes.extend_from_slice(&given(Node::<SerializedPlan>::operator_of(&plan))?.0),
        }
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let fed = given(self.0.get(u64::decode(bytes).map_err(malformed)? as usize))?;
        Ok(Node::<FedScan>::in_place_of(&(Arc::new(fed.scan.clone()) as Plan), Arc::clone(fed)))
    }
}
