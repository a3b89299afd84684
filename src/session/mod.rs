//! Who is asking, with which options and tables of their own.
//!
//! A session is named by a token that the client sends back. The server stores nothing for it until it changes
//! something, so clients that never return their token cost nothing.

mod access;
mod password;
mod state;
mod throttle;
mod token;
mod users;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use ring::hmac;
use tokio::time::Instant;

use crate::catalog::Temporary;
use crate::config::Config;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Change, Options, TransactionStep};
use crate::query::{Caller, Effect, Engine, Parameters, Query, Request, Submitted};
use crate::runtime::{self, Task};
pub use access::Credentials;
use access::{Access, Admitted};
pub use password::hash_password;
use state::{Own, State};

const MAX_SESSIONS: u64 = 100_000;
/// Options cost little to keep, and losing a time zone would change answers.
const LEAST_OPTIONS_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(60);

type States = Cache<Arc<str>, Arc<Mutex<State>>>;

pub struct Sessions {
    engine: Arc<Engine>,
    access: Access,
    states: States,
    _sweeper: Task<()>,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>, config: &Config) -> Self {
        let lifetime = config.session_timeout.max(LEAST_OPTIONS_LIFETIME);
        let states = Cache::builder().max_capacity(MAX_SESSIONS).time_to_idle(lifetime);
        let states = states.eviction_policy(EvictionPolicy::lru()).build();
        let _sweeper = runtime::spawn(sweep(Arc::clone(&engine), states.clone(), config.session_timeout));
        Self { engine, access: Access::new(config), states, _sweeper }
    }

    pub fn needs_login(&self) -> bool {
        !self.access.users.is_empty()
    }

    pub fn failed_logins(&self) -> u64 {
        self.access.users.failed_logins()
    }

    /// The session that the credentials name, or a new one.
    pub async fn open(self: &Arc<Self>, credentials: &Credentials<'_>) -> Result<Session> {
        let Admitted { caller, session, new_token, signing_key } = self.access.admit(credentials).await?;
        let key: Arc<str> = format!("{}:{session}", caller.user).into();
        self.states.get(&key).inspect(|state| state.lock().last_used = Instant::now());
        Ok(Session { sessions: Arc::clone(self), key, caller, new_token, signing_key })
    }
}

/// Frees the tables of sessions whose clients have left without closing them.
async fn sweep(engine: Arc<Engine>, states: States, timeout: Duration) -> Result<()> {
    loop {
        tokio::time::sleep((timeout / 4).min(LONGEST_SWEEP_PAUSE)).await;
        let busy = engine.registry().busy_sessions();
        for (key, state) in &states {
            let mut state = state.lock();
            if busy.contains(key.as_ref()) {
                state.last_used = Instant::now();
            } else if state.last_used.elapsed() > timeout {
                state.now_and_at_start().for_each(|own| own.temporary = Temporary::default());
            }
        }
        states.run_pending_tasks();
    }
}

#[derive(Clone)]
pub struct Session {
    sessions: Arc<Sessions>,
    key: Arc<str>,
    pub caller: Arc<Caller>,
    /// For the client to send from now on.
    pub new_token: Option<String>,
    signing_key: Option<hmac::Key>,
}

pub enum Outcome {
    /// They wait to be fetched.
    Rows(SchemaRef),
    /// The statement has had its effect, on so many rows.
    Done(u64),
}

impl Session {
    /// Marks a prepared statement as this user's, on any replica.
    pub fn seal(&self, sql: &str) -> Vec<u8> {
        self.signing_key.as_ref().map_or_else(Vec::new, |key| hmac::sign(key, &as_statement(sql)).as_ref().to_vec())
    }

    pub fn check_seal(&self, sql: &str, seal: &[u8]) -> Result<()> {
        let check = |key| hmac::verify(key, &as_statement(sql), seal);
        let not_own =
            |_| ErrorKind::Denied.because("the handle was not given to this user; prepare the statement again");
        self.signing_key.as_ref().map_or(Ok(()), check).map_err(not_own)
    }

