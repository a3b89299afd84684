//! Preparing a statement: the types of its parameters and columns, found without running it.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;

use super::expand::Expansion;
use super::parse::{Parsed, Url};
use super::resolve::Unresolved;
use super::{QueryPlanner, parameters};
use crate::error::Result;
use crate::scan::Needs;

/// What a client learns by preparing a statement.
pub struct Description {
    /// `None` for a statement that only has an effect.
    pub columns: Option<SchemaRef>,
    pub parameters: Schema,
}

impl QueryPlanner {
    pub async fn describe(&self, sql: Arc<str>) -> Result<Description> {
        let (parsed, count) = self.parse(sql).await?;
        let mut types = vec![None; count];
        let (body, has_rows) = match parsed {
            Parsed::Query(body) => (body, true),
            Parsed::Fill(fill, Some(body)) if count > 0 => {
                self.type_by_columns(&fill, &body, &mut types).await?;
                (body, false)
            }
            _ => return Ok(Description { columns: None, parameters: Schema::empty() }),
        };
        for place in &body.series_bounds {
            types[*place] = Some(parameters::field(*place, DataType::Int64));
        }
        let describe = move |columns: SchemaRef, types: &[Option<FieldRef>]| Description {
            columns: has_rows.then_some(columns),
            parameters: Schema::new(or_else(types, &DataType::Utf8).into_iter().flatten().collect::<Vec<_>>()),
        };
        // With no table opened here, `EXPLAIN ANALYZE` makes, and so reports, all of a cold query's requests.
        if count == 0 && matches!(body.statement.as_ref(), Statement::Explain(_)) {
            return Ok(describe(LogicalPlan::explain_schema(), &types));
        }
        if body.url_lists.iter().flat_map(|(_, urls)| urls).any(|url| matches!(url, Url::Parameter(_))) {
            return Ok(describe(Schema::empty().into(), &types));
        }
        let (expansion, needs) =
            (Expansion::of_statement(self, body, &[]).await?, Needs { is_preparing: true, ..Needs::default() });
        self.with_open_tables(expansion, needs, move |planner, expansion, opened| {
            let (columns, types) =
                planner.settle(types.clone(), |types| expansion.resolve(planner, opened, (types, &[])))?;
            Ok(describe(columns, &types))
        })
        .await
    }

    /// Finds types for the parameters, and the columns that the statement has with those.
    fn settle(
        &self,
        mut types: Vec<Option<FieldRef>>,
        resolve: impl Fn(&[Option<FieldRef>]) -> Result<LogicalPlan, Unresolved>,
    ) -> Result<(SchemaRef, Vec<Option<FieldRef>>), Unresolved> {
        let columns_of = |plan: &LogicalPlan| Arc::clone(plan.schema().inner());
        let first = resolve(&types).and_then(|plan| {
            parameters::infer(&plan, &mut types);
            let unsettled = columns_of(&plan);
            match self.analyze(plan) {
                // The casts that were added show what the other parameters are taken for.
                Ok(plan) => {
                    parameters::infer(&plan, &mut types);
                    Ok(columns_of(&plan))
                }
                // The types may yet work out with the values that are bound.
                Err(_) if !types.is_empty() => Ok(unsettled),
                Err(error) => Err(error.into()),
            }
        });
        let is_settled = |columns: &SchemaRef| columns.fields().iter().all(|field| !field.data_type().is_null());
        let needs_guess = first.as_ref().map_or_else(|failure| !failure.lacks_column, |columns| !is_settled(columns));
        for guess in [DataType::Utf8, DataType::Int64].iter().filter(|_| needs_guess && !types.is_empty()) {
            let guessed = or_else(&types, guess);
            if let Ok(Ok(plan)) = resolve(&guessed).map(|plan| self.analyze(plan)) {
                return Ok((columns_of(&plan), guessed));
            }
        }
        Ok((first?, types))
    }
}

fn or_else(types: &[Option<FieldRef>], guess: &DataType) -> Vec<Option<FieldRef>> {
    let or_guess =
        |(place, known): (usize, &Option<FieldRef>)| known.clone().or(Some(parameters::field(place, guess.clone())));
    types.iter().enumerate().map(or_guess).collect()
}
