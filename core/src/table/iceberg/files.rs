//! A snapshot's data files as file tasks. Manifests are fetched side by side, and each gives its files as it comes.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::avro::{Batch, malformed};
use super::datum::Datum;
use super::deletes::DeleteIndex;
use super::manifest::{FileEntry, Manifest};
use super::metadata::{Metadata, PartitionField};
use super::schema::has_text;
use super::statistics::ContainerStatistics;
use super::transform::Transform;
use crate::error::Result;
use crate::format::{FileTask, Partition, Split, id_of};
use crate::runtime::{self, checkpoint};
use crate::storage::QUERY_REQUESTS;
use crate::table::FileTasks;
use crate::table::snapshot::TableSize;
use crate::table::versioned::{FileFilter, FileIndex, MetadataReader, TableColumns, evenly};

/// For a scan that may need only its first files.
const FEW_MANIFESTS: usize = 4;

pub(super) struct Files {
    reader: Arc<MetadataReader>,
    metadata: Arc<Metadata>,
    manifests: Arc<Vec<Manifest>>,
    columns: Arc<TableColumns>,
    totals: TableSize,
    deletes: OnceCell<DeleteIndex>,
}

impl Files {
    pub fn new(
        reader: &Arc<MetadataReader>,
        metadata: Arc<Metadata>,
        manifests: Arc<Vec<Manifest>>,
        columns: Arc<TableColumns>,
        totals: TableSize,
    ) -> Self {
        Self { reader: Arc::clone(reader), metadata, manifests, columns, totals, deletes: OnceCell::new() }
    }

    async fn read_deletes(&self) -> Result<DeleteIndex> {
        let manifests: Vec<_> = self.manifests.iter().filter(|manifest| manifest.holds_deletes).collect();
        let contents = try_join_all(manifests.iter().map(|manifest| manifest.read(&self.reader))).await?;
        let mut index = DeleteIndex::default();
        for (manifest, batches) in manifests.into_iter().zip(contents) {
            for batch in batches.iter() {
                checkpoint::pass().await;
                manifest
                    .live_entries(batch)?
                    .iter()
                    .try_for_each(|entry| index.add(&self.metadata, manifest, entry))?;
            }
        }
        Ok(index)
    }

    /// The positions of the manifests of data files that the filter does not rule out.
    fn wanted_manifests(&self, filter: Option<&FileFilter>) -> Result<Vec<usize>> {
        let mut positions: Vec<_> = (0..self.manifests.len()).filter(|at| !self.manifests[*at].holds_deletes).collect();
        let Some(filter) = filter else { return Ok(positions) };
        positions.sort_by_key(|position| self.manifests[*position].spec_id);
        let manifests: Vec<_> = positions.iter().map(|position| &self.manifests[*position]).collect();
        let mut verdicts = Vec::new();
        for containers in manifests.chunk_by(|a, b| a.spec_id == b.spec_id) {
            checkpoint::check()?;
            let spec = self.metadata.spec(containers[0].spec_id)?;
            verdicts.extend(filter.keep(&ContainerStatistics { containers, spec, columns: &self.columns }));
        }
        Ok(positions.into_iter().zip(verdicts).filter_map(|(position, keep)| keep.then_some(position)).collect())
    }

    async fn read_manifest(self: Arc<Self>, position: usize, filter: Option<Arc<FileFilter>>) -> Result<Vec<FileTask>> {
        let manifest = &self.manifests[position];
        let deletes = self.deletes.get_or_try_init(|| self.read_deletes());
        let (batches, deletes) = tokio::try_join!(manifest.read(&self.reader), deletes)?;
        let mut tasks = Vec::new();
        for batch in batches.iter() {
            checkpoint::pass().await;
            tasks.extend(self.tasks_of(manifest, batch, filter.as_deref(), deletes)?);
        }
        Ok(tasks)
    }

