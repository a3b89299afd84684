//! Scans CSV and JSON files. One task for each file cuts it into chunks, and each partition parses the next chunk.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, Semaphore, mpsc};

use super::request::ScanRequest;
use crate::error::{Error, ErrorKind, Result};
use crate::format::FileTask;
use crate::format::text::{Chunk, ChunkParser, Chunks, TextFormat};
use crate::runtime::{self, BatchSource, Holding, Task, checkpoint, new_batch};

/// Many small files are read at once, but few large ones. Each counts with its size, up to what it fetches ahead.
const KIB_IN_FLIGHT: u32 = 48 << 10;
const MOST_KIB_OF_A_FILE: u64 = 16 << 10;
const MOST_FILES: usize = 64;

struct Work {
    chunk: Chunk,
    task: FileTask,
    _holding: Holding,
}

/// What all partitions share.
pub(super) struct ChunkQueue {
    request: Arc<ScanRequest>,
    format: Arc<TextFormat>,
    feed: Mutex<Option<Feed>>,
}

struct Feed {
    chunks: mpsc::Receiver<Work>,
    feeder: Task<()>,
    end: Option<Result<()>>,
}

impl ChunkQueue {
    pub fn new(request: ScanRequest, format: &Arc<TextFormat>) -> Self {
        Self { request: Arc::new(request), format: Arc::clone(format), feed: Mutex::default() }
    }

    async fn next(&self) -> Result<Option<Work>> {
        let mut feed = self.feed.lock().await;
        // The feeder starts only now, when a join above has filled its filter.
        let feed = feed.get_or_insert_with(|| {
            let (sender, chunks) = mpsc::channel(self.request.threads);
            let feeder = runtime::spawn(read_files(Arc::clone(&self.request), Arc::clone(&self.format), sender));
            Feed { chunks, feeder, end: None }
        });
        if let Some(work) = feed.chunks.recv().await {
            return Ok(Some(work));
        }
        let end = match feed.end.take() {
            Some(end) => end,
            None => (&mut feed.feeder).await,
        };
        feed.end.insert(end).clone().map(|()| None)
    }
}

async fn read_files(request: Arc<ScanRequest>, format: Arc<TextFormat>, chunks: mpsc::Sender<Work>) -> Result<()> {
    let room = Arc::new(Semaphore::new(KIB_IN_FLIGHT as usize));
    let is_eager = request.limit.is_none();
    let tasks = request.tasks().map_ok(|page| stream::iter(page).map(Ok)).try_flatten();
    let read = move |task: FileTask| {
        let (request, format, chunks, room) =
            (Arc::clone(&request), Arc::clone(&format), chunks.clone(), Arc::clone(&room));
        runtime::spawn(async move {
            let _share = room.acquire_many((task.file.size() >> 10).min(MOST_KIB_OF_A_FILE) as u32).await;
            let counters = &request.read.counters;
            counters.files.add(1);
            let mut file = Chunks::open(&task.file, format.syntax, &format.options, is_eager)?;
            let mut counted = 0;
            while let Some(chunk) = file.next().await? {
                let read = file.stored_bytes_read();
                counters.bytes_read.add((read - std::mem::replace(&mut counted, read)) as usize);
                let holding = request.read.hold();
                holding.resize(chunk.bytes());
                if chunks.send(Work { chunk, task: task.clone(), _holding: holding }).await.is_err() {
                    break;
                }
            }
            Ok(())
        })
    };
    tasks.map_ok(read).try_buffer_unordered(if is_eager { MOST_FILES } else { 1 }).boxed().try_collect().await
}

pub(super) struct TextPartition {
    queue: Arc<ChunkQueue>,
    /// Those of the current chunk. The next comes last.
    batches: Vec<RecordBatch>,
}

impl TextPartition {
    pub fn new(queue: Arc<ChunkQueue>) -> Self {
        Self { queue, batches: Vec::new() }
    }

    async fn parse(&self, Work { chunk, task, .. }: &Work) -> Result<Vec<RecordBatch>> {
        let ChunkQueue { request, format, .. } = &*self.queue;
        let ScanRequest { snapshot, output, read, .. } = &**request;
        // For each wanted column, its partition value, unless the files hold it.
        let (mut constants, mut stored) = (Vec::new(), Vec::new());
        for (column, field) in output.columns.iter().zip(output.wanted.fields()) {
            if let Ok(position) = format.columns.index_of(field.name()) {
                stored.push(position);
                constants.push(None);
                continue;
            }
            let value = snapshot.source.partition_values(*column, std::slice::from_ref(task));
            let misfit = || format!("{}: its folder does not fit column '{}'", task.file.url(), field.name());
            constants.push(Some(value.ok_or_else(|| ErrorKind::BadData.because(misfit()))?));
        }
        let mut parser = ChunkParser::new(chunk, format, &stored)?;
        let mut batches = Vec::new();
        while let Some((arrays, rows)) = parser.next(read.batch_rows)? {
            read.counters.rows_decoded.add(rows);
            let mut arrays = arrays.into_iter();
            let column = |constant: &Option<ArrayRef>| match constant {
                Some(value) => Ok(take(value, &UInt32Array::from_value(0, rows), None)?),
                None => arrays.next().ok_or_else(|| Error::internal("a column was not parsed")),
            };
            let columns = constants.iter().map(column).collect::<Result<_>>()?;
            let passed = read.filter.apply(new_batch(&output.wanted, columns, rows)?)?;
            if passed.num_rows() > 0 {
                let delivered = read.projection.iter().map(|column| Arc::clone(passed.column(*column))).collect();
                batches.push(new_batch(&output.schema, delivered, passed.num_rows())?);
            }
            checkpoint::pass().await;
        }
        read.counters.rows_skipped.add(parser.skipped_rows);
        Ok(batches)
    }
}

impl BatchSource for TextPartition {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.batches.is_empty() {
            let Some(work) = self.queue.next().await? else { return Ok(None) };
            // Another partition may have been waiting for the queue.
            checkpoint::give_way().await;
            self.batches = self.parse(&work).await?;
            self.batches.reverse();
        }
        Ok(self.batches.pop())
    }
}
