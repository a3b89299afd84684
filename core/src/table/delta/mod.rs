//! Delta Lake tables, whose log adds and removes files one commit at a time.
//!
//! `log` lists the commits and checkpoints, and `actions` parses them, with `adds` for the bulk of a checkpoint. `replay`
//! applies them in order, which gives the state of one version, and leaves the files of a `large_checkpoint` to the
//! scan. `schema` checks that Alula can read that version, and gives its columns. `files` streams its files, less those
//! that their `statistics` rule out. `write` makes new versions.

mod actions;
mod adds;
mod files;
mod large_checkpoint;
mod log;
mod replay;
mod schema;
mod statistics;
pub mod write;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::versioned::{AsOf, Commit, MetadataReader, TableVersion, too_early};
use crate::error::{Error, Result};
use crate::runtime;
use crate::storage::QUERY_REQUESTS;
use files::Files;
use log::Log;
use replay::State;

/// `None` if the folder has no log.
pub(super) async fn open(reader: &Arc<MetadataReader>, as_of: Option<&AsOf>) -> Result<Option<TableVersion>> {
    let state = match as_of {
        None => latest(reader).await?,
        Some(as_of) => earlier(reader, as_of).await?,
    };
    let Some(state) = state else { return Ok(None) };
    reader.pin.update(|pin| pin.version = state.version);
    Ok(Some(TableVersion { columns: Arc::clone(&state.columns), files: Arc::new(Files::of(reader, state)) }))
}

/// Reads only what the log has gained since the last query.
async fn latest(reader: &Arc<MetadataReader>) -> Result<Option<Arc<State>>> {
    let cache = &reader.lake.metadata;
    let known = cache.get::<State>(reader.folder.url()).filter(|known| known.is_whole());
    let state = match known {
        Some(known) if known.is_latest(reader).await? => return Ok(Some(known)),
        Some(known) => known.caught_up(reader).await?,
        None => None,
    };
    let state = match state {
        Some(state) => state,
        None => match Log::since_last_checkpoint(&reader.folder).await? {
            Some(log) => State::replay(reader, &log, log.latest()).await?,
            None => return Ok(None),
        },
    };
    let state = Arc::new(state);
    cache.insert(reader.folder.url(), Arc::clone(&state), state.bytes());
    Ok(Some(state))
}

async fn earlier(reader: &Arc<MetadataReader>, as_of: &AsOf) -> Result<Option<Arc<State>>> {
    let Some(log) = Log::since(&reader.folder, 0).await? else { return Ok(None) };
    let version = match as_of {
        AsOf::Version(version) => *version,
        AsOf::Reference(_) => return Err(Error::invalid("a Delta table's version is a number")),
        AsOf::Time(time) => {
            let has_own_times = latest(reader).await?.is_some_and(|state| state.has_commit_timestamps());
            let commits = if has_own_times { read_commits(&log).await? } else { log.commits_by_file_time() };
            let found = commits.iter().rfind(|commit| commit.milliseconds <= *time);
            found.ok_or_else(|| too_early(commits.first().map(|commit| commit.milliseconds)))?.version
        }
    };
    let key = format!("{} {version} {:?}", reader.folder.url(), log.identity_of(version));
    let own_reader = Arc::clone(reader);
    let replay = async move {
        let state = State::replay(&own_reader, &log, version).await?;
        let bytes = state.bytes();
        Ok((state, bytes))
    };
    reader.lake.metadata.get_or_load(key, replay).await.map(Some)
}

pub(super) async fn history(reader: &Arc<MetadataReader>) -> Result<Option<Vec<Commit>>> {
    let Some(log) = Log::since(&reader.folder, 0).await? else { return Ok(None) };
    read_commits(&log).await.map(Some)
}

async fn read_commits(log: &Log) -> Result<Vec<Commit>> {
    let read = |(commit, file): (Commit, Arc<_>)| {
        runtime::spawn(async move {
            let info = actions::commit_info(&file).await?;
            let milliseconds = info["inCommitTimestamp"].as_i64().unwrap_or(commit.milliseconds);
            Ok(Commit { milliseconds, operation: info["operation"].as_str().map(str::to_owned), ..commit })
        })
    };
    let commits: Vec<_> = log.commits_by_file_time().into_iter().zip(log.commits.values().cloned()).collect();
    stream::iter(commits).map(read).buffered(QUERY_REQUESTS).boxed().try_collect().await
}
