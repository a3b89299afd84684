//! What some files and folders have shown of a table's columns.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};

use super::partitions::{PartitionKeys, parse, same_name};
use crate::format::Partition;
use crate::format::parquet::{ColumnMap, ColumnSource, OpenFile, RowGroupStatistics};
use crate::table::Table;
use crate::table::schema::{UnitedSchema, table_fields};

/// How a table takes its files' columns.
#[derive(Clone, Copy, Debug)]
pub struct ColumnRules {
    pub uses_ids: bool,
    /// Then the files give only names and ids, and no types.
    pub is_declared: bool,
    /// INT96 timestamps have been found to have them.
    pub has_nanoseconds: bool,
}

impl ColumnRules {
    pub fn of(table: &Table) -> Self {
        Self {
            uses_ids: !table.options.matches_by_name,
            is_declared: table.declared.is_some(),
            has_nanoseconds: table.reader.has_nanoseconds(),
        }
    }

    pub fn columns_of(self, open: &OpenFile) -> UnitedSchema {
        let mut fields = match self.has_nanoseconds {
            true => table_fields(&open.footer.fields_in_nanoseconds(), self.uses_ids),
            false => table_fields(open.footer.schema().fields(), self.uses_ids),
        };
        if self.is_declared {
            fields.iter_mut().for_each(|field| Arc::make_mut(field).set_data_type(DataType::Null));
        }
        UnitedSchema::of_file(&open.task.file, fields)
    }
}

#[derive(Clone, Debug, Default)]
pub struct InferredSchema {
    pub columns: UnitedSchema,
    pub keys: PartitionKeys,
}

impl InferredSchema {
    pub fn add_folders_of(&mut self, open: &OpenFile) {
        self.keys.add_path(open.task.file.partition_path());
        for folder in open.task.partition_values.iter().filter(|folder| is_doubted(open, folder)) {
            self.keys.doubt(&folder.key);
        }
    }

    /// Returns whether all types have united, as `add_all` does.
    pub fn add_file(&mut self, open: &OpenFile, rules: ColumnRules) -> bool {
        self.add_folders_of(open);
        self.columns.add(&rules.columns_of(open))
    }

    pub fn add_all(&mut self, other: &Self) -> bool {
        self.keys.add_all(&other.keys);
        self.columns.add(&other.columns)
    }
}

/// Whether the file stores a partition's column too, without statistics that show the folder's value in every row.
pub(super) fn is_doubted(open: &OpenFile, folder: &Partition<'_>) -> bool {
    let mut fields = open.footer.schema().fields().iter().enumerate();
    let Some((index, field)) = fields.find(|(_, field)| same_name(field.name(), &folder.key)) else {
        return false;
    };
    let alone = Arc::new(Schema::new(vec![Arc::clone(field)]));
    let columns = ColumnMap::new(
        Arc::clone(&open.footer),
        alone,
        vec![ColumnSource::Stored(index)],
        vec![Arc::clone(field)],
        false,
    );
    let statistics = RowGroupStatistics { columns: &columns, row_groups: open.footer.metadata().row_groups() };
    !parse(folder, field.data_type()).is_ok_and(|value| statistics.prove(0, &value) == Some(true))
}
