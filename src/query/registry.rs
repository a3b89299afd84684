//! The queries that are live, and those that ended last.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Query, State};
use crate::error::{ErrorKind, Result};

const REMEMBERED_QUERIES: usize = 1000;

#[derive(Default)]
pub struct Registry(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_id: HashMap<String, Arc<Query>>,
    /// Oldest first.
    ended: VecDeque<String>,
    totals: HashMap<&'static str, u64>,
}

impl Registry {
    pub(super) fn add(&self, query: Arc<Query>) {
        self.0.lock().by_id.insert(query.id.clone(), query);
    }

    pub(super) fn retire(&self, query: &Query, state: State, forget: bool) {
        let entries = &mut *self.0.lock();
        if forget {
            entries.by_id.remove(&query.id);
            return;
        }
        *entries.totals.entry(state.name()).or_default() += 1;
        entries.ended.push_back(query.id.clone());
        if entries.ended.len() > REMEMBERED_QUERIES
            && let Some(oldest) = entries.ended.pop_front()
        {
            entries.by_id.remove(&oldest);
        }
    }

    pub fn find(&self, id: &str) -> Result<Arc<Query>> {
        let query = self.0.lock().by_id.get(id).cloned();
        query.ok_or_else(|| ErrorKind::NotFound.because(format!("there is no running or recent query '{id}'")))
    }

    /// Live and recent queries, oldest first.
    pub fn queries(&self) -> Vec<Arc<Query>> {
        let mut queries: Vec<_> = self.0.lock().by_id.values().cloned().collect();
        queries.sort_by_key(|query| query.began);
        queries
    }

    /// How many queries have ever ended in `state`.
    pub fn total(&self, state: State) -> u64 {
        self.0.lock().totals.get(state.name()).copied().unwrap_or(0)
    }

    pub fn busy_sessions(&self) -> HashSet<Arc<str>> {
        let entries = self.0.lock();
        entries
            .by_id
            .values()
            .filter(|query| !query.state().is_final())
            .map(|query| Arc::clone(&query.session))
            .collect()
    }

    pub fn cancel_session(&self, session: &str) {
        let queries: Vec<_> =
            self.0.lock().by_id.values().filter(|query| *query.session == *session).cloned().collect();
        for query in queries {
            query.cancel("its session was closed");
        }
    }
}
