//! Folds constants, and puts conditions into the forms that joins and pruning recognise.
//!
//! ```sql
//! SELECT * FROM t WHERE date_part('year', d) = 2000 + 24 AND (k = 1 AND a > 0 OR k = 1 AND b > 0)
//! -- becomes
//! SELECT * FROM t WHERE d >= '2024-01-01' AND d < '2025-01-01' AND k = 1 AND (a > 0 OR b > 0)
//! ```
//!
//! It applies to every expression, and is required: some functions, such as `now` and `coalesce`, exist only as what
//! they are simplified to. `comparisons` isolates the column in a comparison, and `logic` has `AND`, `OR`, `NOT` and
//! `CASE`.
//!
//! DataFusion's simplifier is not used. It takes NULL for false between two `IN` lists, unwraps casts that round, has
//! `x % 1` be zero for decimals, and evaluates both branches of a `CASE`. A rewrite here gives the same value for every
//! row, NULL included.

mod comparisons;
mod logic;

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{
    Between, BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, Volatility, binary_expr, cast, lit,
};
use datafusion::physical_expr::create_physical_expr;

use super::exact::exact_expr;
use crate::algebra::expr::size_of;
use crate::algebra::nesting::{MOST_COPIED_PARTS, as_variable, let_in, variable_for};
use crate::algebra::{ColumnTable, Join, Rel, expr};
use alula_core::batch::{BATCH_BYTES, scalar_bytes};
use alula_core::error::{ErrorKind, Result};
use alula_core::kernels::LET;
use alula_core::kernels::nulls::COALESCE;
use alula_core::kernels::zones::with_zone_noted;
use alula_core::runtime::{checkpoint, new_batch};
use alula_core::tree::TreeWalk;

/// So many items of a constant list may each become a literal.
const MOST_LISTED: usize = 100_000;

pub(super) struct Simplifier<'a> {
    state: &'a SessionState,
    pub props: ExecutionProps,
}

/// For an expression that uses no column.
pub fn simplified_constant(expr: Expr, state: &SessionState) -> Result<Expr> {
    Simplifier::new(state).simplify(expr, &ColumnTable::default())
}

impl<'a> Simplifier<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        let mut props = ExecutionProps::new();
        props.config_options = Some(Arc::clone(state.config_options()));
        Self { state, props }
    }

    pub fn simplify(&self, expr: Expr, columns: &ColumnTable) -> Result<Expr> {
        if matches!(expr, Expr::Column(_) | Expr::Literal(..)) {
            return Ok(expr);
        }
        let context = SimplifyContext::builder()
            .with_schema(Arc::new(columns.schema_for(&expr)?))
            .with_config_options(Arc::clone(self.state.config_options()))
            .with_query_execution_start_time(self.state.execution_props().query_execution_start_time);
        let data_type = expr.get_type(columns)?;
        let simplified = Rewriter { columns, context: context.build(), props: &self.props }.tree(expr)?;
        // Folding swallows errors, that of a stopped query among them.
        checkpoint::check()?;
        Ok(if simplified.get_type(columns)? == data_type { simplified } else { cast(simplified, data_type) })
    }

    pub fn simplify_node(&self, node: &mut Rel, columns: &ColumnTable) -> Result<()> {
        for expr in node.exprs_mut() {
            *expr = self.simplify(std::mem::take(expr), columns)?;
        }
        let split = |conditions: &mut Vec<Expr>| *conditions = conditions.drain(..).flat_map(expr::conjuncts).collect();
        match node {
            Rel::Filter { input, conditions } => {
                split(conditions);
                *node = input.take().filter(std::mem::take(conditions));
            }
            Rel::Join(Join { conditions, comparison, .. }) => [conditions, comparison].into_iter().for_each(split),
            Rel::Limit { fetch: Some(0), .. } => *node = node.emptied(),
            _ => {}
        }
        Ok(())
    }
}

