//! Finds the credentials for a table's files among the properties that come with the table.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use object_store::aws::AwsCredential;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;
use serde_json::Value;

use super::client::Properties;
use super::lease::Lease;
use crate::error::{ErrorKind, Result};
use crate::storage::store::Grant;

/// `None` if there are none for the cloud of the table's `location`.
pub(super) fn vended(location: &str, properties: &Properties) -> Result<Option<Lease<Grant>>> {
    let text = |key: &str| properties.get(key).and_then(Value::as_str).filter(|text| !text.is_empty());
    // Each goes into a header or a URL, where the stores' library would panic on a control character.
    let word = |key: &str| match text(key) {
        Some(word) if !word.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Err(ErrorKind::Unavailable.because(format!("the {key} that it gives cannot be sent over HTTP")))
        }
        word => Ok(word.map(str::to_owned)),
    };
    let endpoint = |key: &str| match word(key)? {
        Some(text) if !url::Url::parse(&text).is_ok_and(|url| url.has_host()) => {
            Err(ErrorKind::Unavailable.because(format!("the {key} that it gives is no URL")))
        }
        endpoint => Ok(endpoint),
    };
    let lease = |grant, expiry_key: &str| {
        let millis =
            properties.get(expiry_key).and_then(|value| value.as_u64().or_else(|| value.as_str()?.parse().ok()));
        let expiry = millis.and_then(|millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis)));
        Ok(Some(Lease::new(grant, expiry)))
    };
    let (scheme, rest) = location.split_once("://").unwrap_or_default();
    match scheme {
        "s3" | "s3a" | "s3n" => {
            let Some((key_id, secret_key)) = word("s3.access-key-id")?.zip(word("s3.secret-access-key")?) else {
                return Ok(None);
            };
            let credential = Arc::new(AwsCredential { key_id, secret_key, token: word("s3.session-token")? });
            let region = word("s3.region")?.or(word("client.region")?);
            let grant = Grant::S3 { credential, endpoint: endpoint("s3.endpoint")?, region };
            lease(grant, "s3.session-token-expires-at-ms")
        }
        "gs" => {
            let Some(bearer) = word("gcs.oauth2.token")? else { return Ok(None) };
            let credential = Arc::new(GcpCredential { bearer });
            lease(Grant::Gcs { credential, endpoint: endpoint("gcs.service.host")? }, "gcs.oauth2.token-expires-at")
        }
        "abfs" | "abfss" | "wasb" | "wasbs" => {
            let host = rest.split('/').next().and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
            let account = host.split('.').next().unwrap_or_default();
            // Catalogs differ in which of the two ends the key.
            let owner = if text(&format!("adls.sas-token.{host}")).is_some() { host } else { account };
            let Some(token) = word(&format!("adls.sas-token.{owner}"))? else { return Ok(None) };
            let pairs = url::form_urlencoded::parse(token.trim_start_matches('?').replace('+', "%2B").as_bytes())
                .into_owned()
                .collect();
            let credential = Arc::new(AzureCredential::SASToken(pairs));
            lease(
                Grant::Azure { credential, account: account.to_owned() },
                &format!("adls.sas-token-expires-at-ms.{owner}"),
            )
        }
        _ => Ok(None),
    }
}
