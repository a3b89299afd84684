//! Spill files. They have no name, so not even a killed server leaves one behind.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

use super::Room;
use crate::batch::slices;
use crate::error::{self, Error, ErrorKind};
use crate::runtime::{self, checkpoint};

/// The most that is read or written between two checkpoints.
const STEP_BYTES: usize = 256 << 10;
/// Copying a step takes a tenth of this.
const DISK_WAIT: Duration = Duration::from_millis(2);
const WARY_CALLS: usize = 64;

/// The disk space that all queries share.
#[derive(Debug)]
pub struct SpillSpace {
    path: PathBuf,
    limit: usize,
    used: AtomicUsize,
    /// How many more reads and writes are to be made off the CPU pool.
    wary_calls: AtomicUsize,
}

impl SpillSpace {
    pub fn new(path: PathBuf, limit: usize) -> Self {
        Self { path, limit, used: AtomicUsize::new(0), wary_calls: AtomicUsize::new(0) }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Makes one read or write. While the page cache serves them they are only copies, which take less time than leaving
    /// the CPU pool would. Once one has waited for the disk, the next ones run on another thread.
    ///
    /// The task waits for that thread, and does not hand it its place in the pool. The allocator keeps freed memory for
    /// each thread apart, so a pool that changed threads at every step would hold several times the memory limit.
    async fn transfer<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce() -> error::Result<T> + Send + 'static,
    ) -> error::Result<T> {
        checkpoint::pass().await;
        if self.wary_calls.try_update(Relaxed, Relaxed, |calls| calls.checked_sub(1)).is_err() {
            return self.timed(call);
        }
        let space = Arc::clone(self);
        runtime::spawn_blocking(move || space.timed(call)).await
    }

    fn timed<T>(&self, call: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = call();
        if began.elapsed() > DISK_WAIT {
            self.wary_calls.store(WARY_CALLS, Relaxed);
        }
        outcome
    }
}

impl Default for SpillSpace {
    fn default() -> Self {
        Self::new(std::env::temp_dir(), usize::MAX)
    }
}

/// Makes one query's spill files, and counts them.
#[derive(Debug, Default)]
pub struct SpillFolder {
    space: Arc<SpillSpace>,
    counts: Arc<Counts>,
}

#[derive(Debug, Default)]
struct Counts {
    open_files: AtomicUsize,
    written_bytes: AtomicUsize,
}

impl SpillFolder {
    pub fn new(space: Arc<SpillSpace>) -> Self {
        Self { space, counts: Arc::default() }
    }

    pub fn written_bytes(&self) -> usize {
        self.counts.written_bytes.load(Relaxed)
    }

    pub fn open_files(&self) -> usize {
        self.counts.open_files.load(Relaxed)
    }

    /// Makes all operators that run in `context` spill here.
    pub fn attach(self: &Arc<Self>, context: TaskContext) -> Result<TaskContext> {
        let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(self.clone()).build()?);
        let resources = RuntimeEnv { disk_manager, ..RuntimeEnv::clone(&context.runtime_env()) };
        let config = context.session_config().clone().with_extension(Arc::clone(self));
        Ok(context.with_runtime(Arc::new(resources)).with_session_config(config))
    }

    pub(super) fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_default()
    }

    fn create(&self) -> error::Result<Handle> {
        let file = tempfile::tempfile_in(&self.space.path).map_err(|error| cannot_spill(&error))?;
        self.counts.open_files.fetch_add(1, Relaxed);
        let (space, counts) = (Arc::clone(&self.space), Arc::clone(&self.counts));
        Ok(Handle(Arc::new(Counted { file, bytes: AtomicUsize::new(0), space, counts })))
    }
}

fn cannot_spill(error: &io::Error) -> Error {
    ErrorKind::Exhausted.because(format!("cannot spill to --spill-dir: {error}"))
}

impl TempFileFactory for SpillFolder {
    fn create_temp_file(&self, _description: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(self.create()?))
    }
}

/// Writes one file from its start. The file is made when it is first needed.
pub struct Appender {
    room: Room,
    file: Option<Arc<Handle>>,
    length: u64,
}

impl Appender {
    pub fn new(room: &Room) -> Self {
        Self { room: room.clone(), file: None, length: 0 }
    }

    /// Returns where the bytes of those `rows` are.
    pub async fn append(&mut self, bytes: Bytes, rows: usize) -> error::Result<(Arc<Handle>, Range<u64>)> {
        let metrics = &self.room.metrics;
        let file = match &self.file {
            Some(file) => file,
            None => {
                metrics.spill_file_count.add(1);
                self.file.insert(Arc::new(self.room.folder.create()?))
            }
        };
        for step in slices(bytes.len(), STEP_BYTES) {
            let (counted, step) = (Arc::clone(&file.0), bytes.slice(step));
            file.0.space.transfer(move || counted.append(&step)).await?;
        }
        metrics.spilled_bytes.add(bytes.len());
        metrics.spilled_rows.add(rows);
        self.length += bytes.len() as u64;
        Ok((Arc::clone(file), self.length - bytes.len() as u64..self.length))
    }
}

struct Counted {
    file: File,
    bytes: AtomicUsize,
    space: Arc<SpillSpace>,
    counts: Arc<Counts>,
}

impl Counted {
    fn append(&self, bytes: &[u8]) -> error::Result<()> {
        let SpillSpace { limit, used, .. } = &*self.space;
        if used.try_update(Relaxed, Relaxed, |used| Some(used + bytes.len()).filter(|used| used <= limit)).is_err() {
            let limit = bytesize::ByteSize(*limit as u64);
            return Err(ErrorKind::Exhausted.because(format!("the spill files would be over --spill-limit ({limit})")));
        }
        self.bytes.fetch_add(bytes.len(), Relaxed);
        self.counts.written_bytes.fetch_add(bytes.len(), Relaxed);
        (&self.file).write_all(bytes).map_err(|error| cannot_spill(&error))
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.space.used.fetch_sub(*self.bytes.get_mut(), Relaxed);
        self.counts.open_files.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone)]
pub struct Handle(Arc<Counted>);

impl Handle {
    pub async fn read(&self, range: Range<u64>) -> error::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for step in slices(bytes.len(), STEP_BYTES) {
            let (counted, offset) = (Arc::clone(&self.0), range.start + step.start as u64);
            let read = move || {
                counted.file.read_exact_at(&mut bytes[step], offset).map_err(|error| cannot_spill(&error))?;
                Ok(bytes)
            };
            bytes = self.0.space.transfer(read).await?;
        }
        Ok(bytes)
    }
}

impl Drop for Handle {
    /// Closing the file frees its pages, which takes a while.
    fn drop(&mut self) {
        checkpoint::discard(Arc::clone(&self.0));
    }
}

impl SpillFile for Handle {
    fn size(&self) -> Option<u64> {
        self.0.file.metadata().ok().map(|metadata| metadata.len())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        Ok(Box::pin(futures::stream::try_unfold((self.clone(), 0), |(handle, offset)| async move {
            let end = handle.0.file.metadata()?.len().min(offset + STEP_BYTES as u64);
            Ok(if offset < end { Some((handle.read(offset..end).await?.into(), (handle, end))) } else { None })
        })))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        checkpoint::check().map_err(io::Error::other)?;
        let step = &bytes[..bytes.len().min(STEP_BYTES)];
        // DataFusion's operators cannot wait for another thread here.
        self.0
            .space
            .timed(|| self.0.append(step))
            .map(|()| step.len())
            .map_err(|error| io::Error::new(io::ErrorKind::StorageFull, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl SpillWriter for Handle {
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
