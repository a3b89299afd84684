//! JSON, which is text. A mark on a value's field says that it is known to be JSON, so that `to_json` does not quote it,
//! and a cast takes it apart. The mark does not outlast the binder.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::Binder;
use super::coerce::Bound;
use super::error::Result;
use crate::algebra::expr::{chain, choose, column};
use alula_core::functions::primitives::{JSON_VALIDATE, VARIANT_TO_JSON, is_variant};

pub(super) const JSON_MARK: &str = "alula:json";

/// For a list, it speaks of the items.
pub(super) fn is_json(field: &Field) -> bool {
    field.metadata().contains_key(JSON_MARK)
}

pub(super) fn set_json_mark(field: &mut Arc<Field>, is_set: bool) {
    if is_json(field) != is_set {
        let metadata = Arc::make_mut(field).metadata_mut();
        _ = if is_set { metadata.insert(JSON_MARK.to_owned(), String::new()) } else { metadata.remove(JSON_MARK) };
    }
}

impl Binder<'_> {
    pub(super) fn marked_as_json(&self, mut value: Bound, is_set: bool) -> Bound {
        set_json_mark(&mut value.field, is_set);
        value
    }

    pub(super) fn enclosed(&mut self, opening: &str, text: Bound, closing: &str) -> Result<Bound> {
        let parts = vec![Bound::literal(opening), text, Bound::literal(closing)];
        self.combine(parts, |parts| chain(Operator::StringConcat, parts))
    }

    /// `None` for an operator that is not about JSON.
    pub(super) fn json_operator(
        &mut self,
        operator: &BinaryOperator,
        [json, path]: [&Bound; 2],
    ) -> Result<Option<Bound>> {
        use BinaryOperator::{Arrow, HashArrow, HashLongArrow, LongArrow};
        let function = match operator {
            Arrow | HashArrow => "json_extract",
            LongArrow | HashLongArrow => "json_extract_string",
            _ => return Ok(None),
        };
        let written = format!("{} {operator} {}", json.written.schema_name(), path.written.schema_name());
        let mut path = path.clone();
        // `{a,b}` is the pointer `/a/b`.
        if matches!(operator, HashArrow | HashLongArrow) {
            let keys = match path.data_type().is_list() {
                true => path,
                false => {
                    let inner = self.call_named("btrim", vec![path, Bound::literal("{} ")])?;
                    let inner = self.call_named("replace", vec![inner, Bound::literal(", "), Bound::literal(",")])?;
                    self.call_macro("split", vec![inner, Bound::literal(",")])?
                }
            };
            let pointer = self.call_named("array_to_string", vec![keys, Bound::literal("/")])?;
            path = self.call_named("concat", vec![Bound::literal("/"), pointer])?;
        }
        Ok(Some(self.call_macro(function, vec![json.clone(), path])?.written_as(column(&written))))
    }

    /// The text that a JSON function reads. That checks it, so a cast to JSON need not.
    pub(super) fn as_document(&mut self, mut value: Bound) -> Result<Bound> {
        if is_variant(value.data_type()) {
            return self.apply([value], |[value]| VARIANT_TO_JSON.call([value]));
        }
        if let Expr::ScalarFunction(call) = &mut value.expr
            && JSON_VALIDATE.is_named(call.name())
        {
            value.expr = call.args.swap_remove(0);
            return Ok(value);
        }
        if value.data_type().is_string() { Ok(value) } else { self.cast_to(value, &DataType::Utf8View) }
    }

    pub(super) fn as_json(&mut self, value: Bound) -> Result<Bound> {
        let json = match value.data_type() {
            variant if is_variant(variant) => self.as_document(value)?,
            list if list.is_list() && is_json(&value.field) => {
                let items =
                    self.call_named("array_to_string", vec![value, Bound::literal(","), Bound::literal("null")])?;
                self.enclosed("[", items, "]")?
            }
            _ if is_json(&value.field) => value,
            _ => self.call_primitive("$to_json", vec![value])?,
        };
        Ok(self.marked_as_json(json, true))
    }

    /// Text is taken to be JSON already.
    pub(super) fn cast_to_json(&mut self, value: Bound, gives_null: bool) -> Result<Bound> {
        let written = value.written.clone();
        let is_text = crate::sql::macros::ParameterType::Text.takes(value.data_type(), None);
        let json = if !is_text {
            self.as_json(value)?
        } else if gives_null {
            let is_valid = self.call_macro("json_valid", vec![value.clone()])?;
            self.apply([is_valid, value], |[is_valid, value]| choose(is_valid, value, None))?
        } else {
            let text = self.as_document(value)?;
            self.apply([text], |[text]| JSON_VALIDATE.call([text]))?
        };
        Ok(self.marked_as_json(json, true).written_as(written))
    }

    /// Gives JSON the shape of the `target`, with text at its leaves, so that an ordinary cast can do the rest.
    pub(super) fn unpacked(&mut self, json: Bound, target: &DataType) -> Result<Bound> {
        self.count_operators(1)?;
        let text = self.call_macro("json_extract_string", vec![json.clone(), Bound::literal("$")])?;
        let shaped = match target {
            DataType::List(item) => {
                let items = self.call_macro("json_extract", vec![json, Bound::literal("$[*]")])?;
                self.transform(items, |binder, [json, _]| binder.unpacked(json, item.data_type()))?
            }
            DataType::Struct(fields) => {
                let mut arguments = Vec::new();
                for field in fields {
                    let key = field.name().replace('\\', "\\\\").replace('"', "\\\"");
                    let inner =
                        self.call_macro("json_extract", vec![json.clone(), Bound::literal(format!("$.\"{key}\""))])?;
                    arguments.extend([Bound::literal(field.name().as_str()), self.unpacked(inner, field.data_type())?]);
                }
                self.call_named("named_struct", arguments)?
            }
            _ => return Ok(text),
        };
        self.apply([text, shaped], |[text, shaped]| choose(text.is_not_null(), shaped, None))
    }
}
