//! The settings by which processes find and trust each other.

use std::path::PathBuf;
use std::time::Duration;

use super::sources::Sources;
use super::values;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterConfig {
    pub workers: Vec<Host>,
    pub distribute_above: usize,
    pub timeout: Duration,
    pub advertise: Option<Host>,
    pub ca: Option<PathBuf>,
    pub tls_name: Option<String>,
}

/// Its name is resolved when it is used.
#[derive(Clone, Debug, PartialEq)]
pub struct Host {
    /// As `HOST:PORT`.
    pub address: String,
    pub has_tls: bool,
}

impl ClusterConfig {
    pub(super) fn read(sources: &Sources<'_>) -> Result<Self> {
        let hosts = |text: &str| {
            text.split([',', ';', ' ', '\n'])
                .filter(|it| !it.trim().is_empty())
                .map(Host::parse)
                .collect::<Result<Vec<_>>>()
        };
        Ok(Self {
            workers: sources.get_all("workers", hosts)?.concat(),
            distribute_above: sources.require("distribute-above", values::parse_size)?,
            timeout: sources.require("worker-timeout", values::parse_duration)?,
            advertise: sources.get("advertise", Host::parse)?,
            ca: sources.path("cluster-ca"),
            tls_name: sources.get("cluster-tls-name", |name| Ok(name.to_owned()))?,
        })
    }
}

impl Host {
    /// Also takes the URL that a worker prints.
    fn parse(text: &str) -> Result<Self> {
        let (scheme, address) = text.trim().split_once("://").unwrap_or(("grpc", text.trim()));
        let url = url::Url::parse(&format!("grpc://{address}")).ok().filter(|url| url.path().len() <= 1);
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        match url.as_ref().and_then(|url| url.host_str().zip(url.port())) {
            Some((name, port)) if matches!(scheme, "grpc" | "grpc+tls") => {
                Ok(Self { address: format!("{name}:{port}"), has_tls: scheme == "grpc+tls" })
            }
            _ if address.contains('@') => Err(Error::invalid("an address takes no credentials")),
            _ => Err(Error::invalid(format!("'{text}' is not HOST:PORT or grpc+tls://HOST:PORT"))),
        }
    }
}
