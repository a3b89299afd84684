//! `array_agg` and `string_agg` with `ORDER BY`, for many groups. The rows of all groups stay in their batches, and one
//! sort by group and keys puts them in order.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, LargeStringBuilder, ListArray, StructArray, UInt32Array, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{FilterBuilder, SortOptions, cast};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::ordered::{Collection, Output};
use crate::batch::{BLOCK_ROWS, Blocks, array_bytes, compact, concat, slices};
use crate::error::ErrorKind;
use crate::exec::aggregate::counted_rows;
use crate::exec::sort::RadixSort;
use crate::runtime::checkpoint;

/// Sorting more rows takes far more than a time slice.
const MOST_ROWS_ON_POOL: usize = 64 << 10;
/// A row's group, and its entry in the sort.
const ROW_BYTES: usize = 28;

/// It emits all groups at once.
pub(super) struct GroupedRows {
    collection: Collection,
    blocks: Blocks,
    /// Of each block's rows.
    groups: Vec<ArrayRef>,
    /// How many rows each group has.
    counts: Vec<usize>,
    rows: usize,
    bytes: usize,
}

impl GroupedRows {
    pub fn new(collection: Collection) -> Self {
        let blocks = Blocks::new(&Schema::new(collection.fields.clone()));
        Self { collection, blocks, groups: Vec::new(), counts: Vec::new(), rows: 0, bytes: 0 }
    }

    fn push(&mut self, rows: &StructArray, groups: &UInt32Array) -> Result<()> {
        self.rows += rows.len();
        if i32::try_from(self.rows).is_err()
            || u32::try_from((self.groups.len() + 1) * BLOCK_ROWS + rows.len()).is_err()
        {
            return Err(ErrorKind::Exhausted.because("one group has too many rows to collect in order").into());
        }
        for block in slices(rows.len(), BLOCK_ROWS) {
            checkpoint::check()?;
            let (rows, groups) = (rows.slice(block.start, block.len()), groups.slice(block.start, block.len()));
            groups.values().iter().for_each(|group| self.counts[*group as usize] += 1);
            self.bytes += array_bytes(&rows) + (ROW_BYTES + self.collection.separator_bytes()) * rows.len();
            self.blocks.push(compact(&rows.into())?);
            self.groups.push(Arc::new(groups));
        }
        Ok(())
    }

    /// The rows that count, and which those are unless all do.
    fn counted(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<(StructArray, Option<BooleanArray>)> {
        let rows = self.collection.rows_of(arguments)?;
        let Some(counted) = counted_rows(&arguments[..usize::from(self.collection.skips_nulls)], filter) else {
            return Ok((rows, None));
        };
        let counted = BooleanArray::from(counted.into_inner());
        Ok((arrow::compute::filter(&rows, &counted)?.as_struct().clone(), Some(counted)))
    }

    /// The first so many columns of all rows, by group and then by so many keys.
    fn sorted(&self, columns: usize, keys: usize) -> Result<Vec<ArrayRef>> {
        if self.groups.is_empty() {
            return Ok(self.collection.fields[..columns].iter().map(|it| new_empty_array(it.data_type())).collect());
        }
        let sort = || {
            let blocks = self.groups.iter().zip(self.blocks.batches());
            let blocks = blocks.map(|(groups, rows)| [&[Arc::clone(groups)], &rows.columns()[1..=keys]].concat());
            let directions = [&[SortOptions::default()], &self.collection.directions[..keys]].concat();
            let mut sort = RadixSort::new(&blocks.collect::<Vec<_>>(), &directions)?;
            let mut parts = vec![Vec::new(); columns];
            while let Some(job) = sort.next_job()? {
                checkpoint::check()?;
                let rows = job.run()?.into();
                for (column, parts) in parts.iter_mut().enumerate() {
                    parts.push(self.blocks.gather(column, &rows)?);
                }
            }
            parts.iter().map(|parts| Ok(concat(parts)?)).collect()
        };
        if self.rows > MOST_ROWS_ON_POOL { checkpoint::off_pool(sort) } else { sort() }
    }

    fn joined(&self, texts: &ArrayRef, separator: &str) -> Result<ArrayRef> {
        let mut joined =
            LargeStringBuilder::with_capacity(self.counts.len(), array_bytes(texts) + separator.len() * texts.len());
        let (texts, mut row, mut text) = (cast(texts, &DataType::Utf8View)?, 0, String::new());
        let texts = texts.as_string_view();
        for count in &self.counts {
            text.clear();
            for index in 0..*count {
                text.push_str(if index > 0 { separator } else { "" });
                text.push_str(texts.value(row));
                row += 1;
                if row % BLOCK_ROWS == 0 {
                    checkpoint::check()?;
                }
            }
            joined.append_option((*count > 0).then_some(&text));
        }
        Ok(Arc::new(joined.finish()))
    }
}

fn lists(items: ArrayRef, lengths: impl Iterator<Item = usize>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, nulls)?))
}

impl GroupsAccumulator for GroupedRows {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.counts.resize(group_count, 0);
        let groups = UInt32Array::from_iter_values(groups.iter().map(|group| *group as u32));
        match self.counted(arguments, filter)? {
            (rows, None) => self.push(&rows, &groups),
            (rows, Some(counted)) => {
                self.push(&rows, FilterBuilder::new(&counted).build().filter(&groups)?.as_primitive())
            }
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.counts.resize(group_count, 0);
        let lists = states[0].as_list::<i32>();
        let offsets = lists.value_offsets();
        let (start, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
        let mut of_rows = Vec::with_capacity(end - start);
        for (group, length) in groups.iter().zip(lists.offsets().lengths()) {
            of_rows.extend(repeat_n(*group as u32, length));
        }
        self.push(&lists.values().as_struct().slice(start, end - start), &of_rows.into())
    }

    fn convert_to_state(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let (rows, counted) = self.counted(arguments, filter)?;
        let length = |row| usize::from(counted.as_ref().is_none_or(|counted| counted.value(row)));
        Ok(vec![lists(Arc::new(rows), (0..arguments[0].len()).map(length), None)?])
    }

    fn state(&mut self, _: EmitTo) -> Result<Vec<ArrayRef>> {
        let fields = self.collection.fields.clone();
        let rows = StructArray::try_new(fields.clone(), self.sorted(fields.len(), 0)?, None)?;
        Ok(vec![lists(Arc::new(rows), self.counts.iter().copied(), None)?])
    }

    fn evaluate(&mut self, _: EmitTo) -> Result<ArrayRef> {
        let values = self.sorted(1, self.collection.directions.len())?.swap_remove(0);
        let results = match &self.collection.output {
            Output::Text(separator) => self.joined(&values, separator)?,
            _ => {
                lists(values, self.counts.iter().copied(), Some(self.counts.iter().map(|count| *count > 0).collect()))?
            }
        };
        Ok(cast(&results, &self.collection.result_type)?)
    }

    /// Sorting copies the rows.
    fn size(&self) -> usize {
        2 * self.bytes + size_of_val(&self.counts[..])
    }
}
