//! The Arrow Flight SQL service.
//!
//! `service` implements the gRPC calls. `call` authenticates each one and reads its headers, and `handles` decodes its
//! command, ticket or statement handle. `results` streams the rows for `DoGet`, `polls` answers `PollFlightInfo`,
//! `upload` reads the data of `DoPut`, and `actions` answers `DoAction`. `relay` forwards a call to the replica that
//! owns its query.
//!
//! `metadata`, `sql_info` and `type_info` describe the catalog, the server and its types. On the way out, `wire`
//! converts columns to types that every driver reads, and `encode` turns batches into messages.

mod actions;
mod call;
mod encode;
mod handles;
mod metadata;
mod polls;
mod relay;
mod results;
mod service;
mod sql_info;
mod type_info;
mod upload;
mod wire;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use axum::middleware::from_fn_with_state;
use tonic::service::Routes;

use crate::auth::Authenticator;
use crate::query::Engine;
use crate::session::Sessions;
use alula_core::error::{Error, Result};
pub(super) use encode::{Messages, schema_message};
pub use proto::QueryProgress;
pub(super) use wire::{Wire, convert};

/// `tonic`'s default of 4 MiB would refuse most uploads.
const MAX_REQUEST_BYTES: usize = 64 << 20;

const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/flight_descriptors.bin"));

/// The Flight service, and both versions of the reflection service through which `grpcurl` finds it. Those tell only
/// what the protocol is, and need no log-in.
pub fn routes(engine: Arc<Engine>, authenticator: Arc<Authenticator>, sessions: Arc<Sessions>) -> Result<Routes> {
    let flight = FlightServiceServer::new(service::Service::new(engine)).max_decoding_message_size(MAX_REQUEST_BYTES);
    let flight =
        Routes::new(flight).into_axum_router().route_layer(from_fn_with_state((authenticator, sessions), call::admit));
    let reflection =
        || tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
    let broken = |error| Error::internal(format!("cannot serve reflection: {error}"));
    Ok(Routes::from(flight)
        .add_service(reflection().build_v1().map_err(broken)?)
        .add_service(reflection().build_v1alpha().map_err(broken)?))
}

#[allow(clippy::enum_variant_names, reason = "the specification names them")]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/alula.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/arrow.flight.protocol.rs"));
}
