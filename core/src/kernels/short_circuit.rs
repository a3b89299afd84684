//! Lets a term of `AND` or `OR` guard those after it, as in `n = 0 OR 8 / n > 2`.
//!
//! DataFusion mostly evaluates each term on all rows, which is the quickest way. So that is tried first. Only if it
//! fails is each term evaluated again, on just the rows that the terms before it have left open.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and_kleene, cast, or_kleene};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, LikeExpr, Literal, lit};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef, split_conjunction};

use super::quick_casts::quick_cast;
use super::search::contains;
use crate::runtime::checkpoint;
use crate::tree::TreeWalk;

/// What an expression's values are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Value,
    /// NULL and false are then alike, so a NULL also rules out the terms after it.
    Filter,
}

pub fn evaluate(expr: &PhysicalExprRef, batch: &RecordBatch, purpose: Purpose) -> Result<ColumnarValue> {
    if let Some(values) = evaluate_quickly(expr, batch) {
        return Ok(values.into());
    }
    expr.evaluate(batch).or_else(|error| {
        if !has_junction(expr) {
            return Err(error);
        }
        checkpoint::check()?;
        term_by_term(expr, purpose)?.evaluate(batch)
    })
}

/// A cast or a `LIKE` of a column stays DataFusion's in the plan, which prunes and orders by it.
fn evaluate_quickly(expr: &PhysicalExprRef, batch: &RecordBatch) -> Option<ArrayRef> {
    let column = |operand: &PhysicalExprRef| batch.columns().get(operand.downcast_ref::<Column>()?.index());
    if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        return quick_cast(column(cast.expr())?, cast.cast_type());
    }
    let like = expr.downcast_ref::<LikeExpr>().filter(|like| !like.case_insensitive())?;
    let pattern = like.pattern().downcast_ref::<Literal>()?.value().try_as_str()??;
    Some(Arc::new(contains(column(like.expr())?.as_string_view_opt()?, pattern, like.negated())?))
}

/// Whether it has an `AND` or an `OR`.
fn has_junction(expr: &PhysicalExprRef) -> bool {
    expr.exists(|part| Ok(as_junction(part).is_some())).unwrap_or(true)
}

fn as_junction(expr: &PhysicalExprRef) -> Option<&BinaryExpr> {
    expr.downcast_ref::<BinaryExpr>().filter(|binary| binary.op().is_logic_operator())
}

/// Those of its `AND`s, also within an `IS TRUE`.
fn terms_of_filter(filter: &PhysicalExprRef) -> Vec<PhysicalExprRef> {
    let terms_of = |term: &PhysicalExprRef| match term.downcast_ref::<BinaryExpr>() {
        Some(test) if *test.op() == Operator::IsNotDistinctFrom && test.right().eq(&lit(true)) => {
            terms_of_filter(test.left())
        }
        _ => vec![Arc::clone(term)],
    };
    split_conjunction(filter).into_iter().flat_map(terms_of).collect()
}

fn term_by_term(expr: &PhysicalExprRef, purpose: Purpose) -> Result<PhysicalExprRef> {
    let root: PhysicalExprRef = match purpose {
        Purpose::Value => Arc::clone(expr),
        Purpose::Filter => Arc::new(Junction { operator: Operator::And, terms: terms_of_filter(expr), purpose }),
    };
    let replace = |part: PhysicalExprRef| {
        let Some(binary) = as_junction(&part) else { return Ok(Transformed::no(part)) };
        let terms = vec![Arc::clone(binary.left()), Arc::clone(binary.right())];
        Ok(Transformed::yes(Arc::new(Junction { operator: *binary.op(), terms, purpose: Purpose::Value }) as _))
    };
    root.transform_up(replace).data()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Junction {
    operator: Operator,
    terms: Vec<PhysicalExprRef>,
    purpose: Purpose,
}

impl PhysicalExpr for Junction {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let is_and = self.operator == Operator::And;
        let is_open = |so_far: Option<bool>| Some(so_far.map_or(self.purpose == Purpose::Value, |it| it == is_and));
        let mut result = BooleanArray::from(vec![is_and; batch.num_rows()]);
        for term in &self.terms {
            checkpoint::check()?;
            let values = term.evaluate_selection(batch, &result.iter().map(is_open).collect())?;
            let values = cast(&values.into_array(batch.num_rows())?, &DataType::Boolean)?;
            result = if is_and { and_kleene } else { or_kleene }(&result, values.as_boolean())?;
        }
        Ok(ColumnarValue::Array(Arc::new(result)))
    }

    fn data_type(&self, _input: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _input: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.terms.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, terms: Vec<PhysicalExprRef>) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self { terms, ..*self }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Junction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self.terms.iter().map(ToString::to_string).collect();
        write!(f, "({})", terms.join(&format!(" {} ", self.operator)))
    }
}
