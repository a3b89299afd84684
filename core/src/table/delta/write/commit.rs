//! Commits a draft, by creating the next file of the log on the condition that it does not exist.
//!
//! Where another writer has come first, its commit is read. If the two could have happened one after the other with the
//! same outcome, the draft tries the version after that. Otherwise it fails as `Changed`, and has had no effect.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::{Value, json};

use super::raw_log::each_action;
use super::{Draft, Origin, now};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{checkpoint, pause_at_random};
use crate::storage::DataFile;
use crate::storage::write::{IfPresent, Staging};
use crate::table::delta::actions::unescaped;
use crate::table::delta::log::{Log, commit_path};

const PATIENCE: Duration = Duration::from_secs(60);
/// It moves rows between files, and changes none.
const COMPACTION: &str = "OPTIMIZE";
/// Where a `VACUUM` lists the writers whose files it deletes.
pub(super) const VACUUMED_WRITERS: &str = "alulaVacuumedWriters";

/// A version that has just been committed.
pub struct Committed {
    pub(super) draft: Draft,
    pub(super) version: i64,
}

/// Another commit, as far as it bears on the draft.
#[derive(Default)]
struct Rival {
    info: Value,
    changes_metadata: bool,
    changes_rows: bool,
    removes_same_file: bool,
}

fn conflict(cause: &str) -> Error {
    ErrorKind::Changed.because(format!("{cause} meanwhile, so nothing was changed; retry"))
}

impl Draft {
    /// The lines of its commit, but for the first.
    pub(super) async fn actions(&self) -> Vec<u8> {
        let (mut text, changes_rows) = (Vec::new(), self.operation != COMPACTION);
        let mut write = |action: Value| text.extend(format!("{action}\n").into_bytes());
        if self.origin.base.as_ref().is_none_or(|base| base.protocol != self.protocol) {
            write(json!({ "protocol": self.protocol }));
        }
        if self.changes_metadata {
            write(json!({ "metaData": self.metadata.complete() }));
        }
        for file in &self.removed {
            checkpoint::pass().await;
            let mut remove = file.as_action();
            remove["deletionTimestamp"] = now().into();
            remove["extendedFileMetadata"] = true.into();
            remove["dataChange"] = changes_rows.into();
            write(json!({ "remove": remove }));
        }
        for add in Vec::from_iter(self.added.values().map(|add| &**add).chain(self.marked.values().map(|it| &it.add))) {
            checkpoint::pass().await;
            let mut add = add.clone();
            add["dataChange"] = changes_rows.into();
            write(json!({ "add": add }));
        }
        text
    }

    /// `None` if there is nothing to commit. The statement's files are kept if the commit has landed, or may have.
    pub async fn commit(&self, staging: &Staging) -> Result<Option<Committed>> {
        if !self.has_changes() {
            return Ok(None);
        }
        let version = self.commit_with(json!({}), staging).await?;
        Ok(Some(Committed { draft: self.clone(), version }))
    }

