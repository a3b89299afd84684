//! The types of partition columns, which only the names of folders can tell.

use std::borrow::Cow;

use arrow::array::StringArray;
use arrow::compute::cast_with_options;
use arrow::datatypes::DataType;
use chrono::NaiveDate;
use datafusion::common::ScalarValue;

use crate::error::{ErrorKind, Result};
use crate::format::Partition;
use crate::kernels::casts::EXACT;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The partitions among some folders, from the outermost in.
pub fn partitions(folders: &str) -> impl Iterator<Item = Partition<'_>> {
    // What does not decode to text was never encoded: a writer that escapes would have escaped the `%` too.
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text));
    let pairs = folders.split('/').filter_map(|folder| folder.split_once('=')).filter(|(key, _)| !key.is_empty());
    pairs.map(move |(key, value)| Partition { key: decode(key), value: (value != HIVE_NULL).then(|| decode(value)) })
}

/// The narrowest type that gives back every value as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartitionKind {
    Null,
    Integer,
    Date,
    Text,
}

impl PartitionKind {
    fn of(value: Option<&str>) -> Self {
        let Some(text) = value else {
            return Self::Null;
        };
        let is_date = || text.len() == 10 && text.parse::<NaiveDate>().is_ok_and(|date| date.to_string() == text);
        match text.parse::<i64>() {
            Ok(number) if number.to_string() == text => Self::Integer,
            _ if is_date() => Self::Date,
            _ => Self::Text,
        }
    }

    fn unite(self, other: Self) -> Self {
        match (self, other) {
            (Self::Null, kind) | (kind, Self::Null) => kind,
            _ if self == other => self,
            _ => Self::Text,
        }
    }

    pub fn holds(self, value: Option<&str>) -> bool {
        // A column that has had only NULLs is text.
        matches!(self, Self::Null | Self::Text) || self.unite(Self::of(value)) == self
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Integer => DataType::Int64,
            Self::Date => DataType::Date32,
            Self::Null | Self::Text => DataType::Utf8View,
        }
    }
}

#[derive(Clone, Debug)]
pub struct PartitionKey {
    pub name: String,
    pub kind: PartitionKind,
    /// A file stores a column of this name, and its statistics do not show the folder's value in every row.
    pub is_doubted: bool,
}

/// The partition keys that have been seen, in that order.
#[derive(Clone, Debug, Default)]
pub struct PartitionKeys(pub Vec<PartitionKey>);

pub(super) fn same_name(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

impl PartitionKeys {
    pub fn add_path(&mut self, path: &str) {
        for Partition { key, value } in partitions(path) {
            self.add(&key, PartitionKind::of(value.as_deref()), false);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|key| self.add(&key.name, key.kind, key.is_doubted));
    }

    pub fn doubt(&mut self, name: &str) {
        self.add(name, PartitionKind::Null, true);
    }

    fn add(&mut self, name: &str, kind: PartitionKind, is_doubted: bool) {
        match self.0.iter_mut().find(|key| same_name(&key.name, name)) {
            Some(key) => (key.kind, key.is_doubted) = (key.kind.unite(kind), key.is_doubted || is_doubted),
            None => self.0.push(PartitionKey { name: name.to_owned(), kind, is_doubted }),
        }
    }
}

pub(super) fn parse(Partition { key, value }: &Partition<'_>, data_type: &DataType) -> Result<ScalarValue> {
    let Some(text) = value.as_deref() else {
        return Ok(ScalarValue::try_new_null(data_type)?);
    };
    let values = cast_with_options(&StringArray::from(vec![text]), data_type, &EXACT).map_err(|_| {
        ErrorKind::BadData.because(format!("the folder '{key}={text}' does not fit its column's type, {data_type}"))
    })?;
    Ok(ScalarValue::try_from_array(&values, 0)?)
}
