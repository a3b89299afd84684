//! Join keys: where they are in a side's batches, and their 64-bit codes.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{NullEquality, ScalarValue};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;

use crate::error::Result;
use crate::exec::{evaluate, new_batch};

/// Differs from the seed that partitions rows, which leaves all of one partition's hashes alike in some bits.
const SEED: u64 = 0x6a6f_696e;

/// One side's keys. Those that are not plain columns are computed once, and kept as extra columns.
#[derive(Debug)]
pub struct Keys {
    /// The side's columns, and then the computed keys.
    pub schema: SchemaRef,
    pub columns: Vec<usize>,
    computed: Vec<PhysicalExprRef>,
    null_equality: NullEquality,
    /// The code is the key itself, so equal codes need no second look.
    pub is_exact: bool,
}

/// A code for each row of a batch. Equal keys have equal codes.
pub struct Codes {
    pub values: ScalarBuffer<u64>,
    /// Null for rows that can equal nothing.
    pub nulls: Option<NullBuffer>,
}

impl Keys {
    pub fn new<'a>(
        input: &Schema,
        exprs: impl Iterator<Item = &'a PhysicalExprRef>,
        null_equality: NullEquality,
    ) -> Result<Self> {
        let mut fields = input.fields().to_vec();
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for expr in exprs {
            if let Some(column) = expr.downcast_ref::<Column>() {
                columns.push(column.index());
            } else {
                columns.push(fields.len());
                fields.push(Arc::new(Field::new("key", expr.data_type(input)?, true)));
                computed.push(Arc::clone(expr));
            }
        }
        let is_exact = null_equality == NullEquality::NullEqualsNothing
            && matches!(columns.as_slice(), [only] if fits_i64(fields[*only].data_type()));
        Ok(Self { schema: Arc::new(Schema::new(fields)), columns, computed, null_equality, is_exact })
    }

    pub fn append_to(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        new_batch(&self.schema, [batch.columns(), &evaluate(&self.computed, batch)?].concat(), batch.num_rows())
    }

    pub fn of(&self, keyed: &RecordBatch) -> Vec<ArrayRef> {
        self.columns.iter().map(|column| Arc::clone(keyed.column(*column))).collect()
    }

    pub fn nulls(&self, keys: &[ArrayRef]) -> Option<NullBuffer> {
        let keys = keys.iter().filter(|_| self.null_equality == NullEquality::NullEqualsNothing);
        let nulls = keys.fold(None, |nulls, key| NullBuffer::union(nulls.as_ref(), key.logical_nulls().as_ref()));
        nulls.filter(|nulls| nulls.null_count() > 0)
    }

    pub fn codes(&self, keyed: &RecordBatch) -> Result<Codes> {
        let keys = self.of(keyed);
        let values = if self.is_exact {
            exact_codes(&keys[0])?
        } else {
            hashes(keys.iter().map(AsRef::as_ref), keyed.num_rows())?
        };
        Ok(Codes { values, nulls: self.nulls(&keys) })
    }
}

fn fits_i64(data_type: &DataType) -> bool {
    use DataType::*;
    (data_type.is_integer() && *data_type != UInt64) || matches!(data_type, Date32 | Date64 | Timestamp(..))
}

fn hashes<'a>(keys: impl IntoIterator<Item = &'a dyn Array>, rows: usize) -> Result<ScalarBuffer<u64>> {
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(SEED), &mut hashes)?;
    Ok(hashes.into())
}

/// The codes of one key by itself.
pub fn codes_of(key: &dyn Array) -> Result<ScalarBuffer<u64>> {
    if fits_i64(key.data_type()) { exact_codes(key) } else { hashes([key], key.len()) }
}

/// The least and greatest code of such a key, where codes are the values themselves.
pub fn code_range([min, max]: &[ScalarValue; 2]) -> Result<Option<(u64, u64)>> {
    if !fits_i64(&min.data_type()) {
        return Ok(None);
    }
    Ok(Some((exact_codes(&min.to_array()?)?[0], exact_codes(&max.to_array()?)?[0])))
}

fn exact_codes(key: &dyn Array) -> Result<ScalarBuffer<u64>> {
    Ok(cast(key, &DataType::Int64)?.as_primitive::<Int64Type>().values().inner().clone().into())
}

impl Codes {
    pub fn of_column(key: &dyn Array) -> Result<Self> {
        Ok(Self { values: codes_of(key)?, nulls: key.logical_nulls() })
    }

    /// Calls `visit` with the position and the code of each row that can match.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(u32, u64)) {
        match &self.nulls {
            None => self.values.iter().enumerate().for_each(|(row, code)| visit(row as u32, *code)),
            Some(nulls) => nulls.valid_indices().for_each(|row| visit(row as u32, self.values[row])),
        }
    }
}
