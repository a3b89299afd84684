//! The library's calls to workers, with our headers, our plans, and our account of what has failed.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use axum::http::{HeaderMap, HeaderValue};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    MaybeEncoded, ProducerHead, SetPlanRequest, Worker, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::{BoxStream, StreamExt};
use tokio::sync::mpsc;
use url::Url;

use super::Links;
use crate::cluster::codec;
use crate::cluster::codec::SerializedPlan;
use crate::cluster::operators::Node;
use alula_core::error::{Error, ErrorKind};
use alula_core::messages::{Failure, Peer, given, malformed};

pub const FRAGMENT_HEADER: &str = "x-alula-assignment";
/// A worker that fails breaks its streams, and tells the coordinator why. Its readers leave it this long to do so.
const TIME_TO_EXPLAIN: Duration = Duration::from_secs(1);

/// Within a plan, a worker goes by its position among the query's.
pub fn url_of(worker_index: usize) -> alula_core::error::Result<Url> {
    Url::parse(&format!("worker:{worker_index}")).map_err(malformed)
}

pub fn loss(worker_index: usize, why: impl std::fmt::Display) -> Failure {
    Failure { lost_worker: Some(worker_index as u32), ..ErrorKind::Unavailable.because(why.to_string()).into() }
}

/// One process's ways to the workers of one query.
pub struct Channels {
    pub links: Arc<Links>,
    pub fragment: String,
    pub workers: Vec<Peer>,
    /// On a worker, its own position, whose rows need no connection.
    pub own: Option<(usize, Worker)>,
    pub functions: Arc<TaskContext>,
    pub failures: mpsc::UnboundedSender<Failure>,
}

pub struct Resolver(pub Arc<Channels>);

#[async_trait]
impl ChannelResolver for Resolver {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(Box::new(Channel { all: Arc::clone(&self.0), worker_index: url.path().parse().map_err(malformed)? }))
    }
}

#[derive(Clone)]
struct Channel {
    all: Arc<Channels>,
    worker_index: usize,
}

impl Channel {
    fn client(&self, headers: &mut HeaderMap) -> Result<Box<dyn WorkerChannel>> {
        let Channels { links, fragment, workers, .. } = &*self.all;
        links.sign(headers);
        headers.insert(FRAGMENT_HEADER, HeaderValue::try_from(fragment).map_err(malformed)?);
        Ok(create_worker_client(BoxCloneSyncChannel::new(links.channel(given(workers.get(self.worker_index))?)?)))
    }

    /// Reports it, and waits to be stopped.
    async fn fail<T>(&self, failure: Failure) -> T {
        let _ = self.all.failures.send(failure);
        std::future::pending().await
    }

    async fn or_lose<T>(&self, outcome: Result<T>) -> T {
        let why = match outcome {
            Ok(value) => return value,
            Err(error) => Error::from(error),
        };
        tokio::time::sleep(TIME_TO_EXPLAIN).await;
        self.fail(loss(self.worker_index, why)).await
    }
}

#[async_trait]
impl WorkerChannel for Channel {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        mut request: SetPlanRequest,
        feeds: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        if let MaybeEncoded::Decoded(plan) = &mut request.plan {
            match codec::write_task(plan, request.task_key, &self.all.functions) {
                Ok(task) => {
                    #[cfg(test)]
                    self.all.links.sent_tasks.lock().push(task.clone());
                    *plan = Node::<SerializedPlan>::in_place_of(plan, SerializedPlan(task));
                }
                Err(error) => self.fail(error.into()).await,
            }
        }
        let call = async {
            let mut client = self.client(&mut headers)?;
            client.coordinator_channel(headers, request, feeds, metrics, context).await
        };
        Ok(self.or_lose(call.await).await)
    }

    async fn execute_task(
        &mut self,
        mut headers: HeaderMap,
        mut request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        context: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        // The task's plan has its head already. One that the library added would outlive the query in its cache.
        request.producer_head = ProducerHead::None;
        if let Some((_, own)) = self.all.own.as_ref().filter(|(worker_index, _)| *worker_index == self.worker_index) {
            return Ok(own.execute_task(request).await?.0.into_iter().map(StreamExt::boxed).collect());
        }
        // A call for each partition: within one call, a partition that is not read holds up the others.
        let (mut client, mut streams) = (self.client(&mut headers)?, Vec::new());
        for partition in request.target_partition_start..request.target_partition_end {
            let (target_partition_start, target_partition_end, producer_head) =
                (partition, partition + 1, ProducerHead::None);
            let one = ExecuteTaskRequest { target_partition_start, target_partition_end, producer_head, ..request };
            streams.extend(client.execute_task(headers.clone(), one, metrics.clone(), context).await?);
        }
        let watched = |batches: BoxStream<'static, Result<RecordBatch>>| {
            let channel = self.clone();
            // The library counts only what it has taken from the connection.
            let window = MemoryConsumer::new("a stream's window").register(context.memory_pool());
            window.grow(self.all.links.window_bytes);
            let check = move |batch| {
                let _held = &window;
                let channel = channel.clone();
                async move { Ok(channel.or_lose(batch).await) }
            };
            batches.then(check).boxed()
        };
        Ok(streams.into_iter().map(watched).collect())
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.client(&mut HeaderMap::new())?.get_worker_info(request).await
    }
}
