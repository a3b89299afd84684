//! Parquet's `VARIANT` as JSON text. A scan gives it as the struct in which it is stored, shredded or not.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use parquet_variant_compute::{VariantArray, unshred_variant};
use parquet_variant_json::VariantToJson;

use super::columns::{check_length, kernel, written};
use crate::error::{ErrorKind, Result};
use crate::kernels::Kernel;

pub const VARIANT_TO_JSON: Kernel = kernel!("$variant_to_json", DataType::Utf8View, |it| to_json(&it[0]));

pub fn is_variant(data_type: &DataType) -> bool {
    let DataType::Struct(fields) = data_type else { return false };
    let has_metadata = fields.find("metadata").is_some_and(|(_, field)| field.data_type().is_binary());
    let is_part = |name: &str| matches!(name, "metadata" | "value" | "typed_value");
    has_metadata && fields.len() > 1 && fields.iter().all(|field| is_part(field.name()))
}

fn to_json(values: &ArrayRef) -> Result<ArrayRef> {
    let damaged = |cause: &dyn std::fmt::Display| ErrorKind::BadData.because(format!("a VARIANT is damaged: {cause}"));
    let convert = || {
        let variants = VariantArray::try_new(values).and_then(|it| unshred_variant(&it)).map_err(|it| damaged(&it))?;
        written(variants.len(), |row, text| {
            if variants.is_null(row) {
                return Ok(false);
            }
            let variant = variants.try_value(row).and_then(|variant| variant.with_full_validation());
            *text = variant.and_then(|variant| variant.to_json_string()).map_err(|error| damaged(&error))?;
            check_length(text).map(|()| true)
        })
    };
    // The library panics on some malformed bytes.
    catch_unwind(AssertUnwindSafe(convert)).unwrap_or_else(|_| Err(damaged(&"its bytes are malformed")))
}
