//! Skips partition folders whose names show that no row in them can pass the filters.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, NotExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_physical_expr};

use super::mapping::SchemaMapping;
use super::partitions::partitions;
use crate::error::Result;
use crate::format::Partition;
use crate::runtime::{checkpoint, new_batch};
use crate::storage::FolderFilter;
use crate::table::TaskFilter;

pub struct FolderPruner {
    mapping: Arc<SchemaMapping>,
    /// The columns that the filter numbers.
    columns: SchemaRef,
    filter: PhysicalExprRef,
    /// The partition columns that the filter uses: each one's position in the table, and among the scan's wanted.
    keys: Vec<(usize, usize)>,
}

impl FolderPruner {
    /// `None` if the filter uses no partition column.
    pub fn new(mapping: &Arc<SchemaMapping>, TaskFilter { condition, columns }: TaskFilter<'_>) -> Option<Self> {
        let used = collect_columns(condition).into_iter();
        let keys = used.filter_map(|column| Some((mapping.schema.index_of(column.name()).ok()?, column.index())));
        let keys: Vec<_> = keys.filter(|(column, _)| mapping.is_partition(*column)).collect();
        let pruner =
            Self { mapping: Arc::clone(mapping), columns: Arc::clone(columns), filter: Arc::clone(condition), keys };
        (!pruner.keys.is_empty()).then_some(pruner)
    }

    /// A value that does not fit its column is not known. The scan reports it, if the rest of the filter lets it.
    fn values(&self, path: &str) -> Vec<Option<ScalarValue>> {
        let mapping = &self.mapping;
        let folders: Vec<_> = partitions(path).map(|folder| (mapping.column_of(&folder), folder)).collect();
        let value = |(column, _): &(usize, usize)| {
            let mut own = folders.iter().filter(|(of, _)| *of == Some(*column)).map(|(_, folder)| folder);
            let folder: &Partition<'_> = own.next()?;
            own.all(|inner| inner.value == folder.value).then(|| mapping.value_of(*column, folder)).flatten()
        };
        self.keys.iter().map(value).collect()
    }

    /// The scan's columns for paths that know the same keys, with the null type in all other columns.
    fn batch(&self, rows: &[(usize, Vec<Option<ScalarValue>>)]) -> Result<RecordBatch> {
        let fields = self.columns.fields();
        let mut columns = vec![Arc::new(NullArray::new(rows.len())) as ArrayRef; fields.len()];
        for (key, (_, index)) in self.keys.iter().enumerate().filter(|(key, _)| rows[0].1[*key].is_some()) {
            columns[*index] = ScalarValue::iter_to_array(rows.iter().filter_map(|(_, values)| values[key].clone()))?;
        }
        let fields = fields
            .iter()
            .zip(&columns)
            .map(|(field, column)| Field::new(field.name(), column.data_type().clone(), true));
        new_batch(&Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns, rows.len())
    }
}

impl FolderFilter for FolderPruner {
    fn uses(&self, name: &str) -> bool {
        let column = partitions(name).next().and_then(|folder| self.mapping.column_of(&folder));
        self.keys.iter().any(|(key, _)| Some(*key) == column)
    }

    fn keep(&self, paths: &[String]) -> Result<Vec<bool>> {
        let mut by_known_keys = BTreeMap::<Vec<bool>, Vec<_>>::new();
        for (index, path) in paths.iter().enumerate() {
            checkpoint::check()?;
            let values = self.values(path);
            by_known_keys.entry(values.iter().map(Option::is_some).collect()).or_default().push((index, values));
        }
        let (filter, mut kept) = (snapshot_physical_expr(Arc::clone(&self.filter))?, vec![true; paths.len()]);
        for rows in by_known_keys.values() {
            for ((index, _), keep) in rows.iter().zip(&may_be(true, &filter, &self.batch(rows)?)?) {
                kept[*index] = keep;
            }
        }
        Ok(kept)
    }
}

/// For each folder, whether the condition can have this `outcome` in some row of it.
fn may_be(outcome: bool, condition: &PhysicalExprRef, folders: &RecordBatch) -> Result<BooleanBuffer> {
    checkpoint::check()?;
    if let Some(not) = condition.downcast_ref::<NotExpr>() {
        return may_be(!outcome, not.arg(), folders);
    }
    if let Some(both) = condition.downcast_ref::<BinaryExpr>().filter(|both| both.op().is_logic_operator()) {
        let (left, right) = (may_be(outcome, both.left(), folders)?, may_be(outcome, both.right(), folders)?);
        return Ok(if outcome == (*both.op() == Operator::And) { &left & &right } else { &left | &right });
    }
    let is_known =
        collect_columns(condition).iter().all(|column| !folders.column(column.index()).data_type().is_null());
    // Where evaluating fails, the rows are read, and the operator that has the filter fails if it gets that far.
    let values = (is_known && !is_volatile(condition))
        .then(|| condition.evaluate(folders).and_then(|values| values.into_array(folders.num_rows())).ok())
        .flatten();
    Ok(match values.as_ref().and_then(|values| values.as_boolean_opt()) {
        Some(values) => values.iter().map(|value| value == Some(outcome)).collect(),
        None => BooleanBuffer::new_set(folders.num_rows()),
    })
}
