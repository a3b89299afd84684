//! Merges sorted streams with a tree of losers. DataFusion's merge counts only the rows of what it gives.
//!
//! Of equal rows, those of an earlier stream come first.

use arrow::array::{Array, RecordBatch};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use super::Goal;
use crate::batch::{BATCH_BYTES, RowBytes};
use crate::error::Result;
use crate::exec::evaluate;
use crate::runtime::{BatchSource, checkpoint, new_batch};

const PREFIX_BYTES: usize = size_of::<u128>();

/// Where one stream stands.
struct Cursor {
    /// Its batch's index in `Merge::batches`.
    batch: usize,
    keys: Rows,
    bytes: RowBytes,
    row: usize,
}

impl Cursor {
    fn key(&self) -> &[u8] {
        self.keys.row(self.row).data()
    }

    /// Orders as the key does, unless two are equal.
    fn prefix(&self) -> u128 {
        let key = self.key();
        let padded = || std::array::from_fn(|index| *key.get(index).unwrap_or(&0));
        u128::from_be_bytes(key.first_chunk::<PREFIX_BYTES>().copied().unwrap_or_else(padded))
    }
}

/// A stream, with the start of its next key.
#[derive(Clone, Copy, Default)]
struct Entrant {
    prefix: u128,
    stream: usize,
}

pub struct RunMerge {
    schema: SchemaRef,
    goal: Goal,
    converter: RowConverter,
    streams: Vec<SendableRecordBatchStream>,
    /// `None` for a stream that has ended. Empty until the first batch is asked for.
    cursors: Vec<Option<Cursor>>,
    /// The winner, and then the loser of each match. Stream `i` plays its first match at `(i + streams) / 2`.
    tree: Vec<Entrant>,
    /// What the cursors and the next output point into.
    batches: Vec<RecordBatch>,
}

impl RunMerge {
    pub fn new(schema: SchemaRef, streams: Vec<SendableRecordBatchStream>, goal: Goal) -> Result<Self> {
        let fields =
            goal.order.iter().map(|key| Ok(SortField::new_with_options(key.expr.data_type(&schema)?, key.options)));
        let converter = RowConverter::new(fields.collect::<Result<_>>()?)?;
        Ok(Self { schema, goal, converter, streams, cursors: Vec::new(), tree: Vec::new(), batches: Vec::new() })
    }

    async fn next_cursor(&mut self, stream: usize) -> Result<Option<Cursor>> {
        while let Some(batch) = self.streams[stream].try_next().await? {
            checkpoint::pass().await;
            if batch.num_rows() > 0 {
                let keys = evaluate(self.goal.order.iter().map(|key| &key.expr), &batch)?;
                let keys = self.converter.convert_columns(&keys)?;
                let bytes = RowBytes::of_columns(batch.columns());
                self.batches.push(batch);
                return Ok(Some(Cursor { batch: self.batches.len() - 1, keys, bytes, row: 0 }));
            }
        }
        Ok(None)
    }

    async fn start(&mut self) -> Result<()> {
        let count = self.streams.len();
        for stream in 0..count {
            let cursor = self.next_cursor(stream).await?;
            self.cursors.push(cursor);
        }
        let mut winners = vec![Entrant::default(); count];
        winners.extend((0..count).map(|stream| self.entrant(stream)));
        self.tree = vec![Entrant::default(); count];
        for node in (1..count).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], self.tree[node]) = if self.beats(left, right) { (left, right) } else { (right, left) };
        }
        self.tree[0] = winners[1];
        Ok(())
    }

    fn entrant(&self, stream: usize) -> Entrant {
        Entrant { prefix: self.cursors[stream].as_ref().map_or(u128::MAX, Cursor::prefix), stream }
    }

    #[inline]
    fn beats(&self, one: Entrant, other: Entrant) -> bool {
        if one.prefix != other.prefix {
            return one.prefix < other.prefix;
        }
        match (&self.cursors[one.stream], &self.cursors[other.stream]) {
            (Some(own), Some(others)) => (own.key(), one.stream) < (others.key(), other.stream),
            (own, _) => own.is_some(),
        }
    }

    /// After the winner's stream has moved on.
    #[inline]
    fn replay(&mut self, stream: usize) {
        let mut winner = self.entrant(stream);
        let mut node = (stream + self.tree.len()) / 2;
        while node > 0 {
            let waiting = self.tree[node];
            let swapped = (winner, waiting);
            (self.tree[node], winner) =
                std::hint::select_unpredictable(self.beats(waiting, winner), swapped, (waiting, winner));
            node /= 2;
        }
        self.tree[0] = winner;
    }

    /// The rows of the next output, each by its batch and its index in that.
    async fn choose_rows(&mut self) -> Result<Vec<(usize, usize)>> {
        let most_rows = self.goal.batch_rows.min(self.goal.fetch.unwrap_or(usize::MAX));
        let (mut chosen, mut bytes) = (Vec::new(), 0);
        while chosen.len() < most_rows {
            let stream = self.tree[0].stream;
            let Some(cursor) = &mut self.cursors[stream] else { break };
            bytes += cursor.bytes.at(cursor.row);
            if bytes > BATCH_BYTES && !chosen.is_empty() {
                break;
            }
            chosen.push((cursor.batch, cursor.row));
            cursor.row += 1;
            if Some(chosen.len()) == self.goal.fetch {
                break;
            }
            if cursor.row == cursor.keys.num_rows() {
                self.cursors[stream] = None;
                self.cursors[stream] = self.next_cursor(stream).await?;
            }
            self.replay(stream);
        }
        Ok(chosen)
    }

    fn drop_used_batches(&mut self) {
        let all = std::mem::take(&mut self.batches);
        for cursor in self.cursors.iter_mut().flatten() {
            self.batches.push(all[cursor.batch].clone());
            cursor.batch = self.batches.len() - 1;
        }
    }
}

impl BatchSource for RunMerge {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.streams.is_empty() {
            return Ok(None);
        }
        if self.tree.is_empty() {
            self.start().await?;
        }
        let chosen = self.choose_rows().await?;
        if chosen.is_empty() {
            return Ok(None);
        }
        let mut columns = Vec::new();
        for column in 0..self.schema.fields().len() {
            checkpoint::pass().await;
            let sources: Vec<&dyn Array> = self.batches.iter().map(|batch| batch.column(column).as_ref()).collect();
            columns.push(interleave(&sources, &chosen)?);
        }
        self.drop_used_batches();
        self.goal.fetch = self.goal.fetch.map(|fetch| fetch - chosen.len());
        if self.goal.fetch == Some(0) {
            self.streams.clear();
        }
        new_batch(&self.schema, columns, chosen.len()).map(Some)
    }
}
