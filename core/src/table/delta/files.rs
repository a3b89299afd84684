//! A version's files as file tasks.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::actions::AddedFile;
use super::replay::State;
use super::statistics::{Page, PageStatistics};
use crate::error::Result;
use crate::format::{FileTask, Split};
use crate::runtime::checkpoint;
use crate::table::FileTasks;
use crate::table::snapshot::TableSize;
use crate::table::versioned::{FileFilter, FileIndex, MetadataReader, evenly};

pub(super) struct Files {
    pub reader: Arc<MetadataReader>,
    pub state: Arc<State>,
}

impl Files {
    fn task_of(&self, added: &AddedFile) -> Result<FileTask> {
        Ok(FileTask {
            file: self.reader.folder.file(&added.path, added.size, added.modification_time)?,
            split: Split::WHOLE,
            partition_values: Arc::clone(&added.partition_values),
            live_rows: added.rows.and_then(|rows| rows.checked_sub(added.deleted_rows)),
            deletes: added.vector.iter().cloned().collect(),
        })
    }

    fn page(&self, page: &Page, filter: Option<&FileFilter>) -> Result<Vec<FileTask>> {
        let verdicts = filter.map(|filter| filter.keep(&PageStatistics { state: &self.state, page }));
        let mut verdicts = verdicts.into_iter().flatten();
        page.files.iter().filter(|_| verdicts.next() != Some(false)).map(|added| self.task_of(added)).collect()
    }
}

impl FileIndex for Files {
    fn tasks(self: Arc<Self>, filter: Option<Arc<FileFilter>>, _is_eager: bool) -> FileTasks {
        let pages =
            stream::iter(self.state.pages.clone()).map(Ok).chain(self.state.large_checkpoint.stream(&self.reader));
        let pages = pages.then(async |page| {
            checkpoint::pass().await;
            page
        });
        pages.map(move |page| self.page(&*page?, filter.as_deref())).boxed()
    }

    fn sample(&self, count: usize) -> BoxFuture<'_, Result<Vec<FileTask>>> {
        let sample = async move {
            self.state.large_checkpoint.stream(&self.reader).try_for_each(async |_| Ok(())).await?;
            let pages: Vec<_> = self.state.pages_read().collect();
            let files: Vec<_> = evenly(&pages, count).flat_map(|page| &page.files).collect();
            evenly(&files, count).map(|added| self.task_of(added)).collect()
        };
        sample.boxed()
    }

    fn totals(&self) -> TableSize {
        self.state.totals()
    }
}