/// Goes through one expression from the leaves up. Except for `tree`, its methods take operands that are simplified.
struct Rewriter<'a> {
    columns: &'a ColumnTable,
    context: SimplifyContext,
    props: &'a ExecutionProps,
}

impl Rewriter<'_> {
    fn tree(&self, expr: Expr) -> Result<Expr> {
        checkpoint::check()?;
        let rewrite = |expr: Expr| match expr {
            Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_logic_operator() => {
                let terms = split_binary_owned(expr, op).into_iter().map(|term| self.tree(term));
                Ok(self.junction(op, terms.collect::<Result<_>>()?))
            }
            _ => self.node(expr.map_children(|operand| Ok(Transformed::yes(self.tree(operand)?))).data()?),
        };
        // This visits only the root, but grows the stack if need be.
        Ok(expr.transform_down(|root| Ok(Transformed::new(rewrite(root)?, true, TreeNodeRecursion::Jump))).data()?)
    }

    fn node(&self, expr: Expr) -> Result<Expr> {
        if is_foldable(&expr) {
            match self.evaluate(&expr) {
                Ok(value) => return Ok(with_zone_noted(value)),
                Err(error) if reads_text(&expr) => return Err(error),
                Err(error) if error.kind == ErrorKind::Exhausted && has_large_operand(&expr) => return Err(error),
                // It may lie in a branch that no row takes.
                Err(_) => {}
            }
        }
        let is_never_null = |it: &Expr| expr::as_column(it).is_some_and(|id| !self.columns.field(id).is_nullable());
        match expr {
            Expr::BinaryExpr(BinaryExpr { ref left, op, ref right })
                if op.returns_null_on_null() && (is_null(left) || is_null(right)) =>
            {
                self.null_like(&expr)
            }
            Expr::BinaryExpr(binary) if binary.op.swap().is_some() => self.comparison(binary),
            Expr::Between(Between { expr: value, negated, low, high }) if size_of(&value) > MOST_COPIED_PARTS => {
                let variable = variable_for(&value, &value.to_field(self.columns)?.1);
                let test = self.node(Expr::Between(Between::new(Box::new(variable.clone()), negated, low, high)))?;
                Ok(let_in(&variable, *value, test))
            }
            Expr::Between(Between { expr: value, negated, low, high }) => {
                let from_low = self.node(binary_expr(Expr::clone(&value), Operator::GtEq, *low))?;
                let to_high = self.node(binary_expr(*value, Operator::LtEq, *high))?;
                let is_between = self.junction(Operator::And, vec![from_low, to_high]);
                Ok(if negated { self.not(is_between) } else { is_between })
            }
            Expr::ScalarFunction(call) if LET.is_named(call.name()) => self.let_in(call),
            Expr::Literal(..) => Ok(with_zone_noted(expr)),
            Expr::InList(test) => self.in_list(test),
            Expr::Like(test) => self.like(test),
            Expr::Not(operand) => Ok(self.not(*operand)),
            Expr::IsNull(operand) if is_never_null(&operand) => Ok(lit(false)),
            Expr::IsNotNull(operand) if is_never_null(&operand) => Ok(lit(true)),
            Expr::Case(case) if case.expr.is_none() => self.case(case),
            // A `CASE` has each argument twice, and would test one value of a volatile one and give another.
            Expr::ScalarFunction(call)
                if matches!(call.name(), "coalesce" | "nvl")
                    && call.args.iter().rev().skip(1).any(|it| it.is_volatile() || size_of(it) > MOST_COPIED_PARTS) =>
            {
                Ok(COALESCE.call(call.args))
            }
            Expr::ScalarFunction(call) if may_simplify_itself(&call, self.columns) => self.call(call),
            other => Ok(other),
        }
    }

    fn evaluate(&self, expr: &Expr) -> Result<Expr> {
        let no_columns = DFSchema::empty();
        let exact = exact_expr(expr.clone(), self.columns)?;
        let physical = create_physical_expr(&exact, &no_columns, self.props, &PhysicalPlanningContext::default())?;
        let row: RecordBatch = new_batch(no_columns.inner(), Vec::new(), 1)?;
        let value = match physical.evaluate(&row)? {
            ColumnarValue::Scalar(value) => value,
            ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0)?,
        };
        let field = physical.return_field(row.schema_ref())?;
        Ok(Expr::Literal(value, (!field.metadata().is_empty()).then(|| FieldMetadata::from(field.metadata()))))
    }

    /// A variable that has turned out to be constant is put in.
    fn let_in(&self, mut call: ScalarFunction) -> Result<Expr> {
        let [name, value @ Expr::Literal(..), body] = &mut call.args[..] else { return Ok(Expr::ScalarFunction(call)) };
        // A table that was put in may have brought another variable of this name.
        if expr::any_part(body, |part| part == name) {
            return Ok(Expr::ScalarFunction(call));
        }
        let name = name.as_literal().and_then(|name| name.try_as_str()?);
        expr::replace_parts(body, |part| (as_variable(part) == name).then(|| value.clone()));
        self.tree(std::mem::take(body))
    }

    fn null_like(&self, expr: &Expr) -> Result<Expr> {
        Ok(lit(ScalarValue::try_new_null(&expr.get_type(self.columns)?)?))
    }

    fn call(&self, ScalarFunction { func, args }: ScalarFunction) -> Result<Expr> {
        match func.simplify(args, &self.context)? {
            ExprSimplifyResult::Original(args) => Ok(func.call(args)),
            ExprSimplifyResult::Simplified(Expr::ScalarFunction(call)) if call.name() == func.name() => {
                Ok(Expr::ScalarFunction(call))
            }
            ExprSimplifyResult::Simplified(other) => self.tree(other),
        }
    }
}

