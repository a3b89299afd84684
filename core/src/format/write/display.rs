//! Writes values as text so that different values look different: `['a, b']` is not `['a', 'b']`.

use std::fmt::Write;

use arrow::array::Array;
use arrow::buffer::NullBuffer;
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult};

use crate::error::Result;
use crate::types::plain_type;

const BARE: FormatOptions<'static> = FormatOptions::new().with_null("NULL").with_display_error(false);

/// The text of each value of one column. A string is quoted only within a list, a struct or a map.
pub struct ValueTexts<'a> {
    formatter: ArrayFormatter<'a>,
    nulls: Option<NullBuffer>,
}

impl<'a> ValueTexts<'a> {
    pub fn new(column: &'a dyn Array) -> Result<Self> {
        Ok(Self::with(column, &BARE.with_formatter_factory(Some(&QuoteStrings)))?)
    }

    fn with(column: &'a dyn Array, options: &FormatOptions<'a>) -> Result<Self, ArrowError> {
        Ok(Self { formatter: ArrayFormatter::try_new(column, options)?, nulls: column.logical_nulls() })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn append(&self, row: usize, text: &mut String) -> Result<()> {
        Ok(self.formatter.value(row).write(text)?)
    }

    /// `None` for a NULL.
    pub fn get(&self, row: usize) -> Result<Option<String>> {
        if self.is_null(row) { Ok(None) } else { Ok(Some(self.formatter.value(row).try_to_string()?)) }
    }
}

/// Arrow asks it about the parts of a nested value, and never about a whole column.
#[derive(Debug)]
struct QuoteStrings;

impl ArrayFormatterFactory for QuoteStrings {
    fn create_array_formatter<'a>(
        &self,
        values: &'a dyn Array,
        _options: &FormatOptions<'a>,
        _field: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        if !plain_type(values.data_type()).is_string() {
            return Ok(None);
        }
        Ok(Some(ArrayFormatter::new(Box::new(Quoted(ValueTexts::with(values, &BARE)?)), false)))
    }
}

struct Quoted<'a>(ValueTexts<'a>);

impl DisplayIndex for Quoted<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        if self.0.is_null(row) {
            return Ok(out.write_str("NULL")?);
        }
        let text = self.0.formatter.value(row).try_to_string()?;
        Ok(write!(out, "'{}'", text.replace('\'', "''"))?)
    }
}
