//! Partition transforms, and what a partition's value says of the column that it was made from.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::NaiveDate;
use serde::Deserialize;

use super::datum::Datum;
use crate::table::versioned::above_prefix;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub(super) enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
    Truncate(u32),
    /// Always NULL. It stands for a field that was dropped.
    Void,
    /// One that came later. The rows are right without it.
    Unknown,
}

impl From<String> for Transform {
    fn from(name: String) -> Self {
        let argument = |kind: &str| {
            name.strip_prefix(kind)?
                .strip_prefix('[')?
                .strip_suffix(']')?
                .trim()
                .parse()
                .ok()
                .filter(|number| *number > 0)
        };
        match name.as_str() {
            "identity" => Self::Identity,
            "year" => Self::Year,
            "month" => Self::Month,
            "day" => Self::Day,
            "hour" => Self::Hour,
            "void" => Self::Void,
            _ => argument("bucket")
                .map(Self::Bucket)
                .or(argument("truncate").map(Self::Truncate))
                .unwrap_or(Self::Unknown),
        }
    }
}

impl Transform {
    pub fn result_type(self, source: &DataType) -> &DataType {
        if matches!(self, Self::Identity | Self::Truncate(_)) { source } else { &DataType::Int32 }
    }

    /// The least and the greatest value of a source column, in the partitions from `lower` to `upper`.
    pub fn source_range(self, lower: Datum, upper: Datum, source: &DataType) -> Option<(Datum, Datum)> {
        let (least, most) = match self {
            Self::Identity => return Some((lower, upper)),
            Self::Truncate(_) if source.is_string() => {
                return Some((lower, Datum::Bytes(above_prefix(str::from_utf8(upper.bytes()?).ok()?).into())));
            }
            Self::Truncate(width) => {
                let most = upper.number()?.checked_add(i128::from(width) - 1)?;
                // The least integers wrap around to a partition beside the greatest.
                let may_have_wrapped =
                    [i32::MAX.into(), i64::MAX.into()].iter().any(|end| (most - i128::from(width)..most).contains(end));
                (lower.number().filter(|_| !may_have_wrapped)?, most)
            }
            Self::Year | Self::Month | Self::Day | Self::Hour => {
                // Early writers rounded up before 1970.
                let first = lower.number().map(|first| first - i128::from(first <= 0))?;
                (self.start_of(first, source)?, self.start_of(upper.number()? + 1, source)? - 1)
            }
            Self::Bucket(_) | Self::Void | Self::Unknown => return None,
        };
        Some((Datum::Number(least), Datum::Number(most)))
    }

    /// When the period with this number since 1970 starts, in the source's unit.
    fn start_of(self, period: i128, source: &DataType) -> Option<i128> {
        let per_day: i128 = match source {
            DataType::Date32 if self != Self::Hour => 1,
            DataType::Timestamp(TimeUnit::Microsecond, _) => 86_400_000_000,
            DataType::Timestamp(TimeUnit::Nanosecond, _) => 86_400_000_000_000,
            _ => return None,
        };
        let months = match self {
            Self::Hour => return period.checked_mul(per_day / 24),
            Self::Day => return period.checked_mul(per_day),
            Self::Month => period,
            _ => period.checked_mul(12)?,
        };
        let year = i32::try_from(1970 + months.div_euclid(12)).ok()?;
        let first_day = NaiveDate::from_ymd_opt(year, months.rem_euclid(12) as u32 + 1, 1)?;
        Some(i128::from(first_day.to_epoch_days()) * per_day)
    }
}

/// The bucket, among `count`, of a value of the `source` type.
pub(super) fn bucket_of(value: &Datum, source: &DataType, count: u32) -> Option<u32> {
    let bytes = match (value, source) {
        (Datum::Bytes(bytes), _) => bytes.clone(),
        (Datum::Number(digits), DataType::Decimal128(..)) => {
            // As few bytes as keep the sign.
            let spare_bits = if *digits < 0 { digits.leading_ones() } else { digits.leading_zeros() } - 1;
            digits.to_be_bytes()[spare_bits as usize / 8..].to_vec()
        }
        (Datum::Number(nanos), DataType::Timestamp(TimeUnit::Nanosecond, _)) => {
            (nanos.div_euclid(1000) as i64).to_le_bytes().to_vec()
        }
        (Datum::Number(number), _) => (*number as i64).to_le_bytes().to_vec(),
        (Datum::Float(_), _) => return None,
    };
    Some((murmur3::murmur3_32(&mut &bytes[..], 0).ok()? & i32::MAX as u32) % count)
}
