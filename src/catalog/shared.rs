//! The tables and views that SQL has defined for all sessions. With `--catalog`, the stored file is the truth, and
//! an edit starts over whenever another server has written first.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Edit, Entries, Entry, TableMaker, definition};
use alula_core::error::{ErrorKind, Result};
use alula_core::runtime::{pause_at_random, spawn_blocking};
use alula_core::storage::{Document, Edition, Fetched};

const MAX_DEFINITIONS: usize = 20_000;
/// Asking a bucket takes a round trip, which not every statement should pay.
const BUCKET_LIFETIME: Duration = Duration::from_secs(1);
const WRITE_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Whatever was read last.
    Any,
    Recent,
    Latest,
}

/// What a transaction has tried to change: each name, with what it stood for before and after.
#[derive(Debug, Default)]
pub struct UndoLog(Mutex<Vec<Step>>);

type Step = (String, Option<Arc<Entry>>, Option<Arc<Entry>>);

pub(super) struct Shared {
    document: Option<Document>,
    tables: Arc<TableMaker>,
    known: Mutex<Known>,
    /// One edit at a time, so that this server's own do not collide.
    writer: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Known {
    entries: Arc<Entries>,
    edition: Option<Edition>,
    /// When the request for it was sent.
    asked_at: Option<Instant>,
}

impl Shared {
    pub fn new(document: Option<Document>, tables: Arc<TableMaker>) -> Self {
        Self { document, tables, known: Mutex::default(), writer: tokio::sync::Mutex::default() }
    }

    pub async fn entries(&self, freshness: Freshness) -> Result<Arc<Entries>> {
        Ok(self.read(freshness).await?.entries)
    }

    /// A name that another server has just defined is always found.
    pub async fn find(&self, key: &str, freshness: Freshness) -> Result<Option<Arc<Entry>>> {
        let is_known = self.known.lock().entries.contains_key(key);
        let freshness = if is_known || freshness == Freshness::Any { freshness } else { Freshness::Latest };
        Ok(self.entries(freshness).await?.get(key).cloned())
    }

    pub async fn edit(&self, edit: &Edit, undo: Option<&UndoLog>) -> Result<()> {
        let (keys, mut attempt) = (edit.keys(), Vec::<Step>::new());
        self.update(|entries| {
            let before: Vec<_> = keys.iter().map(|key| entries.get(key).cloned()).collect();
            // It was written after all, and only the reply was lost.
            if !attempt.is_empty() && attempt.iter().zip(&before).all(|((_, _, after), now)| is_same(after, now)) {
                return Ok(false);
            }
            for (key, _, after) in attempt.drain(..).rev() {
                undo.inspect(|log| drop(log.0.lock().pop_if(|last| last.0 == key && is_same(&last.2, &after))));
            }
            let has_changed = edit.apply(entries, MAX_DEFINITIONS)?;
            // Noted before it is written, since a cancel can leave it unknown whether it was.
            if has_changed {
                attempt.extend(
                    keys.iter().zip(before).map(|(key, before)| (key.clone(), before, entries.get(key).cloned())),
                );
                undo.inspect(|log| log.0.lock().extend(attempt.iter().cloned()));
            }
            Ok(has_changed)
        })
        .await
    }

    pub async fn undo(&self, log: &UndoLog) -> Result<()> {
        let steps = log.0.lock().clone();
        if steps.is_empty() {
            return Ok(());
        }
        self.update(|entries| {
            for (key, before, after) in steps.iter().rev() {
                if is_same(&entries.get(key).cloned(), after) {
                    entries.remove(key);
                    entries.extend(before.clone().map(|entry| (key.clone(), entry)));
                }
            }
            let mut seen = std::collections::HashSet::new();
            let mut first_steps = steps.iter().filter(|(key, ..)| seen.insert(key));
            match first_steps.find(|(key, before, _)| !is_same(&entries.get(key).cloned(), before)) {
                Some((key, ..)) => {
                    Err(ErrorKind::Changed.because(format!("another session has changed '{key}' since")))
                }
                None => Ok(true),
            }
        })
        .await
    }

    /// `change` returns whether it has changed anything.
    async fn update(&self, mut change: impl FnMut(&mut Entries) -> Result<bool>) -> Result<()> {
        let (_writer, began) = (self.writer.lock().await, Instant::now());
        while began.elapsed() < WRITE_PATIENCE {
            let Known { entries: before, edition, .. } = self.read(Freshness::Latest).await?;
            let mut entries = Entries::clone(&before);
            if !change(&mut entries)? {
                return Ok(());
            }
            self.tables.mark_dropped(&before, &entries).await;
            let entries = Arc::new(entries);
            let for_encoding = Arc::clone(&entries);
            let encode =
                move || definition::encode(for_encoding.values().flat_map(|entry| &entry.definition).collect());
            let bytes = spawn_blocking(encode).await?;
            let asked_at = Instant::now();
            if let Some(document) = &self.document
                && !document.replace(edition, bytes).await?
            {
                pause_at_random(asked_at.elapsed()).await;
                continue;
            }
            // With no edition, the next read fetches the file anew.
            *self.known.lock() = Known { entries, edition: None, asked_at: Some(Instant::now()) };
            return Ok(());
        }
        Err(ErrorKind::Unavailable.because("other servers keep changing the catalog; try again"))
    }

    async fn read(&self, freshness: Freshness) -> Result<Known> {
        let (known, now) = (self.known.lock().clone(), Instant::now());
        let is_recent = known.asked_at.is_some_and(|asked| now - asked < BUCKET_LIFETIME);
        let Some(document) = self.document.as_ref().filter(|document| match freshness {
            Freshness::Any => false,
            Freshness::Recent => document.is_local() || !is_recent,
            Freshness::Latest => true,
        }) else {
            return Ok(known);
        };
        let (entries, edition) = match document.fetch(known.edition.clone()).await? {
            Fetched::Absent => (Arc::default(), None),
            Fetched::Unchanged => (known.entries, known.edition),
            Fetched::New(bytes, edition) => {
                let tables = Arc::clone(&self.tables);
                let entries =
                    spawn_blocking(move || Ok(entries_of(definition::decode(bytes)?, &known.entries, &tables)));
                (Arc::new(entries.await.map_err(|error| error.about(&document.url))?), Some(edition))
            }
        };
        let fresh = Known { entries, edition, asked_at: Some(now) };
        let mut known = self.known.lock();
        if known.asked_at <= fresh.asked_at {
            known.clone_from(&fresh);
        }
        Ok(fresh)
    }
}

/// A table that has not changed keeps what queries have learnt about it.
fn entries_of(definitions: Vec<super::Definition>, known: &Entries, tables: &TableMaker) -> Entries {
    let entry = |definition: super::Definition| {
        let key = definition.name.to_lowercase();
        let same = known.get(&key).filter(|entry| entry.definition.as_ref() == Some(&definition)).cloned();
        (key, same.unwrap_or_else(|| Arc::new(definition.into_entry(tables))))
    };
    definitions.into_iter().map(entry).collect()
}

fn is_same(a: &Option<Arc<Entry>>, b: &Option<Arc<Entry>>) -> bool {
    a.as_ref().map(|entry| &entry.definition) == b.as_ref().map(|entry| &entry.definition)
}
