//! Deletes and rewrites rows. A statement finds them by a column of row ids: a file's number, and a position in it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{Draft, protocol};
use crate::error::{Error, Result};
use crate::runtime::checkpoint;
use crate::storage::write::Staging;
use crate::table::delta::actions::AddedFile;
use crate::table::delta::files::{Files, Selection};
use crate::table::delta::replay::State;
use crate::table::write::TARGET_FILE_BYTES;
use crate::table::{SchemaNeeds, Snapshot};
use crate::types::column_named;

pub const ROW_ID: &str = "$row_id";

/// A set of row ids.
#[derive(Default)]
pub struct ChangedRows(BTreeMap<u32, RoaringBitmap>);

impl ChangedRows {
    /// Returns whether it is new.
    pub fn insert(&mut self, id: i64) -> bool {
        let positions = self.0.entry((id >> u32::BITS) as u32).or_default();
        positions.try_push(id as u32).is_ok() || positions.insert(id as u32)
    }
}

fn files_of(state: &State) -> impl Iterator<Item = &Arc<AddedFile>> {
    state.pages_read().flat_map(|page| &page.files)
}

impl Draft {
    /// The table with a last column of row ids, which hold until the draft is next changed.
    pub async fn snapshot_with_row_ids(&self) -> Result<Snapshot> {
        let state = self.whole_state().await?;
        if column_named(&state.columns.schema, ROW_ID).is_ok() {
            return Err(Error::invalid(format!("its rows cannot be changed while it has a column named '{ROW_ID}'")));
        }
        let columns = Arc::new(state.columns.with_row_ids(ROW_ID));
        let files = Files { selection: Selection::Numbered, ..Files::of(&self.origin.reader, state) };
        self.snapshot_of(columns, files, SchemaNeeds { has_other_tables: true, ..SchemaNeeds::default() }).await
    }

    /// Marks the rows as deleted, or else removes their files. Returns those files' other rows, to be written again.
    pub async fn remove_rows(&mut self, mut rows: ChangedRows, staging: &Arc<Staging>) -> Result<Option<Snapshot>> {
        self.note_read(None);
        if rows.0.is_empty() {
            return Ok(None);
        }
        protocol::check_removal(&self.metadata)?;
        let state = self.whole_state().await?;
        let (mut touched, mut marked, mut survivors) = (Vec::new(), Vec::new(), HashMap::new());
        for (number, file) in (0..).zip(files_of(&state)) {
            let Some(positions) = rows.0.remove(&number) else { continue };
            checkpoint::pass().await;
            touched.push(Arc::clone(file));
            if self.marks_rows(file, positions.len()) {
                marked.push((Arc::clone(file), positions));
            } else if file.live_rows() != Some(positions.len()) {
                survivors.insert(Arc::clone(&file.path), positions);
            }
        }
        if !rows.0.is_empty() {
            return Err(Error::internal("a changed row is in no file"));
        }
        self.remove(touched);
        self.mark(marked, staging).await?;
        self.selected(state, survivors).await
    }

    /// Removes all files. Returns how many rows they had, if the log tells.
    pub async fn clear(&mut self) -> Result<Option<u64>> {
        protocol::check_removal(&self.metadata)?;
        self.note_read(None);
        self.excludes_appends = true;
        let files: Vec<_> = files_of(&*self.whole_state().await?).cloned().collect();
        let rows = files.iter().map(|file| file.live_rows()).sum();
        self.remove(files);
        Ok(rows)
    }

    /// Removes the files that are worth compacting, or else `all`. Returns how many, and their rows to be written
    /// again.
    pub async fn remove_small_files(&mut self, all: bool) -> Result<(u64, Option<Snapshot>)> {
        let state = self.whole_state().await?;
        let mut by_partition = BTreeMap::<Vec<_>, Vec<_>>::new();
        for file in files_of(&state).filter(|it| all || it.size < TARGET_FILE_BYTES / 2 || it.vector.is_some()) {
            checkpoint::pass().await;
            let partition = file.partition_values.iter().map(|it| it.value.as_deref()).collect();
            by_partition.entry(partition).or_default().push(Arc::clone(file));
        }
        by_partition.retain(|_, files| all || files.len() > 1 || files[0].vector.is_some());
        let files: Vec<_> = by_partition.into_values().flatten().collect();
        let whole_files = files.iter().map(|file| (Arc::clone(&file.path), RoaringBitmap::new())).collect();
        let count = files.len() as u64;
        self.remove(files);
        Ok((count, self.selected(state, whole_files).await?))
    }

    /// Some files of a state, each without some of its rows.
    async fn selected(&self, state: Arc<State>, files: HashMap<Arc<str>, RoaringBitmap>) -> Result<Option<Snapshot>> {
        if files.is_empty() {
            return Ok(None);
        }
        let columns = Arc::clone(&state.columns);
        let files = Files { selection: Selection::Only(files), ..Files::of(&self.origin.reader, state) };
        self.snapshot_of(columns, files, SchemaNeeds::default()).await.map(Some)
    }
}
