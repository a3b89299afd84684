//! Parts of nested values: `s.f`, `s['f']`, `list[1]`, `list[1:2]` and `map[key]`.

use arrow::datatypes::DataType;
use datafusion::functions::core::get_field;
use datafusion::functions_aggregate::nth_value::nth_value_udaf;
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, AccessExpr, Ident, Subscript, Value};

use super::Binder;
use super::coerce::Bound;
use super::error::{Missing, Result, did_you_mean, invalid, quote};
use super::names::Spelling;
use crate::sql::normalized;
use alula_core::text::type_name;

fn as_string(expr: &ast::Expr) -> Option<Ident> {
    let ast::Expr::Value(literal) = expr else { return None };
    let (Value::SingleQuotedString(text) | Value::DoubleQuotedString(text)) = &literal.value else { return None };
    Some(Ident::with_quote_and_span('"', literal.span, text))
}

impl Binder<'_> {
    pub(super) fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr]) -> Result<Bound> {
        // In `t.list[1]`, the parser takes `t` alone for the root.
        let names = chain.iter().map_while(|step| match step {
            AccessExpr::Dot(ast::Expr::Identifier(name)) => Some(name),
            _ => None,
        });
        let (mut value, rest) = match root {
            ast::Expr::Identifier(first) => {
                let parts: Vec<_> = [first].into_iter().chain(names).cloned().collect();
                (self.name(&parts)?, &chain[parts.len() - 1..])
            }
            _ => (self.expr(root)?, chain),
        };
        for step in rest {
            value = match step {
                AccessExpr::Dot(ast::Expr::Identifier(name)) => self.field_by_name(value, name)?,
                AccessExpr::Dot(name) | AccessExpr::Subscript(Subscript::Index { index: name })
                    if let Some(name) = as_string(name) =>
                {
                    self.field_by_name(value, &name)?
                }
                AccessExpr::Dot(other) => return Err(invalid(format!("{} is not the name of a field", quote(other)))),
                AccessExpr::Subscript(Subscript::Index { index }) => self.element(value, index)?,
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                    let mut arguments = vec![value];
                    for (bound, default) in [(lower_bound, 1_i64), (upper_bound, -1), (stride, 1)] {
                        arguments.push(bound.as_ref().map_or(Ok(Bound::literal(default)), |it| self.expr(it))?);
                    }
                    self.call_named("array_slice", arguments)?
                }
            };
        }
        Ok(value)
    }

    pub(super) fn field_by_name(&mut self, value: Bound, name: &Ident) -> Result<Bound> {
        let mut data_type = value.data_type();
        if let DataType::Dictionary(_, values) = data_type {
            data_type = values;
        }
        let spelled = match data_type {
            DataType::Struct(fields) => {
                let names: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
                let spelled_so = |spelling: Spelling| names.iter().find(|own| spelling.matches(name, own));
                let found = Spelling::ALL.into_iter().find_map(spelled_so).ok_or_else(|| {
                    let message =
                        format!("the struct has no field '{}'{}", name.value, did_you_mean(&name.value, &names));
                    invalid(message).at(name.span).lacking(Missing::Column)
                })?;
                found.to_string()
            }
            DataType::Map(..) => return self.map_value(value, Bound::literal(normalized(name))),
            DataType::Null => normalized(name),
            other => {
                let message = format!("{} has no field '{}'; only a struct or map has", type_name(other), name.value);
                return Err(invalid(message).at(name.span));
            }
        };
        self.call_named("get_field", vec![value, Bound::literal(spelled)])
    }

    /// DataFusion's `get_field` takes only a constant key of the map's very type, and panics on a nested one.
    fn map_value(&mut self, map: Bound, key: Bound) -> Result<Bound> {
        let written = get_field().call(vec![map.written.clone(), key.written.clone()]);
        Ok(self.call_macro("map_extract_value", vec![map, key])?.written_as(written))
    }

    fn element(&mut self, value: Bound, index: &ast::Expr) -> Result<Bound> {
        let index = self.expr(index)?;
        if matches!(value.data_type(), DataType::Map(..)) {
            return self.map_value(value, index);
        }
        // A column `array_agg(x)[n]` is named `nth_value(x,n)`.
        let written = match &value.written {
            Expr::AggregateFunction(call) if call.func.name() == "array_agg" => {
                let mut call = call.clone();
                call.func = nth_value_udaf();
                call.params.args.push(index.written.clone());
                Some(Expr::AggregateFunction(call))
            }
            _ => None,
        };
        let element = self.call_named("array_element", vec![value, index])?;
        Ok(match written {
            Some(written) => element.written_as(written),
            None => element,
        })
    }
}
