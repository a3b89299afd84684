//! Skips partition folders whose names show that no row in them can pass the filters.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;

use super::mapping::SchemaMapping;
use super::partitions::partitions;
use crate::error::Result;
use crate::format::Partition;
use crate::runtime::checkpoint;
use crate::storage::FolderFilter;
use crate::table::TaskFilter;
use crate::table::partition_filter::may_pass;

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
    fn columns_of(&self, rows: &[(usize, Vec<Option<ScalarValue>>)]) -> Result<Vec<ArrayRef>> {
        let fields = self.columns.fields();
        let mut columns = vec![Arc::new(NullArray::new(rows.len())) as ArrayRef; fields.len()];
        for (key, (_, index)) in self.keys.iter().enumerate().filter(|(key, _)| rows[0].1[*key].is_some()) {
            columns[*index] = ScalarValue::iter_to_array(rows.iter().filter_map(|(_, values)| values[key].clone()))?;
        }
        Ok(columns)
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
            for ((index, _), keep) in rows.iter().zip(&may_pass(&filter, &self.columns, self.columns_of(rows)?)?) {
                kept[*index] = keep;
            }
        }
        Ok(kept)
    }
}
