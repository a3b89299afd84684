//! Spill files. They have no name, so not even a killed server leaves one behind.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::spill_file::{SpillFile, SpillWriter, TempFileFactory};
use futures::Stream;

use crate::error::{Error, ErrorKind};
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
}

fn cannot_spill(error: &io::Error) -> Error {
    ErrorKind::Exhausted.because(format!("cannot spill to --spill-dir: {error}"))
}

impl TempFileFactory for SpillFolder {
    fn create_temp_file(&self, _description: &str) -> Result<Arc<dyn SpillFile>> {
        let file = tempfile::tempfile_in(&self.path).map_err(|error| cannot_spill(&error))?;
        self.open_files.fetch_add(1, Relaxed);
        Ok(Arc::new(Handle(Arc::new(Counted { file, open_files: Arc::clone(&self.open_files) }))))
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
struct Handle(Arc<Counted>);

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
