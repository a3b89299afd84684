//! Who is asking, and with which options.
//!
//! A session is named by a token that the client sends back. The server stores nothing for it until it changes
//! an option, so clients that never return their token cost nothing.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::time::Instant;
use uuid::Uuid;

use crate::error::Result;
use crate::plan::{Description, Options};
use crate::query::{Engine, Query, Request, Submitted};

const TOKEN_PREFIX: &str = "alula-";
const MAX_SESSIONS: u64 = 100_000;
const SESSION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Sessions {
    engine: Arc<Engine>,
    options: Cache<Arc<str>, Options>,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>) -> Self {
        let cache = Cache::builder().max_capacity(MAX_SESSIONS).time_to_idle(SESSION_LIFETIME);
        Self { engine, options: cache.eviction_policy(EvictionPolicy::lru()).build() }
    }

    /// The session that one of `tokens` names, or a new one. A token of another form could be shared by many clients.
    pub fn resume<'a>(&self, tokens: impl IntoIterator<Item = &'a str>) -> Session<'_> {
        let is_ours = |token: &&str| token.strip_prefix(TOKEN_PREFIX).is_some_and(|rest| Uuid::try_parse(rest).is_ok());
        match tokens.into_iter().find(is_ours) {
            Some(token) => Session { sessions: self, token: token.into(), is_new: false },
            None => Session { sessions: self, token: format!("{TOKEN_PREFIX}{}", Uuid::new_v4()).into(), is_new: true },
        }
    }
}

pub struct Session<'a> {
    sessions: &'a Sessions,
    pub token: Arc<str>,
    /// The client has yet to learn the token.
    pub is_new: bool,
}

impl Session<'_> {
    pub async fn describe(&self, sql: &str, deadline: Option<Instant>) -> Result<Description> {
        self.sessions.engine.describe(self.request(sql, Vec::new(), deadline)).await
    }

    /// Returns the query, and the schema of its rows if it has any to fetch.
    pub async fn submit(
        &self,
        sql: &str,
        parameters: Vec<ScalarValue>,
        deadline: Option<Instant>,
    ) -> Result<(Arc<Query>, Option<arrow::datatypes::SchemaRef>)> {
        let (query, submitted) = self.sessions.engine.submit(self.request(sql, parameters, deadline)).await?;
        match submitted {
            Submitted::Rows(schema) => return Ok((query, Some(schema))),
            Submitted::Set(change) => {
                self.sessions.options.entry(Arc::clone(&self.token)).and_upsert_with(|stored| {
                    let mut options = stored.map(moka::Entry::into_value).unwrap_or_default();
                    options.apply(change);
                    options
                });
            }
            Submitted::Done => {}
        }
        Ok((query, None))
    }

    pub fn close(&self) {
        self.sessions.options.invalidate(&self.token);
        self.sessions.engine.registry.cancel_session(&self.token);
    }

    fn request(&self, sql: &str, parameters: Vec<ScalarValue>, deadline: Option<Instant>) -> Request {
        let options = self.sessions.options.get(&self.token).unwrap_or_default();
        Request { sql: sql.into(), parameters, session: Arc::clone(&self.token), options, deadline }
    }
}
