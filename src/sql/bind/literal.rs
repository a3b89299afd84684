//! Literals and parameters. A bound value becomes a literal in the plan, and never part of the text.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, i256};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, Operator, lit};
use datafusion::sql::sqlparser::ast::{self, DictionaryField, Interval, UnaryOperator, Value};

use super::coerce::Bound;
use super::error::{Result, invalid, quote, refuse_any, unsupported};
use super::{Binder, Placeholders};
use crate::sql::parameter_index;
use alula_core::kernels::casts::parse_interval;

impl Binder<'_> {
    pub(super) fn literal(&mut self, value: &Value) -> Result<Bound> {
        use Value::*;
        Ok(match value {
            Number(digits, _) => number(digits, false)?,
            SingleQuotedString(text)
            | DoubleQuotedString(text)
            | EscapedStringLiteral(text)
            | UnicodeStringLiteral(text)
            | NationalStringLiteral(text) => Bound::literal(text.as_str()),
            DollarQuotedString(text) => Bound::literal(text.value.as_str()),
            HexStringLiteral(digits) => Bound::literal(ScalarValue::Binary(Some(bytes_of_hex(digits)?))),
            Boolean(truth) => Bound::literal(*truth),
            Null => Bound::literal(ScalarValue::Null),
            Placeholder(name) => self.parameter(name)?,
            other => return Err(unsupported(format_args!("the literal {}", quote(other)), "write '…', E'…' or X'…'")),
        })
    }

    /// A value keeps its own type and is coerced as a literal is. Casting it would turn `n > 1.5` into `n > 1`.
    fn parameter(&mut self, name: &str) -> Result<Bound> {
        let unknown = || invalid(format!("write parameters as ? or as $1, $2…, not as {name}"));
        let index = parameter_index(name).ok_or_else(unknown)?;
        let field_of = |data_type: DataType| Arc::new(Field::new(name, data_type, true));
        let placeholder = |field| Expr::Placeholder(Placeholder::new_with_field(name.to_owned(), field));
        Ok(match &self.parameters {
            Placeholders::Values(values) => {
                let value = values.get(index).ok_or_else(unknown)?;
                Bound::leaf(lit(value.clone()), field_of(value.data_type()), placeholder(None))
            }
            Placeholders::Types(types) => {
                let field = types.get(index).ok_or_else(unknown)?.clone().map(field_of);
                Bound::leaf(placeholder(field.clone()), field.unwrap_or(field_of(DataType::Null)), placeholder(None))
            }
        })
    }

    pub(super) fn interval(&mut self, interval: &Interval, is_negative: bool) -> Result<Bound> {
        let Interval { value, leading_field, leading_precision, last_field, fractional_seconds_precision } = interval;
        let has_precision = leading_precision.is_some() || fractional_seconds_precision.is_some();
        refuse_any([
            (has_precision, "an interval with a precision", "leave the precision out"),
            (last_field.is_some(), "INTERVAL '…' unit TO unit", "name each unit, as in INTERVAL '1 day 2 hours'"),
        ])?;
        let (text, is_negative) = match (interval_text(value, is_negative), leading_field) {
            (Some(text), _) => text,
            (None, Some(unit)) => {
                let one = ast::Expr::value(Value::Number("1".to_owned(), false));
                let one = Interval { value: Box::new(one), leading_field: Some(unit.clone()), ..interval.clone() };
                let (count, one) = (self.expr(value)?, self.interval(&one, is_negative)?);
                return self.operate(count, Operator::Multiply, one);
            }
            (None, None) => return Err(invalid("INTERVAL of a computed value needs a unit, as in INTERVAL (n) DAY")),
        };
        let text = leading_field.as_ref().map_or(text.to_owned(), |unit| format!("{text} {unit}"));
        let wrong = || invalid(format!("'{text}' is not an interval, such as '1 year 2 days' or '90 minutes'"));
        let parsed = parse_interval(&text).ok_or_else(wrong)?;
        let signed = if is_negative { parsed.checked_neg().ok_or_else(wrong)? } else { parsed };
        Ok(Bound::literal(ScalarValue::IntervalMonthDayNano(Some(signed))))
    }

    /// `STRUCT(1, 2)` or `STRUCT(1 AS a, 2)`.
    pub(super) fn struct_literal(&mut self, values: &[ast::Expr]) -> Result<Bound> {
        if !values.iter().any(|value| matches!(value, ast::Expr::Named { .. })) {
            return self.call_on("struct", values);
        }
        let mut arguments = Vec::new();
        for (position, value) in values.iter().enumerate() {
            arguments.extend(match value {
                ast::Expr::Named { expr, name } => [Bound::literal(name.value.as_str()), self.expr(expr)?],
                _ => [Bound::literal(format!("c{position}")), self.expr(value)?],
            });
        }
        self.call_named("named_struct", arguments)
    }

    /// `{'a': 1}`.
    pub(super) fn dictionary(&mut self, fields: &[DictionaryField]) -> Result<Bound> {
        let mut arguments = Vec::new();
        for DictionaryField { key, value } in fields {
            arguments.extend([Bound::literal(key.value.as_str()), self.expr(value)?]);
        }
        self.call_named("named_struct", arguments)
    }

    /// `entries` are keys and values in turn.
    pub(super) fn map_literal(&mut self, entries: Vec<Bound>) -> Result<Bound> {
        if !entries.len().is_multiple_of(2) {
            return Err(invalid("a map needs a value for each key"));
        }
        let mut lists = [Vec::new(), Vec::new()];
        entries.into_iter().enumerate().for_each(|(position, entry)| lists[position % 2].push(entry));
        let lists = lists.into_iter().map(|list| self.call_named("make_array", list)).collect::<Result<_>>()?;
        self.call_named("map", lists)
    }
}

