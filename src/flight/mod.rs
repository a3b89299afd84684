//! The Flight SQL protocol, and nothing else.

mod actions;
mod call;
mod encode;
mod handles;
mod results;
mod service;
mod sql_info;
mod status;
mod wire;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use tonic::service::Routes;

use crate::query::Engine;

/// `tonic`'s default of 4 MiB would refuse large parameters.
const MAX_REQUEST_BYTES: usize = 64 << 20;

pub fn routes(engine: Arc<Engine>) -> Routes {
    Routes::new(FlightServiceServer::new(service::Service::new(engine)).max_decoding_message_size(MAX_REQUEST_BYTES))
}

mod proto {
    include!(concat!(env!("OUT_DIR"), "/alula.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/arrow.flight.protocol.rs"));
}
