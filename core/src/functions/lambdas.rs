//! Applies a lambda to the items of lists. The optimizer compiles its body, and evaluates that for some items at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, UInt32Array, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, Field};

use crate::batch::{BATCH_BYTES, RowBytes, array_bytes, concat, runs_within};
use crate::error::{Error, Result};
use crate::kernels::Kernel;
use crate::runtime::{checkpoint, meter};

/// Each item counts as so many bytes at least, which bounds the items of one step.
const LEAST_ITEM_BYTES: usize = BATCH_BYTES / 4096;

/// `$transform(body, item, position, list)`, of which the second and third are the names of variables.
pub const TRANSFORM: Kernel =
    Kernel::nullable("$transform", |types| Ok(DataType::new_list(types[0].clone(), true)), uncompiled);
/// `$reduce(body, result so far, item, list, first result)`, likewise.
pub const REDUCE: Kernel = Kernel::nullable("$reduce", |types| Ok(types[0].clone()), uncompiled);

fn uncompiled<T>(_: &[datafusion::logical_expr::ColumnarValue], _: &DataType) -> Result<T> {
    Err(Error::internal("a lambda was not compiled"))
}

pub struct Lambda<'a> {
    /// The values of the row that the body uses.
    pub captured: &'a [ArrayRef],
    pub result_type: &'a DataType,
    /// Takes the two variables, and then the captured values, all of one length.
    pub evaluate: &'a dyn Fn(Vec<ArrayRef>) -> Result<ArrayRef>,
}

impl Lambda<'_> {
    /// `rows` says which row each pair of `variables` belongs to.
    fn apply(&self, variables: [ArrayRef; 2], rows: &UInt32Array) -> Result<ArrayRef> {
        let sizes: Vec<_> = self.captured.iter().map(|values| RowBytes::of(values)).collect();
        let weight = |item| LEAST_ITEM_BYTES + sizes.iter().map(|it| it.at(rows.value(item) as usize)).sum::<usize>();
        let mut parts = vec![new_empty_array(self.result_type)];
        for items in runs_within(rows.len(), BATCH_BYTES, weight) {
            checkpoint::check()?;
            let own_rows = rows.slice(items.start, items.len());
            let own_variables = variables.iter().map(|values| Ok(values.slice(items.start, items.len())));
            let captured = self.captured.iter().map(|values| Ok(take(values, &own_rows, None)?));
            let part = meter::apart(|| (self.evaluate)(own_variables.chain(captured).collect::<Result<_>>()?))?;
            meter::charge(array_bytes(&part))?;
            parts.push(part);
        }
        concat(&parts)
    }

    pub fn transform(&self, lists: &ArrayRef) -> Result<ArrayRef> {
        let lists = lists.as_list::<i32>();
        let lengths = || (0..lists.len()).map(|row| length_of(lists, row));
        let each_item = || lengths().enumerate().flat_map(|(row, length)| (0..length).map(move |item| (row, item)));
        meter::charge(lengths().sum::<usize>() * 32)?;
        let rows: UInt32Array = each_item().map(|(row, _)| row as u32).collect();
        let positions: Int64Array = each_item().map(|(_, item)| item as i64 + 1).collect();
        let items = items_of(lists, each_item())?;
        let results = self.apply([items, Arc::new(positions)], &rows)?;
        let item = Arc::new(Field::new_list_field(self.result_type.clone(), true));
        Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths()), results, lists.nulls().cloned())?))
    }

    /// Goes through all lists side by side, a position at a time.
    pub fn reduce(&self, lists: &ArrayRef, first_results: &ArrayRef) -> Result<ArrayRef> {
        let lists = lists.as_list::<i32>();
        let mut rows: Vec<usize> = (0..lists.len()).collect();
        let mut results = Arc::clone(first_results);
        // The results of the lists that have ended, and where among them each row's is.
        let mut finished = vec![new_empty_array(self.result_type)];
        let mut sources = vec![(0, 0); lists.len()];
        for position in 0.. {
            let (going, ended): (Vec<u32>, Vec<u32>) =
                (0..rows.len() as u32).partition(|at| length_of(lists, rows[*at as usize]) > position);
            if !ended.is_empty() {
                ended.iter().enumerate().for_each(|(index, at)| sources[rows[*at as usize]] = (finished.len(), index));
                finished.push(take(&results, &UInt32Array::from(ended), None)?);
                rows = going.iter().map(|at| rows[*at as usize]).collect();
                results = take(&results, &UInt32Array::from(going), None)?;
            }
            if rows.is_empty() {
                break;
            }
            let items = items_of(lists, rows.iter().map(|row| (*row, position)))?;
            let own_rows = rows.iter().map(|row| *row as u32).collect();
            results = meter::apart(|| self.apply([results, items], &own_rows))?;
        }
        Ok(interleave(&finished.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &sources)?)
    }
}

fn length_of(lists: &ListArray, row: usize) -> usize {
    if lists.is_valid(row) { lists.value_length(row) as usize } else { 0 }
}

/// Each by its row and its position in that row's list.
fn items_of(lists: &ListArray, wanted: impl Iterator<Item = (usize, usize)>) -> Result<ArrayRef> {
    let indices: UInt32Array = wanted.map(|(row, item)| lists.value_offsets()[row] as u32 + item as u32).collect();
    Ok(take(lists.values(), &indices, None)?)
}
