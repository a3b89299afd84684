//! Passes a call on to the replica that has its query. That one checks the client's own credentials.

use arrow_flight::flight_service_client::FlightServiceClient;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use crate::cluster::{Links, Replicas};
use alula_core::error::Result;
use alula_core::messages::Peer;

/// Has the client's `user-agent`, and says that the call must not be passed on again.
pub(super) const RELAYED_HEADER: &str = "x-alula-relayed";
const PASSED_HEADERS: [&str; 3] = ["authorization", "cookie", "grpc-timeout"];

pub(super) struct Relay {
    pub client: FlightServiceClient<Channel>,
    home: Peer,
}

impl Relay {
    /// With the request to make, if the query is another replica's.
    pub fn of<T: Clone>(
        replicas: &Replicas,
        call: &Request<T>,
        query_id: Option<String>,
    ) -> Result<Option<(Self, Request<T>)>> {
        let (headers, home) = (call.metadata(), query_id.and_then(|id| replicas.home_of(&id)));
        let Some(home) = home.filter(|_| !headers.contains_key(RELAYED_HEADER)) else { return Ok(None) };
        let mut request = Request::new(call.get_ref().clone());
        for name in PASSED_HEADERS {
            headers.get_all(name).iter().for_each(|value| _ = request.metadata_mut().append(name, value.clone()));
        }
        let agent = headers.get("user-agent").cloned().unwrap_or(MetadataValue::from_static(""));
        request.metadata_mut().insert(RELAYED_HEADER, agent);
        let client = FlightServiceClient::new(replicas.links.channel(&home)?).max_decoding_message_size(usize::MAX);
        Ok(Some((Self { client, home }, request)))
    }

    /// Dropping the result aborts the call, as the client's own leaving would.
    pub fn pass_back<T: Send + 'static>(
        self,
        answers: Result<Response<Streaming<T>>, Status>,
    ) -> Result<Response<BoxStream<'static, Result<T, Status>>>, Status> {
        let answers = answers.map_err(|status| self.explain(status))?.into_inner();
        Ok(Response::new(answers.map_err(move |status| self.explain(status)).boxed()))
    }

    /// The other replica's own errors stay as they are.
    pub fn explain(&self, status: Status) -> Status {
        match std::error::Error::source(&status) {
            Some(cause) => Replicas::lost(&self.home, Links::unreachable(cause)).into(),
            None => Status::new(status.code(), status.message()),
        }
    }
}
