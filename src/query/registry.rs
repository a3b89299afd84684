//! The queries that are live, and those that ended last.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Caller, Query, State, Totals};
use alula_core::error::{Error, ErrorKind, Result};

const REMEMBERED_QUERIES: usize = 1000;
const REMEMBERED_PLANS: usize = 200;
/// A query that is planned and never fetched holds no slot, but it holds its plan.
const MAX_LIVE_QUERIES_OF_A_USER: usize = 4096;

#[derive(Default)]
pub struct Registry {
    entries: Mutex<Entries>,
    /// How many queries are live.
    live: watch::Sender<usize>,
}

#[derive(Default)]
struct Entries {
    by_id: HashMap<String, Arc<Query>>,
    live_by_user: HashMap<Arc<str>, usize>,
    /// Oldest first.
    ended: VecDeque<String>,
    totals: Totals,
}

impl Registry {
    pub(super) fn add(&self, query: Arc<Query>) -> Result<()> {
        let (mut entries, user) = (self.entries.lock(), &query.caller.user);
        let mut crowded_out = None;
        // So that whoever has forgotten to fetch is not locked out, even of `KILL QUERY`.
        if entries.live_by_user.get(user).is_some_and(|live| *live >= MAX_LIVE_QUERIES_OF_A_USER) {
            let is_unfetched = |other: &&Arc<Query>| {
                other.caller.user == *user && other.verdict.get().is_none() && other.reader.lock().is_some()
            };
            let oldest = entries.by_id.values().filter(is_unfetched).min_by_key(|other| other.began);
            let message = format!("a user may have {MAX_LIVE_QUERIES_OF_A_USER} queries open");
            let refusal = ErrorKind::Exhausted.because(message);
            crowded_out = Some((Arc::clone(oldest.ok_or_else(|| refusal.clone())?), refusal));
        }
        *entries.live_by_user.entry(Arc::clone(user)).or_default() += 1;
        entries.by_id.insert(query.id.clone(), query);
        self.live.send_modify(|live| *live += 1);
        drop(entries);
        if let Some((oldest, refusal)) = crowded_out {
            oldest.end(Err(refusal.about("this was the oldest that had not been fetched")));
        }
        Ok(())
    }

    pub(super) fn retire(&self, query: &Query, state: State, forget: bool) {
        let entries = &mut *self.entries.lock();
        entries.live_by_user.entry(Arc::clone(&query.caller.user)).and_modify(|live| *live -= 1);
        self.live.send_modify(|live| *live -= 1);
        if forget {
            entries.by_id.remove(&query.id);
            return;
        }
        entries.totals.add(query, state);
        entries.ended.push_back(query.id.clone());
        if let Some(old) = entries.ended.iter().nth_back(REMEMBERED_PLANS).and_then(|id| entries.by_id.get(id)) {
            old.progress.lock().operators = Vec::new();
        }
        if entries.ended.len() > REMEMBERED_QUERIES
            && let Some(oldest) = entries.ended.pop_front()
        {
            entries.by_id.remove(&oldest);
        }
    }

    pub(super) fn live(&self) -> usize {
        *self.live.borrow()
    }

    pub(super) async fn until_busy(&self) {
        // The sender is ours, so the channel cannot close.
        let _ = self.live.subscribe().wait_for(|live| *live > 0).await;
    }

    /// To see or cancel. Another user's query is as good as unknown.
    pub fn find(&self, id: &str, caller: &Caller) -> Result<Arc<Query>> {
        let query = self.entries.lock().by_id.get(id).cloned();
        query.filter(|query| caller.may_see(&query.caller)).ok_or_else(|| unknown(id))
    }

    /// To read the result of.
    pub fn find_own(&self, id: &str, caller: &Caller) -> Result<Arc<Query>> {
        Some(self.find(id, caller)?).filter(|query| query.caller.user == caller.user).ok_or_else(|| unknown(id))
    }

    pub fn queries_for(&self, caller: &Caller) -> Vec<Arc<Query>> {
        self.queries().into_iter().filter(|query| caller.may_see(&query.caller)).collect()
    }

    /// Live and recent queries, oldest first.
    pub fn queries(&self) -> Vec<Arc<Query>> {
        let mut queries: Vec<_> = self.entries.lock().by_id.values().cloned().collect();
        queries.sort_by_key(|query| query.began);
        queries
    }

    pub fn totals(&self) -> Totals {
        self.entries.lock().totals.clone()
    }

    pub fn busy_sessions(&self) -> HashSet<Arc<str>> {
        let entries = self.entries.lock();
        entries
            .by_id
            .values()
            .filter(|query| !query.state().is_final())
            .map(|query| Arc::clone(&query.session))
            .collect()
    }

    pub fn cancel_session(&self, session: &str) {
        let queries: Vec<_> =
            self.entries.lock().by_id.values().filter(|query| *query.session == *session).cloned().collect();
        for query in queries {
            query.cancel("its session was closed");
        }
    }
}

fn unknown(id: &str) -> Error {
    ErrorKind::NotFound.because(format!("there is no running or recent query '{id}'"))
}
