//! `AND`, `OR`, `NOT` and `CASE`.

use std::collections::{HashMap, HashSet};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::{split_binary_owned, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Like, Operator, binary_expr, lit};

use super::Rewriter;
use super::comparisons::SHORT_LIST;
use crate::algebra::Id;
use crate::algebra::expr::{
    are_interchangeable, as_column, chain, column, is_false_or_null, may_fail, without_repeats,
};
use crate::algebra::nesting::{shield_operands, without_shield};
use alula_core::error::Result;

impl Rewriter<'_> {
    /// `AND` or `OR` of any number of terms.
    pub(super) fn junction(&self, operator: Operator, terms: Vec<Expr>) -> Expr {
        let (neutral, decisive) = (lit(operator == Operator::And), lit(operator == Operator::Or));
        let terms = terms.into_iter().flat_map(|term| split_binary_owned(term, operator));
        let terms = without_repeats(terms.filter(|term| *term != neutral).collect());
        if terms.contains(&decisive) {
            return decisive;
        }
        if operator == Operator::And || terms.len() < 2 {
            return chain(operator, terms);
        }
        // `(a AND b) OR (a AND c)` becomes `a AND (b OR c)`, where `a` may be a join's key.
        let mut factors = common_factors(&terms);
        let guarded = self.take_guarded_factors(&mut factors, &terms);
        if factors.is_empty() && guarded.is_empty() {
            return chain(operator, self.with_tests_merged(terms));
        }
        let is_factor: HashSet<_> = factors.iter().chain(&guarded).collect();
        let rest_of = |term: Expr| {
            chain(
                Operator::And,
                split_conjunction_owned(term).into_iter().filter(|it| !is_factor.contains(it)).collect(),
            )
        };
        let rests = terms.into_iter().map(rest_of).collect();
        factors.push(self.junction(Operator::Or, rests));
        factors.extend(guarded);
        self.junction(Operator::And, factors)
    }

    /// A factor that can fail may be guarded by what stands before it, so it must not move ahead of the rest. Returns
    /// those that can go after it, which is so unless the rest can fail too, and may be guarded by them.
    fn take_guarded_factors(&self, factors: &mut Vec<Expr>, alternatives: &[Expr]) -> Vec<Expr> {
        if !factors.iter().any(|factor| may_fail(factor, self.columns)) {
            return Vec::new();
        }
        let is_factor: HashSet<_> = factors.iter().collect();
        let mut later = HashSet::new();
        for alternative in alternatives {
            later.extend(split_conjunction(alternative).into_iter().skip_while(|it| is_factor.contains(it)));
        }
        let rest_may_fail = later.iter().any(|it| !is_factor.contains(it) && may_fail(it, self.columns));
        let guarded: Vec<_> = factors.extract_if(.., |it| later.contains(it) && may_fail(it, self.columns)).collect();
        if rest_may_fail { Vec::new() } else { guarded }
    }

    /// Makes one `IN` list of the alternatives that test one column for many values.
    fn with_tests_merged(&self, alternatives: Vec<Expr>) -> Vec<Expr> {
        let mut lists: HashMap<Id, Vec<Expr>> = HashMap::new();
        for (id, values) in alternatives.iter().filter_map(|it| self.as_test_for_values(it)) {
            lists.entry(id.clone()).or_default().extend_from_slice(values);
        }
        lists.retain(|_, values| values.len() > SHORT_LIST);
        let merge = |alternative: Expr| {
            let Some((id, list)) =
                self.as_test_for_values(&alternative).and_then(|(id, _)| Some((id, lists.get_mut(id)?)))
            else {
                return Some(alternative);
            };
            // The column's first test takes the list, and its others go.
            (!list.is_empty()).then(|| column(id).in_list(std::mem::take(list), false))
        };
        alternatives.into_iter().filter_map(merge).collect()
    }

    fn as_test_for_values<'e>(&self, test: &'e Expr) -> Option<(&'e Id, &'e [Expr])> {
        let (tested, values) = match test {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => (left, std::slice::from_ref(&**right)),
            Expr::InList(InList { expr, list, negated: false }) => (expr, &list[..]),
            _ => return None,
        };
        let id = as_column(tested)?;
        let is_plain = |value: &Expr| value.as_literal().is_some() && are_interchangeable(tested, value, self.columns);
        values.iter().all(is_plain).then_some((id, values))
    }

    /// Moves the negation in as far as it goes.
    pub(super) fn not(&self, operand: Expr) -> Expr {
        match operand {
            Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_logic_operator() => {
                let terms = split_binary_owned(operand, op).into_iter().map(|term| self.not(term)).collect();
                self.junction(if op == Operator::And { Operator::Or } else { Operator::And }, terms)
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if let Some(opposite) = op.negate() => {
                binary_expr(*left, opposite, *right)
            }
            Expr::Literal(ScalarValue::Boolean(value), _) => lit(ScalarValue::Boolean(value.map(|value| !value))),
            Expr::Not(operand) => *operand,
            Expr::IsNull(operand) => Expr::IsNotNull(operand),
            Expr::IsNotNull(operand) => Expr::IsNull(operand),
            Expr::InList(test) => Expr::InList(InList { negated: !test.negated, ..test }),
            Expr::Like(test) => Expr::Like(Like { negated: !test.negated, ..test }),
            other => Expr::Not(Box::new(other)),
        }
    }

    /// Drops the branches that no row takes, from a `CASE` without a subject, and takes in one that is its `ELSE`.
    pub(super) fn case(&self, Case { when_then_expr: mut branches, mut else_expr, .. }: Case) -> Result<Expr> {
        if else_expr.is_none() && branches.iter().all(|(condition, _)| is_false_or_null(condition)) {
            return self.null_like(&branches[0].1);
        }
        branches.retain(|(condition, _)| !is_false_or_null(condition));
        if let Some(last) = branches.iter().position(|(condition, _)| **condition == lit(true)) {
            else_expr = branches.drain(last..).next().map(|(_, value)| value);
        }
        if let Some(otherwise) = else_expr.take() {
            else_expr = match without_shield(*otherwise, self.columns) {
                Expr::Case(inner @ Case { expr: None, .. }) => {
                    branches.extend(inner.when_then_expr);
                    inner.else_expr
                }
                other => Some(Box::new(other)),
            };
        }
        Ok(match else_expr {
            Some(only) if branches.is_empty() => *only,
            _ => {
                let mut case = Case::new(None, branches, else_expr);
                shield_operands(&mut case, self.columns);
                Expr::Case(case)
            }
        })
    }
}

fn common_factors(alternatives: &[Expr]) -> Vec<Expr> {
    let mut common = split_conjunction(&alternatives[0]);
    for alternative in &alternatives[1..] {
        if common.is_empty() {
            break;
        }
        let own: HashSet<_> = split_conjunction(alternative).into_iter().collect();
        common.retain(|factor| own.contains(factor));
    }
    common.into_iter().filter(|factor| !factor.is_volatile()).cloned().collect()
}
