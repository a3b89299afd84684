//! From a parsed statement to a logical plan, respelling it where DataFusion refuses good SQL.

use std::borrow::Cow;

use arrow::datatypes::FieldRef;
use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};

use super::context::Context;
use super::names::{missing_column, respell_all, respell_missing};
use super::parse::{explained, read_only};
use super::repair::repair;
use crate::error::Error;

/// Each takes a new attempt. Only names that the statement's tables spell in several ways need one of their own.
const MAX_RESPELLINGS: usize = 1000;

pub(super) struct Unresolved {
    pub error: Error,
    /// A column or field was not found.
    pub lacks_column: bool,
}

impl From<Error> for Unresolved {
    fn from(error: Error) -> Self {
        Self { error, lacks_column: false }
    }
}

/// `types` are those of the parameters, as far as they are known.
pub(super) fn resolve(
    context: &Context<'_>,
    statement: &Statement,
    types: &[Option<FieldRef>],
) -> Result<LogicalPlan, Unresolved> {
    let (mut statement, mut respellings) = (Cow::Borrowed(statement), 0);
    let plan = loop {
        // After the first respelling, an error says where the name stands.
        let failure = match attempt(context, statement.as_ref().clone(), types, respellings > 0) {
            Ok(plan) => break plan,
            Err(failure) => failure,
        };
        let lacks_column = missing_column(&failure).is_some() || failure.message().contains("not found in struct");
        if let Some(inner) = explained(statement.to_mut()).filter(|_| lacks_column && respellings < MAX_RESPELLINGS) {
            respellings += 1;
            if respellings == 1 {
                respell_all(inner, &context.tables.values().map(|table| table.schema()).collect::<Vec<_>>());
                continue;
            }
            if respell_missing(inner, &failure)? {
                continue;
            }
        }
        let error = Error::from(failure);
        if !repair(statement.to_mut(), &error) {
            return Err(Unresolved { error, lacks_column });
        }
    };
    // `SELECT … INTO` passes for a query until now.
    let reads_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    reads_only.verify_plan(&plan).map_err(|_| read_only())?;
    Ok(plan)
}

fn attempt(
    context: &Context<'_>,
    statement: Statement,
    types: &[Option<FieldRef>],
    collects_spans: bool,
) -> Result<LogicalPlan, DataFusionError> {
    let options = ParserOptions::from(&context.state.config_options().sql_parser).with_collect_spans(collects_spans);
    let planner = SqlToRel::new_with_options(context, options);
    match statement {
        Statement::Statement(inner) => {
            let mut typed = PlannerContext::new().with_prepare_param_data_types(types.to_vec());
            planner.sql_statement_to_plan_with_context(*inner, &mut typed)
        }
        other => planner.statement_to_plan(other),
    }
}
