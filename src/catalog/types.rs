//! SQL's types and Arrow's.

use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Fields, IntervalUnit, TimeUnit,
};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, StructField, TimezoneInfo};

use alula_core::error::{Error, ErrorKind, Result};
use alula_core::types::check_type;

pub const DEFAULT_TIME_ZONE: &str = "UTC";

/// The digits of a `DECIMAL` that names none, and how many of them follow the point.
const DEFAULT_DECIMAL: (u64, i64) = (38, 10);

/// `time_zone` is that of a timestamp which has one.
pub fn arrow_type(sql_type: &ast::DataType, time_zone: &Arc<str>) -> Result<DataType> {
    let data_type = unchecked_type(sql_type, time_zone)?;
    check_type(&data_type).map(|()| data_type)
}

fn unchecked_type(sql_type: &ast::DataType, time_zone: &Arc<str>) -> Result<DataType> {
    use ast::DataType::*;
    Ok(match sql_type {
        Boolean | Bool => DataType::Boolean,
        TinyInt(_) => DataType::Int8,
        SmallInt(_) | Int2(_) => DataType::Int16,
        Int(_) | Integer(_) | Int4(_) => DataType::Int32,
        BigInt(_) | Int8(_) => DataType::Int64,
        TinyIntUnsigned(_) => DataType::UInt8,
        SmallIntUnsigned(_) | Int2Unsigned(_) => DataType::UInt16,
        IntUnsigned(_) | IntegerUnsigned(_) | Int4Unsigned(_) => DataType::UInt32,
        BigIntUnsigned(_) | Int8Unsigned(_) => DataType::UInt64,
        UTinyInt => DataType::UInt8,
        USmallInt => DataType::UInt16,
        Custom(name, none) if none.is_empty() && name.to_string().eq_ignore_ascii_case("uinteger") => DataType::UInt32,
        UBigInt => DataType::UInt64,
        HugeInt => DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0),
        JSON | JSONB => DataType::Utf8View,
        Float(_) | Real | Float4 => DataType::Float32,
        Double(ExactNumberInfo::None) | DoublePrecision | Float8 => DataType::Float64,
        Decimal(digits) | Numeric(digits) | Dec(digits) => decimal(digits)?,
        Varchar(_) | Char(_) | Text | String(_) | Nvarchar(_) | Character(_) | CharacterVarying(_) | CharVarying(_)
        | Clob(_) => DataType::Utf8View,
        Bytea | Binary(_) | Varbinary(_) | Blob(_) | Bytes(_) => DataType::Binary,
        Date => DataType::Date32,
        Datetime(digits) | Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
            DataType::Timestamp(unit(*digits), None)
        }
        Timestamp(digits, _) => DataType::Timestamp(unit(*digits), Some(Arc::clone(time_zone))),
        Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => match unit(*digits) {
            unit @ (TimeUnit::Second | TimeUnit::Millisecond) => DataType::Time32(unit),
            unit => DataType::Time64(unit),
        },
        Interval { fields: None, precision: None } => DataType::Interval(IntervalUnit::MonthDayNano),
        Array(ArrayElemTypeDef::AngleBracket(item) | ArrayElemTypeDef::SquareBracket(item, None)) => {
            DataType::new_list(unchecked_type(item, time_zone)?, true)
        }
        Array(ArrayElemTypeDef::SquareBracket(item, Some(length))) if let Ok(length) = i32::try_from(*length) => {
            DataType::new_fixed_size_list(unchecked_type(item, time_zone)?, length, true)
        }
        Struct(fields, _) => DataType::Struct(struct_fields(fields, time_zone)?),
        Map(keys, values, ..) => {
            let keys = Field::new("key", unchecked_type(keys, time_zone)?, false);
            let values = Field::new("value", unchecked_type(values, time_zone)?, true);
            Field::new_map("", "entries", keys, values, false, true).data_type().clone()
        }
        other => {
            return Err(ErrorKind::Unsupported.because(format!(
                "the type {other} is not supported; use BOOLEAN, BIGINT, DOUBLE, DECIMAL, VARCHAR, BYTEA, DATE, TIME, \
                 TIMESTAMP, INTERVAL, a list such as INT[], a STRUCT or a MAP"
            )));
        }
    })
}

fn decimal(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => DEFAULT_DECIMAL,
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    if !(1..=DECIMAL256_MAX_PRECISION.into()).contains(&precision) || scale.unsigned_abs() > precision {
        return Err(Error::invalid(format!(
            "DECIMAL{digits} is no type: it has 1 to {DECIMAL256_MAX_PRECISION} digits, and no more than those after the point"
        )));
    }
    let sized = if precision > DECIMAL128_MAX_PRECISION.into() { DataType::Decimal256 } else { DataType::Decimal128 };
    Ok(sized(precision as u8, scale as i8))
}

fn struct_fields(fields: &[StructField], time_zone: &Arc<str>) -> Result<Fields> {
    let field = |(position, field): (usize, &StructField)| {
        let name = match &field.field_name {
            Some(name) if name.quote_style.is_some() => name.value.clone(),
            Some(name) => name.value.to_ascii_lowercase(),
            None => format!("c{position}"),
        };
        Ok(Field::new(name, unchecked_type(&field.field_type, time_zone)?, true))
    };
    fields.iter().enumerate().map(field).collect()
}

/// The coarsest unit that has so many digits after the second.
fn unit(digits: Option<u64>) -> TimeUnit {
    match digits {
        Some(0) => TimeUnit::Second,
        Some(1..=3) => TimeUnit::Millisecond,
        Some(4..=6) => TimeUnit::Microsecond,
        _ => TimeUnit::Nanosecond,
    }
}
