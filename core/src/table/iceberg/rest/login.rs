//! Proves to a catalog who is asking: by a fixed token, by a token from an OAuth2 server, or by an AWS signature.

use std::time::{Duration, SystemTime};

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderValue, Method};
use object_store::client::HttpRequest;
use serde::Deserialize;
use serde_json::Value;

use super::client::request_to;
use super::lease::{Lease, Renewed};
use crate::config::{CatalogConfig, CatalogLogin, OAuth2Client};
use crate::error::{ErrorKind, Result};
use crate::storage::store::Service;

const MAX_TOKEN_REPLY_BYTES: usize = 1 << 20;

pub(super) struct Login {
    /// The whole header, of OAuth2 only.
    token: Renewed<HeaderValue>,
}

impl Login {
    pub fn new() -> Self {
        Self { token: Renewed::new(None) }
    }

    /// The request must be complete, since a signature covers it.
    pub async fn authorize(&self, request: &mut HttpRequest, config: &CatalogConfig, service: &Service) -> Result<()> {
        let header = match &config.login {
            CatalogLogin::Anonymous => return Ok(()),
            CatalogLogin::SigV4 { service: name, region } => return service.sign_for_aws(request, name, region).await,
            CatalogLogin::Bearer(token) => bearer(&token.0)?,
            CatalogLogin::OAuth2(client) => self.token.get(fetch_token(client, config, service)).await?,
        };
        request.headers_mut().insert(AUTHORIZATION, header);
        Ok(())
    }

    /// The next request will not use this one's token.
    pub fn note_refusal(&self, request: &HttpRequest) {
        self.token.revoke(|token| request.headers().get(AUTHORIZATION) == Some(token));
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let header = HeaderValue::try_from(format!("Bearer {token}"));
    let mut header = header.map_err(|_| ErrorKind::Denied.because("its token has characters that HTTP cannot send"))?;
    header.set_sensitive(true);
    Ok(header)
}

async fn fetch_token(client: &OAuth2Client, config: &CatalogConfig, service: &Service) -> Result<Lease<HeaderValue>> {
    #[derive(Deserialize)]
    struct Reply {
        access_token: String,
        /// Seconds, which some servers put in quotes.
        #[serde(default)]
        expires_in: Value,
    }

    let encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let secret = encode(&client.secret.0);
    let id = client.id.as_ref().map(|id| format!("&client_id={}", encode(id))).unwrap_or_default();
    let form = format!("grant_type=client_credentials{id}&client_secret={secret}&scope={}", encode(&client.scope));
    let mut request = request_to(&client.token_uri, config)?;
    *request.method_mut() = Method::POST;
    *request.body_mut() = form.into();
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));

    let asked = SystemTime::now();
    let reply = service.send(&request, &[&client.secret.0, &secret], MAX_TOKEN_REPLY_BYTES).await;
    let reply = reply.map_err(|failure| failure.of_login(&client.token_uri).error)?;
    // The library's message might quote the token.
    let no_token = |_| ErrorKind::Unavailable.because(format!("the reply of {} has no access_token", client.token_uri));
    let Reply { access_token, expires_in } = serde_json::from_slice(&reply).map_err(no_token)?;
    let seconds = expires_in.as_f64().or_else(|| expires_in.as_str()?.parse().ok());
    let expiry = seconds.and_then(|seconds| asked.checked_add(Duration::try_from_secs_f64(seconds).ok()?));
    Ok(Lease::new(bearer(&access_token)?, expiry))
}
