//! The values bound to a statement. It runs once for each row of them.

use arrow::array::{Array, RecordBatch};
use datafusion::common::ScalarValue;

use alula_core::error::Result;

/// With no batch, or none that has columns, nothing is bound.
#[derive(Clone, Default)]
pub struct Parameters(Vec<RecordBatch>);

impl Parameters {
    pub fn new(mut batches: Vec<RecordBatch>) -> Self {
        batches.retain(|batch| batch.num_columns() > 0);
        Self(batches)
    }

    pub(super) fn batches(&self) -> &[RecordBatch] {
        &self.0
    }

    pub(super) fn runs(&self) -> usize {
        if self.0.is_empty() { 1 } else { self.0.iter().map(RecordBatch::num_rows).sum() }
    }

    /// With no rows, NULLs of the columns' types, which still settle the result's columns.
    pub(super) fn first(&self) -> Result<Vec<ScalarValue>> {
        self.rows().next().unwrap_or_else(|| {
            let columns = self.0.iter().take(1).flat_map(RecordBatch::columns);
            columns.map(|column| Ok(plain(ScalarValue::try_from(column.data_type())?))).collect()
        })
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Result<Vec<ScalarValue>>> + Send {
        let values = |batch: &RecordBatch, row| {
            batch.columns().iter().map(|column| Ok(plain(ScalarValue::try_from_array(column, row)?))).collect()
        };
        let bound = self.0.iter().flat_map(move |batch| (0..batch.num_rows()).map(move |row| values(batch, row)));
        bound.chain(self.0.is_empty().then(|| Ok(Vec::new())))
    }
}

/// How a value was encoded must not keep it from pruning as a literal does.
fn plain(value: ScalarValue) -> ScalarValue {
    match value {
        ScalarValue::Dictionary(_, value) | ScalarValue::RunEndEncoded(_, _, value) => plain(*value),
        ScalarValue::LargeUtf8(text) | ScalarValue::Utf8View(text) => ScalarValue::Utf8(text),
        ScalarValue::LargeBinary(bytes) | ScalarValue::BinaryView(bytes) => ScalarValue::Binary(bytes),
        ScalarValue::Float16(number) => ScalarValue::Float32(number.map(f32::from)),
        other => other,
    }
}
