//! The rows of a session's table, in memory and counted against `--memory-limit`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::MemTable;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use uuid::Uuid;

use super::Assignment;
use super::columns::distinct;
use alula_core::batch::{batch_bytes, compact_column};
use alula_core::error::{ErrorKind, Result};
use alula_core::runtime::{checkpoint, new_batch};
use alula_core::types::plain_type;

const PIECE_ROWS: usize = 8192;
/// Smaller pieces are joined, so that many small inserts do not make as many batches.
const SMALL_PIECE_BYTES: usize = 128 << 10;

/// One user's way to the memory for all sessions' rows. That is half of the limit at most, so that queries still run.
#[derive(Debug)]
pub struct RowMemory {
    of_all: Arc<MemoryReservation>,
    most_of_all: usize,
    own: AtomicUsize,
    most_own: usize,
}

impl RowMemory {
    pub fn new(pool: &Arc<dyn MemoryPool>) -> Self {
        let most = if let MemoryLimit::Finite(limit) = pool.memory_limit() { limit / 2 } else { usize::MAX };
        let of_all = Arc::new(MemoryConsumer::new("session tables").register(pool));
        Self { of_all, most_of_all: most, own: AtomicUsize::new(0), most_own: most }
    }

    /// For one of several users, who must leave some to the others.
    pub fn share(&self) -> Self {
        Self { of_all: Arc::clone(&self.of_all), own: AtomicUsize::new(0), most_own: self.most_of_all / 2, ..*self }
    }

    /// By all users.
    pub fn used(&self) -> usize {
        self.of_all.size()
    }

    /// The queries that hold the rest of the memory are not asked: they spill when they next want more.
    fn hold(self: &Arc<Self>, batch: RecordBatch) -> Arc<Piece> {
        let bytes = batch.get_array_memory_size();
        self.own.fetch_add(bytes, Relaxed);
        self.of_all.grow(bytes);
        Arc::new(Piece { batch, bytes, memory: Arc::clone(self) })
    }

    fn check(&self, more: usize) -> Result<()> {
        let (whose, most, share) = if self.used().saturating_add(more) > self.most_of_all {
            ("all sessions' tables together", self.most_of_all, "half")
        } else if self.own.load(Relaxed).saturating_add(more) > self.most_own {
            ("one user's tables", self.most_own, "a quarter")
        } else {
            return Ok(());
        };
        Err(ErrorKind::Exhausted.because(format!(
            "{whose} may take {}, which is {share} of --memory-limit; drop some, or keep fewer rows",
            bytesize::ByteSize(most as u64)
        )))
    }
}

#[derive(Debug)]
struct Piece {
    batch: RecordBatch,
    bytes: usize,
    memory: Arc<RowMemory>,
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.memory.of_all.shrink(self.bytes);
        self.memory.own.fetch_sub(self.bytes, Relaxed);
    }
}

/// It never changes. A table that has grown shares its pieces with the one before.
#[derive(Clone, Debug)]
pub struct Rows {
    /// Tells the table from a later one of the same name. It stays as the table grows.
    pub table_id: Uuid,
    pub schema: SchemaRef,
    pieces: Vec<Arc<Piece>>,
}

impl Rows {
    /// The memory stays counted only as long as `self` lives.
    pub fn as_table(&self) -> Result<MemTable> {
        let batches = self.pieces.iter().map(|piece| piece.batch.clone()).collect();
        Ok(MemTable::try_new(Arc::clone(&self.schema), vec![batches])?)
    }

    pub(super) fn followed_by(&self, more: &Self) -> Result<Self> {
        if self.schema != more.schema {
            return Err(ErrorKind::Changed.because("the table was replaced meanwhile by one with other columns"));
        }
        let mut all = self.clone();
        more.pieces.iter().try_for_each(|piece| all.push(Arc::clone(piece)))?;
        Ok(all)
    }

    /// Only pieces of like size are joined, so a row is copied a few times at most.
    fn push(&mut self, mut piece: Arc<Piece>) -> Result<()> {
        while let Some(last) = self.pieces.pop_if(|last| {
            let (rows, more) = (last.batch.num_rows(), piece.batch.num_rows());
            rows <= 2 * more && rows + more <= PIECE_ROWS && last.bytes.max(piece.bytes) < SMALL_PIECE_BYTES
        }) {
            piece = last.memory.hold(concat_batches(&self.schema, [&last.batch, &piece.batch])?);
        }
        self.pieces.push(piece);
        Ok(())
    }
}

/// Collects the rows for a session's table.
pub struct RowsBuilder {
    rows: Rows,
    assignment: Assignment,
    memory: Arc<RowMemory>,
    pub count: u64,
}

impl RowsBuilder {
    /// The columns of a table that is to hold such batches.
    pub fn columns_for(source: &Schema) -> Result<SchemaRef> {
        distinct(
            source.fields().iter().map(|field| Field::new(field.name(), plain_type(field.data_type()), true)).collect(),
        )
    }

    pub fn new(assignment: Assignment, memory: &Arc<RowMemory>) -> Self {
        let rows = Rows { table_id: Uuid::new_v4(), schema: Arc::clone(&assignment.schema), pieces: Vec::new() };
        Self { rows, assignment, memory: Arc::clone(memory), count: 0 }
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        for batch in self.assignment.pieces(batch) {
            checkpoint::pass().await;
            self.memory.check(batch_bytes(&batch))?;
            // A copy, since a slice would keep a whole page or message alive.
            let copy = take_record_batch(&batch, &UInt32Array::from_iter_values(0..batch.num_rows() as u32))?;
            let columns = self.assignment.apply(&copy)?.columns().iter().map(compact_column).collect::<Result<_>>()?;
            let piece = new_batch(&self.rows.schema, columns, batch.num_rows())?;
            self.memory.check(piece.get_array_memory_size())?;
            self.rows.push(self.memory.hold(piece))?;
            self.count += batch.num_rows() as u64;
        }
        Ok(())
    }

    pub fn finish(self) -> Rows {
        self.rows
    }
}
