//! Applies a log's actions in order, which gives the files and the metadata of one version.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::actions::{Actions, AddedFile, Metadata, Protocol, unescaped};
use super::large_checkpoint::LargeCheckpoint;
use super::log::{FOLDER, Log, Segment, commit_path};
use super::schema;
use super::statistics::Page;
use crate::error::Result;
use crate::runtime::{self, checkpoint};
use crate::storage::store::Version;
use crate::storage::{DataFile, QUERY_REQUESTS};
use crate::table::snapshot::TableSize;
use crate::table::versioned::{MetadataReader, TableColumns, damaged};

/// Files are pruned, and handed to the scan, this many at a time.
const PAGE_FILES: usize = 512;
/// Guesses for each file of a large checkpoint that has not been read: its size, and what it will take in memory.
const UNREAD_FILE: TableSize = TableSize { rows: 100_000, bytes: 5 << 20 };
const UNREAD_FILE_BYTES: usize = 1024;

pub(super) struct State {
    pub version: i64,
    /// See `Log::identity_of`.
    identity: Option<Version>,
    pub metadata: Metadata,
    pub protocol: Protocol,
    pub columns: Arc<TableColumns>,
    /// For each column, whether its statistics are in its present type.
    pub has_statistics: Vec<bool>,
    /// All files but those of the `large_checkpoint`, in the order of their paths.
    pub pages: Vec<Arc<Page>>,
    pub large_checkpoint: Arc<LargeCheckpoint>,
}

#[derive(Default)]
struct Replay {
    files: BTreeMap<Arc<str>, Arc<AddedFile>>,
    large_checkpoint: LargeCheckpoint,
    metadata: Option<Metadata>,
    protocol: Option<Protocol>,
}

impl State {
    pub async fn replay(reader: &Arc<MetadataReader>, log: &Log, version: i64) -> Result<Self> {
        let Segment { checkpoint, commits } = log.segment(version)?;
        let mut replay = Replay::default();
        replay.read(reader, [checkpoint, commits].concat()).await?;
        replay.finish(version, log.identity_of(version).cloned()).await
    }

    /// Takes two requests, side by side, and no listing. Commits are cleaned up from the oldest on, so while this
    /// version's is there, the next one's cannot have come and gone.
    pub async fn is_latest(&self, reader: &MetadataReader) -> Result<bool> {
        let (own, next) = (commit_path(self.version), commit_path(self.version.saturating_add(1)));
        let (own, next) = tokio::join!(reader.folder.find(&own), reader.folder.find(&next));
        // A store that allows listing only some prefixes denies what is merely absent.
        Ok(own?.is_some_and(|own| self.is_from(&own)) && matches!(next, Ok(None)))
    }

    /// A bucket's listing may give a finer time than a request for one file does, and may quote the tag otherwise.
    fn is_from(&self, commit: &DataFile) -> bool {
        let Some(known) = &self.identity else { return false };
        if commit.is_local() || known.tag.is_empty() {
            return *known == commit.version;
        }
        known.tag.trim_matches('"') == commit.version.tag.trim_matches('"')
    }

    /// The latest version, from this one, which `is_whole`, and the commits since. `None` if those are gone, or the table is another.
    pub async fn caught_up(&self, reader: &Arc<MetadataReader>) -> Result<Option<Self>> {
        let log = Log::since(&reader.folder, self.version).await?;
        let Some(log) = log.filter(|log| self.is_in(log)) else {
            return Ok(None);
        };
        let Ok(commits) = log.commits_between(self.version, log.latest()) else { return Ok(None) };
        let mut replay = self.resume().await;
        replay.read(reader, commits).await?;
        replay.finish(log.latest(), log.identity_of(log.latest()).cloned()).await.map(Some)
    }

    /// Whether the log is of this very table, and still has this version.
    pub fn is_in(&self, log: &Log) -> bool {
        log.identity_of(self.version) == self.identity.as_ref()
    }

    /// What actions that are not committed yet make of a version, whose number it keeps.
    pub async fn with_actions(base: Option<&Self>, reader: &Arc<MetadataReader>, actions: Actions) -> Result<Self> {
        let mut replay = Replay::default();
        if let Some(base) = base {
            base.read_whole(reader).await?;
            replay = base.resume().await;
        }
        replay.apply(actions).await;
        replay.finish(base.map_or(-1, |base| base.version), None).await
    }

    /// It must be whole.
    async fn resume(&self) -> Replay {
        let (metadata, protocol) = (Some(self.metadata.clone()), Some(self.protocol.clone()));
        let mut replay = Replay { metadata, protocol, ..Replay::default() };
        for page in self.pages_read() {
            checkpoint::pass().await;
            replay.files.extend(page.files.iter().map(|file| (Arc::clone(&file.path), Arc::clone(file))));
        }
        replay
    }

