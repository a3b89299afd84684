//! A table's columns as one query knows them, and how a file's columns and folders fill them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::ScalarValue;

use super::inferred::{ColumnRules, InferredSchema, is_doubted};
use super::partitions::{PartitionKind, parse};
use crate::error::{ErrorKind, Result};
use crate::format::parquet::{ColumnMap, ColumnSource, OpenFile};
use crate::format::{Partition, id_of, live, live_positions, locate, pair, with_id, without_ids};
use crate::table::schema::{holds, table_type};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// A folder's value fills it only in a file that does not store it, and prunes nothing.
    Files,
    /// With the kind inferred for it, unless a file or a declaration gives the type.
    Folders(Option<PartitionKind>),
}

/// A file or folder that has more than the query was planned for.
pub(super) struct SchemaDrift {
    /// `None` for a column that the table lacks.
    pub column: Option<usize>,
    pub what: String,
}

#[derive(Debug)]
pub(super) struct SchemaMapping {
    pub schema: SchemaRef,
    pub inferred: InferredSchema,
    pub rules: ColumnRules,
    /// The schema's columns with their ids, which is what files are matched with.
    identified: Vec<FieldRef>,
    /// The same with the dropped fields of their structs, which old files may have.
    complete: Vec<FieldRef>,
    /// The schemas of some sampled files. Another with one of these has no surprise among its columns.
    pub sampled: Vec<SchemaRef>,
    origins: Vec<Origin>,
    by_folded_name: HashMap<String, usize>,
}

impl SchemaMapping {
    pub fn new(
        inferred: InferredSchema,
        declared: Option<&SchemaRef>,
        rules: ColumnRules,
        sampled: Vec<SchemaRef>,
    ) -> Self {
        let found = &inferred.columns.fields;
        let mut fields: Vec<_> = live_positions(found).into_iter().map(|index| Arc::clone(&found[index])).collect();
        if let Some(declared) = declared {
            let identify = |(field, index): (&FieldRef, Option<usize>)| {
                Arc::new(with_id(Field::clone(field), index.and_then(|index| id_of(&fields[index]))))
            };
            fields = declared.fields().iter().zip(locate(declared.fields(), &fields)).map(identify).collect();
        }
        let mut origins = vec![Origin::Files; fields.len()];
        let folded = fields.iter().enumerate().rev().map(|(column, field)| (field.name().to_lowercase(), column));
        let mut by_folded_name: HashMap<_, _> = folded.collect();
        for key in &inferred.keys.0 {
            match by_folded_name.get(&key.name.to_lowercase()) {
                Some(column) if *fields[*column].data_type() == DataType::Null => {
                    Arc::make_mut(&mut fields[*column]).set_data_type(key.kind.data_type());
                }
                Some(column) if !key.is_doubted => origins[*column] = Origin::Folders(None),
                None if declared.is_none() => {
                    by_folded_name.insert(key.name.to_lowercase(), fields.len());
                    fields.push(Arc::new(Field::new(&key.name, key.kind.data_type(), true)));
                    origins.push(Origin::Folders(Some(key.kind)));
                }
                _ => {}
            }
        }
        let identified: Vec<_> = fields.iter().map(live).map(Arc::new).collect();
        let schema = Arc::new(Schema::new(identified.iter().map(without_ids).collect::<Vec<_>>()));
        Self { schema, inferred, rules, identified, complete: fields, sampled, origins, by_folded_name }
    }

    /// The column with this name, or else the one that differs only in case.
    pub fn column_named(&self, name: &str) -> Option<usize> {
        self.schema.index_of(name).ok().or_else(|| self.by_folded_name.get(&name.to_lowercase()).copied())
    }

    pub fn is_partition(&self, column: usize) -> bool {
        self.origins[column] != Origin::Files
    }

    pub fn column_of(&self, folder: &Partition<'_>) -> Option<usize> {
        self.by_folded_name.get(&folder.key.to_lowercase()).copied()
    }

    /// A folder's value in its column's type, unless that would misread it.
    pub fn value_of(&self, column: usize, folder: &Partition<'_>) -> Option<ScalarValue> {
        match self.origins[column] {
            Origin::Folders(Some(kind)) if !kind.holds(folder.value.as_deref()) => None,
            _ => parse(folder, self.schema.field(column).data_type()).ok(),
        }
    }

