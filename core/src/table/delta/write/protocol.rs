//! What a table's protocol asks of a writer, and whether Alula does it.

use serde_json::Value;

use crate::error::{Error, ErrorKind, Result};
use crate::table::delta::actions::{Metadata, Protocol};

/// The features that each version before 7 adds, from version 2 on.
const LEGACY_FEATURES: [&[&str]; 5] = [
    &["appendOnly", "invariants"],
    &["checkConstraints"],
    &["changeDataFeed", "generatedColumns"],
    &["columnMapping"],
    &["identityColumns"],
];
/// The versions from which a protocol lists its features.
const LISTING_READER: i64 = 3;
const LISTING_WRITER: i64 = 7;
const TIMESTAMP_NTZ: &str = "timestampNtz";

/// A table may list these beside the legacy ones. What a feature asks only where it is in use is checked apart.
/// The reader has a list of its own, since a feature that can be read may ask more of a writer.
const LISTED_FEATURES: [&str; 11] = [
    "deletionVectors",
    "domainMetadata",
    TIMESTAMP_NTZ,
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];

/// The keys of a column's metadata that a writer would have to act on.
const COLUMN_DUTIES: [(&str, &str); 3] = [
    ("delta.invariants", "the Delta Lake feature 'invariants'"),
    ("delta.generationExpression", "the Delta Lake feature 'generatedColumns'"),
    ("delta.identity.start", "the Delta Lake feature 'identityColumns'"),
];

/// That of a new table, which every reader takes.
pub fn least() -> Protocol {
    Protocol { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
}

fn unwritable(what: impl std::fmt::Display) -> Error {
    ErrorKind::Unsupported.because(format!("it uses {what}, which Alula cannot write"))
}

pub fn check_writable(metadata: &Metadata, protocol: &Protocol) -> Result<()> {
    if protocol.min_writer_version > LISTING_WRITER {
        return Err(unwritable(format_args!("version {} of Delta Lake's protocol", protocol.min_writer_version)));
    }
    let is_known = |feature: &str| LISTED_FEATURES.contains(&feature) || LEGACY_FEATURES.concat().contains(&feature);
    if let Some(feature) = protocol.writer_features.iter().flatten().find(|feature| !is_known(feature)) {
        return Err(unwritable(format_args!("the Delta Lake feature '{feature}'")));
    }
    if metadata.configuration.iter().flatten().any(|(key, _)| key.starts_with("delta.constraints.")) {
        return Err(unwritable("the Delta Lake feature 'checkConstraints'"));
    }
    super::schema::fields_of(metadata)?.iter().try_for_each(|field| check_field(field, false))
}

fn check_field(field: &Value, is_nested: bool) -> Result<()> {
    if let Some((_, feature)) = COLUMN_DUTIES.iter().find(|(key, _)| !field["metadata"][key].is_null()) {
        return Err(unwritable(feature));
    }
    check_nullable(is_nested && field["nullable"] == false)?;
    check_type(&field["type"])
}

fn check_type(delta: &Value) -> Result<()> {
    if !delta.is_object() {
        return Ok(());
    }
    check_nullable(delta["containsNull"] == false || delta["valueContainsNull"] == false)?;
    delta["fields"].as_array().into_iter().flatten().try_for_each(|field| check_field(field, true))?;
    ["elementType", "keyType", "valueType"].into_iter().try_for_each(|key| check_type(&delta[key]))
}

fn check_nullable(forbids_nulls: bool) -> Result<()> {
    if forbids_nulls { Err(unwritable("NOT NULL within a list, map or struct")) } else { Ok(()) }
}

/// Before any row is deleted or changed.
pub fn check_removal(metadata: &Metadata) -> Result<()> {
    if metadata.is_set("delta.appendOnly") {
        return Err(
            ErrorKind::Denied.because("it has the Delta Lake feature 'appendOnly', so its rows cannot be changed")
        );
    }
    if metadata.is_set("delta.enableChangeDataFeed") {
        let cause = "it uses the Delta Lake feature 'changeDataFeed', to which Alula can only add rows";
        return Err(ErrorKind::Unsupported.because(cause));
    }
    Ok(())
}

pub fn has_feature(protocol: &Protocol, feature: &str) -> bool {
    protocol.writer_features.iter().flatten().any(|listed| listed == feature)
}

/// Raises the protocol, if the columns need it.
pub fn allow_types_of(metadata: &Metadata, protocol: &mut Protocol) {
    // Within the text of a name, the quotes would be escaped.
    let is_used =
        ["ype\":\"timestamp_ntz\"", "ype\": \"timestamp_ntz\""].iter().any(|it| metadata.schema_string.contains(it));
    if !is_used || has_feature(protocol, TIMESTAMP_NTZ) {
        return;
    }
    let implied = LEGACY_FEATURES.iter().take((protocol.min_writer_version - 1).max(0) as usize).copied().flatten();
    let writer = protocol.writer_features.get_or_insert_with(|| implied.map(|it| (*it).to_owned()).collect());
    writer.push(TIMESTAMP_NTZ.to_owned());
    let implied = (protocol.min_reader_version == 2).then(|| "columnMapping".to_owned());
    protocol.reader_features.get_or_insert_with(|| implied.into_iter().collect()).push(TIMESTAMP_NTZ.to_owned());
    (protocol.min_reader_version, protocol.min_writer_version) = (LISTING_READER, LISTING_WRITER);
}
