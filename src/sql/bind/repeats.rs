//! The names of a result in which two columns would have one name.
//!
//! Columns of different tables may share a name. Once any others do, each computed column of the statement is named by
//! its text, and repeats are numbered: `a`, `a_1`.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Select, SelectItem, VisitorMut};

use super::Binder;
use super::scope::Numbering;
use super::select_list::Output;
use crate::sql::normalized;
use alula_core::error::Error;

/// A name holds the names within it twice, and so doubles with each level. A longer one holds them once.
const LONG_NAME_BYTES: usize = 1024;

impl Binder<'_> {
    pub(super) fn make_names_unique(&mut self, outputs: &mut [Output]) {
        let mut full_names = HashSet::new();
        let has_repeats = outputs.iter().filter(|output| !full_names.insert(output.full_name())).count() > 0;
        let hides_a_column = outputs.iter().any(|output| output.table.is_some() && full_names.contains(&output.name));
        self.names_by_text |= has_repeats;
        if !self.names_by_text && !hides_a_column {
            return;
        }
        let (mut names, mut from_stars) = (Numbering::new('_'), HashSet::new());
        for output in outputs {
            let mut name = output.name.clone();
            match output.syntax.as_ref().filter(|_| self.names_by_text && !output.has_alias) {
                // A field of a struct is numbered by its own name.
                Some(Expr::CompoundIdentifier(parts)) if output.table.is_none() => {
                    name = parts.last().map_or(name, normalized);
                }
                Some(Expr::Identifier(_) | Expr::CompoundIdentifier(_)) | None => {}
                Some(computed) => {
                    name = text_of(computed);
                    (output.name, output.table) = (name.clone(), None);
                }
            }
            let may_stay = output.syntax.is_none()
                && output.table.is_some()
                && !full_names.contains(&output.name)
                && from_stars.insert(output.full_name());
            let unique = names.unique(&name);
            if unique != name && !may_stay {
                (output.name, output.table) = (unique, None);
            }
        }
    }
}

/// With the names of its subqueries' computed columns written out: `(SELECT count(*) AS "count(*)" FROM t)`.
fn text_of(expr: &Expr) -> String {
    let mut expr = expr.clone();
    // A name that is too long only ends the walk.
    let _ = crate::sql::parse::walk(&mut expr, &mut Aliases);
    expr.to_string()
}

struct Aliases;

impl VisitorMut for Aliases {
    type Break = Error;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            {
                let text = expr.to_string();
                if text.len() > LONG_NAME_BYTES {
                    return ControlFlow::Break(Error::invalid("a name is too long"));
                }
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', text) };
            }
        }
        ControlFlow::Continue(())
    }
}