    /// `info` has further fields for the commit's first line.
    pub(super) async fn commit_with(&self, mut info: Value, staging: &Staging) -> Result<i64> {
        let Origin { reader, destination, writer, .. } = &*self.origin;
        let is_blind = self.read_version.is_none() && self.removed.is_empty() && !self.excludes_appends;
        info["timestamp"] = now().into();
        info["operation"] = self.operation.into();
        info["operationParameters"] = json!({});
        info["isBlindAppend"] = is_blind.into();
        info["engineInfo"] = concat!("Alula/", env!("CARGO_PKG_VERSION")).into();
        info["txnId"] = writer.as_str().into();
        let first_line = format!("{}\n", json!({ "commitInfo": info }));
        let text = Bytes::from([first_line.into_bytes(), self.actions().await].concat());
        destination.check_conditional_writes().await?;

        let _turn = reader.lake.commit_turn(&self.url()).await;
        let mut next = self.first_free_version().await?;
        staging.begin_commit()?;
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let sent = Instant::now();
            staging.set_named(true);
            let put = destination.put(&commit_path(next), text.clone(), IfPresent::Keep).await;
            if put == Ok(true) {
                return Ok(next);
            }
            // The reply may have been lost, so the file that is there may be ours.
            let found = match (self.read_rival(next).await, put) {
                (Ok(Some(ours)), _) if ours.info["txnId"] == writer.as_str() => return Ok(next),
                (Ok(None), Err(error)) if matches!(error.kind, ErrorKind::Denied | ErrorKind::Exhausted) => {
                    staging.set_named(false);
                    return Err(error);
                }
                (Ok(None), Err(error)) | (Err(error), _) => return Err(unknown_outcome(error)),
                (Ok(found), _) => found,
            };
            // A store may also refuse a write because another is under way, which may be an earlier try of ours.
            staging.set_named(found.is_none());
            pause_at_random(sent.elapsed()).await;
            if let Some(rival) = found {
                self.check(&rival, next)?;
                next += 1;
                while let Some(rival) = self.read_rival(next).await? {
                    self.check(&rival, next)?;
                    next += 1;
                }
            }
        }
        Err(unknown_outcome(ErrorKind::Unavailable.because("other writers keep coming first")))
    }

    /// Checks all commits that the draft has not seen.
    async fn first_free_version(&self) -> Result<i64> {
        let Origin { reader, base: Some(base), .. } = &*self.origin else { return Ok(0) };
        let seen = self.read_version.unwrap_or(base.version);
        if seen == base.version && base.is_latest(reader).await? {
            return Ok(base.version + 1);
        }
        let log = Log::since(&reader.folder, seen).await?.filter(|log| base.is_in(log));
        let log = log.ok_or_else(|| conflict("the table's log was replaced or cleaned up"))?;
        let commits =
            log.commits_between(seen, log.latest()).map_err(|_| conflict("the table's log was cleaned up"))?;
        for (version, commit) in (seen + 1..).zip(&commits) {
            self.check(&self.rival_in(commit).await?, version)?;
        }
        Ok(log.latest() + 1)
    }

    async fn read_rival(&self, version: i64) -> Result<Option<Rival>> {
        match self.origin.reader.folder.find(&commit_path(version)).await? {
            Some(commit) => self.rival_in(&commit).await.map(Some),
            None => Ok(None),
        }
    }

    async fn rival_in(&self, commit: &Arc<DataFile>) -> Result<Rival> {
        let (mut rival, removed) =
            (Rival::default(), HashSet::<&str>::from_iter(self.removed.iter().map(|it| &*it.path)));
        let note = |kind: &str, fields: Value| {
            match kind {
                "commitInfo" => rival.info = fields,
                "metaData" | "protocol" => rival.changes_metadata = true,
                "add" | "remove" => {
                    rival.changes_rows |= fields["dataChange"] != false;
                    rival.removes_same_file |=
                        removed.contains(&*unescaped(fields["path"].as_str().unwrap_or_default())?);
                }
                _ => {}
            }
            Ok(())
        };
        each_action(&self.origin.reader, commit, note).await?;
        Ok(rival)
    }

    fn check(&self, rival: &Rival, version: i64) -> Result<()> {
        let is_after_base = version > self.base_version();
        // An append that has read nothing can be taken to come after the draft, unless the draft may have its rows.
        let can_come_after = rival.info["isBlindAppend"] == true && is_after_base && !self.excludes_appends;
        let mut vacuumed = rival.info[VACUUMED_WRITERS].as_array().into_iter().flatten();
        if is_after_base && rival.changes_metadata {
            Err(conflict("another statement has changed the table's definition"))
        } else if is_after_base && rival.removes_same_file {
            Err(conflict("another statement has changed the same files"))
        } else if self.read_version.is_some() && rival.changes_rows && !can_come_after {
            Err(conflict("another statement has changed the rows that were read"))
        } else if vacuumed.any(|writer| writer == self.origin.writer.as_str()) {
            Err(conflict("a VACUUM has deleted the new files"))
        } else {
            Ok(())
        }
    }
}

fn unknown_outcome(error: Error) -> Error {
    let advice = "it is not known whether the change was committed; look at table_history before you repeat it";
    ErrorKind::Unavailable.because(format!("{error}; {advice}"))
}

impl Committed {
    /// What may follow a commit, and may fail or be stopped without harm.
    pub async fn tidy_up(&self, staging: &Arc<Staging>) -> Result<()> {
        self.draft.origin.destination.remove(&self.draft.superseded).await?;
        self.write_checkpoint_if_due(staging).await
    }
}
