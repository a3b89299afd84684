//! Rows that belong together, in pieces. On disk a piece is an Arrow IPC stream of one batch.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::execution::memory_pool::MemoryReservation;

use super::folder::{Appender, Handle};
use crate::batch::{compact, slices};
use crate::error::{Error, Result};
use crate::runtime::checkpoint;

/// Pieces on disk have at most this many rows.
const PIECE_ROWS: usize = 8192;

#[derive(Clone)]
pub struct Piece {
    pub rows: usize,
    pub bytes: usize,
    medium: Medium,
}

#[derive(Clone)]
enum Medium {
    /// A slice of a larger batch, whose reservation lasts as long as any slice does.
    Memory(RecordBatch, #[expect(dead_code)] Arc<MemoryReservation>),
    Disk(Arc<Handle>, Range<u64>),
}

impl Piece {
    pub(super) fn in_memory(batch: RecordBatch, bytes: usize, memory: &Arc<MemoryReservation>) -> Self {
        Self { rows: batch.num_rows(), bytes, medium: Medium::Memory(batch, Arc::clone(memory)) }
    }

    pub async fn write(batch: &RecordBatch, file: &mut Appender) -> Result<Self> {
        let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        stream.write(&compact(batch)?)?;
        let (handle, range) = file.append(stream.into_inner()?.into(), batch.num_rows()).await?;
        Ok(Self {
            rows: batch.num_rows(),
            bytes: (range.end - range.start) as usize,
            medium: Medium::Disk(handle, range),
        })
    }

    pub async fn read(&self) -> Result<RecordBatch> {
        checkpoint::pass().await;
        match &self.medium {
            Medium::Memory(batch, _) => Ok(batch.clone()),
            Medium::Disk(file, range) => {
                let mut bytes = Buffer::from_vec(file.read(range.clone()).await?);
                StreamDecoder::new().decode(&mut bytes)?.ok_or_else(|| Error::internal("a spill file was cut short"))
            }
        }
    }
}

#[derive(Default)]
pub struct HashBucket {
    pub pieces: Vec<Piece>,
    pub rows: usize,
    pub bytes: usize,
    /// How often its rows have been split.
    pub depth: u64,
}

impl HashBucket {
    pub(super) fn push(&mut self, piece: Piece) {
        (self.rows, self.bytes) = (self.rows + piece.rows, self.bytes + piece.bytes);
        self.pieces.push(piece);
    }

    pub fn absorb(&mut self, other: Self) {
        other.pieces.into_iter().for_each(|piece| self.push(piece));
        self.depth = self.depth.max(other.depth);
    }

    /// Unites what several threads have scattered alike.
    pub async fn unite(parts: Vec<Vec<Self>>) -> Vec<Self> {
        let mut parts = parts.into_iter();
        let mut buckets = parts.next().unwrap_or_default();
        for part in parts {
            checkpoint::pass().await;
            buckets.iter_mut().zip(part).for_each(|(bucket, part)| bucket.absorb(part));
        }
        buckets
    }

    /// Moves the pieces that are in memory, which are the last, to `file`. Small ones are joined up to `most_bytes`.
    pub(super) async fn spill(&mut self, file: &mut Appender, most_bytes: usize) -> Result<()> {
        let on_disk = self.pieces.partition_point(|piece| matches!(piece.medium, Medium::Disk(..)));
        let (mut held, mut run, mut run_size) =
            (self.pieces.split_off(on_disk).into_iter().peekable(), Vec::new(), (0, 0));
        while let Some(piece) = held.next() {
            (self.rows, self.bytes) = (self.rows - piece.rows, self.bytes - piece.bytes);
            run_size = (run_size.0 + piece.rows, run_size.1 + piece.bytes);
            run.push(piece.read().await?);
            if held
                .peek()
                .is_some_and(|next| run_size.0 + next.rows <= PIECE_ROWS && run_size.1 + next.bytes <= most_bytes)
            {
                continue;
            }
            let batch = concat_batches(run[0].schema_ref(), &run)?;
            for rows in slices(batch.num_rows(), PIECE_ROWS) {
                self.push(Piece::write(&batch.slice(rows.start, rows.len()), file).await?);
            }
            (run, run_size) = (Vec::new(), (0, 0));
        }
        Ok(())
    }
}
