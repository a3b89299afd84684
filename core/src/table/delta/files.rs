//! A version's files as file tasks.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use roaring::RoaringBitmap;

use super::actions::AddedFile;
use super::replay::State;
use super::statistics::{Page, PageStatistics};
use crate::error::Result;
use crate::format::{FileTask, Partition, Split};
use crate::runtime::checkpoint;
use crate::table::FileTasks;
use crate::table::snapshot::TableSize;
use crate::table::versioned::{FIRST_ROW_ID, FileFilter, FileIndex, MetadataReader, evenly, inline_vector};

pub(super) struct Files {
    pub reader: Arc<MetadataReader>,
    pub state: Arc<State>,
    pub selection: Selection,
}

/// For any but `All`, the state must be whole.
pub(super) enum Selection {
    All,
    /// All, with an id for each row: its file's number in the state, and then 32 bits for its position.
    Numbered,
    /// By their paths, each without the rows at these positions.
    Only(HashMap<Arc<str>, RoaringBitmap>),
}

impl Files {
    pub fn of(reader: &Arc<MetadataReader>, state: Arc<State>) -> Self {
        Self { reader: Arc::clone(reader), state, selection: Selection::All }
    }

    fn task_of(&self, added: &AddedFile) -> Result<FileTask> {
        Ok(FileTask {
            file: self.reader.folder.file(&added.path, added.size, added.modification_time)?,
            split: Split::WHOLE,
            partition_values: Arc::clone(&added.partition_values),
            live_rows: added.live_rows(),
            deletes: added.vector.iter().cloned().collect(),
        })
    }

    fn selected_task(&self, added: &AddedFile, number: usize) -> Result<Option<FileTask>> {
        Ok(Some(match &self.selection {
            Selection::All => self.task_of(added)?,
            Selection::Numbered => {
                let first_id = ((number as i64) << u32::BITS).to_string();
                let first_id = Partition { key: FIRST_ROW_ID.into(), value: Some(first_id.into()) };
                let partition_values = added.partition_values.iter().cloned().chain([first_id]).collect();
                FileTask { partition_values, ..self.task_of(added)? }
            }
            Selection::Only(files) => {
                let Some(left_out) = files.get(&added.path) else { return Ok(None) };
                let mut task = FileTask { live_rows: None, ..self.task_of(added)? };
                task.deletes.push(Arc::new(inline_vector(left_out)?));
                task
            }
        }))
    }

    /// `first` is the number of its first file.
    fn page(&self, page: &Page, first: usize, filter: Option<&FileFilter>) -> Result<Vec<FileTask>> {
        let verdicts = filter.map(|filter| filter.keep(&PageStatistics { state: &self.state, page }));
        let mut verdicts = verdicts.into_iter().flatten();
        let kept = (first..).zip(&page.files).filter(|_| verdicts.next() != Some(false));
        kept.filter_map(|(number, added)| self.selected_task(added, number).transpose()).collect()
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
        let mut count = 0;
        let tasks = move |page: Result<Arc<Page>>| {
            let page = page?;
            count += page.files.len();
            self.page(&page, count - page.files.len(), filter.as_deref())
        };
        pages.map(tasks).boxed()
    }

    fn sample(&self, count: usize) -> BoxFuture<'_, Result<Vec<FileTask>>> {
        let sample = async move {
            self.state.read_whole(&self.reader).await?;
            let pages: Vec<_> = self.state.pages_read().collect();
            let files: Vec<_> = evenly(&pages, count).flat_map(|page| &page.files).collect();
            evenly(&files, count).map(|added| self.task_of(added)).collect()
        };
        sample.boxed()
    }

    fn delta_version(&self) -> Option<i64> {
        Some(self.state.version)
    }

    fn totals(&self) -> TableSize {
        self.state.totals()
    }
}
