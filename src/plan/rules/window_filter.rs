//! `sum(x) FILTER (WHERE p) OVER …` becomes `sum(CASE WHEN p THEN x END) OVER …`, which our window operator can drive.

use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawWindowExpr};
use datafusion::logical_expr::{Expr, lit, when};

use super::distinct::ignores_nulls;

#[derive(Debug)]
pub(super) struct FilterAsCase;

impl ExprPlanner for FilterAsCase {
    fn plan_window(&self, mut window: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if ignores_nulls(window.func_def.name())
            && let Some(filter) = window.filter.take()
        {
            // `count(*)` and `count()` count a constant.
            #[expect(deprecated)]
            let argument = window.args.first().filter(|first| !matches!(first, Expr::Wildcard { .. })).cloned();
            let filtered = when(*filter, argument.unwrap_or(lit(1))).end()?;
            window.args.splice(..window.args.len().min(1), [filtered]);
        }
        Ok(PlannerResult::Original(window))
    }
}
