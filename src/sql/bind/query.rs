//! A query: its `WITH`, its body, and the order and limit of its rows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::type_coercion::binary::type_union_resolution;
use datafusion::sql::sqlparser::ast::{self, OrderBy, Parens, Query, SetExpr};

use super::coerce::Bound;
use super::error::{LEAVE_OUT, Locate, Result, invalid, refuse_any, unsupported};
use super::layouts::common_layout;
use super::scope::{Clause, Frame, Scope, ScopeColumn};
use super::select::Clauses;
use super::{Binder, Source};
use crate::algebra::expr::{any_column, any_part, as_scalar_subquery};
use crate::algebra::{Branch, Item, Rel};
use alula_core::text::type_name;

impl Binder<'_> {
    /// Its scope has just the result's columns, each with an id of its own that the relation gives.
    pub(super) fn query(&mut self, query: &Query) -> Result<Source> {
        self.query_ordered_by(query, None).locate(query)
    }

    /// `outer_order` is one that stands behind the query's closing bracket.
    fn query_ordered_by(&mut self, query: &Query, outer_order: Option<&OrderBy>) -> Result<Source> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            // No statement changes the rows that a query is reading, so they are as good as locked.
            locks: _,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_any([
            (for_clause.is_some(), "FOR XML, FOR JSON or FOR BROWSE", LEAVE_OUT),
            (settings.is_some(), "SETTINGS", "use SET"),
            (format_clause.is_some(), "FORMAT", "the client chooses the format"),
        ])?;
        let outer_ctes = self.ctes.len();
        if let Some(with) = with {
            self.with(with)?;
        }
        let order_by = order_by.as_ref().or(outer_order);
        let mut source = self.ordered_body(body, order_by)?;
        self.limit(&mut source, limit_clause.as_ref(), fetch.as_ref())?;
        for operator in pipe_operators {
            source = self.pipe(source, operator)?;
        }
        self.ctes.truncate(outer_ctes);
        if pipe_operators.is_empty() { Ok(source) } else { self.select_from(source, Clauses::everything(None)) }
    }

    fn ordered_body(&mut self, body: &SetExpr, order_by: Option<&OrderBy>) -> Result<Source> {
        let has_own_order = |inner: &Query| {
            inner.order_by.is_some()
                || inner.limit_clause.is_some()
                || inner.fetch.is_some()
                || !inner.pipe_operators.is_empty()
        };
        match body {
            SetExpr::Select(select) => self.select(select, order_by),
            SetExpr::Query(inner) if !has_own_order(inner) => self.query_ordered_by(inner, order_by),
            _ if order_by.is_none() => self.body(body),
            _ => {
                let source = self.body(body)?;
                self.select_from(source, Clauses::everything(order_by))
            }
        }
    }

    pub(super) fn body(&mut self, body: &SetExpr) -> Result<Source> {
        match body {
            SetExpr::Select(select) => self.select(select, None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let left = self.body(left)?;
                let bound = self.right_operand(right)?;
                self.set_operation(left, *op, *set_quantifier, bound).locate(&**right)
            }
            SetExpr::Table(_) => Err(unsupported("TABLE name", "write FROM name")),
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => Err(unsupported(
                "a change within a query",
                "a query only reads; put a WITH into the change's own query",
            )),
        }
    }

    /// Its names are not the result's, so two of one name are no reason to rename anything.
    pub(super) fn right_operand(&mut self, body: &SetExpr) -> Result<Source> {
        let names_by_text = self.names_by_text;
        let source = self.body(body);
        self.names_by_text = names_by_text;
        source
    }

    fn values(&mut self, ast::Values { explicit_row: _, value_keyword, rows }: &ast::Values) -> Result<Source> {
        refuse_any([(*value_keyword, "VALUE", "write VALUES")])?;
        self.count_operators(1)?;
        let frame = Frame::new(Scope::default(), Clause::Values);
        self.within(frame, |binder| binder.rows_of_values(rows)).map(|(source, _)| source)
    }

    fn rows_of_values(&mut self, rows: &[Parens<Vec<ast::Expr>>]) -> Result<Source> {
        let width = rows.first().map_or(0, |row| row.content.len());
        let (mut fields, mut bound_rows) = (vec![Field::new("", DataType::Null, false); width], Vec::new());
        for Parens { opening_token, content, closing_token: _ } in rows {
            if content.len() != width {
                let message = format!("this row of VALUES has {} values, but the first has {width}", content.len());
                return Err(invalid(message).at(opening_token.0.span));
            }
            let row = self.exprs(content)?;
            for ((field, value), written) in fields.iter_mut().zip(&row).zip(content) {
                widen(field, value).locate(written)?;
            }
            bound_rows.push(row);
        }
        self.table_of(&fields, bound_rows)
    }

    /// The `fields` fit all the rows.
    pub(super) fn table_of(&mut self, fields: &[Field], bound_rows: Vec<Vec<Bound>>) -> Result<Source> {
        let names = (1..=fields.len()).map(|position| format!("column{position}"));
        let column = |(name, field): (String, &Field)| {
            let id = self.columns.add(&name, &Arc::new(field.clone()));
            ScopeColumn::new(None, name, id)
        };
        let scope: Scope = names.zip(fields).map(column).collect();
        let mut rows = Vec::new();
        for row in bound_rows {
            let values =
                row.into_iter().zip(fields).map(|(value, field)| Ok(self.cast_to(value, field.data_type())?.expr));
            rows.push(values.collect::<Result<Vec<_>>>()?);
        }
        let needs_rows = |value| any_column(value, |_| true) || any_part(value, |it| as_scalar_subquery(it).is_some());
        if !rows.iter().flatten().any(needs_rows) {
            return Ok(Source { rel: Rel::Values { columns: scope.ids(), rows }, scope });
        }
        // Each row becomes a query of its own, since it uses an outer column or a subquery.
        self.count_operators(rows.len())?;
        let mut branches = Vec::new();
        for row in rows {
            let mut rel = Rel::default();
            self.attach(&mut rel, &row);
            let columns: Vec<_> = scope.iter().map(|column| self.columns.add_like(&column.id)).collect();
            let items = columns.iter().cloned().zip(row).map(|(id, expr)| Item { id, expr }).collect();
            branches.push(Branch { rel: rel.map(items), columns });
        }
        Ok(Source { rel: Rel::Union { branches, columns: scope.ids() }, scope })
    }
}

/// Makes a column of `VALUES` fit one more value.
pub(super) fn widen(field: &mut Field, value: &Bound) -> Result<()> {
    let (so_far, next) = (field.data_type(), value.data_type());
    let common = match (so_far, next) {
        (same, _) if same == next => Some(same.clone()),
        (DataType::Null, other) | (other, DataType::Null) => Some(other.clone()),
        (a, b) if a.is_floating() && b.is_decimal() || a.is_decimal() && b.is_floating() => Some(DataType::Float64),
        (a, b) => {
            let both = [a.clone(), b.clone()];
            type_union_resolution(&both).or_else(|| common_layout(&both))
        }
    };
    let mixed = || invalid(format!("a column of VALUES has {} and {}; add a CAST", type_name(so_far), type_name(next)));
    *field = Field::new("", common.ok_or_else(mixed)?, field.is_nullable() || value.field.is_nullable());
    Ok(())
}
