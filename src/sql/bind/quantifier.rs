//! `x > ANY (…)`, `x > ALL (…)` and `s LIKE ANY (…)`, of a subquery or a list.

use datafusion::common::ScalarValue;
use datafusion::common::utils::list_ndims;
use datafusion::functions_nested::expr_fn::{
    array_empty, array_has, array_max, array_min, array_position, cardinality,
};
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, lit, not};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::Binder;
use super::coerce::Bound;
use super::error::{Result, invalid};
use super::expr::without_brackets;
use super::operator::{comparison_operator, other_operator};
use crate::algebra::expr::{chain, choose, column};
use alula_core::text::type_name;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantifier {
    Any,
    All,
}

impl Binder<'_> {
    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        operator: &BinaryOperator,
        quantifier: Quantifier,
        right: &ast::Expr,
    ) -> Result<Bound> {
        let Some(operator) = comparison_operator(operator) else {
            return self.quantified_match(left, other_operator(operator)?, quantifier, right);
        };
        if let ast::Expr::Subquery(query) = right {
            return self.quantified_subquery(left, operator, quantifier, query);
        }
        let (value, mut list) = (self.expr(left)?, self.expr(right)?);
        let is_untyped = list.data_type().is_null();
        check_list(&list)?;
        if quantifier == Quantifier::All {
            return self.apply([value, list], |[value, list]| all_of_list(value, operator, list));
        }
        let variable = list.share(2);
        let has_match = self.apply([value, list.clone()], |[value, list]| any_of_list(value, operator, list))?;
        if is_untyped {
            return Ok(has_match.with_variables(variable));
        }
        // A NULL in the list might have matched, and nothing matches an empty list, not even NULL.
        let written = has_match.written.clone();
        let test = self.apply([has_match, list], |[has_match, list]| {
            has_match.or(has_null(list.clone()).and(unknown())).and(not(array_empty(list)))
        })?;
        Ok(test.written_as(written).with_variables(variable))
    }

    /// For `LIKE`, `~` and their kin.
    fn quantified_match(
        &mut self,
        text: &ast::Expr,
        operator: Operator,
        quantifier: Quantifier,
        patterns: &ast::Expr,
    ) -> Result<Bound> {
        let text = self.expr(text)?;
        let mut text = self.evaluate_once(text);
        let (link, keyword) =
            if quantifier == Quantifier::All { (Operator::And, "ALL") } else { (Operator::Or, "ANY") };
        let written = column(&format!("{} {operator} {keyword}", text.written.schema_name()));
        let test = match without_brackets(patterns) {
            ast::Expr::Subquery(query) => {
                let patterns = self.query_of_one_column(query)?;
                self.match_source(text, operator, quantifier, patterns)?
            }
            // Patterns that are written out need no join, and can prune scans.
            ast::Expr::Tuple(items) | ast::Expr::Array(ast::Array { elem: items, named: _ }) if !items.is_empty() => {
                let variable = text.share(items.len());
                let tests = self.exprs(items)?.into_iter().map(|pattern| self.operate(text.clone(), operator, pattern));
                let tests = tests.collect::<Result<_>>()?;
                self.combine(tests, |tests| chain(link, tests))?.with_variables(variable)
            }
            other => match self.expr(other)? {
                null if null.data_type().is_null() => self.operate(text, operator, null)?,
                list => {
                    check_list(&list)?;
                    let list = self.evaluate_once(list);
                    let patterns = self.without_rows(|binder| binder.unnest(vec![list.clone()], false))?;
                    let test = self.match_source(text, operator, quantifier, patterns)?;
                    self.apply([list, test], |[list, test]| choose(list.is_not_null(), test, None))?
                }
            },
        };
        Ok(test.written_as(written))
    }
}

fn check_list(list: &Bound) -> Result<()> {
    if list_ndims(list.data_type()) == 0 && !list.data_type().is_null() {
        return Err(invalid(format!("ANY and ALL take a subquery or a list, not {}", type_name(list.data_type()))));
    }
    Ok(())
}

fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

fn has_null(list: Expr) -> Expr {
    array_position(list, lit(ScalarValue::Null), lit(1_i64)).is_not_null()
}

/// The part of a condition that can make it true. That spares `WHERE x = ANY (list)` the search for a NULL.
pub(super) fn without_unknown(condition: Expr) -> Expr {
    let is_never_true =
        |term: &Expr| matches!(term, Expr::BinaryExpr(it) if it.op == Operator::And && *it.right == unknown());
    match condition {
        Expr::BinaryExpr(either) if either.op == Operator::Or && is_never_true(&either.right) => *either.left,
        other => other,
    }
}

fn first_of(arms: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
    let arms = arms.into_iter().map(|(test, result)| (Box::new(test), Box::new(result)));
    Expr::Case(Case::new(None, arms.collect(), Some(Box::new(otherwise))))
}

/// Compares with the list's least or greatest item. NULLs in the list are passed over.
fn any_of_list(value: Expr, operator: Operator, list: Expr) -> Expr {
    let (least, greatest) = (array_min(list.clone()), array_max(list.clone()));
    let (extreme, test) = match operator {
        Operator::NotEq => (greatest.clone(), least.not_eq(value.clone()).or(greatest.not_eq(value))),
        Operator::Gt => (least.clone(), least.lt(value)),
        Operator::GtEq => (least.clone(), least.lt_eq(value)),
        Operator::Lt => (greatest.clone(), greatest.gt(value)),
        Operator::LtEq => (greatest.clone(), greatest.gt_eq(value)),
        _ => return array_has(list, value),
    };
    first_of(vec![(extreme.is_not_null(), test), (list.is_not_null(), lit(false))], unknown())
}

fn all_of_list(value: Expr, operator: Operator, list: Expr) -> Expr {
    let (least, greatest) = (array_min(list.clone()), array_max(list.clone()));
    let fails = match operator {
        Operator::NotEq => array_has(list.clone(), value.clone()),
        Operator::Gt | Operator::GtEq => not(binary_expr(value.clone(), operator, greatest)),
        Operator::Lt | Operator::LtEq => not(binary_expr(value.clone(), operator, least)),
        _ => not(least.eq(value.clone()).and(greatest.eq(value.clone()))),
    };
    let arms = vec![
        (list.clone().is_null(), unknown()),
        (cardinality(list.clone()).eq(lit(0_u64)), lit(true)),
        (value.is_null(), unknown()),
        (fails, lit(false)),
        (has_null(list), unknown()),
    ];
    first_of(arms, lit(true))
}
