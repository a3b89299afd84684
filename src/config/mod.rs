//! The server's settings, from flags, `ALULA_*` variables and a TOML file, in that order of precedence.

mod file;
mod settings;
mod sources;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub use settings::{SETTINGS, Setting};
pub use sources::Given;
pub use values::parse_scale;

use crate::error::{Error, Result};
use sources::Sources;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub tables: Vec<TableConfig>,
    pub allow: Vec<Url>,
    pub catalog: Option<Url>,
    /// The TPC-H scale factor to generate and serve, if any.
    pub demo: Option<f64>,
    pub listen: SocketAddr,
    pub http: SocketAddr,
    pub threads: usize,
    pub memory_limit: Option<usize>,
    pub spill_dir: PathBuf,
    pub query_timeout: Option<Duration>,
    pub idle_timeout: Duration,
    pub session_timeout: Duration,
    pub keep_alive: Duration,
    pub listing_lifetime: Duration,
    /// For listings and footers together.
    pub cache_size: usize,
    pub page_cache: usize,
    /// Where the relative paths in a statement start.
    pub working_dir: PathBuf,
}

/// A URL or a plain path.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub text: String,
    /// Where a relative path starts.
    pub base: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TableConfig {
    pub name: String,
    pub paths: Vec<String>,
    /// Where relative paths start.
    pub base: PathBuf,
    pub options: TableOptions,
}

/// What `--table` cannot say of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableOptions {
    /// As in `CREATE TABLE`, if the table declares them.
    pub columns: Option<Vec<String>>,
    pub sorted_by: Vec<String>,
    pub version: Option<String>,
    pub matches_by_name: bool,
}

impl TableOptions {
    pub fn new(
        columns: Option<Vec<String>>,
        sorted_by: Vec<String>,
        version: Option<&str>,
        match_by: Option<&str>,
    ) -> Result<Self> {
        let is_among = |name: &str, keys: &[String]| keys.iter().any(|key| key.eq_ignore_ascii_case(name));
        if let Some(place) = (0..sorted_by.len()).find(|place| sorted_by[..*place].contains(&sorted_by[*place])) {
            return Err(Error::invalid(format!("sorted_by: '{}' is given twice", sorted_by[place])));
        }
        if version.is_some_and(|version| sorted_by.is_empty() || is_among(version, &sorted_by)) {
            return Err(Error::invalid("version needs sorted_by, which names the key, and must not be a part of that"));
        }
        let matches_by_name = match match_by.unwrap_or("id") {
            "id" => false,
            "name" => true,
            other => return Err(Error::invalid(format!("match_by: '{other}' is neither \"id\" nor \"name\""))),
        };
        Ok(Self { columns, sorted_by, version: version.map(str::to_owned), matches_by_name })
    }
}

impl Config {
    pub fn load(given: &Given) -> Result<Self> {
        let sources = Sources::read(given)?;
        let demo_scale = sources.require("demo-scale", parse_scale)?;
        let config = Self {
            tables: sources.tables()?,
            allow: sources.allowed_roots(),
            catalog: sources.url("catalog"),
            working_dir: given.working_dir.clone(),
            demo: sources.require("demo", values::parse_switch)?.then_some(demo_scale),
            listen: sources.require("listen", values::parse_address)?,
            http: sources.require("http", values::parse_address)?,
            threads: sources.get("threads", values::parse_threads)?.unwrap_or_else(cores),
            memory_limit: sources.get("memory-limit", values::parse_memory)?,
            spill_dir: sources.path("spill-dir").unwrap_or_else(std::env::temp_dir),
            query_timeout: sources.get("query-timeout", values::parse_duration)?,
            idle_timeout: sources.require("idle-timeout", values::parse_duration)?,
            session_timeout: sources.require("session-timeout", values::parse_duration)?,
            keep_alive: sources.require("keep-alive", values::parse_duration)?,
            listing_lifetime: sources.require("listing-lifetime", values::parse_lifetime)?,
            cache_size: sources.require("cache-size", values::parse_memory)?,
            page_cache: sources.require("page-cache", values::parse_memory_or_zero)?,
        };
        if !sources.require("allow-anonymous", values::parse_switch)? && !config.listen.ip().is_loopback() {
            return Err(Error::invalid(format!(
                "anyone who reaches {} could read every table; pass --allow-anonymous if that is meant",
                config.listen
            )));
        }
        Ok(config)
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
