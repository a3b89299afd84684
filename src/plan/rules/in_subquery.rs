//! `x IN (subquery)` is NULL, not false, where a NULL might have matched. DataFusion's joins know that only for a
//! plain `NOT IN` on one key. Wherever else it makes a difference, this spells it out.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{disjunction, merge_schema};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, Operator, Subquery, lit, not};
use datafusion::optimizer::AnalyzerRule;

use crate::error::ErrorKind;

/// A subquery is copied twice, with the copies within it, so nesting multiplies them.
const MOST_COPIED_NODES: usize = 1000;

#[derive(Debug)]
pub struct SpellOutNullsOfIn;

impl AnalyzerRule for SpellOutNullsOfIn {
    fn analyze(&self, plan: LogicalPlan, _config: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite = |plan: LogicalPlan| {
            let has_in = |expr: &Expr| stop_if(expr.exists(|part| Ok(matches!(part, Expr::InSubquery(_)))));
            if plan.apply_expressions(has_in)? != TreeNodeRecursion::Stop {
                return Ok(Transformed::no(plan));
            }
            let (schema, names) = (merge_schema(&plan.inputs()), NamePreserver::new(&plan));
            match plan {
                LogicalPlan::Filter(_) => plan.map_expressions(|predicate| condition(predicate, &schema, true)),
                LogicalPlan::Join(_) => plan.map_expressions(|predicate| condition(predicate, &schema, false)),
                // The optimizer may yet move a value into a filter.
                _ => plan.map_expressions(|expr| {
                    let name = names.save(&expr);
                    Ok(value(expr, &schema)?.update_data(|expr| name.restore(expr)))
                }),
            }
        };
        plan.transform_up_with_subqueries(rewrite).data()
    }

    fn name(&self) -> &str {
        "spell_out_nulls_of_in"
    }
}

/// For a place where NULL and false have the same effect. `is_required` says that no `OR` is above it.
fn condition(expr: Expr, schema: &DFSchema, is_required: bool) -> Result<Transformed<Expr>> {
    match &expr {
        Expr::BinaryExpr(BinaryExpr { op: operator @ (Operator::And | Operator::Or), .. }) => {
            let is_required = is_required && *operator == Operator::And;
            expr.map_children(|operand| condition(operand, schema, is_required))
        }
        Expr::InSubquery(test) if !test.negated || (is_required && has_one_key(test)?) => Ok(Transformed::no(expr)),
        _ => value(expr, schema),
    }
}

fn value(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        Expr::InSubquery(test) => spelled_out(test, schema).map(Transformed::yes),
        other => Ok(Transformed::no(other)),
    })
}

fn stop_if(is_found: Result<bool>) -> Result<TreeNodeRecursion> {
    Ok(if is_found? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
}

/// An equality with the outer query would become a second key. Any operand but a column may be folded into a constant, or
/// be NULL though its columns are not.
fn has_one_key(test: &InSubquery) -> Result<bool> {
    let is_key = |part: &Expr| {
        Ok(matches!(part, Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. })) && part.contains_outer())
    };
    let search = test.subquery.subquery.apply(|node| node.apply_expressions(|expr| stop_if(expr.exists(is_key))))?;
    let operand = if let Expr::Cast(cast) = &*test.expr { &cast.expr } else { &test.expr };
    Ok(matches!(**operand, Expr::Column(_)) && search != TreeNodeRecursion::Stop)
}

fn spelled_out(InSubquery { expr, subquery, negated }: InSubquery, schema: &DFSchema) -> Result<Expr> {
    let mut nodes = 0;
    subquery.subquery.apply_with_subqueries(|_| {
        nodes += 1;
        stop_if(Ok(nodes > MOST_COPIED_NODES))
    })?;
    if nodes > MOST_COPIED_NODES {
        let cause = format!("the subquery of a NOT IN has over {MOST_COPIED_NODES} operators; use NOT EXISTS");
        return Err(ErrorKind::Exhausted.because(cause).into());
    }
    let exists = |plan| Expr::Exists(Exists::new(Subquery { subquery: plan, ..subquery.clone() }, false));
    let (values, mut unknown) = (Arc::clone(&subquery.subquery), Vec::new());
    if expr.nullable(schema)? {
        unknown.push(expr.clone().is_null().and(exists(Arc::clone(&values))));
    }
    if values.schema().field(0).is_nullable() {
        let is_null = Expr::from(values.schema().qualified_field(0)).is_null();
        unknown.push(exists(Arc::new(LogicalPlan::Filter(Filter::try_new(is_null, values)?))));
    }
    let found = Expr::InSubquery(InSubquery::new(expr, subquery, false)).is_true();
    let is_in = match disjunction(unknown) {
        Some(unknown) => found.or(unknown.and(lit(ScalarValue::Boolean(None)))),
        None => found,
    };
    Ok(if negated { not(is_in) } else { is_in })
}
