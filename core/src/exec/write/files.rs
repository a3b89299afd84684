//! Encodes chunks side by side, and appends them in their order to one file after another.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::execution::memory_pool::MemoryReservation;
use tokio::sync::mpsc;

use super::chunks::{Chunker, RowChunk};
use crate::error::{ErrorKind, Result};
use crate::format::write::{EncodedChunk, FileAssembler};
use crate::runtime::{self, Task};
use crate::storage::write::{NewFile, Staging};
use crate::table::write::{FileLayout, Naming, PartitionValues, TARGET_FILE_BYTES, WrittenFile};

/// Closing a file waits for the disk or the bucket, so the next ones go ahead meanwhile.
const CLOSING_AT_ONCE: usize = 8;
const MAX_FILES: usize = 100_000;

struct Encoded {
    partition: PartitionValues,
    chunk: EncodedChunk,
    /// That of its rows, which also covers what they have become.
    _memory: MemoryReservation,
}

struct OpenOutput {
    partition: PartitionValues,
    assembler: FileAssembler,
    file: NewFile,
}

pub async fn write(
    chunks: Chunker,
    layout: Arc<FileLayout>,
    staging: Arc<Staging>,
    threads: usize,
) -> Result<Vec<WrittenFile>> {
    let (sender, mut encodings) = mpsc::channel(threads);
    let cutting = runtime::spawn(start_encodings(chunks, Arc::clone(&layout), sender));
    let mut files = Files { layout, staging, open: None, closing: VecDeque::new(), written: Vec::new() };
    while let Some(encoding) = encodings.recv().await {
        files.append(encoding.await?).await?;
    }
    cutting.await?;
    files.finish().await
}

async fn start_encodings(
    mut chunks: Chunker,
    layout: Arc<FileLayout>,
    sender: mpsc::Sender<Task<Encoded>>,
) -> Result<()> {
    // The next chunk is gathered only when there is room for it.
    while let Ok(slot) = sender.reserve().await
        && let Some(RowChunk { partition, batches, memory }) = chunks.next().await?
    {
        let encoding = Arc::clone(&layout.encoding).encode(batches);
        slot.send(runtime::spawn(async move { Ok(Encoded { partition, chunk: encoding.await?, _memory: memory }) }));
    }
    Ok(())
}

struct Files {
    layout: Arc<FileLayout>,
    staging: Arc<Staging>,
    open: Option<OpenOutput>,
    closing: VecDeque<Task<WrittenFile>>,
    written: Vec<WrittenFile>,
}

impl Files {
    async fn append(&mut self, Encoded { partition, chunk, _memory }: Encoded) -> Result<()> {
        let may_be_many = matches!(self.layout.naming, Naming::Numbered(..));
        let is_done = |open: &mut OpenOutput| open.partition != partition || open.file.size >= TARGET_FILE_BYTES;
        if let Some(done) = self.open.take_if(|open| may_be_many && is_done(open)) {
            self.close(done, CLOSING_AT_ONCE).await?;
        }
        let mut open = self.open.take().map_or_else(|| self.start_file(partition), Ok)?;
        open.file.write(open.assembler.append(chunk)?).await?;
        self.open = Some(open);
        Ok(())
    }

    fn start_file(&self, partition: PartitionValues) -> Result<OpenOutput> {
        if self.written.len() + self.closing.len() >= MAX_FILES {
            let cause = format!("one statement may write {MAX_FILES} files; partition by a column with fewer values");
            return Err(ErrorKind::Exhausted.because(cause));
        }
        let name = match &self.layout.naming {
            Naming::OneFile(name, _) => name.clone(),
            Naming::Numbered(writer, extension) => self.layout.folder_of(&partition)? + &writer.next_name(extension),
        };
        let file = NewFile::new(&self.layout.destination, name, &self.staging);
        Ok(OpenOutput { partition, assembler: self.layout.encoding.start_file()?, file })
    }

    /// Waits until at most so many files are `left` to be closed.
    async fn close(&mut self, OpenOutput { partition, assembler, mut file }: OpenOutput, left: usize) -> Result<()> {
        let layout = Arc::clone(&self.layout);
        self.closing.push_back(runtime::spawn(async move {
            let (last_bytes, footer) = assembler.finish()?;
            let statistics = layout.statistics.as_ref().zip(footer).map(|(sum_up, footer)| sum_up(&footer));
            file.write(last_bytes).await?;
            let written = WrittenFile { name: file.name.clone(), size: file.size, partition, statistics };
            match layout.naming {
                Naming::OneFile(_, if_present) => file.commit(if_present).await?,
                Naming::Numbered(..) => file.stage().await?,
            }
            Ok(written)
        }));
        while self.closing.len() > left
            && let Some(oldest) = self.closing.pop_front()
        {
            self.written.push(oldest.await?);
        }
        Ok(())
    }

    async fn finish(mut self) -> Result<Vec<WrittenFile>> {
        // Without a log, only a file can tell which columns the rows would have had.
        let needs_a_file = self.layout.statistics.is_none() && self.layout.partition_columns.is_empty();
        let last = match self.open.take() {
            None if !needs_a_file => return Ok(self.written),
            None => self.start_file(PartitionValues::default())?,
            Some(open) => open,
        };
        self.close(last, 0).await?;
        Ok(self.written)
    }
}
