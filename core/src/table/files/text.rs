//! Opens a table of CSV or JSON files for one query, from the start of its listing and of some of its files.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use futures::future::try_join_all;

use super::inference::{QUICK, SchemaNeeds, Wildcard, choose, list, total_bytes};
use super::inferred::{ColumnRules, InferredSchema};
use super::mapping::SchemaMapping;
use super::partitions::same_name;
use super::source::FolderSource;
use crate::error::{Error, ErrorKind, Result};
use crate::format::text::{Chunks, Findings, Syntax};
use crate::runtime::checkpoint;
use crate::storage::{DataFile, FileKind, TableUrls, Traffic};
use crate::table::schema::UnitedSchema;
use crate::table::snapshot::TableSize;
use crate::table::{Sample, Snapshot, Table};

const SAMPLED_FILES: usize = 16;

fn urls_of(table: &Table, syntax: Syntax, traffic: &Arc<Traffic>) -> TableUrls {
    let kind = if syntax == Syntax::Csv { FileKind::Csv } else { FileKind::Json };
    TableUrls::new(&table.access.lake.storage, &table.locations, kind, traffic)
}

pub async fn has_text_files(table: &Table, syntax: Syntax, traffic: &Arc<Traffic>) -> Result<bool> {
    let mut listing = urls_of(table, syntax, traffic).files(None, false);
    while let Some(page) = listing.next().await? {
        if !page.is_empty() {
            return Ok(true);
        }
        checkpoint::pass().await;
    }
    Ok(false)
}

pub async fn take_text_snapshot(
    table: &Arc<Table>,
    syntax: Syntax,
    needs: SchemaNeeds,
    traffic: &Arc<Traffic>,
) -> Result<Snapshot> {
    let urls = urls_of(table, syntax, traffic);
    let mut listing = urls.files(None, false);
    let (mut files, is_all_listed) = list(&mut listing, &QUICK).await?;
    if files.is_empty() {
        let paths: Vec<_> = table.locations.iter().map(ToString::to_string).collect();
        let format = if syntax == Syntax::Csv { "CSV" } else { "JSON" };
        return Err(ErrorKind::NotFound.because(format!("there are no {format} files in {}", paths.join(", "))));
    }
    if !table.options.sorted_by.is_empty() {
        return Err(ErrorKind::Unsupported.because("sorted_by is only for Parquet files"));
    }
    files.sort_by(|a, b| a.key().cmp(b.key()));
    let mut inferred = InferredSchema::default();
    files.iter().for_each(|file| inferred.keys.add_path(file.partition_path()));
    listing.look_around(is_all_listed).await?.iter().for_each(|folder| inferred.keys.add_path(folder));
    // Of a listing that goes on, all that is known is that there is more.
    let bytes = total_bytes(&files) * if is_all_listed { 1.0 } else { 2.0 };

    let options = &table.options.text;
    let read_head = async |file: DataFile| {
        let mut chunks = Chunks::open(&Arc::new(file), syntax, options, false)?;
        Ok::<_, Error>((chunks.next().await?, chunks.stored_bytes_read()))
    };
    let sampled = if files.len() <= SAMPLED_FILES { files } else { choose(files, SAMPLED_FILES) };
    let heads = try_join_all(sampled.into_iter().map(read_head)).await.inspect_err(|_| urls.outdate())?;
    let is_key = |name: &str| inferred.keys.0.iter().any(|key| same_name(&key.name, name));
    let stored = |declared: &Arc<Schema>| {
        Arc::new(Schema::new(
            declared.fields().iter().filter(|field| !is_key(field.name())).cloned().collect::<Vec<_>>(),
        ))
    };
    let declared = table.declared.as_ref().map(stored);
    let mut findings = Findings::new(syntax, options, declared);
    for chunk in heads.iter().filter_map(|(chunk, _)| chunk.as_ref()) {
        findings.add(chunk).await?;
    }
    let sampled_bytes: u64 = heads.iter().map(|(_, bytes)| bytes).sum();
    let totals =
        TableSize { rows: (findings.rows as f64 * bytes / sampled_bytes.max(1) as f64) as u64, bytes: bytes as u64 };
    let format = findings.finish(needs.wildcard != Wildcard::Absent)?;
    let fields = format.columns.fields();
    if fields.is_empty() {
        return Err(ErrorKind::BadData.because("its files are empty, so it has no columns"));
    }

    // A file's own column counts, and not a folder of its name.
    for field in fields.iter().filter(|field| is_key(field.name())).collect::<Vec<&Arc<Field>>>() {
        inferred.keys.doubt(field.name());
    }
    inferred.columns = UnitedSchema { fields: fields.to_vec(), origins: vec!["".into(); fields.len()], recency: None };
    let source = FolderSource {
        mapping: Arc::new(SchemaMapping::new(inferred, table.declared.as_ref(), ColumnRules::of(table), Vec::new())),
        table: Arc::clone(table),
        urls,
        wildcard: needs.wildcard,
        is_wholly_sampled: true,
        text: Some(Arc::new(format)),
    };
    Ok(Snapshot { sample: Sample { totals: Some(totals), ..Sample::default() }, ..source.into_snapshot(traffic) })
}
