//! A version of a table as a source of file tasks.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, stream};

use super::{FileFilter, FileIndex, MetadataReader, TableColumns, TableVersion, deletes};
use crate::error::{Error, Result};
use crate::format::parquet::{ColumnMap, OpenFile, ParquetReader};
use crate::format::{FileTask, Partition, Split};
use crate::messages::{self, FilePart, ScanReport, given, schema_bytes, schema_of};
use crate::storage::{TableFolder, Traffic};
use crate::table::iceberg::rest::TableVendor;
use crate::table::snapshot::FileSource;
use crate::table::{AssignedSplits, FileAccess, FileTasks, Sample, SchemaNeeds, Snapshot, SortOrder, TaskFilter};

/// The footers of so many files tell the planner how many values each column has.
const SAMPLED_FILES: usize = 8;

struct VersionedSource {
    name: String,
    reader: Arc<MetadataReader>,
    columns: Arc<TableColumns>,
    /// A worker has none.
    files: Option<Arc<dyn FileIndex>>,
}

pub async fn take_snapshot(
    name: &str,
    (reader, TableVersion { columns, files }): (Arc<MetadataReader>, TableVersion),
    needs: SchemaNeeds,
    traffic: &Arc<Traffic>,
) -> Result<Snapshot> {
    let tasks = if needs.has_other_tables { files.sample(SAMPLED_FILES).await? } else { Vec::new() };
    // A file that cannot be read fails only the scans that need it.
    let open = async |task| Ok::<_, Error>(reader.parquet.open(task, false).await.ok());
    let mut opened: Vec<_> = try_join_all(tasks.into_iter().map(open)).await?.into_iter().flatten().collect();
    opened.iter_mut().for_each(OpenFile::drop_large_tail);
    opened.sort_by(|a, b| a.task.file.key().cmp(b.task.file.key()));
    let sampled_rows: f64 = opened.iter().map(|open| open.footer.metadata().file_metadata().num_rows() as f64).sum();
    let totals = files.totals();
    let scale = totals.rows as f64 / sampled_rows.max(1.0);
    let sample = Sample { files: opened, is_complete: false, scale, totals: Some(totals) };
    let source = VersionedSource { name: name.to_owned(), reader, columns, files: Some(files) };
    Ok(Snapshot { sample, ..source.into_snapshot(traffic) })
}

pub fn from_message(
    name: String,
    message: messages::VersionedTable,
    access: &FileAccess,
    traffic: &Arc<Traffic>,
) -> Result<Snapshot> {
    let vendor = message.in_catalog.map(|table| TableVendor::from_message(table, &access.lake)).transpose()?;
    let parquet = Arc::new(ParquetReader::new(&access.lake.parquet));
    let (schema, stored) = (schema_of(&message.schema)?, schema_of(&message.stored)?);
    given((schema.fields().len() == stored.fields().len()).then_some(()))?;
    let source = VersionedSource {
        name,
        reader: MetadataReader::new(access, &access.locate(&message.folder)?, vendor, parquet, traffic)?,
        columns: Arc::new(TableColumns { schema, stored, needs_ids: message.needs_ids }),
        files: None,
    };
    Ok(source.into_snapshot(traffic))
}

impl VersionedSource {
    fn into_snapshot(self, traffic: &Arc<Traffic>) -> Snapshot {
        Snapshot {
            name: self.name.clone(),
            schema: Arc::clone(&self.columns.schema),
            sort_order: SortOrder::default(),
            sample: Sample::default(),
            reader: Arc::clone(&self.reader.parquet),
            lake: Arc::clone(&self.reader.lake),
            traffic: Arc::clone(traffic),
            text: None,
            source: Box::new(self),
        }
    }

    fn filter(&self, filter: Option<TaskFilter<'_>>) -> Option<Arc<FileFilter>> {
        filter.map(|filter| Arc::new(FileFilter::new(&self.columns, filter)))
    }
}

fn within_partitions(pages: FileTasks, filter: Option<Arc<FileFilter>>) -> FileTasks {
    let Some(filter) = filter else { return pages };
    let narrow = move |page: Result<Vec<FileTask>>| {
        let mut tasks = page?;
        filter.retain_partitions(&mut tasks).map(|()| tasks)
    };
    pages.map(narrow).boxed()
}

