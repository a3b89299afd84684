//! A table's columns as one query knows them, and how a file's columns and folders fill them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;

use super::columns::{ColumnMap, Source};
use super::partitions::{Keys, Kind, parse, same_name};
use super::schema::{UnitedSchema, holds, locate, pair, table_type};
use super::statistics::RowGroupStatistics;
use crate::error::{ErrorKind, Result};
use crate::lake::{OpenFile, Partition, partitions};

/// What some files and folders have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Findings {
    columns: UnitedSchema,
    pub keys: Keys,
}

impl Findings {
    /// A table that declares its columns takes none from its files.
    pub fn add_file(&mut self, open: &OpenFile, is_declared: bool) -> Result<()> {
        let path = open.file.partition_path();
        self.keys.add_path(path);
        partitions(path).filter(|folder| is_doubted(open, folder)).for_each(|folder| self.keys.doubt(&folder.key));
        if is_declared { Ok(()) } else { self.columns.add_file(&open.file.url(), open.footer.schema().fields()) }
    }

    pub fn add_all(&mut self, other: &Self) -> Result<()> {
        self.keys.add_all(&other.keys);
        self.columns.add_all(&other.columns)
    }
}

/// Whether the file stores a partition's column too, without statistics that show the folder's value in every row.
fn is_doubted(open: &OpenFile, folder: &Partition<'_>) -> bool {
    let mut fields = open.footer.schema().fields().iter().enumerate();
    let Some((place, field)) = fields.find(|(_, field)| same_name(field.name(), &folder.key)) else {
        return false;
    };
    let alone = Arc::new(Schema::new(vec![Arc::clone(field)]));
    let columns = ColumnMap::new(Arc::clone(&open.footer), alone, vec![Source::Stored(place)]);
    let statistics = RowGroupStatistics { columns: &columns, row_groups: open.footer.metadata().row_groups() };
    !parse(folder, field.data_type()).is_ok_and(|value| statistics.prove(0, &value) == Some(true))
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Origin {
    /// A folder's value fills it only in a file that does not store it, and prunes nothing.
    Files,
    /// With the kind that its type was inferred as, unless a file or a declaration gives the type.
    Folders(Option<Kind>),
}

/// A file or folder that has more than the query was planned for.
pub(super) struct Surprise {
    /// `None` for a column that the table lacks.
    pub column: Option<usize>,
    pub what: String,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub schema: SchemaRef,
    pub findings: Findings,
    pub is_declared: bool,
    origins: Vec<Origin>,
    by_folded_name: HashMap<String, usize>,
}

impl Layout {
    pub fn new(findings: Findings, declared: Option<&SchemaRef>) -> Self {
        let mut fields = declared.map_or_else(|| findings.columns.fields.clone(), |schema| schema.fields().to_vec());
        let mut origins = vec![Origin::Files; fields.len()];
        let folded = fields.iter().enumerate().rev().map(|(column, field)| (field.name().to_lowercase(), column));
        let mut by_folded_name: HashMap<_, _> = folded.collect();
        for key in &findings.keys.0 {
            match by_folded_name.get(&key.name.to_lowercase()) {
                Some(column) if *fields[*column].data_type() == DataType::Null => {
                    fields[*column] = Arc::new(Field::new(fields[*column].name(), key.kind.data_type(), true));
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
        Self {
            schema: Arc::new(Schema::new(fields)),
            findings,
            is_declared: declared.is_some(),
            origins,
            by_folded_name,
        }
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

    pub fn surprises(&self, open: &OpenFile) -> Vec<Surprise> {
        let mut surprises = Vec::new();
        let mut from_folders = Vec::new();
        for folder in partitions(open.file.partition_path()) {
            let (column, key) = (self.column_of(&folder), &folder.key);
            let what = match column.map(|column| self.origins[column]) {
                None if !self.is_declared => format!("the partition '{key}'"),
                Some(Origin::Folders(Some(kind))) if !kind.holds(folder.value.as_deref()) => {
                    format!("'{}' as its partition '{key}'", folder.value.as_deref().unwrap_or_default())
                }
                Some(Origin::Folders(_)) if is_doubted(open, &folder) => {
                    format!("its own values of the partition '{key}'")
                }
                origin => {
                    from_folders.extend(column.filter(|_| origin != Some(Origin::Files)));
                    continue;
                }
            };
            surprises.push(Surprise { column, what });
        }
        let stored = open.footer.schema().fields();
        for (field, column) in stored.iter().zip(pair(self.schema.fields(), stored)).filter(|_| !self.is_declared) {
            let fits = |column| {
                from_folders.contains(&column) || holds(self.schema.field(column).data_type(), field.data_type())
            };
            if !column.is_some_and(fits) {
                let what = format!("a column '{}' of type {}", field.name(), field.data_type());
                surprises.push(Surprise { column, what });
            }
        }
        surprises
    }

    /// How a file fills some of the table's `columns`, whose schema is `wanted`.
    pub fn map(&self, open: &OpenFile, columns: &[usize], wanted: &SchemaRef) -> Result<ColumnMap> {
        let stored = open.footer.schema().fields();
        let places = if columns.is_empty() { Vec::new() } else { locate(self.schema.fields(), stored) };
        let folders: Vec<_> = partitions(open.file.partition_path())
            .filter_map(|folder| Some((self.column_of(&folder)?, folder)))
            .collect();
        let source = |column: &usize| {
            let field = self.schema.field(*column);
            let mut own = folders.iter().filter(|(of, _)| of == column).map(|(_, folder)| folder);
            Ok(match (own.next(), places[*column]) {
                (Some(folder), place) if place.is_none() || self.is_partition(*column) => {
                    if own.any(|inner| inner.value != folder.value) {
                        return Err(ErrorKind::BadData.because(format!("its folders give '{}' two values", folder.key)));
                    }
                    Source::Constant(parse(folder, field.data_type())?)
                }
                (_, Some(place)) if self.is_declared && !converts(stored[place].data_type(), field.data_type()) => {
                    let (name, declared, found) = (field.name(), field.data_type(), stored[place].data_type());
                    return Err(
                        ErrorKind::BadData.because(format!("column '{name}' is {found}, but is declared {declared}"))
                    );
                }
                (_, Some(place)) => Source::Stored(place),
                (_, None) => Source::Constant(ScalarValue::try_new_null(field.data_type())?),
            })
        };
        let sources =
            columns.iter().map(source).collect::<Result<_>>().map_err(|error| error.about(open.file.url()))?;
        Ok(ColumnMap::new(Arc::clone(&open.footer), Arc::clone(wanted), sources))
    }
}

/// Whether a declared type can take a file's: every value then either converts exactly or fails the query.
fn converts(stored: &DataType, declared: &DataType) -> bool {
    use DataType::*;
    match (&table_type(stored), declared) {
        (Struct(stored), Struct(declared)) => {
            let mut fields = declared.iter().zip(locate(declared, stored));
            fields
                .all(|(field, place)| place.is_none_or(|place| converts(stored[place].data_type(), field.data_type())))
        }
        (List(stored), List(declared)) => converts(stored.data_type(), declared.data_type()),
        (BinaryView | Binary | LargeBinary | FixedSizeBinary(_), Binary | Utf8View) => true,
        (stored, _) if stored.is_integer() => declared.is_integer() || declared.is_decimal(),
        (stored, _) => holds(declared, stored),
    }
}
