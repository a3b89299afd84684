//! A table or view that SQL has defined, and the file in which `--catalog` keeps them all.
//!
//! What one release wrote, every later one must read. Whatever an older release would misread needs a new format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Entry, Relation, TableMaker, View};
use alula_core::config::TableOptions;
use alula_core::error::{Error, ErrorKind, Result};

pub(super) const FILE_NAME: &str = "alula-catalog.json";
/// Format 2 adds the warehouse's tables. A file without any stays in format 1, which older releases read.
const FIRST_FORMAT: u64 = 1;
const FORMAT: u64 = 2;
const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    /// New for each statement, so that its writer can tell it from an equal one of another's.
    id: String,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Source {
    Table {
        paths: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        columns: Option<Vec<String>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        sorted_by: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        version: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        match_by: Option<String>,
    },
    /// A Delta table in this folder of the warehouse.
    Managed { folder: String },
    View {
        sql: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        columns: Vec<String>,
    },
}

impl Definition {
    pub(super) fn new(name: String, source: Source) -> Self {
        Self { name, id: uuid::Uuid::new_v4().to_string(), source }
    }

    pub(super) fn into_entry(self, tables: &TableMaker) -> Entry {
        let of_files = |table: Result<_>| match table {
            Ok(table) => Relation::Files(table),
            Err(error) => Relation::Broken(error.about(format_args!("table '{}'", self.name))),
        };
        let relation = match self.source.clone() {
            Source::View { sql, columns } => Relation::View(View { sql: sql.into(), columns }),
            Source::Table { paths, columns, sorted_by, version, match_by } => {
                let options = TableOptions::new(columns, sorted_by, version.as_deref(), match_by.as_deref());
                of_files(options.and_then(|options| tables.make(&self.name, &paths, &options)))
            }
            Source::Managed { folder } => of_files(tables.in_warehouse(&self.name, &folder)),
        };
        Entry { name: self.name.clone(), relation, definition: Some(self), is_temporary: false }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File<Definitions> {
    format: u64,
    definitions: Definitions,
}

pub(super) fn encode(definitions: Vec<&Definition>) -> Result<Bytes> {
    let has_managed = definitions.iter().any(|definition| matches!(definition.source, Source::Managed { .. }));
    let text =
        serde_json::to_vec_pretty(&File { format: if has_managed { FORMAT } else { FIRST_FORMAT }, definitions });
    let text = text.map_err(|error| Error::internal(error.to_string()))?;
    if text.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(ErrorKind::Exhausted.because(format!("the definitions would be over the limit of {limit} MiB")));
    }
    Ok(text.into())
}

pub(super) fn decode(bytes: Bytes) -> Result<Vec<Definition>> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let damaged = |cause: &dyn std::fmt::Display| ErrorKind::BadData.because(format!("it is damaged: {cause}"));
    let text = alula_core::text::decode(bytes.into()).map_err(|error| damaged(&error))?;
    let Header { format } = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
    if !(FIRST_FORMAT..=FORMAT).contains(&format) {
        let message =
            format!("it has format {format}, and this release reads only up to format {FORMAT}; upgrade Alula");
        return Err(ErrorKind::BadData.because(message));
    }
    let file: File<Vec<Definition>> = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
    let mut names = std::collections::HashSet::new();
    match file.definitions.iter().find(|definition| !names.insert(definition.name.to_lowercase())) {
        Some(twice) => Err(damaged(&format_args!("'{}' is defined twice", twice.name))),
        None => Ok(file.definitions),
    }
}