fn is_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(ScalarValue::is_null)
}

/// If it fails, the text is mistyped.
fn reads_text(expr: &Expr) -> bool {
    matches!(expr, Expr::Cast(cast) if cast.expr.as_literal().is_some_and(|it| it.try_as_str().is_some()))
}

/// Such a call is slow to plan, and would only fail again.
fn has_large_operand(expr: &Expr) -> bool {
    expr::any_part(expr, |part| part.as_literal().is_some_and(|value| scalar_bytes(value) > BATCH_BYTES))
}

fn is_foldable(expr: &Expr) -> bool {
    use Expr::*;
    let is_computable = match expr {
        ScalarFunction(call) => call.func.signature().volatility != Volatility::Volatile,
        BinaryExpr(_) | Between(_) | InList(_) | Like(_) | Not(_) | Negative(_) | Case(_) | Cast(_) | TryCast(_) => {
            true
        }
        IsNull(_) | IsTrue(_) | IsFalse(_) | IsUnknown(_) => true,
        IsNotNull(_) | IsNotTrue(_) | IsNotFalse(_) | IsNotUnknown(_) => true,
        _ => false,
    };
    let stop_at_variable =
        |it: &Expr| Ok(if it.as_literal().is_some() { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop });
    is_computable && matches!(expr.apply_children(stop_at_variable), Ok(TreeNodeRecursion::Continue))
}

fn may_simplify_itself(call: &ScalarFunction, columns: &ColumnTable) -> bool {
    match (call.name(), &call.args[..]) {
        // Their identities, such as `log(x, x) = 1`, have exceptions. They cannot run on an untyped NULL, though.
        ("log" | "power", args) => args.iter().any(|it| it.get_type(columns).is_ok_and(|it| it.is_null())),
        // It becomes `IN`, which differs from it where the list has a NULL.
        ("array_has", [list, _]) => match list.as_literal() {
            Some(ScalarValue::List(list)) => {
                list.values().logical_null_count() == 0 && list.values().len() <= MOST_LISTED
            }
            _ => is_null(list),
        },
        _ => true,
    }
}
