//! Deletes the files of a table that no version within the retention period needs.
//!
//! A file that no commit names may be a crash's, or one that a writer is about to commit. This process's writers are
//! known by their pins. For the others, a commit first lists the writers whose files will go, and theirs then fail.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::json;

use super::commit::VACUUMED_WRITERS;
use super::{Draft, Origin, now};
use crate::error::{ErrorKind, Result};
use crate::runtime::checkpoint;
use crate::storage::is_hidden_folder;
use crate::storage::write::{Staging, StoredFile};
use crate::table::delta::actions::{Actions, AddedFile, Metadata};
use crate::table::delta::log::{FOLDER, Log};
use crate::table::delta::replay::State;
use crate::table::versioned::damaged;
use crate::table::write::{DEFAULT_RETENTION, WriterId};

/// In milliseconds.
pub fn retention_of(metadata: &Metadata) -> Result<i64> {
    const PROPERTY: &str = "delta.deletedFileRetentionDuration";
    let parse =
        |text: &str| humantime::parse_duration(text.trim().to_lowercase().trim_start_matches("interval").trim());
    let retention = metadata.property(PROPERTY).map_or(Ok(DEFAULT_RETENTION), parse);
    retention.map(milliseconds).map_err(|error| damaged(format!("its {PROPERTY} is no duration: {error}")))
}

fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

/// Files by their paths. One that the log names by a URL goes by its own name alone, since a URL has many spellings.
#[derive(Default)]
struct Needed(HashSet<String>);

impl Needed {
    fn add(&mut self, file: &AddedFile) {
        for path in [&*file.path].into_iter().chain(file.vector.as_ref().map(|vector| vector.path.as_str())) {
            let is_plain = !path.contains(":/") && path.split('/').all(|name| !["", "."].contains(&name));
            self.0.insert(if is_plain { path.to_owned() } else { format!("/{}", own_name(path)) });
        }
    }

    fn has(&self, path: &str) -> bool {
        self.0.contains(path) || self.0.contains(&format!("/{}", own_name(path)))
    }
}

fn own_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Leaves out the log, whatever no Delta writer makes, and any table whose folder lies within this one's.
fn data_files(mut files: Vec<StoredFile>) -> Vec<StoredFile> {
    let root_of = |name: &str| name.find(FOLDER).or_else(|| name.find("metadata/")).map(|end| name[..end].to_owned());
    let inner_tables: HashSet<_> = files.iter().filter_map(|file| root_of(&file.name)).collect();
    files.retain(|StoredFile { name, .. }| {
        let (folders, own) = name.rsplit_once('/').unwrap_or(("", name));
        let is_unfinished = own.starts_with('.') && own.ends_with(".tmp");
        let is_data = !own.starts_with(['.', '_']) && (own.ends_with(".parquet") || own.ends_with(".bin"));
        let is_within_other = name.match_indices('/').any(|(end, _)| inner_tables.contains(&name[..=end]));
        (is_data || is_unfinished) && !is_within_other && !folders.split('/').any(is_hidden_folder)
    });
    files
}

impl Draft {
    /// The draft must have no changes. Returns how many files have been deleted.
    pub async fn vacuum(mut self, retention: Option<Duration>) -> Result<u64> {
        self.begin("VACUUM START");
        let Origin { reader, destination, .. } = &*self.origin;
        let cutoff =
            now().saturating_sub(retention.map_or_else(|| retention_of(&self.metadata), |it| Ok(milliseconds(it)))?);
        // In this order: a writer that has listed files and no pin has either committed by now, or given up.
        let files = data_files(destination.list().await?);
        let uses = reader.lake.pins.of(&self.url());
        let log = self.whole_log().await?;

        let at_cutoff = log.commits_by_file_time().into_iter().rfind(|commit| commit.milliseconds <= cutoff);
        let first = uses.iter().map(|it| it.version).fold(at_cutoff.map_or(0, |commit| commit.version), i64::min);
        let first = first.max(log.earliest());
        let (mut needed, oldest) = (Needed::default(), State::replay(reader, &log, first).await?);
        oldest.read_whole(reader).await?;
        for page in oldest.pages_read() {
            checkpoint::pass().await;
            page.files.iter().for_each(|file| needed.add(file));
        }
        self.add_files_of(&log, first + 1..=log.latest(), &mut needed).await?;
        let is_being_written = |name: &str| {
            WriterId::of_file(name).is_some_and(|id| uses.iter().any(|it| it.writer.as_deref() == Some(&id)))
        };
        let is_doomed =
            |file: &&StoredFile| file.modified <= cutoff && !needed.has(&file.name) && !is_being_written(&file.name);
        let mut names: Vec<_> = files.iter().filter(is_doomed).map(|file| file.name.clone()).collect();
        if names.is_empty() {
            return Ok(0);
        }

        let writers: BTreeSet<_> = names.iter().filter_map(|name| WriterId::of_file(name)).collect();
        // Nothing is lost if this commit is cut off, so it need not hold up a stop.
        let version = self.commit_with(json!({ VACUUMED_WRITERS: writers }), &Staging::default()).await?;
        self.add_files_of(&self.whole_log().await?, log.latest() + 1..=version, &mut needed).await?;
        names.retain(|name| !needed.has(name));
        destination.remove(&names).await?;
        Ok(names.len() as u64)
    }

    async fn whole_log(&self) -> Result<Log> {
        let log = Log::since(&self.origin.reader.folder, 0).await?;
        log.ok_or_else(|| ErrorKind::Changed.because("the table's log is gone"))
    }

    async fn add_files_of(&self, log: &Log, versions: RangeInclusive<i64>, needed: &mut Needed) -> Result<()> {
        for commit in log.commits_between(versions.start() - 1, *versions.end())? {
            Actions::read(&self.origin.reader, commit).await?.added.iter().for_each(|file| needed.add(file));
        }
        Ok(())
    }
}
