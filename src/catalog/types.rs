//! The SQL types that DataFusion refuses, although Arrow has a type for them.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};

pub const DEFAULT_TIME_ZONE: &str = "UTC";

#[derive(Debug)]
pub struct SqlTypes {
    pub time_zone: Arc<str>,
}

impl TypePlanner for SqlTypes {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let data_type = match sql_type {
            Binary(_) | Varbinary(_) | Blob(_) | Bytes(_) => DataType::Binary,
            Nvarchar(_) | Character(_) | CharacterVarying(_) | Clob(_) => DataType::Utf8View,
            Datetime(digits) | Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Timestamp(unit(*digits), None)
            }
            Timestamp(digits, _) => DataType::Timestamp(unit(*digits), Some(Arc::clone(&self.time_zone))),
            Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => match unit(*digits) {
                unit @ (TimeUnit::Second | TimeUnit::Millisecond) => DataType::Time32(unit),
                unit => DataType::Time64(unit),
            },
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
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
