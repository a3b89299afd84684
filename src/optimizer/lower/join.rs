//! Lowers joins. Their conditions are parted into keys, which can be hashed, and a filter.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::utils::can_hash;
use datafusion::logical_expr::{Expr, ExprSchemable, Filter, LogicalPlan, Operator};

use super::conditions::predicate;
use super::node::{self, JoinNode};
use super::{Hints, Lowerer, names_of, project, schema_of};
use crate::algebra::expr::{self, as_comparison};
use crate::algebra::{AsofJoin, Join, JoinKind, Rel};
use alula_core::error::Result;
use alula_core::exec::join::AsofCondition;

struct Key {
    left: Expr,
    right: Expr,
    /// Whether NULL equals NULL.
    is_null_safe: bool,
}

impl<'a> Lowerer<'a> {
    pub(super) fn join(&mut self, node: &'a Rel, join: &'a Join) -> Result<LogicalPlan> {
        let mut used = Vec::new();
        node.for_each_use(&mut |id| used.push(id));
        let left = self.needing(&used, |lowerer| lowerer.lower(&join.left, Hints::default()))?;
        let right = self.needing(&used, |lowerer| lowerer.lower(&join.right, Hints::default()))?;
        self.join_plans(join, left, right)
    }

    #[inline(never)]
    fn join_plans(&self, join: &Join, left: LogicalPlan, mut right: LogicalPlan) -> Result<LogicalPlan> {
        let (mut conditions, mut comparison) = (join.conditions.clone(), join.comparison.clone());
        if join.kind == JoinKind::Semi {
            conditions.append(&mut comparison);
        }
        let is_three_valued = !comparison.is_empty();
        let mut keys = self.take_keys(&mut conditions, &right, true);
        // A key of the comparison must meet the other side's NULLs, so it can be hashed only beside its own kind.
        let is_null_aware = keys.is_empty() && {
            keys = self.take_keys(&mut comparison, &right, false);
            !keys.is_empty()
        };

        // One join has one rule for NULL keys. Where it equates them, those of a plain `=` are dropped beforehand.
        let is_null_safe = keys.iter().any(|key| key.is_null_safe);
        let strict = keys.iter().filter(|key| is_null_safe && !key.is_null_safe);
        let mut not_null: Vec<_> = strict.map(|key| key.right.clone().is_not_null()).collect();
        if join.kind == JoinKind::Full {
            conditions.append(&mut not_null);
        } else if !not_null.is_empty() {
            right = LogicalPlan::Filter(Filter::try_new(self.expr(&predicate(not_null))?, Arc::new(right))?);
        }

        let filter = match &join.kind {
            _ if conditions.is_empty() && comparison.is_empty() => None,
            _ if !is_three_valued => Some(predicate(conditions)),
            JoinKind::Mark(_) => Some(expr::verdict(conditions, comparison)),
            _ => Some(expr::verdict(conditions, comparison).is_not_false()),
        };
        let mark = match &join.kind {
            JoinKind::Mark(id) => Some(Arc::new(Arc::unwrap_or_clone(self.field(id)).with_nullable(is_three_valued))),
            _ => None,
        };
        let mut fields = self.given_of(join, &left, join.kind == JoinKind::Full);
        if join.kind.gives_right_columns() {
            fields.extend(self.given_of(join, &right, join.kind != JoinKind::Inner));
        }
        fields.extend(mark.clone());

        let node = JoinNode {
            algorithm: self.settings.join,
            join_type: join_type(&join.kind),
            key_count: keys.len(),
            null_equality: if is_null_safe { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing },
            null_aware: is_null_aware,
            is_single: join.kind == JoinKind::Single,
            mark,
        };
        let exprs = keys.into_iter().flat_map(|key| [key.left, key.right]).chain(filter);
        let exprs = exprs.map(|expr| self.expr(&expr)).collect::<Result<_>>()?;
        Ok(node::Operator::Join(node).over(vec![left, right], exprs, schema_of(fields)?))
    }

    /// Each input gives the columns that are passed on, and then the operands.
    #[inline(never)]
    pub(super) fn asof_join(&mut self, node: &'a Rel, join: &'a AsofJoin) -> Result<LogicalPlan> {
        let (mut used, mut inputs, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        node.for_each_use(&mut |id| used.push(id));
        for (side, rel) in node.inputs().into_iter().enumerate() {
            let input = self.needing(&used, |lowerer| lowerer.lower(rel, Hints::default()))?;
            let is_padded = side == 1 && join.is_outer;
            let given = input.schema().fields().iter().filter(|field| self.is_needed(field.name()));
            fields.extend(given.map(|it| Arc::new(it.as_ref().clone().with_nullable(it.is_nullable() || is_padded))));
            let mut exprs = self.needed_of(&input);
            for (position, operands) in join.keys.iter().chain([&*join.times]).enumerate() {
                exprs.push(self.expr(&operands[side])?.alias(format!("__operand_{position}")));
            }
            inputs.push(project(input, exprs)?);
        }
        let condition = AsofCondition { key_count: join.keys.len(), operator: join.operator, is_outer: join.is_outer };
        Ok(node::Operator::AsofJoin(condition).over(inputs, Vec::new(), schema_of(fields)?))
    }

    fn take_keys(&self, conditions: &mut Vec<Expr>, right: &LogicalPlan, may_be_null_safe: bool) -> Vec<Key> {
        let right_columns: HashSet<_> = names_of(right).map(String::as_str).collect();
        let as_key = |condition: &Expr| {
            let test = as_comparison(condition, |id| right_columns.contains(id.as_str()))?;
            let is_null_safe = test.operator == Operator::IsNotDistinctFrom;
            let [left_type, right_type] =
                [test.left, test.right].map(|operand| operand.get_type(&self.query.columns).ok());
            let is_equality = test.operator == Operator::Eq || is_null_safe && may_be_null_safe;
            let can_be_hashed = left_type == right_type && can_hash(&left_type?);
            (is_equality && can_be_hashed).then(|| Key {
                left: test.left.clone(),
                right: test.right.clone(),
                is_null_safe,
            })
        };
        let mut keys = Vec::new();
        conditions.retain(|condition| as_key(condition).map(|key| keys.push(key)).is_none());
        keys
    }

    /// The columns of one side that the join passes on.
    fn given_of(&self, join: &Join, side: &LogicalPlan, is_padded: bool) -> Vec<FieldRef> {
        let given =
            side.schema().fields().iter().filter(|it| self.is_needed(it.name()) || join.pinned.contains(it.name()));
        given.map(|field| Arc::new(field.as_ref().clone().with_nullable(field.is_nullable() || is_padded))).collect()
    }
}

fn join_type(kind: &JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left | JoinKind::Single => JoinType::Left,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
        JoinKind::Mark(_) => JoinType::LeftMark,
    }
}
