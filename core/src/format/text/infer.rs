//! Infers the columns of CSV and JSON files from the first chunk of each.
//!
//! A column has the first type that fits all its values. Where the values allow two readings, as `01/02/2026` does, any
//! other column may settle it. Otherwise that is an error, which names the option that does.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};

use super::chunks::{Chunk, Records};
use super::json::JsonRecords;
use super::values::{self, Conventions};
use super::{MAX_COLUMNS, Syntax, TextFormat, bad_data, csv, json};
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::messages::{TextOptions, schema_of};
use crate::runtime::checkpoint;
use crate::text::abridge;

/// Deeper values, and nested objects with more keys, stay JSON text.
const MAX_DEPTH: usize = 16;
const MAX_NESTED_KEYS: usize = 1000;
/// A double tells all integers of so many digits apart.
const EXACT_DIGITS: usize = 15;

/// A way to read a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Boolean,
    Integer,
    Double { has_decimal_comma: bool },
    Date { is_month_first: bool },
    Timestamp { is_month_first: bool },
    WithOffset { is_month_first: bool },
    Time,
}

use Reading::*;

/// From the narrowest on.
const READINGS: [Reading; 11] = [
    Boolean,
    Integer,
    Double { has_decimal_comma: false },
    Double { has_decimal_comma: true },
    Date { is_month_first: false },
    Date { is_month_first: true },
    Timestamp { is_month_first: false },
    Timestamp { is_month_first: true },
    WithOffset { is_month_first: false },
    WithOffset { is_month_first: true },
    Time,
];

impl Reading {
    fn fits(self, text: &str) -> bool {
        let has_offset = |is_month_first| values::timestamp(text, Some(is_month_first)).map(|(_, has)| has);
        match self {
            Boolean => values::boolean(text).is_some(),
            Integer => !values::is_code(text) && text.parse::<i64>().is_ok(),
            Double { has_decimal_comma } => {
                let is_long_integer =
                    text.len() > EXACT_DIGITS && text.bytes().skip(1).all(|byte| byte.is_ascii_digit());
                !values::is_code(text) && !is_long_integer && values::double(text, has_decimal_comma).is_some()
            }
            Date { is_month_first } => values::date(text, Some(is_month_first)).is_some(),
            Timestamp { is_month_first } => has_offset(is_month_first) == Some(false),
            WithOffset { is_month_first } => has_offset(is_month_first) == Some(true),
            Time => values::time(text).is_some(),
        }
    }

    fn has_decimal_comma(self) -> Option<bool> {
        if let Double { has_decimal_comma } = self { Some(has_decimal_comma) } else { None }
    }

    fn is_month_first(self) -> Option<bool> {
        match self {
            Date { is_month_first } | Timestamp { is_month_first } | WithOffset { is_month_first } => {
                Some(is_month_first)
            }
            _ => None,
        }
    }

    fn data_type(self) -> DataType {
        match self {
            Boolean => DataType::Boolean,
            Integer => DataType::Int64,
            Double { .. } => DataType::Float64,
            Date { .. } => DataType::Date32,
            Timestamp { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            WithOffset { .. } => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Time => DataType::Time64(TimeUnit::Microsecond),
        }
    }
}

/// What one column's values have shown.
#[derive(Default)]
pub(super) enum Evidence {
    #[default]
    OnlyNulls,
    /// With the readings that fit them all, and a value that two of those read differently. None is left for text.
    Scalars(Vec<Reading>, Option<String>),
    Lists(Box<Evidence>),
    Objects(Named),
}

const TEXT: Evidence = Evidence::Scalars(Vec::new(), None);

/// Columns or fields, in the order in which they were met.
#[derive(Default)]
pub(super) struct Named {
    all: Vec<(String, Evidence)>,
    positions: HashMap<String, usize>,
}

impl Named {
    fn position(&mut self, name: &str) -> usize {
        self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.to_owned(), self.all.len());
            self.all.push((name.to_owned(), Evidence::OnlyNulls));
            self.all.len() - 1
        })
    }

    fn add_json(&mut self, object: &str, depth: usize) -> serde_json::Result<()> {
        json::each_entry(object, |key, cell| {
            let position = self.position(key);
            self.all[position].1.add_json(cell, depth + 1);
        })
    }

    fn fields(&self, conventions: Conventions) -> Vec<Field> {
        self.all.iter().map(|(name, values)| Field::new(name, values.data_type(conventions), true)).collect()
    }
}

