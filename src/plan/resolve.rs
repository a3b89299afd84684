//! From a parsed statement to a logical plan, respelling it where DataFusion refuses good SQL.

use std::borrow::Cow;

use arrow::datatypes::SchemaRef;
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
use futures::executor::block_on;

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

/// `tables` are the schemas of the statement's tables, which are open.
pub(super) fn resolve(
    state: &SessionState,
    statement: &Statement,
    tables: &[SchemaRef],
) -> Result<LogicalPlan, Unresolved> {
    let (mut state, mut statement, mut respellings) = (Cow::Borrowed(state), Cow::Borrowed(statement), 0);
    let plan = loop {
        let failure = match block_on(state.statement_to_plan(statement.as_ref().clone())) {
            Ok(plan) => break plan,
            Err(failure) => failure,
        };
        let lacks_column = missing_column(&failure).is_some() || failure.message().contains("not found in struct");
        if let Some(inner) = explained(statement.to_mut()).filter(|_| lacks_column && respellings < MAX_RESPELLINGS) {
            respellings += 1;
            if respellings == 1 {
                respell_all(inner, tables);
                // From now on an error says where the name stands.
                state.to_mut().config_mut().options_mut().sql_parser.collect_spans = true;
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
