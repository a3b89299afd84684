//! The rows of a session's table, in memory and counted against `--memory-limit`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::MemTable;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use uuid::Uuid;

use super::columns::{column_named, distinct};
use alula_core::batch::{BATCH_BYTES, batch_bytes, compact_column, cut, slices};
use alula_core::error::{Error, ErrorKind, Result};
use alula_core::kernels::casts;
use alula_core::kernels::equality::canonical;
use alula_core::kernels::zones::cast_in_zone;
use alula_core::runtime::{checkpoint, new_batch};
use alula_core::types::row_slot_bytes;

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

/// Collects rows from batches with other columns and types.
pub struct RowsBuilder {
    rows: Rows,
    /// For each column, which of the batches' columns fills it.
    sources: Vec<Option<usize>>,
    /// The session's.
    time_zone: Arc<str>,
    memory: Arc<RowMemory>,
    pub count: u64,
}

impl RowsBuilder {
    /// The columns of a table that is to hold such batches.
    pub fn columns_for(source: &Schema) -> Result<SchemaRef> {
        fn plain(data_type: &DataType) -> DataType {
            match data_type {
                DataType::Dictionary(_, values) => plain(values),
                DataType::RunEndEncoded(_, values) => plain(values.data_type()),
                DataType::ListView(item) => DataType::List(Arc::clone(item)),
                DataType::LargeListView(item) => DataType::LargeList(Arc::clone(item)),
                other => other.clone(),
            }
        }
        let fields = source.fields().iter().map(|field| Field::new(field.name(), plain(field.data_type()), true));
        distinct(fields.collect())
    }

    /// `names` are the columns that the batches fill, in their order. The others are NULL.
    pub fn new(schema: SchemaRef, names: &[String], time_zone: Arc<str>, memory: &Arc<RowMemory>) -> Result<Self> {
        let mut sources = vec![None; schema.fields().len()];
        for (source, name) in names.iter().enumerate() {
            let is_in_place = schema.fields().get(source).is_some_and(|field| field.name() == name);
            let column = if is_in_place { source } else { column_named(&schema, name)? };
            if sources[column].replace(source).is_some() {
                return Err(Error::invalid(format!("column '{name}' is given twice")));
            }
        }
        let rows = Rows { table_id: Uuid::new_v4(), schema, pieces: Vec::new() };
        Ok(Self { rows, sources, time_zone, memory: Arc::clone(memory), count: 0 })
    }

    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        // A column that is not given still takes room.
        let most_rows = (BATCH_BYTES / row_slot_bytes(&self.rows.schema).max(1)).clamp(1, PIECE_ROWS);
        let pieces = slices(batch.num_rows(), most_rows).map(|rows| batch.slice(rows.start, rows.len()));
        for batch in pieces.flat_map(|piece| cut(piece, BATCH_BYTES)) {
            checkpoint::pass().await;
            self.memory.check(batch_bytes(&batch))?;
            let rows = 0..batch.num_rows();
            // A copy, since a slice would keep a whole page or message alive.
            let own = UInt32Array::from_iter_values(rows.start as u32..rows.end as u32);
            let column = |(field, source): (&Arc<Field>, &Option<usize>)| {
                let column = match source {
                    Some(source) => {
                        convert(&take(batch.column(*source), &own, None)?, field.data_type(), &self.time_zone)?
                    }
                    None => new_null_array(field.data_type(), rows.len()),
                };
                if !field.is_nullable() && column.logical_null_count() > 0 {
                    return Err(Error::invalid("it is NOT NULL, and was given a NULL"));
                }
                Ok(column)
            };
            let columns = self
                .rows
                .schema
                .fields()
                .iter()
                .zip(&self.sources)
                .map(|pair| column(pair).map_err(|error| error.about(format_args!("column '{}'", pair.0.name()))));
            let piece = new_batch(&self.rows.schema, columns.collect::<Result<_>>()?, rows.len())?;
            self.memory.check(piece.get_array_memory_size())?;
            self.rows.push(self.memory.hold(piece))?;
            self.count += rows.len() as u64;
        }
        Ok(())
    }

    pub fn finish(self) -> Rows {
        self.rows
    }
}

fn convert(column: &ArrayRef, to: &DataType, time_zone: &Arc<str>) -> Result<ArrayRef> {
    let from = column.data_type();
    // By way of its digits, a decimal becomes the nearest float.
    let digits = (from.is_decimal() && to.is_floating()).then(|| cast(column, &DataType::Utf8)).transpose()?;
    let converted = cast_in_zone(digits.as_ref().unwrap_or(column), to, time_zone)?;
    // The cast would cut it off.
    let may_have_fraction = from.is_numeric() && !from.is_integer() && to.is_integer();
    if may_have_fraction && casts::exact(&converted, from)? != canonical(column)? {
        return Err(Error::invalid("it holds integers, and was given a number with a fraction"));
    }
    compact_column(&converted)
}
