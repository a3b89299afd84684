//! `UNION`, `INTERSECT` and `EXCEPT`.
//!
//! The last two are a semi and an anti join in which NULL equals NULL. With `ALL`, the copies of each row are numbered
//! on both sides and the numbers are joined too, so that each copy on the right answers for one on the left.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{SetOperator, SetQuantifier};

use super::coerce::common_type;
use super::error::{Result, invalid, unsupported};
use super::scope::{Numbering, Scope, ScopeColumn};
use super::{Binder, Source};
use crate::algebra::expr::{column, row_number, same};
use crate::algebra::{Branch, Item, JoinKind, Rel};
use alula_core::text::type_name;

impl Binder<'_> {
    pub(super) fn set_operation(
        &mut self,
        mut left: Source,
        operator: SetOperator,
        quantifier: SetQuantifier,
        mut right: Source,
    ) -> Result<Source> {
        use SetQuantifier::*;
        if matches!(quantifier, ByName | AllByName | DistinctByName) {
            if operator != SetOperator::Union {
                return Err(unsupported(format_args!("{operator} BY NAME"), "give the columns in one order"));
            }
            let mut names = left.scope.names();
            names.extend(right.scope.names().into_iter().filter(|name| position_of(&left.scope, name).is_none()));
            (left, right) = (self.with_columns_named(left, &names)?, self.with_columns_named(right, &names)?);
        }
        let (left_count, right_count) = (left.scope.len(), right.scope.len());
        if left_count != right_count {
            return Err(invalid(format!("the two sides of {operator} have {left_count} and {right_count} columns")));
        }
        let keeps_copies = matches!(quantifier, All | AllByName);
        let Source { rel, scope } = match operator {
            SetOperator::Union => self.union(left, right)?,
            SetOperator::Intersect => self.compare_sets(left, JoinKind::Semi, right, keeps_copies)?,
            SetOperator::Except | SetOperator::Minus => self.compare_sets(left, JoinKind::Anti, right, keeps_copies)?,
        };
        Ok(Source { rel: if keeps_copies { rel } else { rel.distinct(scope.ids()) }, scope })
    }

    /// A column that it lacks is NULL.
    fn with_columns_named(&mut self, Source { rel, scope }: Source, names: &[String]) -> Result<Source> {
        let (mut columns, mut nulls, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for name in names {
            let id = match position_of(&scope, name) {
                Some(position) => scope.column(position).id.clone(),
                None => {
                    let id = self.columns.add_typed(name, DataType::Null, true);
                    nulls.push(Item { expr: self.columns.null_like(&id)?, id: id.clone() });
                    id
                }
            };
            if !seen.insert(id.clone()) {
                return Err(invalid(format!("UNION BY NAME has two columns named '{name}'; rename one")));
            }
            columns.push(ScopeColumn::new(None, name, id));
        }
        Ok(Source { rel: rel.map(nulls), scope: columns.into_iter().collect() })
    }

    fn union(&mut self, left: Source, right: Source) -> Result<Source> {
        let (mut types, mut columns, mut names) = (Vec::new(), Vec::new(), Numbering::new('_'));
        for (left, right) in left.scope.iter().zip(right.scope.iter()) {
            let (first, second) = (self.columns.field(&left.id), self.columns.field(&right.id));
            let data_type = common_type(first.data_type(), second.data_type()).ok_or_else(|| {
                let (first, second) = (type_name(first.data_type()), type_name(second.data_type()));
                invalid(format!("column '{}' of the UNION has {first} and {second}; add a CAST", left.name))
            })?;
            let is_nullable = first.is_nullable() || second.is_nullable();
            let field = first.as_ref().clone().with_data_type(data_type.clone()).with_nullable(is_nullable);
            columns.push(ScopeColumn::new(None, names.unique(&left.name), self.columns.add(&left.name, &field.into())));
            types.push(data_type);
        }
        let scope: Scope = columns.into_iter().collect();
        let mut branches = Vec::new();
        for side in [left, right] {
            match self.cast_columns(side.into_branch(), &types)? {
                Branch { rel: Rel::Union { branches: inner, columns: own }, columns } if own == columns => {
                    branches.extend(inner);
                }
                branch => branches.push(branch),
            }
        }
        Ok(Source { rel: Rel::Union { branches, columns: scope.ids() }, scope })
    }

    pub(super) fn cast_columns(&mut self, Branch { rel, mut columns }: Branch, types: &[DataType]) -> Result<Branch> {
        let mut casts = Vec::new();
        for (id, data_type) in columns.iter_mut().zip(types) {
            if self.columns.type_of(id) != data_type {
                if let Rel::Map { items, .. } = &rel {
                    let computed = items.iter().filter(|item| item.id == *id);
                    computed.for_each(|item| self.note_parameter_type(&item.expr, data_type));
                }
                let cast = self.cast_to(self.bound_id(id), data_type)?;
                *id = self.columns.add("cast", &cast.field);
                casts.push(Item { id: id.clone(), expr: cast.expr });
            }
        }
        Ok(Branch { rel: rel.map(casts), columns })
    }

    /// The result has the left side's columns and types.
    fn compare_sets(&mut self, left: Source, kind: JoinKind, right: Source, keeps_copies: bool) -> Result<Source> {
        let (mut conditions, mut keys) = (Vec::new(), [Vec::new(), Vec::new()]);
        for (left, right) in left.scope.iter().zip(right.scope.iter()) {
            let test = self.operate(self.bound_id(&left.id), Operator::IsNotDistinctFrom, self.bound_id(&right.id))?;
            if let datafusion::logical_expr::Expr::BinaryExpr(test) = &test.expr {
                keys[0].push((*test.left).clone());
                keys[1].push((*test.right).clone());
            }
            conditions.push(test.expr);
        }
        let (mut left_rel, mut right_rel) = (left.rel, right.rel);
        if keeps_copies {
            let [left_copy, right_copy] = keys.map(|keys| self.columns.add_item("copy", row_number(keys, Vec::new())));
            let (left_copy, right_copy) = (left_copy?, right_copy?);
            conditions.push(same(column(&left_copy.id), column(&right_copy.id)));
            (left_rel, right_rel) = (left_rel.window(vec![left_copy]), right_rel.window(vec![right_copy]));
        }
        Ok(Source { rel: left_rel.join(kind, right_rel, conditions), scope: left.scope })
    }
}

fn position_of(scope: &Scope, name: &str) -> Option<usize> {
    scope.candidates(name).iter().copied().find(|position| scope.column(*position).name == name)
}
