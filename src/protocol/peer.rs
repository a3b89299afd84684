//! The services of `core/proto/cluster.proto`, and the library's for tasks and rows. Only peers call them.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{MethodRouter, post};
use futures::future::ready;
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::BodyExt;
use prost::Message;
use tonic::Status;
use tonic_prost::ProstCodec;
use tower::{ServiceExt, service_fn};

use crate::cluster::{Fragments, SERVICE};
use crate::query::Engine;
use alula_core::config::Config;
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::messages::{Failure, FragmentId, KillOrder, Nothing, Report, WorkerStatus};

type Answers<T> = BoxStream<'static, T>;

/// For other replicas, on a server that has a secret to know them by.
pub fn server_routes(engine: &Arc<Engine>) -> Router {
    let kill = method(Arc::clone(engine), |engine, order: KillOrder| {
        let refusal = async move { engine.registry().kill(&order).await.err().map(Failure::from) };
        Ok(stream::once(refusal).filter_map(ready).boxed())
    });
    Router::new().route(&format!("{SERVICE}/Kill"), kill).route_layer(from_fn_with_state(Arc::clone(engine), admit))
}

pub fn worker_routes(engine: &Arc<Engine>, config: &Config) -> Router {
    let files = engine.catalog.file_access(!config.allow.is_empty());
    let fragments = Arc::new(Fragments::new(Arc::clone(&engine.shared.replicas.links), files));
    let own = (uuid::Uuid::new_v4().to_string(), config.threads as u32, config.memory_limit.map(|bytes| bytes as u64));
    let status = method((Arc::clone(engine), own), |(engine, (id, threads, memory_limit)), _: Nothing| {
        Ok(stream::iter([WorkerStatus { id, threads, memory_limit, ..engine.status() }]).boxed())
    });
    let run_fragment = method((Arc::clone(engine), Arc::clone(&fragments)), |(engine, fragments), order| {
        let (call, mut reports) = engine.run_fragment(&fragments, order)?;
        // It holds the call, so the fragment is cancelled when the coordinator hangs up.
        let ending = async move {
            let failure = call.query.ended().await.err()?;
            drop(call);
            Some(Report { failure: Some(failure.into()), ..Report::default() })
        };
        Ok(stream::poll_fn(move |cx| reports.poll_recv(cx)).chain(stream::once(ending).filter_map(ready)).boxed())
    });
    let finish = method(Arc::clone(&fragments), |fragments, FragmentId { id }| {
        fragments.finish(&id);
        Ok(stream::empty::<Nothing>().boxed())
    });
    let ours = [("Status", status), ("Assist", run_fragment), ("Finish", finish)].into_iter();
    ours.fold(Router::new(), |router, (name, method)| router.route(&format!("{SERVICE}/{name}"), method))
        .route("/worker.WorkerService/{method}", post(serve_task).with_state(fragments))
        .route_layer(from_fn_with_state(Arc::clone(engine), admit))
}

async fn admit(State(engine): State<Arc<Engine>>, request: Request, next: Next) -> Response {
    match engine.shared.replicas.links.check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => Status::from(error).into_http(),
    }
}

/// One that takes a message, and answers with any number.
fn method<S, Question, Answer>(state: S, answer: fn(S, Question) -> Result<Answers<Answer>>) -> MethodRouter
where
    S: Clone + Send + Sync + 'static,
    Question: Message + Default + 'static,
    Answer: Message + 'static,
{
    post(move |request: Request| async move {
        let service = service_fn(move |request: tonic::Request<Question>| {
            let answers = answer(state.clone(), request.into_inner()).map_err(Status::from);
            ready(answers.map(|answers| tonic::Response::new(answers.map(Ok))))
        });
        tonic::server::Grpc::new(ProstCodec::default()).server_streaming(service, request).await.map(Body::new)
    })
}

/// Runs the call in its query's scope, so that all it starts is on the CPU pool and stops with the query.
async fn serve_task(State(fragments): State<Arc<Fragments>>, request: Request) -> Response {
    let broken = || ErrorKind::Unavailable.because("the worker has stopped its share of the query");
    let served = async {
        let (scope, is_whole) = fragments.scope_of(request.headers())?;
        let outgoing = fragments.outgoing_of(request.headers())?;
        let call = fragments.worker.clone().into_worker_server().oneshot(request);
        let call = scope.spawn(async { call.await.map_err(|never: Infallible| -> Error { match never {} }) });
        let response = scope.token().run_until_cancelled(call).await.ok_or_else(broken)??;
        // To the library, a task that was stopped looks like one that has sent all its rows.
        let guard = move |body: tonic::body::Body| {
            Body::new(body.map_frame(move |mut frame| {
                if let Some(memory) = outgoing.upgrade() {
                    memory.resize(frame.data_ref().map_or(0, |data| data.len()));
                }
                if let Some(trailers) = frame.trailers_mut().filter(|_| !is_whole()) {
                    let _ = Status::from(broken()).add_header(trailers);
                }
                frame
            }))
        };
        Ok::<_, Error>(response.map(guard))
    };
    served.await.unwrap_or_else(|error| Status::from(error).into_http())
}
