//! The requests of Iceberg's REST protocol.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use axum::http::HeaderValue;
use axum::http::header::ACCEPT;
use bytes::Bytes;
use object_store::client::{HttpRequest, HttpRequestBody};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::login::Login;
use crate::config::{CatalogConfig, CatalogLogin};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime;
use crate::storage::store::{Failure, Service};
use crate::table::iceberg::metadata::MAX_METADATA_BYTES;
use crate::text::url_encoded;

/// The protocol's status for a token that has expired.
const AUTHENTICATION_TIMEOUT: u16 = 419;

pub(super) type Properties = HashMap<String, Value>;

/// Nothing is sent until a statement needs the catalog.
pub struct RestCatalog {
    pub(super) config: CatalogConfig,
    pub(super) service: Service,
    login: Login,
    routes: OnceCell<Routes>,
}

/// What the catalog has said of itself.
pub(super) struct Routes {
    /// What the URLs of all other requests start with.
    base: String,
    /// Between the levels of a namespace in a URL.
    pub separator: String,
    /// They hold for each table, unless it has its own.
    pub properties: Properties,
}

pub(super) fn request_to(url: &str, config: &CatalogConfig) -> Result<HttpRequest> {
    let uri = url::Url::parse(url).ok().and_then(|url| url.as_str().parse().ok());
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = uri.ok_or_else(|| Error::invalid("a name is too long, or the catalog's prefix is no URL"))?;
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
    request.headers_mut().extend(config.headers.clone());
    Ok(request)
}

/// Without the library's message, which might quote a credential.
pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8]) -> Result<T> {
    serde_json::from_slice(reply).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        ErrorKind::Unavailable.because(format!("its reply is not the JSON of an Iceberg REST catalog ({place})"))
    })
}

impl RestCatalog {
    pub fn new(config: &CatalogConfig) -> Self {
        Self { config: config.clone(), service: Service::default(), login: Login::new(), routes: OnceCell::new() }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub(super) fn named_in(&self, error: Error) -> Error {
        error.about(format_args!("catalog '{}'", self.name()))
    }

    pub(super) async fn routes(self: &Arc<Self>) -> Result<&Routes> {
        if !self.routes.initialized() {
            let catalog = Arc::clone(self);
            let ask = async move { catalog.routes.get_or_try_init(|| catalog.ask_for_routes()).await.map(drop) };
            runtime::spawn_io(ask).await?;
        }
        self.routes.get().ok_or_else(|| Error::internal("a catalog has no routes"))
    }

    async fn ask_for_routes(&self) -> Result<Routes> {
        #[derive(Deserialize)]
        struct Reply {
            defaults: Option<Properties>,
            overrides: Option<Properties>,
        }

        let own_uri = self.config.uri.as_str().trim_end_matches('/');
        let query = self.config.warehouse.as_ref().map(|name| format!("?warehouse={}", url_encoded(name)));
        let reply = self.send(&format!("{own_uri}/v1/config{}", query.unwrap_or_default())).await;
        let reply = reply.map_err(|failure| match failure.status {
            Some(400 | 404) => failure.error.about(format_args!("{own_uri}/v1/config; check its uri and warehouse")),
            _ => failure.error,
        })?;
        let Reply { defaults, overrides } = parse(&reply)?;
        let overrides = overrides.unwrap_or_default();
        let uri = overrides.get("uri").and_then(Value::as_str).unwrap_or(own_uri).trim_end_matches('/').to_owned();
        let properties: Properties = defaults.into_iter().flatten().chain(overrides).collect();
        // Both come encoded for a URL.
        let text = |key: &str| properties.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
        let prefix = text("prefix").map(|prefix| format!("{}/", prefix.trim_matches('/'))).unwrap_or_default();
        let separator = text("namespace-separator").unwrap_or("%1F").to_owned();
        Ok(Routes { base: format!("{uri}/v1/{prefix}"), separator, properties })
    }

    /// The `path` starts after the catalog's prefix.
    pub(super) async fn get(self: &Arc<Self>, path: &str) -> Result<Bytes, Failure> {
        let url = format!("{}{path}", self.routes().await?.base);
        let catalog = Arc::clone(self);
        runtime::spawn_io(async move { Ok(catalog.send(&url).await) }).await?
    }

    async fn send(&self, url: &str) -> Result<Bytes, Failure> {
        let mut may_log_in_again = matches!(self.config.login, CatalogLogin::OAuth2(_));
        loop {
            let mut request = request_to(url, &self.config)?;
            if self.config.wants_vended_credentials {
                let delegation = HeaderValue::from_static("vended-credentials");
                request.headers_mut().insert("x-iceberg-access-delegation", delegation);
            }
            self.login.authorize(&mut request, &self.config, &self.service).await?;
            match self.service.send(&request, &[], MAX_METADATA_BYTES as usize).await {
                Err(Failure { status: Some(401 | AUTHENTICATION_TIMEOUT), .. }) if may_log_in_again => {
                    self.login.note_refusal(&request);
                    may_log_in_again = false;
                }
                outcome => return outcome,
            }
        }
    }
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RestCatalog").field(&self.name()).finish()
    }
}