impl Evidence {
    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Scalars(readings, _) if !readings.is_empty())
    }

    pub fn add_csv(&mut self, cell: &str, options: &TextOptions) {
        let text = csv::unquote(cell);
        if !text.trim().is_empty() && options.null.as_deref() != Some(&text) {
            self.add_scalar(text.trim(), |_| true);
        }
    }

    fn add_scalar(&mut self, text: &str, is_possible: impl Fn(Reading) -> bool) {
        if let Self::OnlyNulls = self {
            *self = Self::Scalars(READINGS.into(), None);
        }
        let Self::Scalars(readings, ambiguous) = self else { return *self = TEXT };
        readings.retain(|reading| is_possible(*reading) && reading.fits(text));
        if ambiguous.is_none() && readings.len() > 1 && !readings.contains(&Integer) {
            let is_number = readings[0].has_decimal_comma().is_some();
            let differs = match is_number {
                true => values::double(text, false).map(f64::to_bits) != values::double(text, true).map(f64::to_bits),
                false => values::timestamp(text, None).is_none(),
            };
            *ambiguous = differs.then(|| text.to_owned());
        }
    }

    fn add_json(&mut self, cell: &str, depth: usize) {
        let Some(first) = cell.bytes().next() else { return };
        match (first, &mut *self) {
            (b'{' | b'[', _) if depth > MAX_DEPTH => *self = TEXT,
            (b'{' | b'[', Self::OnlyNulls) => {
                *self = if first == b'{' { Self::Objects(Named::default()) } else { Self::Lists(Box::default()) };
                self.add_json(cell, depth);
            }
            (b'{', Self::Objects(fields)) => {
                if fields.add_json(cell, depth).is_err() || fields.all.len() > MAX_NESTED_KEYS {
                    *self = TEXT;
                }
            }
            (b'[', Self::Lists(items)) => {
                json::items(cell).into_iter().flatten().for_each(|item| items.add_json(item, depth + 1));
            }
            (b'{' | b'[', _) => *self = TEXT,
            // Of strings, only those in ISO's form are times.
            (b'"', _) => {
                let text = cell.trim_matches('"');
                let is_iso = text.as_bytes().get(4) == Some(&b'-');
                self.add_scalar(text, |reading| is_iso && reading.is_month_first() == Some(false));
            }
            _ => self.add_scalar(cell, |reading| reading.has_decimal_comma() != Some(true)),
        }
    }

    fn data_type(&self, conventions: Conventions) -> DataType {
        let agrees = |reading: &&Reading| {
            reading.has_decimal_comma().is_none_or(|has| has == conventions.has_decimal_comma)
                && reading.is_month_first().is_none_or(|is| is == conventions.is_month_first.unwrap_or(false))
        };
        match self {
            Self::Scalars(readings, _) if let Some(reading) = readings.iter().find(agrees) => reading.data_type(),
            Self::Lists(items) => DataType::new_list(items.data_type(conventions), true),
            Self::Objects(fields) if !fields.all.is_empty() => DataType::Struct(fields.fields(conventions).into()),
            _ => DataType::Utf8,
        }
    }
}

/// What the sampled files have shown.
pub struct Inference {
    syntax: Syntax,
    options: TextOptions,
    declared: Option<SchemaRef>,
    columns: Named,
    has_semicolons: bool,
    pub rows: u64,
}

impl Inference {
    /// `declared` are the columns that the files hold.
    pub fn new(syntax: Syntax, options: &TextOptions, declared: Option<SchemaRef>) -> Self {
        Self { syntax, options: options.clone(), declared, columns: Named::default(), has_semicolons: false, rows: 0 }
    }

    /// A bad row is left for the scan to report or to skip.
    pub async fn add(&mut self, chunk: &Chunk) -> Result<()> {
        let text = &chunk.as_text()?[chunk.start..];
        if let Records::Csv(layout) = &chunk.records {
            self.has_semicolons |= layout.delimiter.byte == b';';
            // A delimiter at the end of each line makes no column, so a last one without a name needs a value.
            let named = layout.named_width();
            let mut positions = Vec::new();
            let (mut rows, mut cells) = (csv::Rows::new(text, layout.delimiter), Vec::new());
            self.place(&layout.names[..named], &mut positions);
            while let Some(outcome) = rows.next(&mut cells) {
                self.count_row().await;
                let filled = csv::filled_width(&cells);
                if outcome.is_ok() && filled <= layout.names.len() && cells.len() >= named {
                    self.place(&layout.names[..filled], &mut positions);
                    for (cell, position) in cells.iter().zip(&positions) {
                        self.columns.all[*position].1.add_csv(cell, &self.options);
                    }
                }
            }
        } else {
            let mut first_fault = None;
            for record in JsonRecords::of(chunk, text) {
                self.count_row().await;
                if let Err(fault) = self.columns.add_json(record, 0) {
                    first_fault.get_or_insert((record, fault));
                }
                if self.columns.all.len() > MAX_COLUMNS {
                    break;
                }
            }
            if let Some((record, fault)) = first_fault.filter(|_| self.columns.all.is_empty()) {
                return Err(chunk.locate(record.as_ptr().addr() - text.as_ptr().addr(), bad_data(json::fault(&fault))));
            }
        }
        if self.columns.all.len() > MAX_COLUMNS {
            let cause = format!("{}: it has more columns than the limit of {MAX_COLUMNS}", chunk.file.url());
            return Err(ErrorKind::Exhausted.because(cause));
        }
        Ok(())
    }

