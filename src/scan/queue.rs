//! The queue of row groups that all partitions of a scan share, and the task that fills it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, mpsc};

use super::columns::ColumnMap;
use super::decode::RowGroup;
use super::prune::Pruner;
use super::schema::holds;
use super::statistics::RowGroupStatistics;
use super::survey::Survey;
use crate::error::{Error, ErrorKind, Result};
use crate::lake::{DataFile, Footer};
use crate::runtime::{self, Task, checkpoint};

pub(super) const CONCURRENT_FOOTERS: usize = 64;

/// What one execution of a scan is to read.
pub(super) struct Request {
    pub survey: Arc<Survey>,
    pub wanted: SchemaRef,
    pub pruner: Pruner,
    pub limit: Option<usize>,
    pub memory: MemoryReservation,
    pub counters: Counters,
}

pub(super) struct Counters {
    files: Count,
    row_groups_read: Count,
    row_groups_pruned: Count,
}

impl Counters {
    pub fn new(metrics: &ExecutionPlanMetricsSet) -> Self {
        let counter = |name| MetricBuilder::new(metrics).global_counter(name);
        Self {
            files: counter("files"),
            row_groups_read: counter("row_groups_read"),
            row_groups_pruned: counter("row_groups_pruned"),
        }
    }
}

/// A row group, with the generation of the filter that let it through.
type Entry = (RowGroup, u64);

pub(super) struct RowGroupQueue {
    request: Arc<Request>,
    capacity: usize,
    feed: Mutex<Option<Feed>>,
}

struct Feed {
    row_groups: mpsc::Receiver<Entry>,
    feeder: Task<()>,
    end: Option<Result<()>>,
}

impl RowGroupQueue {
    /// Queued row groups are already downloading, so `capacity` is also the read-ahead.
    pub fn new(request: Request, capacity: usize) -> Self {
        Self { request: Arc::new(request), capacity, feed: Mutex::default() }
    }

    pub async fn next(&self) -> Result<Option<RowGroup>> {
        let Request { pruner, counters, .. } = &*self.request;
        while let Some((row_group, generation)) = self.receive().await? {
            if generation == pruner.generation() || pruner.keep(&row_group.statistics())[0] {
                counters.row_groups_read.add(1);
                return Ok(Some(row_group));
            }
            counters.row_groups_pruned.add(1);
            checkpoint::pass().await;
        }
        Ok(None)
    }

    async fn receive(&self) -> Result<Option<Entry>> {
        let mut feed = self.feed.lock().await;
        // The feeder starts only now, when a join above has built its table and filled its filter.
        let feed = feed.get_or_insert_with(|| {
            let (sender, row_groups) = mpsc::channel(self.capacity);
            Feed { row_groups, feeder: runtime::spawn(fill(Arc::clone(&self.request), sender)), end: None }
        });
        if let Some(entry) = feed.row_groups.recv().await {
            return Ok(Some(entry));
        }
        let end = match feed.end.take() {
            Some(end) => end,
            None => (&mut feed.feeder).await,
        };
        feed.end.insert(end).clone().map(|()| None)
    }
}

async fn fill(request: Arc<Request>, queue: mpsc::Sender<Entry>) -> Result<()> {
    let Request { survey, pruner, counters, .. } = &*request;
    let files = stream::try_unfold(0, |position| async move {
        Ok(survey.listing.file(position).await?.map(|file| (file, position + 1)))
    });
    let with_footer = |file: Arc<DataFile>| async move {
        checkpoint::pass().await;
        Ok::<_, Error>((survey.lake.footer(&file).await?, file))
    };
    let mut files = files.map_ok(with_footer).try_buffer_unordered(CONCURRENT_FOOTERS).boxed();
    let mut rows_wanted = request.limit.unwrap_or(usize::MAX);

    while let Some((footer, file)) = files.try_next().await? {
        counters.files.add(1);
        if !survey.is_complete {
            check_columns(&request, &file, &footer)?;
        }
        let columns = Arc::new(ColumnMap::new(footer, Arc::clone(&request.wanted)));
        let row_groups = columns.footer.metadata().row_groups();
        let generation = pruner.generation();
        for (index, keep) in pruner.keep(&RowGroupStatistics { columns: &columns, row_groups }).into_iter().enumerate()
        {
            let rows = row_groups[index].num_rows().max(0) as usize;
            if !keep || rows == 0 {
                counters.row_groups_pruned.add(1);
                continue;
            }
            let Ok(place) = queue.reserve().await else {
                return Ok(());
            };
            // The filter may have tightened during the wait, and a download is not worth starting only to be dropped.
            let current = pruner.generation();
            let alone = RowGroupStatistics { columns: &columns, row_groups: &row_groups[index..=index] };
            if current != generation && !pruner.keep(&alone)[0] {
                counters.row_groups_pruned.add(1);
                checkpoint::pass().await;
                continue;
            }
            place.send((RowGroup::start(&file, &columns, index, &request.memory)?, current));
            rows_wanted = rows_wanted.saturating_sub(rows);
            if rows_wanted == 0 {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// A file beyond the survey may have more than the query was planned for. That must never be lost in silence.
fn check_columns(request: &Request, file: &DataFile, footer: &Footer) -> Result<()> {
    let Request { survey, wanted, .. } = request;
    let fields = footer.schema().fields().iter().enumerate();
    let surprises: Vec<_> = fields
        .filter(|(place, field)| {
            // Nearly always the columns are in the same order, which saves the search.
            let same_place = survey.schema.fields().get(*place).filter(|known| known.name() == field.name());
            let known = same_place.or_else(|| survey.schema.fields().find(field.name()).map(|(_, known)| known));
            known.is_none_or(|known| !holds(known.data_type(), field.data_type()))
        })
        .map(|(_, field)| field)
        .collect();
    if surprises.is_empty() {
        return Ok(());
    }
    survey.learn(file, footer)?;
    let wants_all = wanted.fields().len() == survey.schema.fields().len();
    match surprises.iter().find(|field| wants_all || wanted.fields().find(field.name()).is_some()) {
        None => Ok(()),
        Some(field) => Err(ErrorKind::Changed.because(format!(
            "{} has a column '{}' of type {}, which the first files of table '{}' lack; \
             the table now includes it, so run the query again",
            file.url(),
            field.name(),
            field.data_type(),
            survey.table.name,
        ))),
    }
}
