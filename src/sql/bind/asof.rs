//! `ASOF JOIN`: each left row with the right row that is nearest to it in time, on one side.
//!
//! Both sides are sorted together, and each left row takes the values of the last right row before it. So the join is
//! made of the sort and window operators, and spills and runs on workers as they do.
//!
//! ```sql
//! SELECT t.*, q.price FROM trades t ASOF LEFT JOIN quotes q ON t.symbol = q.symbol AND t.time >= q.time
//! -- becomes, roughly
//! SELECT *, last_value(price) IGNORE NULLS OVER (PARTITION BY symbol ORDER BY time, is_left)
//! FROM (trades UNION ALL BY NAME quotes) QUALIFY is_left
//! ```

use datafusion::functions_window::nth_value::last_value_udwf;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{Expr, Operator, WindowFrame, lit, not};

use super::Binder;
use super::error::{Result, invalid, unsupported};
use crate::algebra::expr::{self, as_column, as_comparison, choose, column};
use crate::algebra::{Branch, Id, Item, Join, JoinKind, Rel};

/// One column of the union: what each side puts into it.
struct Merged {
    id: Id,
    values: [Expr; 2],
}

impl Binder<'_> {
    pub(super) fn asof_join(&mut self, join: Join, conditions: Vec<Expr>) -> Result<Rel> {
        if !matches!(join.kind, JoinKind::Inner | JoinKind::Left) || join.is_dependent {
            return Err(unsupported("this kind of ASOF JOIN", "write ASOF JOIN or ASOF LEFT JOIN, without LATERAL"));
        }
        self.count_operators(join.left.size() + join.right.size())?;
        let [left_ids, right_ids] =
            [&join.left, &join.right].map(|side| Vec::from_iter(side.outputs().into_iter().cloned()));
        // The sides get new ids, so that the join's result can have the old ones.
        let (mut left, left_copies) = self.columns.copy(&join.left)?;
        let (mut right, right_copies) = self.columns.copy(&join.right)?;
        self.columns.pad(&join.left);
        self.columns.pad(&join.right);
        let mut merged = Vec::new();
        for id in &left_ids {
            merged.push(Merged { id: id.clone(), values: [column(&left_copies[id]), self.columns.null_like(id)?] });
        }

        let (mut keys, mut order, mut has_values) = (Vec::new(), Vec::new(), Vec::new());
        for condition in &conditions {
            let comparison = as_comparison(condition, |id| right_copies.contains_key(id));
            let comparison =
                comparison.filter(|_| !self.deferrals.is_waiting_in(condition)).ok_or_else(wrong_conditions)?;
            let mut values = [comparison.left.clone(), comparison.right.clone()];
            expr::rename(&mut values[0], &left_copies);
            expr::rename(&mut values[1], &right_copies);
            if comparison.operator != Operator::IsNotDistinctFrom {
                has_values.push(values[1].clone().is_not_null());
            }
            // A left column that is a key need not be sorted twice.
            let is_free =
                |own: &&mut Merged| Some(&own.id) == as_column(comparison.left) && own.values[1].as_literal().is_some();
            let id = match merged.iter_mut().find(is_free) {
                Some(own) => {
                    own.values = values;
                    own.id.clone()
                }
                None => self.merge(&mut merged, "key", values)?,
            };
            match comparison.operator {
                Operator::Eq | Operator::IsNotDistinctFrom => keys.push(column(&id)),
                operator @ (Operator::GtEq | Operator::Gt | Operator::LtEq | Operator::Lt) => {
                    order.push((id, operator))
                }
                _ => return Err(wrong_conditions()),
            }
        }
        let [(time, operator)] = &order[..] else { return Err(wrong_conditions()) };
        let is_left = self.merge(&mut merged, "is_left", [lit(true), lit(false)])?;
        let order = vec![
            column(time).sort(matches!(operator, Operator::GtEq | Operator::Gt), true),
            column(&is_left).sort(matches!(operator, Operator::GtEq | Operator::LtEq), true),
        ];

        let mut picks = Vec::new();
        let mut last = |binder: &mut Self, value: Expr| -> Result<Expr> {
            let mut call = WindowFunction::new(last_value_udwf(), vec![value]);
            (call.params.partition_by, call.params.order_by) = (keys.clone(), order.clone());
            call.params.window_frame = WindowFrame::new(Some(true));
            call.params.null_treatment = Some(NullTreatment::IgnoreNulls);
            Ok(column(&picks.push_mut(binder.columns.add_item("last", call.into())?).id))
        };
        let of_right = |value: Expr| choose(not(column(&is_left)), value, None);
        let mut wanted = vec![column(&is_left)];
        if join.kind == JoinKind::Inner {
            wanted.push(last(self, of_right(lit(true)))?.is_not_null());
        }
        let mut results = Vec::new();
        for id in &right_ids {
            let values = [self.columns.null_like(id)?, column(&right_copies[id])];
            let own = column(&self.merge(&mut merged, id, values)?);
            // The last value may come from an earlier row than the partner, if the partner's is NULL.
            let has_value = last(self, of_right(own.clone().is_not_null()))?;
            results.push(Item { id: id.clone(), expr: choose(has_value, last(self, own)?, None) });
        }

        right = right.filter(has_values);
        let mut branches = Vec::new();
        for (position, side) in [&mut left, &mut right].into_iter().enumerate() {
            let item = |own: &Merged| Item { id: self.columns.add_like(&own.id), expr: own.values[position].clone() };
            let items: Vec<_> = merged.iter().map(item).collect();
            branches.push(Branch {
                columns: items.iter().map(|item| item.id.clone()).collect(),
                rel: side.take().map(items),
            });
        }
        let both = Rel::Union { branches, columns: merged.into_iter().map(|own| own.id).collect() };
        Ok(both.window(picks).filter(wanted).map(results))
    }

    /// Adds a column to the union.
    fn merge(&mut self, merged: &mut Vec<Merged>, name: &str, values: [Expr; 2]) -> Result<Id> {
        let id = self.columns.add_item(name, values[1].clone())?.id;
        self.columns.make_nullable(&id);
        merged.push(Merged { id: id.clone(), values });
        Ok(id)
    }
}

fn wrong_conditions() -> super::BindError {
    invalid("ASOF JOIN needs one of >=, >, <= and < between its sides, and may have = between them, joined by AND")
}
