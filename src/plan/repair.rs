//! Respells statements that are good SQL, and that DataFusion has refused.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, Ident, Select, SelectItem, TypedString, Value, VisitMut, VisitorMut, visit_expressions_mut,
};

use super::names::normalized;
use super::parse::explained;
use crate::error::Error;

/// Returns whether the statement has changed, so that planning it again may succeed.
pub(super) fn repair(statement: &mut Statement, error: &Error) -> bool {
    let Some(statement) = explained(statement) else {
        return false;
    };
    let before = statement.clone();
    if error.message.starts_with("Projections require unique expression names") {
        let _ = statement.visit(&mut Namer);
    } else if error.message.contains("coercion from") && error.message.contains("List(") {
        let _ = visit_expressions_mut(statement, floats_for_lists);
    }
    *statement != before
}

/// The functions on lists do not take `0.5` for a float, and say so before any rule of ours can convert it.
fn floats_for_lists(expr: &mut Expr) -> ControlFlow<()> {
    let is_on_lists = match &*expr {
        Expr::Function(call) => {
            ["array_", "list_"].iter().any(|prefix| call.name.to_string().to_lowercase().starts_with(prefix))
        }
        other => matches!(other, Expr::AnyOp { .. } | Expr::AllOp { .. }),
    };
    let as_float = |part: &mut Expr| {
        if let Expr::Value(literal) = part
            && let Value::Number(digits, _) = &literal.value
            && digits.contains('.')
        {
            let (data_type, value) =
                (DataType::DoublePrecision, Value::SingleQuotedString(digits.clone()).with_empty_span());
            *part = Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false });
        }
        ControlFlow::Continue(())
    };
    if is_on_lists { visit_expressions_mut(expr, as_float) } else { ControlFlow::Continue(()) }
}

/// Two columns may not share a name, as in `SELECT a, a`. This names each computed column by its text, and numbers
/// repeats: `a`, `a_1`.
struct Namer;

impl VisitorMut for Namer {
    type Break = ();

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let (mut taken, mut repeats) = (HashSet::new(), HashMap::new());
        for item in &mut select.projection {
            let (expr, name, needs_alias) = match &*item {
                SelectItem::ExprWithAlias { expr, alias } => (expr, normalized(alias), false),
                SelectItem::UnnamedExpr(expr @ Expr::Identifier(column)) => (expr, normalized(column), false),
                SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(parts)) => {
                    (expr, parts.last().map(normalized).unwrap_or_default(), false)
                }
                SelectItem::UnnamedExpr(expr) => (expr, expr.to_string(), true),
                _ => continue,
            };
            let mut unique = name.clone();
            while !taken.insert(unique.clone()) {
                let repeat = repeats.entry(name.clone()).or_insert(0);
                *repeat += 1;
                unique = format!("{name}_{repeat}");
            }
            if needs_alias || unique != name {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', unique) };
            }
        }
        ControlFlow::Continue(())
    }
}