    async fn count_row(&mut self) {
        self.rows += 1;
        if self.rows.is_multiple_of(16) {
            checkpoint::pass().await;
        }
    }

    /// Extends the `positions` among the columns to all these fields of a CSV file.
    fn place(&mut self, names: &[String], positions: &mut Vec<usize>) {
        for (position, name) in names.iter().enumerate().skip(positions.len()) {
            let declared = self.declared.as_ref().and_then(|declared| declared.fields().get(position));
            positions.push(self.columns.position(declared.map_or(name, |field| field.name())));
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.all.iter().map(|(name, _)| name.as_str())
    }

    /// Of the two answers of a `reading`, the one that most columns need, or else the error for a column that fits both.
    fn settle(&self, given_types: &Schema, of: fn(Reading) -> Option<bool>) -> Result<Option<bool>, (&str, &str)> {
        let (mut votes, mut doubt) = ([0, 0], None);
        for (name, values) in &self.columns.all {
            let Evidence::Scalars(readings, ambiguous) = values else { continue };
            let is_text = match given_types.field_with_name(name) {
                Ok(field) => field.data_type().is_string(),
                Err(_) => self.options.is_all_text,
            };
            match [false, true].map(|answer| readings.iter().any(|reading| of(*reading) == Some(answer))) {
                [true, true] if !is_text => doubt = doubt.or(ambiguous.as_deref().map(|value| (name.as_str(), value))),
                [true, false] => votes[0] += 1,
                [false, true] => votes[1] += 1,
                _ => {}
            }
        }
        if votes == [0, 0] { doubt.map_or(Ok(None), Err) } else { Ok(Some(votes[1] > votes[0])) }
    }

    fn conventions(&self, given_types: &Schema) -> Result<Conventions> {
        let ambiguous = |(column, value): (&str, &str), advice: &str| {
            bad_data(format!("'{}' in column '{column}' can be read in two ways; {advice}", abridge(value, 60)))
        };
        let has_decimal_comma =
            match (self.options.has_decimal_comma, self.settle(given_types, Reading::has_decimal_comma)) {
                (Some(given), _) | (None, Ok(Some(given))) => given,
                (None, Err(doubt @ (_, value))) if self.has_semicolons || value.contains(',') => {
                    return Err(ambiguous(doubt, "give read_csv decimal_separator => '.' or ','"));
                }
                _ => false,
            };
        let is_month_first = match self.options.is_month_first {
            Some(given) => Some(given),
            None => self
                .settle(given_types, Reading::is_month_first)
                .map_err(|doubt| ambiguous(doubt, "give read_csv dateformat => '%d/%m/%Y' or '%m/%d/%Y'"))?,
        };
        Ok(Conventions { has_decimal_comma, is_month_first })
    }

    pub fn finish(self, wants_all: bool) -> Result<TextFormat> {
        let declared = self.declared.clone();
        let types = self.options.types.as_deref().map(schema_of).transpose()?;
        let given_types = declared.clone().or(types).unwrap_or_else(|| Arc::new(Schema::empty()));
        let conventions =
            if self.syntax == Syntax::Csv { self.conventions(&given_types)? } else { Conventions::default() };
        let mut fields = self.columns.fields(conventions);
        for field in fields.iter_mut().filter(|field| self.options.is_all_text || field.data_type().is_string()) {
            field.set_data_type(DataType::Utf8View);
        }
        for given in given_types.fields() {
            match fields.iter_mut().find(|field| field.name() == given.name()) {
                Some(field) => field.set_data_type(given.data_type().clone()),
                // A key of JSON may first come beyond the sample.
                None if self.syntax == Syntax::Json || declared.is_some() => fields.push(Field::clone(given)),
                None => {
                    let hint = suggest(given.name(), &self.names().collect::<Vec<_>>());
                    return Err(Error::invalid(format!("types: there is no column '{}'{hint}", given.name())));
                }
            }
        }
        let is_declared = declared.is_some();
        let columns = declared.unwrap_or_else(|| Arc::new(Schema::new(fields)));
        let are_types_given = super::are_types_given(&columns, &self.options, is_declared)?;
        Ok(TextFormat {
            syntax: self.syntax,
            options: self.options,
            columns,
            is_declared,
            wants_all,
            conventions,
            are_types_given,
        })
    }
}