    pub fn drifts(&self, open: &OpenFile) -> Vec<SchemaDrift> {
        let mut drifts = Vec::new();
        let mut from_folders = Vec::new();
        for folder in open.task.partition_values.iter() {
            let (column, key) = (self.column_of(folder), &folder.key);
            let what = match column.map(|column| self.origins[column]) {
                None if !self.rules.is_declared => format!("the partition '{key}'"),
                Some(Origin::Folders(Some(kind))) if !kind.holds(folder.value.as_deref()) => {
                    format!("'{}' as its partition '{key}'", folder.value.as_deref().unwrap_or_default())
                }
                Some(Origin::Folders(_)) if is_doubted(open, folder) => {
                    format!("its own values of the partition '{key}'")
                }
                origin => {
                    from_folders.extend(column.filter(|_| origin != Some(Origin::Files)));
                    continue;
                }
            };
            drifts.push(SchemaDrift { column, what });
        }
        if self.sampled.contains(open.footer.schema()) {
            return drifts;
        }
        let (stored, known) = (self.rules.columns_of(open), &self.inferred.columns);
        for (field, column) in stored.fields.iter().zip(pair(&self.complete, &stored.fields)) {
            let (namesake, id) = (self.schema.index_of(field.name()).ok(), id_of(field));
            let is_expected = match column {
                Some(column) if id.is_some() && namesake != Some(column) && stored.recency > known.recency => false,
                Some(column) => {
                    from_folders.contains(&column) || holds(self.complete[column].data_type(), field.data_type())
                }
                None => {
                    let is_known = id.is_some() && known.fields.iter().any(|known| id_of(known) == id);
                    is_known || namesake.map_or(self.rules.is_declared, |live| id < id_of(&self.complete[live]))
                }
            };
            if !is_expected {
                let data_type =
                    if self.rules.is_declared { String::new() } else { format!(" of type {}", field.data_type()) };
                drifts.push(SchemaDrift {
                    column: column.or(namesake),
                    what: format!("a column '{}'{data_type}", field.name()),
                });
            }
        }
        drifts
    }

    /// How a file fills some of the table's `columns`, whose schema is `wanted`.
    pub fn map(&self, open: &OpenFile, columns: &[usize], wanted: &SchemaRef) -> Result<ColumnMap> {
        let stored = open.footer.schema().fields();
        let indices = if columns.is_empty() { Vec::new() } else { locate(&self.identified, stored) };
        let folders: Vec<_> =
            open.task.partition_values.iter().filter_map(|folder| Some((self.column_of(folder)?, folder))).collect();
        let source = |column: &usize| {
            let field = self.schema.field(*column);
            let mut own = folders.iter().filter(|(of, _)| of == column).map(|(_, folder)| folder);
            Ok(match (own.next(), indices[*column]) {
                (Some(folder), index) if index.is_none() || self.is_partition(*column) => {
                    if own.any(|inner| inner.value != folder.value) {
                        return Err(ErrorKind::BadData.because(format!("its folders give '{}' two values", folder.key)));
                    }
                    ColumnSource::Constant(parse(folder, field.data_type())?)
                }
                (_, Some(index))
                    if self.rules.is_declared && !converts(stored[index].data_type(), field.data_type()) =>
                {
                    let (name, declared, found) = (field.name(), field.data_type(), stored[index].data_type());
                    return Err(
                        ErrorKind::BadData.because(format!("column '{name}' is {found}, but is declared {declared}"))
                    );
                }
                (_, Some(index)) => ColumnSource::Stored(index),
                (_, None) => ColumnSource::Constant(ScalarValue::try_new_null(field.data_type())?),
            })
        };
        let sources =
            columns.iter().map(source).collect::<Result<_>>().map_err(|error| error.about(open.task.file.url()))?;
        let identified = columns.iter().map(|column| Arc::clone(&self.identified[*column])).collect();
        Ok(ColumnMap::new(Arc::clone(&open.footer), Arc::clone(wanted), sources, identified, self.rules.is_declared))
    }
}

/// Whether a declared type can take a file's: every value then either converts exactly or fails the query.
fn converts(stored: &DataType, declared: &DataType) -> bool {
    use DataType::*;
    match (&table_type(stored, false), declared) {
        (Struct(stored), Struct(declared)) => {
            let mut fields = declared.iter().zip(locate(declared, stored));
            fields
                .all(|(field, index)| index.is_none_or(|index| converts(stored[index].data_type(), field.data_type())))
        }
        (List(stored), List(declared)) => converts(stored.data_type(), declared.data_type()),
        (BinaryView | Binary | LargeBinary | FixedSizeBinary(_), Binary | Utf8View) => true,
        (stored, _) if stored.is_integer() && (declared.is_integer() || declared.is_decimal()) => true,
        (stored, _) => holds(declared, stored),
    }
}
