//! The commands that ask what there is: catalogs, schemas, tables, keys and types.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::kernels::comparison::like;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::GetTablesBuilder;
use arrow_flight::sql::{Command, CommandGetDbSchemas, CommandGetTables};

use super::call::Call;
use super::handles::unsupported;
use super::{sql_info, type_info};
use crate::query::Engine;
use crate::sql::{Level, Listed, TableType};
use alula_core::error::{Error, ErrorKind, Result};

const MAX_PATTERN_BYTES: usize = 4096;

/// By JDBC's names.
const TABLE_TYPES: [(TableType, &str); 4] = [
    (TableType::Temporary, "LOCAL TEMPORARY"),
    (TableType::System, "SYSTEM TABLE"),
    (TableType::Table, "TABLE"),
    (TableType::View, "VIEW"),
];

fn name_of(table_type: TableType) -> &'static str {
    TABLE_TYPES.iter().find(|(known, _)| *known == table_type).map_or("", |(_, name)| name)
}

/// Opens nothing, since JDBC cannot abort the call that asks for this.
pub(super) fn schema(command: Command) -> Result<SchemaRef> {
    match command {
        Command::CommandGetCatalogs(command) => Ok(command.into_builder().schema()),
        Command::CommandGetDbSchemas(command) => {
            check_pattern(&command.db_schema_filter_pattern)?;
            Ok(command.into_builder().schema())
        }
        Command::CommandGetTables(command) => Ok(command.into_builder().schema()),
        other => Ok(constant(other)?.schema()),
    }
}

pub(super) async fn answer(command: Command, call: &Call, engine: &Engine) -> Result<RecordBatch> {
    match command {
        Command::CommandGetCatalogs(command) => {
            let mut catalogs = command.into_builder();
            let request = call.session.request("-- GetCatalogs", call.deadline);
            for (listed, _) in engine.browse(request, Level::Catalog, |_, all| Ok(all), false).await? {
                catalogs.append(listed.catalog);
            }
            catalogs.build().map_err(not_built)
        }
        Command::CommandGetDbSchemas(command) => schemas(command, call, engine).await,
        Command::CommandGetTables(command) => tables(command, call, engine).await,
        other => constant(other),
    }
}

fn constant(command: Command) -> Result<RecordBatch> {
    let batch = match command {
        Command::CommandGetSqlInfo(command) => sql_info::answer(command),
        Command::CommandGetXdbcTypeInfo(command) => type_info::answer(command),
        Command::CommandGetTableTypes(command) => {
            let mut types = command.into_builder();
            TABLE_TYPES.iter().for_each(|(_, name)| types.append(name));
            types.build()
        }
        // Files enforce no keys.
        Command::CommandGetPrimaryKeys(_) => Ok(no_rows(primary_key_fields())),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_rows(foreign_key_fields())),
        other => return Err(unsupported(&other)),
    };
    batch.map_err(not_built)
}

fn not_built(error: FlightError) -> Error {
    Error::invalid(error.to_string())
}

fn no_rows(fields: Vec<Field>) -> RecordBatch {
    RecordBatch::new_empty(Arc::new(Schema::new(fields)))
}

fn column_fields(prefix: &str) -> [Field; 4] {
    [("catalog", true), ("db_schema", true), ("table", false), ("column", false)]
        .map(|(part, is_nullable)| Field::new(format!("{prefix}{part}_name"), DataType::Utf8, is_nullable))
}

fn primary_key_fields() -> Vec<Field> {
    let key = [Field::new("key_name", DataType::Utf8, true), Field::new("key_sequence", DataType::Int32, false)];
    column_fields("").into_iter().chain(key).collect()
}

fn foreign_key_fields() -> Vec<Field> {
    let mut fields = [column_fields("pk_"), column_fields("fk_")].concat();
    fields.push(Field::new("key_sequence", DataType::Int32, false));
    fields.extend(["fk_key_name", "pk_key_name"].map(|name| Field::new(name, DataType::Utf8, true)));
    fields.extend(["update_rule", "delete_rule"].map(|name| Field::new(name, DataType::UInt8, false)));
    fields
}

async fn schemas(command: CommandGetDbSchemas, call: &Call, engine: &Engine) -> Result<RecordBatch> {
    let CommandGetDbSchemas { catalog, db_schema_filter_pattern } = command.clone();
    let wanted = CommandGetTables { catalog, db_schema_filter_pattern, ..CommandGetTables::default() };
    let request = call.session.request("-- GetDbSchemas", call.deadline);
    let choose = move |level, all| choose(level, all, &wanted);
    let mut builder = command.into_builder();
    for (listed, _) in engine.browse(request, Level::Schema, choose, false).await? {
        builder.append(listed.catalog, listed.schema);
    }
    builder.build().map_err(not_built)
}

async fn tables(command: CommandGetTables, call: &Call, engine: &Engine) -> Result<RecordBatch> {
    let (wants_columns, request) = (command.include_schema, call.session.request("-- GetTables", call.deadline));
    let mut builder = GetTablesBuilder::new(None::<&str>, None::<&str>, None::<&str>, [""; 0], wants_columns);
    let choose = move |level, all| choose(level, all, &command);
    for (table, columns) in engine.browse(request, Level::Table, choose, wants_columns).await? {
        let schema = match columns {
            Some(Ok(columns)) => type_info::describe(&call.wire.schema(&columns), &table),
            Some(Err(error)) => Schema::empty().with_metadata([("alula.error".to_owned(), error.message)].into()),
            None => Schema::empty(),
        };
        builder
            .append(&table.catalog, &table.schema, &table.name, name_of(table.table_type), &schema)
            .map_err(not_built)?;
    }
    builder.build().map_err(not_built)
}

/// The builder would filter too, but only after every table had been opened.
fn choose(level: Level, mut all: Vec<Listed>, command: &CommandGetTables) -> Result<Vec<Listed>> {
    all.retain(|listed| command.catalog.as_ref().is_none_or(|name| *name == listed.catalog));
    if level >= Level::Schema {
        keep_like(&mut all, &command.db_schema_filter_pattern, |listed| &listed.schema)?;
    }
    if level == Level::Table {
        let types = &command.table_types;
        all.retain(|table| {
            types.is_empty() || types.iter().any(|it| it.eq_ignore_ascii_case(name_of(table.table_type)))
        });
        keep_like(&mut all, &command.table_name_filter_pattern, |table| &table.name)?;
    }
    Ok(all)
}

fn keep_like(tables: &mut Vec<Listed>, pattern: &Option<String>, name: fn(&Listed) -> &str) -> Result<()> {
    check_pattern(pattern)?;
    if let Some(pattern) = pattern {
        let verdicts =
            like(&StringArray::from_iter_values(tables.iter().map(name)), &StringArray::new_scalar(pattern))?;
        let mut verdicts = verdicts.values().iter();
        tables.retain(|_| verdicts.next() == Some(true));
    }
    Ok(())
}

fn check_pattern(pattern: &Option<String>) -> Result<()> {
    if pattern.as_ref().is_some_and(|pattern| pattern.len() > MAX_PATTERN_BYTES) {
        return Err(ErrorKind::Exhausted.because(format!("the pattern is over the limit of {MAX_PATTERN_BYTES} bytes")));
    }
    Ok(())
}