fn task_of(folder: &TableFolder, split: FilePart) -> Result<FileTask> {
    let details = given(split.details)?;
    let partition =
        |value: messages::PartitionValue| Partition { key: value.key.into(), value: value.text.map(Into::into) };
    messages::count(split.parts)?;
    Ok(FileTask {
        file: folder.file(&details.url, split.size, split.modified_nanos)?,
        split: Split { index: split.part, count: split.parts },
        partition_values: details.partition_values.into_iter().map(partition).collect(),
        live_rows: details.live_rows,
        deletes: details.deletes.into_iter().map(Arc::new).collect(),
    })
}

impl FileSource for VersionedSource {
    fn tasks(&self, filter: Option<TaskFilter<'_>>, is_eager: bool) -> FileTasks {
        let Some(files) = self.files.clone() else {
            return stream::iter([Err(Error::internal("a worker has been assigned no files"))]).boxed();
        };
        let filter = self.filter(filter);
        within_partitions(files.tasks(filter.clone(), is_eager), filter)
    }

    fn row_count(&self) -> Option<u64> {
        self.files.as_ref()?.row_count()
    }

    fn delta_version(&self) -> Option<(String, i64)> {
        Some((self.reader.folder.url(), self.files.as_ref()?.delta_version()?))
    }

    fn is_partition(&self, column: usize) -> bool {
        self.columns.is_partition(column)
    }

    fn partition_values(&self, column: usize, tasks: &[FileTask]) -> Option<ArrayRef> {
        self.is_partition(column).then(|| self.columns.partition_values(column, tasks.iter()).ok())?
    }

    fn may_lack_columns(&self) -> bool {
        false
    }

    fn check_schema(&self, _open: &OpenFile, _columns: &[usize]) -> Result<()> {
        Ok(())
    }

    fn map_columns(&self, open: &OpenFile, columns: &[usize], wanted: &SchemaRef) -> Result<ColumnMap> {
        self.columns.map(open, columns, wanted)
    }

    fn with_deletes<'a>(
        &'a self,
        task: FileTask,
        opening: BoxFuture<'a, Result<OpenFile>>,
    ) -> BoxFuture<'a, Result<OpenFile>> {
        let open = async move {
            let (open, deletes) = tokio::try_join!(opening, deletes::load(&self.reader, &task))?;
            let deleted = deletes::deleted_rows(&self.reader, &open, deletes).await?;
            Ok(OpenFile { deleted: (!deleted.is_empty()).then(|| Arc::new(deleted)), ..open })
        };
        open.boxed()
    }

    fn to_message(&self) -> Result<messages::Table> {
        let versioned = messages::VersionedTable {
            folder: self.reader.folder.url(),
            schema: schema_bytes(&self.columns.schema)?,
            stored: schema_bytes(&self.columns.stored)?,
            needs_ids: self.columns.needs_ids,
            in_catalog: self.reader.vendor.as_ref().map(|vendor| vendor.to_message()),
        };
        Ok(messages::Table { name: self.name.clone(), versioned: Some(versioned), ..messages::Table::default() })
    }

    fn describe(&self, task: &FileTask) -> Result<FilePart> {
        // A worker may not know the allow-list.
        for delete in &task.deletes {
            self.reader.folder.file(&delete.path, delete.size, 0)?.to_message()?;
        }
        let value = |partition: &Partition<'_>| messages::PartitionValue {
            key: partition.key.to_string(),
            text: partition.value.as_deref().map(str::to_owned),
        };
        let details = messages::FileDetails {
            url: task.file.url(),
            partition_values: task.partition_values.iter().map(value).collect(),
            live_rows: task.live_rows,
            deletes: task.deletes.iter().map(|delete| messages::Delete::clone(delete)).collect(),
        };
        Ok(FilePart { details: Some(details), ..task.file.to_message()? })
    }

    fn assigned_tasks(&self, splits: AssignedSplits, filter: Option<TaskFilter<'_>>) -> FileTasks {
        let reader = Arc::clone(&self.reader);
        let pages = splits.map(move |page| page?.into_iter().map(|split| task_of(&reader.folder, split)).collect());
        within_partitions(pages.boxed(), self.filter(filter))
    }

    fn report_drift(&self) -> Result<ScanReport> {
        Ok(ScanReport::default())
    }

    fn learn_drift(&self, _report: &ScanReport) -> Result<()> {
        Ok(())
    }
}
