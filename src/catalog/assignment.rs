//! Makes a table's rows of batches with other columns and types. A value that does not fit its column is an error.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, make_array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};

use alula_core::batch::{BATCH_BYTES, BLOCK_ROWS, cut, slices};
use alula_core::error::{Error, Result};
use alula_core::kernels::casts;
use alula_core::kernels::equality::canonical;
use alula_core::kernels::nested::{item_of, key_and_value};
use alula_core::kernels::zones::cast_in_zone;
use alula_core::runtime::new_batch;
use alula_core::text::type_name;
use alula_core::types::{column_named, map_fields, plain_type, row_slot_bytes};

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

    /// A cast would take `20260131` for so many days or microseconds since 1970.
    pub fn refuse_numbers_as_times(&self, given: &Schema) -> Result<()> {
        let check = |from: &DataType, to: &DataType| match plain_type(from).is_numeric() && to.is_temporal() {
            true => Err(Error::invalid(format!("it holds a {}, and was given a number", type_name(to)))),
            false => Ok(from.clone()),
        };
        for (field, source) in self.schema.fields().iter().zip(&self.sources) {
            let checked = source.map(|source| aligned(given.field(source).data_type(), field.data_type(), &check));
            checked.transpose().map_err(|error| error.about(format_args!("column '{}'", field.name())))?;
        }
        Ok(())
    }
}

fn convert(column: &ArrayRef, to: &DataType, time_zone: &Arc<str>) -> Result<ArrayRef> {
    let from = column.data_type();
    if from == to {
        return Ok(Arc::clone(column));
    }
    // By way of its digits, a decimal becomes the nearest float.
    let ready = if from.is_decimal() && to.is_floating() {
        cast(column, &DataType::Utf8)?
    } else {
        relabelled(column, &aligned(from, to, &|from, _| Ok(from.clone()))?)?
    };
    let converted = cast_in_zone(&ready, to, time_zone)?;

    // The cast would cut a fraction off.
    let may_have_fraction = |from: &DataType, to: &DataType| from.is_numeric() && !from.is_integer() && to.is_integer();
    let uncut = aligned(from, to, &|from, to| Ok(if may_have_fraction(from, to) { from } else { to }.clone()))?;
    if uncut != aligned(from, to, &|_, to| Ok(to.clone()))?
        && canonical(&casts::exact(&converted, &uncut)?)? != canonical(&cast_in_zone(&ready, &uncut, time_zone)?)?
    {
        return Err(Error::invalid("it holds integers, and was given a number with a fraction"));
    }
    Ok(converted)
}

/// The type `from`, with its structs' fields named as those of `to` that they fill. `leaf` gives each innermost type.
fn aligned(
    from: &DataType,
    to: &DataType,
    leaf: &dyn Fn(&DataType, &DataType) -> Result<DataType>,
) -> Result<DataType> {
    let part = |own: &FieldRef, wanted: &FieldRef| {
        Ok(Field::clone(own).with_data_type(aligned(own.data_type(), wanted.data_type(), leaf)?))
    };
    let only_part = match (from, to) {
        (DataType::Struct(own), DataType::Struct(wanted)) => {
            let fields = own.iter().zip(filled_fields(own, wanted)?);
            let fields = fields.map(|(own, wanted)| Ok(part(own, wanted)?.with_name(wanted.name())));
            return fields.collect::<Result<Fields>>().map(DataType::Struct);
        }
        (DataType::Map(entry, _), DataType::Map(wanted, _)) => {
            let pair = key_and_value(entry).iter().zip(key_and_value(wanted)).map(|(own, wanted)| part(own, wanted));
            Field::clone(entry).with_data_type(DataType::Struct(pair.collect::<Result<_>>()?))
        }
        _ if let Some((item, wanted)) = item_of(from).zip(item_of(to)) => part(item, wanted)?,
        _ => return leaf(from, to),
    };
    Ok(map_fields(from, |_| only_part.clone()))
}

/// For each of a struct's `own` fields, the one that it fills: by name, or by position if it shares no name, as a row
/// does.
fn filled_fields<'a>(own: &Fields, wanted: &'a Fields) -> Result<Vec<&'a FieldRef>> {
    let by_name = Schema::new(wanted.clone());
    let places: Vec<_> = own.iter().filter_map(|field| column_named(&by_name, field.name()).ok()).collect();
    if own.len() == wanted.len() && places.is_empty() {
        return Ok(wanted.iter().collect());
    }
    if own.len() == wanted.len() && HashSet::<&usize>::from_iter(&places).len() == own.len() {
        return Ok(places.into_iter().map(|place| &wanted[place]).collect());
    }
    let names = |fields: &Fields| Vec::from_iter(fields.iter().map(|field| field.name().as_str())).join(", ");
    Err(Error::invalid(format!("it holds a struct of ({}), and was given one of ({})", names(wanted), names(own))))
}

/// The same values under a type that differs only in its fields' names.
fn relabelled(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if values.data_type() == to {
        return Ok(Arc::clone(values));
    }
    let (data, mut types) = (values.to_data(), Vec::new());
    map_fields(to, |field| {
        types.push(field.data_type().clone());
        Field::clone(field)
    });
    let children = data.child_data().iter().zip(&types);
    let children = children.map(|(child, to)| Ok(relabelled(&make_array(child.clone()), to)?.to_data()));
    let children = children.collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().data_type(to.clone()).child_data(children).build()?))
}
