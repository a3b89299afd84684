//! Makes a table's rows of batches with other columns and types. A value that does not fit its column is an error.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};

use alula_core::batch::{BATCH_BYTES, BLOCK_ROWS, cut, slices};
use alula_core::error::{Error, Result};
use alula_core::kernels::casts;
use alula_core::kernels::equality::canonical;
use alula_core::kernels::zones::cast_in_zone;
use alula_core::runtime::new_batch;
use alula_core::types::{column_named, row_slot_bytes};

pub struct Assignment {
    /// The table's.
    pub schema: SchemaRef,
    /// For each column, which of the batches' columns fills it. The others are NULL.
    sources: Vec<Option<usize>>,
    /// The session's.
    time_zone: Arc<str>,
}

impl Assignment {
    /// `names` are the columns that the batches fill, each with the position of its values.
    pub fn new<'a>(
        schema: &SchemaRef,
        names: impl IntoIterator<Item = (usize, &'a String)>,
        time_zone: Arc<str>,
    ) -> Result<Self> {
        let mut sources = vec![None; schema.fields().len()];
        for (place, (source, name)) in names.into_iter().enumerate() {
            let is_in_place = schema.fields().get(place).is_some_and(|field| field.name() == name);
            let column = if is_in_place { place } else { column_named(schema, name)? };
            if sources[column].replace(source).is_some() {
                return Err(Error::invalid(format!("column '{name}' is given twice")));
            }
        }
        Ok(Self { schema: Arc::clone(schema), sources, time_zone })
    }

    /// For batches that have the table's columns in its order.
    pub fn in_order(schema: &SchemaRef, time_zone: Arc<str>) -> Self {
        Self { schema: Arc::clone(schema), sources: vec![None; schema.fields().len()], time_zone }.keeping_others(0)
    }

    /// The columns that are not assigned keep their old values, which the batches have from position `first` on.
    pub fn keeping_others(mut self, first: usize) -> Self {
        (first..).zip(&mut self.sources).for_each(|(old, source)| _ = source.get_or_insert(old));
        self
    }

    /// Slices of a batch that are each of the usual size once they are assigned.
    pub fn pieces(&self, batch: &RecordBatch) -> Vec<RecordBatch> {
        // A column that is not given still takes room.
        let most_rows = (BATCH_BYTES / row_slot_bytes(&self.schema).max(1)).clamp(1, BLOCK_ROWS);
        let pieces = slices(batch.num_rows(), most_rows).map(|rows| batch.slice(rows.start, rows.len()));
        pieces.flat_map(|piece| cut(piece, BATCH_BYTES)).collect()
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let column = |field: &FieldRef, source: Option<usize>| {
            let column = match source {
                Some(source) => convert(batch.column(source), field.data_type(), &self.time_zone)?,
                None => new_null_array(field.data_type(), batch.num_rows()),
            };
            if !field.is_nullable() && column.logical_null_count() > 0 {
                return Err(Error::invalid("it is NOT NULL, and was given a NULL"));
            }
            Ok(column)
        };
        let columns = self.schema.fields().iter().zip(&self.sources).map(|(field, source)| {
            column(field, *source).map_err(|error| error.about(format_args!("column '{}'", field.name())))
        });
        new_batch(&self.schema, columns.collect::<Result<_>>()?, batch.num_rows())
    }
}

fn convert(column: &ArrayRef, to: &DataType, time_zone: &Arc<str>) -> Result<ArrayRef> {
    let from = column.data_type();
    if from == to {
        return Ok(Arc::clone(column));
    }
    // By way of its digits, a decimal becomes the nearest float.
    let digits = (from.is_decimal() && to.is_floating()).then(|| cast(column, &DataType::Utf8)).transpose()?;
    let converted = cast_in_zone(digits.as_ref().unwrap_or(column), to, time_zone)?;
    // The cast would cut it off.
    let may_have_fraction = from.is_numeric() && !from.is_integer() && to.is_integer();
    if may_have_fraction && casts::exact(&converted, from)? != canonical(column)? {
        return Err(Error::invalid("it holds integers, and was given a number with a fraction"));
    }
    Ok(converted)
}
