//! Spill files. They have no name, so not even a killed server leaves one behind.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::DiskManager;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

use super::Room;
use crate::error::{self, Error, ErrorKind};
use crate::exec::slices;
use crate::runtime::checkpoint;

/// The most that is read or written between two checkpoints.
const STEP_BYTES: usize = 256 << 10;

/// Makes one query's spill files, and counts those that exist.
#[derive(Debug)]
pub struct SpillFolder {
    path: PathBuf,
    open_files: Arc<AtomicUsize>,
}

impl SpillFolder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, open_files: Arc::default() }
    }

    pub fn open_files(&self) -> usize {
        self.open_files.load(Relaxed)
    }

    /// Makes all operators that run in `context` spill here.
    pub fn attach(self: &Arc<Self>, context: TaskContext) -> Result<TaskContext> {
        let disk_manager = Arc::new(DiskManager::builder().with_temp_file_factory(self.clone()).build()?);
        let resources = RuntimeEnv { disk_manager, ..RuntimeEnv::clone(&context.runtime_env()) };
        let config = context.session_config().clone().with_extension(Arc::clone(self));
        Ok(context.with_runtime(Arc::new(resources)).with_session_config(config))
    }

    pub(super) fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_else(|| Arc::new(Self::new(std::env::temp_dir())))
    }

    fn create(&self) -> error::Result<Handle> {
        let file = tempfile::tempfile_in(&self.path).map_err(|error| cannot_spill(&error))?;
        self.open_files.fetch_add(1, Relaxed);
        Ok(Handle(Arc::new(Counted { file, open_files: Arc::clone(&self.open_files) })))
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
    pub async fn append(&mut self, bytes: &[u8], rows: usize) -> error::Result<(Arc<Handle>, Range<u64>)> {
        let metrics = &self.room.metrics;
        let file = match &self.file {
            Some(file) => file,
            None => {
                metrics.spill_file_count.add(1);
                self.file.insert(Arc::new(self.room.folder.create()?))
            }
        };
        for step in bytes.chunks(STEP_BYTES) {
            checkpoint::pass().await;
            (&file.0.file).write_all(step).map_err(|error| cannot_spill(&error))?;
        }
        metrics.spilled_bytes.add(bytes.len());
        metrics.spilled_rows.add(rows);
        self.length += bytes.len() as u64;
        Ok((Arc::clone(file), self.length - bytes.len() as u64..self.length))
    }
}

struct Counted {
    file: File,
    open_files: Arc<AtomicUsize>,
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.open_files.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone)]
pub struct Handle(Arc<Counted>);

impl Handle {
    pub async fn read(&self, range: Range<u64>) -> error::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for step in slices(bytes.len(), STEP_BYTES) {
            checkpoint::pass().await;
            let offset = range.start + step.start as u64;
            self.0.file.read_exact_at(&mut bytes[step], offset).map_err(|error| cannot_spill(&error))?;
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
            checkpoint::pass().await;
            let mut buffer = vec![0; STEP_BYTES];
            let count = handle.0.file.read_at(&mut buffer, offset)?;
            buffer.truncate(count);
            Ok((count > 0).then(|| (buffer.into(), (handle, offset + count as u64))))
        })))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        checkpoint::check().map_err(io::Error::other)?;
        let written = (&self.0.file).write(&bytes[..bytes.len().min(STEP_BYTES)]);
        written.map_err(|error| io::Error::new(io::ErrorKind::StorageFull, cannot_spill(&error)))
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