    fn tasks_of(
        &self,
        manifest: &Manifest,
        batch: &Batch,
        filter: Option<&FileFilter>,
        deletes: &DeleteIndex,
    ) -> Result<Vec<FileTask>> {
        let spec = self.metadata.spec(manifest.spec_id)?;
        let mut entries = manifest.live_entries(batch)?;
        if let Some(filter) = filter {
            let verdicts = filter.keep(&ContainerStatistics { containers: &entries, spec, columns: &self.columns });
            let mut verdicts = verdicts.into_iter();
            entries.retain(|_| verdicts.next() != Some(false));
        }
        if entries.iter().any(|entry| entry.partition.len() != spec.len()) {
            return Err(malformed("a file's partition does not fit its spec").about(&manifest.path));
        }
        let texts = self.identity_values(spec, &entries)?;
        let task = |(entry, texts): (&FileEntry<'_>, Vec<_>)| {
            entry.check_format("parquet")?;
            let (deletes, live_rows) = deletes.of(entry, manifest.spec_id)?;
            let file = self.reader.folder.file(self.metadata.relative(entry.path), entry.size, entry.snapshot_id)?;
            Ok(FileTask { file, split: Split::WHOLE, partition_values: texts.into(), live_rows, deletes })
        };
        entries.iter().zip(texts).map(task).collect()
    }

    /// For each file, the values that its partition gives to columns, keyed by their ids. A file may lack those columns.
    fn identity_values(
        &self,
        spec: &[PartitionField],
        entries: &[FileEntry<'_>],
    ) -> Result<Vec<Vec<Partition<'static>>>> {
        let mut all: Vec<_> = entries.iter().map(|_| Vec::new()).collect();
        for (position, part) in spec.iter().enumerate().filter(|(_, part)| part.transform == Transform::Identity) {
            let column = self.columns.stored.fields().iter().find(|field| id_of(field) == part.source_id);
            let Some((id, column)) = part.source_id.zip(column.filter(|field| has_text(field.data_type()))) else {
                continue;
            };
            let values: Vec<_> = entries.iter().map(|entry| entry.partition[position].clone()).collect();
            let texts =
                Datum::to_array(&values, column.data_type()).and_then(|typed| cast(&typed, &DataType::Utf8).ok());
            let texts =
                texts.filter(|texts| texts.null_count() == values.iter().filter(|value| value.is_none()).count());
            let texts =
                texts.ok_or_else(|| malformed(format!("a partition value does not fit '{}'", column.name())))?;
            for (own, text) in all.iter_mut().zip(texts.as_string::<i32>()) {
                own.push(Partition { key: id.to_string().into(), value: text.map(|text| text.to_owned().into()) });
            }
        }
        Ok(all)
    }
}

impl FileIndex for Files {
    fn tasks(self: Arc<Self>, filter: Option<Arc<FileFilter>>, is_eager: bool) -> FileTasks {
        let pages = self.wanted_manifests(filter.as_deref()).map(|positions| {
            let read = move |position| runtime::spawn(Arc::clone(&self).read_manifest(position, filter.clone()));
            stream::iter(positions).map(read).buffer_unordered(if is_eager { QUERY_REQUESTS } else { FEW_MANIFESTS })
        });
        stream::iter([pages]).try_flatten().boxed()
    }

    fn sample(&self, count: usize) -> BoxFuture<'_, Result<Vec<FileTask>>> {
        let sample = async move {
            let of_data: Vec<_> = self.manifests.iter().filter(|manifest| !manifest.holds_deletes).collect();
            let manifests: Vec<_> = evenly(&of_data, count).collect();
            let contents = try_join_all(manifests.iter().map(|manifest| manifest.read(&self.reader))).await?;
            let mut tasks = Vec::new();
            for (manifest, batches) in manifests.into_iter().zip(contents) {
                for batch in evenly(&batches, 2) {
                    checkpoint::pass().await;
                    tasks.extend(self.tasks_of(manifest, batch, None, &DeleteIndex::default())?);
                }
            }
            Ok(evenly(&tasks, count).cloned().collect())
        };
        sample.boxed()
    }

    fn row_count(&self) -> Option<u64> {
        let add =
            |sum: u64, manifest: &Manifest| if manifest.holds_deletes { None } else { sum.checked_add(manifest.rows?) };
        self.manifests.iter().try_fold(0, add)
    }

    fn totals(&self) -> TableSize {
        self.totals
    }
}
