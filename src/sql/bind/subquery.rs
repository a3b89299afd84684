//! Subqueries in expressions. A scalar one becomes a single join, and `EXISTS`, `IN`, `ANY` and `ALL` a mark join.
//!
//! These joins are dependent, which `optimizer::unnest` undoes. A scalar subquery that uses no outer column needs no
//! join: its value is found first, and can then prune scans as a literal does.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Operator, lit, not};
use datafusion::sql::sqlparser::ast::{self, Query};

use super::coerce::Bound;
use super::deferred::Work;
use super::error::{Result, invalid};
use super::quantifier::Quantifier;
use super::query::widen;
use super::scope::ScopeColumn;
use super::{Binder, Source};
use crate::algebra::expr::{self, choose, column};
use crate::algebra::{Join, JoinKind, Rel};
use alula_core::exec::aggregate::array_agg;
use alula_core::functions::only_row;

fn dependent_join(kind: JoinKind, subquery: Rel, comparison: Vec<Expr>) -> Work {
    let join = Join::new(Rel::default(), kind, subquery, Vec::new());
    Work::Subquery(Join { comparison, is_dependent: true, ..join })
}

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &Query) -> Result<Bound> {
        let source = self.query_of_one_column(query)?;
        Ok(self.only_row_of(source)?.swap_remove(0))
    }

    /// `ARRAY(SELECT …)` is the list of the subquery's values, in its order.
    pub(super) fn array_subquery(&mut self, query: &Query) -> Result<Bound> {
        let Source { rel, scope } = self.query_of_one_column(query)?;
        let value = &scope.column(0).id;
        let empty = ScalarValue::List(ScalarValue::new_list_nullable(&[], self.columns.type_of(value)));
        let call = array_agg().call(vec![column(value)]).order_by(rel.order().to_vec()).build()?;
        let call = self.columns.add_item("array", call)?;
        let scope = [ScopeColumn::new(None, "array", call.id.clone())].into_iter().collect();
        let list = self.only_row_of(Source { rel: rel.aggregate(Vec::new(), vec![call]), scope })?.swap_remove(0);
        Ok(self.call_named("coalesce", vec![list, Bound::literal(empty)])?.written_as(column("array")))
    }

    pub(super) fn query_of_one_column(&mut self, query: &Query) -> Result<Source> {
        let source = self.query(query)?;
        match source.scope.len() {
            1 => Ok(source),
            count => Err(invalid(format!("a subquery that stands for a value must have one column, but has {count}"))),
        }
    }

    /// For `(a, b) = (SELECT x, y …)`.
    pub(super) fn row_subquery(&mut self, query: &Query) -> Result<Vec<Bound>> {
        let source = self.compared_query(query)?;
        self.only_row_of(source)
    }

    fn compared_query(&mut self, query: &Query) -> Result<Source> {
        let source = self.query(query)?;
        if source.scope.len() == 0 { Err(invalid("the subquery has no column to compare with")) } else { Ok(source) }
    }

    fn values_of(&self, source: &Source) -> Vec<Bound> {
        source.scope.iter().map(|it| self.bound_column(&it.id, column(&it.name))).collect()
    }

    pub(super) fn only_row_of(&mut self, source: Source) -> Result<Vec<Bound>> {
        let ids = source.scope.ids();
        if !source.rel.has_exactly_one_row() {
            ids.iter().for_each(|id| self.columns.make_nullable(id));
        }
        let values = self.values_of(&source);
        if self.frame().is_conditional && !source.rel.has_at_most_one_row() {
            return self.checked_where_evaluated(source.rel, values);
        }
        if let [id] = &ids[..]
            && source.rel.free_ids().is_empty()
        {
            let field = Arc::clone(self.columns.field(id));
            let value = expr::scalar_subquery(self.subplans.len(), Arc::clone(&field));
            let written = column(&source.scope.column(0).name);
            self.subplans.push(source.into_branch());
            return Ok(vec![Bound::leaf(value, field, written)]);
        }
        self.defer(&ids, dependent_join(JoinKind::Single, source.rel, Vec::new()));
        Ok(values)
    }

    /// Counts the rows, and leaves it to the expression to fail on more than one.
    fn checked_where_evaluated(&mut self, subquery: Rel, values: Vec<Bound>) -> Result<Vec<Bound>> {
        let count = self.columns.add_item("count", count_udaf().call(vec![lit(1_i64)]))?;
        let mut calls = vec![count.clone()];
        let mut checked = Vec::new();
        for value in values {
            let first = self.columns.add_item("first", first_value_udaf().call(vec![value.expr]))?;
            let check = choose(only_row().call(vec![column(&count.id)]), column(&first.id), None);
            checked.push(Bound::leaf(check, value.field, value.written));
            calls.push(first);
        }
        let gives: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
        self.defer(&gives, dependent_join(JoinKind::Single, subquery.aggregate(Vec::new(), calls), Vec::new()));
        Ok(checked)
    }

    pub(super) fn exists(&mut self, query: &Query, negated: bool) -> Result<Bound> {
        let subquery = self.query(query)?.rel;
        Ok(self.mark(subquery, None, negated).written_as(column(if negated { "NOT EXISTS" } else { "EXISTS" })))
    }

    pub(super) fn in_subquery(&mut self, value: &ast::Expr, query: &Query, negated: bool) -> Result<Bound> {
        let row = self.row(value)?;
        let is_in = self.compare_with_any(row, Operator::Eq, query, negated)?;
        Ok(is_in.written_as(column(if negated { "NOT IN" } else { "IN" })))
    }

    /// `x > ALL (…)` is `NOT (x <= ANY (…))`.
    pub(super) fn quantified_subquery(
        &mut self,
        value: &ast::Expr,
        operator: Operator,
        quantifier: Quantifier,
        query: &Query,
    ) -> Result<Bound> {
        let row = self.row(value)?;
        let operand = row.iter().map(|it| it.written.schema_name().to_string()).collect::<Vec<_>>().join(", ");
        let (test, keyword) = match (quantifier, operator.negate()) {
            (Quantifier::All, Some(opposite)) => (self.compare_with_any(row, opposite, query, true)?, "ALL"),
            _ => (self.compare_with_any(row, operator, query, false)?, "ANY"),
        };
        Ok(test.written_as(column(&format!("{operand} {operator} {keyword}"))))
    }

    /// `text LIKE ALL (…)` holds unless it fails for some pattern.
    pub(super) fn match_source(
        &mut self,
        text: Bound,
        operator: Operator,
        quantifier: Quantifier,
        patterns: Source,
    ) -> Result<Bound> {
        let is_all = quantifier == Quantifier::All;
        let pattern = self.values_of(&patterns).swap_remove(0);
        let mut test = self.operate(text, operator, pattern)?;
        if is_all {
            test = self.apply([test], |[test]| not(test))?;
        }
        Ok(self.mark(patterns.rel, Some(test), is_all))
    }

    fn compare_with_any(&mut self, row: Vec<Bound>, operator: Operator, query: &Query, negated: bool) -> Result<Bound> {
        let source = self.compared_query(query)?;
        self.compare_with_source(row, operator, source, negated)
    }

    /// `row IN (VALUES …)`, for rows that are bound.
    pub(super) fn in_rows(&mut self, row: Vec<Bound>, items: Vec<Vec<Bound>>, negated: bool) -> Result<Bound> {
        let mut fields = vec![Field::new("", DataType::Null, false); row.len()];
        for item in &items {
            fields.iter_mut().zip(item).try_for_each(|(field, value)| widen(field, value))?;
        }
        let source = self.table_of(&fields, items)?;
        self.compare_with_source(row, Operator::Eq, source, negated)
    }

    fn compare_with_source(
        &mut self,
        row: Vec<Bound>,
        operator: Operator,
        source: Source,
        negated: bool,
    ) -> Result<Bound> {
        // The comparison is made for each pair of rows, and the value only once.
        let row = row.into_iter().map(|value| self.evaluate_once(value)).collect();
        let comparison = self.compare_rows(row, operator, self.values_of(&source))?;
        Ok(self.mark(source.rel, Some(comparison), negated))
    }

    fn mark(&mut self, subquery: Rel, comparison: Option<Bound>, negated: bool) -> Bound {
        let id = self.columns.add_typed("mark", DataType::Boolean, comparison.is_some());
        let comparison = comparison.map_or_else(Vec::new, |comparison| expr::conjuncts(comparison.expr));
        self.defer(std::slice::from_ref(&id), dependent_join(JoinKind::Mark(id.clone()), subquery, comparison));
        let mut mark = self.bound_id(&id);
        if negated {
            mark.expr = not(column(&id));
        }
        mark
    }
}
