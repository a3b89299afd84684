//! SQL lets two columns of a result share a name, and DataFusion does not: `SELECT a, a` or `SELECT a, a::TEXT`.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Select, SelectItem, VisitMut, VisitorMut};

use super::parse::explained;
use crate::error::Error;

pub(super) fn is_clash(error: &Error) -> bool {
    error.message.starts_with("Projections require unique expression names")
}

/// Names each computed column by its text, and numbers repeats: `a`, `a_1`.
pub(super) fn make_unique(statement: &mut Statement) {
    let _ = explained(statement).map(|statement| statement.visit(&mut Namer));
}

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

fn normalized(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}