    /// A statement, with a snapshot of the session.
    pub fn request(&self, sql: &str, deadline: Option<Instant>) -> Request {
        let stored = self.sessions.states.get(&self.key).map(|state| {
            let state = state.lock();
            (state.own.clone(), state.transaction.as_ref().map(|open| Arc::clone(&open.undo)))
        });
        let ((Own { options, temporary }, undo), session) = (stored.unwrap_or_default(), Arc::clone(&self.key));
        let (caller, parameters) = (Arc::clone(&self.caller), Parameters::default());
        Request { sql: sql.into(), parameters, caller, session, options, temporary, undo, deadline }
    }

    pub async fn submit(&self, request: Request) -> Result<(Arc<Query>, Outcome)> {
        Ok(match self.sessions.engine.submit(request).await? {
            (query, Submitted::Rows(schema)) => (query, Outcome::Rows(schema)),
            (query, Submitted::Effect(effect)) => (query, Outcome::Done(self.apply(effect).await?)),
        })
    }

    /// Returns how many rows it has added.
    pub async fn apply(&self, effect: Effect) -> Result<u64> {
        let note_change = |state: &mut State| state.has_lasting_change = state.transaction.is_none();
        match effect {
            Effect::None => {}
            Effect::Set(change) => self.change(|state| state.own.options.apply(change)),
            Effect::EditedShared => self.change(note_change),
            Effect::EditOwn(edit, rows) => {
                return self
                    .change(|state| state.own.temporary.edit(&edit).map(|()| note_change(state)))
                    .map(|()| rows);
            }
            Effect::Transaction(TransactionStep::Begin) => self.change(|state| _ = state.begin(false)),
            Effect::Transaction(TransactionStep::Commit) => self.commit(None),
            Effect::Transaction(TransactionStep::Rollback) => self.roll_back(None).await?,
        }
        Ok(0)
    }

    pub fn options(&self) -> Options {
        self.request("", None).options
    }

    /// A setting of the connection, which no rollback takes back.
    pub fn set_for_good(&self, change: &Change) {
        self.change(|state| state.now_and_at_start().for_each(|own| own.options.apply(change.clone())));
    }

    /// Returns the transaction's id.
    pub fn begin(&self) -> String {
        self.change(|state| state.begin(true).id.clone())
    }

    /// `id` is the driver's. All changes have taken effect, so even an unknown one is committed.
    pub fn commit(&self, id: Option<&[u8]>) {
        self.change(|state| state.end(id.is_some()));
    }

    /// Undoes all that the transaction did, or fails and undoes nothing.
    pub async fn roll_back(&self, id: Option<&[u8]>) -> Result<()> {
        let nothing_undone = |error: Error| error.about("nothing was rolled back");
        let open = self.change(|state| match (&state.transaction, id) {
            (open, Some(id)) if open.as_ref().is_none_or(|open| open.id.as_bytes() != id) => {
                Err(ErrorKind::NotFound.because("the transaction has ended, or is another session's or server's"))
            }
            (None, _) if std::mem::take(&mut state.has_lasting_change) => {
                Err(Error::invalid("no transaction is open, so each change was committed when it was made"))
            }
            (open, _) => Ok(open.clone()),
        });
        if let Some(open) = open.map_err(nothing_undone)? {
            self.sessions.engine.catalog.undo(&open.undo).await.map_err(nothing_undone)?;
            self.change(|state| {
                state.own = open.start;
                state.end(id.is_some());
            });
        }
        Ok(())
    }

    pub fn close(&self) {
        // The cache lets go of a value only some time later.
        if let Some(state) = self.sessions.states.remove(&self.key) {
            *state.lock() = State::default();
        }
        self.sessions.engine.registry().cancel_session(&self.key);
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.sessions.states.entry_by_ref(&self.key).or_default().into_value().lock())
    }
}

fn as_statement(sql: &str) -> Vec<u8> {
    format!("statement:{sql}").into_bytes()
}