    pub fn has_commit_timestamps(&self) -> bool {
        self.metadata.is_set("delta.enableInCommitTimestamps")
    }

    pub async fn read_whole(&self, reader: &Arc<MetadataReader>) -> Result<()> {
        self.large_checkpoint.stream(reader).try_for_each(async |_| Ok(())).await
    }

    /// Whether all its files have been read.
    pub fn is_whole(&self) -> bool {
        self.large_checkpoint.pages().is_some()
    }

    pub fn pages_read(&self) -> impl Iterator<Item = &Arc<Page>> {
        self.pages.iter().chain(self.large_checkpoint.pages().unwrap_or_default())
    }

    fn unread_files(&self) -> u64 {
        if self.is_whole() { 0 } else { self.large_checkpoint.rows() }
    }

    pub fn totals(&self) -> TableSize {
        let mut totals = TableSize::default();
        let unread = self.unread_files();
        totals.add(unread.saturating_mul(UNREAD_FILE.rows), unread.saturating_mul(UNREAD_FILE.bytes));
        self.pages_read().for_each(|page| totals.add(page.totals.rows, page.totals.bytes));
        totals
    }

    /// About what it takes in memory once it is whole.
    pub fn bytes(&self) -> usize {
        let read = self.metadata.schema_string.len() + self.pages_read().map(|page| page.bytes).sum::<usize>();
        read.saturating_add((self.unread_files() as usize).saturating_mul(UNREAD_FILE_BYTES))
    }
}

/// All are fetched and parsed side by side, and come in their order.
fn read_all(reader: &Arc<MetadataReader>, files: Vec<Arc<DataFile>>) -> stream::BoxStream<'static, Result<Actions>> {
    let reader = Arc::clone(reader);
    let read = move |file| {
        let reader = Arc::clone(&reader);
        runtime::spawn(async move { Actions::read(&reader, file).await })
    };
    stream::iter(files).map(read).buffered(QUERY_REQUESTS).boxed()
}

impl Replay {
    async fn read(&mut self, reader: &Arc<MetadataReader>, files: Vec<Arc<DataFile>>) -> Result<()> {
        let mut files = read_all(reader, files);
        while let Some(mut actions) = files.try_next().await? {
            let mut sidecars = Vec::new();
            for sidecar in actions.sidecars.drain(..) {
                let name = unescaped(&sidecar.path)?;
                let path = if name.contains('/') { name.into_owned() } else { format!("{FOLDER}_sidecars/{name}") };
                sidecars.push(reader.folder.file(&path, sidecar.size_in_bytes, 0)?);
            }
            self.apply(actions).await;
            let mut sidecars = read_all(reader, sidecars);
            while let Some(actions) = sidecars.try_next().await? {
                self.apply(actions).await;
            }
        }
        Ok(())
    }

    /// A commit that gives a file a new deletion vector both removes and adds it, in any order.
    async fn apply(&mut self, actions: Actions) {
        for removed in actions.removed.chunks(PAGE_FILES) {
            checkpoint::pass().await;
            for (path, vector) in removed {
                self.large_checkpoint.note_removed(path, vector);
                if self.files.get(path.as_str()).is_some_and(|file| file.vector.as_deref() == vector.as_ref()) {
                    self.files.remove(path.as_str());
                }
            }
        }
        for added in actions.added.chunks(PAGE_FILES) {
            checkpoint::pass().await;
            self.large_checkpoint.note_added(added);
            self.files.extend(added.iter().map(|file| (Arc::clone(&file.path), Arc::clone(file))));
        }
        self.large_checkpoint.add_part(actions.large_part);
        self.metadata = actions.metadata.or(self.metadata.take());
        self.protocol = actions.protocol.or(self.protocol.take());
    }

    async fn finish(self, version: i64, identity: Option<Version>) -> Result<State> {
        let (metadata, protocol) = self
            .metadata
            .zip(self.protocol)
            .ok_or_else(|| damaged("its Delta Lake log lacks the schema or the protocol"))?;
        let (columns, has_statistics) = schema::columns(&metadata, &protocol)?;
        let mut pages = Vec::new();
        let mut files = self.files.into_values();
        while files.len() > 0 {
            checkpoint::pass().await;
            pages.push(Arc::new(Page::new(files.by_ref().take(PAGE_FILES).collect())));
        }
        Ok(State {
            version,
            identity,
            metadata,
            protocol,
            columns: Arc::new(columns),
            has_statistics,
            pages,
            large_checkpoint: Arc::new(self.large_checkpoint),
        })
    }
}
