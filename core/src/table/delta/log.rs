//! The files in `_delta_log/`: a commit for each version, and now and then a checkpoint that sums up all before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::error::{ErrorKind, Result};
use crate::storage::store::Version;
use crate::storage::{DataFile, TableFolder};
use crate::table::versioned::{Commit, damaged};

pub(super) const FOLDER: &str = "_delta_log/";

pub(super) fn commit_path(version: i64) -> String {
    format!("{FOLDER}{version:020}.json")
}

/// It has a commit or a checkpoint.
#[derive(Default)]
pub(super) struct Log {
    pub commits: BTreeMap<i64, Arc<DataFile>>,
    /// Only those that have all their parts.
    checkpoints: BTreeMap<i64, Vec<Arc<DataFile>>>,
}

/// What to replay for one version.
pub(super) struct Segment {
    pub checkpoint: Vec<Arc<DataFile>>,
    pub commits: Vec<Arc<DataFile>>,
}

impl Log {
    /// The files of this version and later ones. `None` if there are none.
    pub async fn since(folder: &TableFolder, version: i64) -> Result<Option<Self>> {
        let after = if version > 0 { format!("{version:020}") } else { String::new() };
        let mut log = Self::default();
        let mut parts = BTreeMap::<(i64, usize), Vec<_>>::new();
        for file in folder.list(FOLDER, &after).await? {
            let name: Vec<_> = file.name().split('.').collect();
            let Some(version) = name[0].parse().ok().filter(|_| name[0].len() == 20) else { continue };
            match name[1..] {
                ["json"] => _ = log.commits.insert(version, file),
                ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                    log.checkpoints.insert(version, vec![file]);
                }
                ["checkpoint", _, count, "parquet"] => {
                    parts.entry((version, count.parse().unwrap_or(0))).or_default().push(file);
                }
                _ => {}
            }
        }
        let whole = parts.into_iter().filter(|((_, count), files)| files.len() == *count);
        log.checkpoints.extend(whole.map(|((version, _), files)| (version, files)));
        Ok((!log.commits.is_empty() || !log.checkpoints.is_empty()).then_some(log))
    }

    /// Enough for the latest version. `_last_checkpoint` is only a hint, which may be stale or half written.
    pub async fn since_last_checkpoint(folder: &TableFolder) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Hint {
            version: i64,
        }
        let hint = folder.fetch(&format!("{FOLDER}_last_checkpoint")).await.ok().flatten();
        if let Some(Hint { version }) = hint.and_then(|hint| serde_json::from_slice(&hint).ok())
            && let Some(log) = Self::since(folder, version).await?
            && !log.checkpoints.is_empty()
        {
            return Ok(Some(log));
        }
        Self::since(folder, 0).await
    }

    pub fn latest(&self) -> i64 {
        self.commits.keys().chain(self.checkpoints.keys()).copied().max().unwrap_or_default()
    }

    /// The first version that can be replayed.
    pub fn earliest(&self) -> i64 {
        if self.commits.contains_key(&0) { 0 } else { self.checkpoints.keys().next().copied().unwrap_or_default() }
    }

    /// Tells this version from the one with its number in a table that has taken this one's place.
    pub fn identity_of(&self, version: i64) -> Option<&Version> {
        let file = self.commits.get(&version).or_else(|| self.checkpoints.get(&version)?.first());
        file.map(|file| &file.version)
    }

    pub fn segment(&self, version: i64) -> Result<Segment> {
        let latest = self.latest();
        if !(0..=latest).contains(&version) {
            return Err(ErrorKind::NotFound.because(format!("it has no version {version}; its latest is {latest}")));
        }
        let checkpoint = self.checkpoints.range(..=version).next_back();
        if checkpoint.is_none() && !self.commits.contains_key(&0) {
            return Err(match self.checkpoints.keys().next() {
                Some(first) => ErrorKind::NotFound
                    .because(format!("version {version} has been cleaned up; the earliest that is left is {first}")),
                None => damaged("its Delta Lake log has neither a first commit nor a checkpoint"),
            });
        }
        let commits = self.commits_between(checkpoint.map_or(-1, |(version, _)| *version), version)?;
        Ok(Segment { checkpoint: checkpoint.map(|(_, parts)| parts.clone()).unwrap_or_default(), commits })
    }

    /// Those after the `known` version, up to the `last`.
    pub fn commits_between(&self, known: i64, last: i64) -> Result<Vec<Arc<DataFile>>> {
        let commit = |before: i64| {
            let file = self.commits.get(&(before + 1)).cloned();
            file.ok_or_else(|| damaged(format!("its Delta Lake log lacks {}", commit_path(before + 1))))
        };
        (known..last).map(commit).collect()
    }

    /// A commit whose file is no newer than the one before counts as a millisecond later, as it does for Spark.
    pub fn commits_by_file_time(&self) -> Vec<Commit> {
        let mut milliseconds = i64::MIN;
        let commit = |(version, file): (&i64, &Arc<DataFile>)| {
            milliseconds = (file.version.modified_nanos / 1_000_000).max(milliseconds + 1);
            Commit { version: *version, milliseconds, operation: None }
        };
        self.commits.iter().map(commit).collect()
    }
}