/// An integer if it is one and fits, and otherwise an exact decimal.
pub(super) fn number(digits: &str, is_negative: bool) -> Result<Bound> {
    let text = format!("{}{}", if is_negative { "-" } else { "" }, digits.replace('_', ""));
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(Bound::literal(integer));
    }
    if let Ok(integer) = text.parse::<u64>() {
        return Ok(Bound::literal(integer));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let unscaled = format!("{whole}{fraction}");
    let precision = unscaled.trim_start_matches(['-', '0']).len().max(fraction.len()).max(1);
    let value = i256::from_string(&unscaled).filter(|_| precision <= DECIMAL256_MAX_PRECISION.into());
    let too_long =
        || invalid(format!("a number has at most {DECIMAL256_MAX_PRECISION} digits; write a float, as in 1e80"));
    let (value, precision, scale) = (value.ok_or_else(too_long)?, precision as u8, fraction.len() as i8);
    Ok(Bound::literal(match value.to_i128() {
        narrow if precision <= DECIMAL128_MAX_PRECISION => ScalarValue::Decimal128(narrow, precision, scale),
        _ => ScalarValue::Decimal256(Some(value), precision, scale),
    }))
}

/// An odd digit comes first, as in a number.
fn bytes_of_hex(digits: &str) -> Result<Vec<u8>> {
    let nibbles: Option<Vec<_>> = digits.chars().map(|digit| digit.to_digit(16)).collect();
    let nibbles = nibbles.ok_or_else(|| invalid("X'…' takes only the digits 0 to 9 and A to F"))?;
    Ok(nibbles.rchunks(2).rev().map(|pair| pair.iter().fold(0, |byte, nibble| byte << 4 | *nibble as u8)).collect())
}

fn interval_text(value: &ast::Expr, is_negative: bool) -> Option<(&str, bool)> {
    match value {
        ast::Expr::Value(literal)
            if let Value::SingleQuotedString(text) | Value::DoubleQuotedString(text) | Value::Number(text, _) =
                &literal.value =>
        {
            Some((text, is_negative))
        }
        ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr } => interval_text(expr, !is_negative),
        ast::Expr::UnaryOp { op: UnaryOperator::Plus, expr } => interval_text(expr, is_negative),
        _ => None,
    }
}
