//! Servers behind one address. A query's id names the one that has it, signed so that nobody can send a server elsewhere.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ring::hmac;

use crate::cluster::transport::Links;
use alula_core::config::{Config, Host};
use alula_core::error::{Error, Result};
use alula_core::messages::{Failure, KillOrder, Peer};

pub struct Replicas {
    pub links: Arc<Links>,
    has_tls: bool,
    /// Where there is a secret, `.ADDRESS.SIGNATURE` follows the random part of each id.
    own_mark: OnceLock<String>,
}

impl Replicas {
    pub fn new(config: &Config, links: &Arc<Links>) -> Self {
        Self { links: Arc::clone(links), has_tls: config.tls.is_some(), own_mark: OnceLock::new() }
    }

    /// Before the first query.
    pub async fn advertise(&self, config: &Config, listening: SocketAddr) {
        let Some(key) = self.links.key.as_ref().filter(|_| !config.is_worker) else { return };
        let address = match &config.cluster.advertise {
            Some(host) => host.address.clone(),
            None if listening.ip().is_unspecified() => own_address(listening).await,
            None => listening.to_string(),
        };
        let signature = hmac::sign(key, &as_home(&address));
        self.own_mark.get_or_init(|| format!(".{}.{}", BASE64.encode(&address), BASE64.encode(signature)));
    }

    pub fn new_query_id(&self) -> String {
        format!("{}{}", uuid::Uuid::new_v4(), self.own_mark.get().map_or("", String::as_str))
    }

    /// `None` for an id of this server's, or of nobody's.
    pub fn home_of(&self, query_id: &str) -> Option<Peer> {
        let mark = &query_id[query_id.find('.')?..];
        let (address, signature) =
            mark[1..].split_once('.').filter(|_| self.own_mark.get().is_some_and(|own| own != mark))?;
        let address = String::from_utf8(BASE64.decode(address).ok()?).ok()?;
        hmac::verify(self.links.key.as_ref()?, &as_home(&address), &BASE64.decode(signature).ok()?).ok()?;
        Some(self.links.peer(&Host { address: address.clone(), has_tls: self.has_tls }, address))
    }

    /// Returns when the query has stopped.
    pub async fn kill(&self, home: &Peer, order: KillOrder) -> Result<()> {
        let refusal: Option<Failure> =
            self.links.ask(home, "Kill", order).await.map_err(|why| Self::lost(home, why))?;
        refusal.map_or(Ok(()), |refusal| Err(refusal.into()))
    }

    pub fn lost(home: &Peer, why: Error) -> Error {
        why.about(format_args!("the query is on the replica {}, which cannot be reached", home.address))
    }
}

fn as_home(address: &str) -> Vec<u8> {
    format!("replica:{address}").into_bytes()
}

/// A container's name resolves to its address, which other containers can reach although they cannot resolve the name.
async fn own_address(listening: SocketAddr) -> String {
    let named = format!("{}:{}", alula_core::machine::host_name(), listening.port());
    let found = tokio::net::lookup_host(&named).await.into_iter().flatten();
    let mut usable = found.filter(|found| !found.ip().is_loopback() && (found.is_ipv4() || listening.is_ipv6()));
    usable.next().map_or_else(|| named.clone(), |found| found.to_string())
}
