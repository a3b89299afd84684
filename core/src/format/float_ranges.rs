//! Prunes by the bounds of floats. Writers leave NaN out of those, and SQL orders it above every number, so a row group
//! whose maximum is 5 may still have a row with `x > 9`. Only a filter with an upper limit rejects every NaN:
//! `x < 3`, `x = 7` and `x BETWEEN 8 AND 9` can prune.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, Float64Array};
use arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, split_conjunction};

use crate::kernels::equality::CANONICAL;

/// The values that a filter lets a column have, with both ends included.
pub(super) struct FloatRange {
    pub column: usize,
    least: f64,
    most: f64,
}

impl FloatRange {
    /// For the columns in which the filter rejects NaN.
    pub fn all_of(filter: &PhysicalExprRef, schema: &Schema) -> Vec<Self> {
        let mut limits = BTreeMap::<usize, (f64, Option<f64>)>::new();
        for (column, operator, constant) in split_conjunction(filter).into_iter().filter_map(as_comparison) {
            if constant.is_nan() || !schema.field(column).data_type().is_floating() {
                continue;
            }
            let (least, most) = limits.entry(column).or_insert((f64::NEG_INFINITY, None));
            if matches!(operator, Operator::Eq | Operator::Gt | Operator::GtEq) {
                *least = least.max(constant);
            }
            if matches!(operator, Operator::Eq | Operator::Lt | Operator::LtEq) {
                *most = Some(most.map_or(constant, |most| most.min(constant)));
            }
        }
        limits.into_iter().filter_map(|(column, (least, most))| Some(Self { column, least, most: most? })).collect()
    }

    /// Clears the verdicts of the row groups that have no number in the range. No comparison with a NaN bound is true.
    pub fn prune(&self, [mins, maxes]: [Float64Array; 2], verdicts: &mut [bool]) {
        for ((min, max), verdict) in mins.iter().zip(&maxes).zip(verdicts) {
            if let Some((min, max)) = min.zip(max) {
                *verdict &= !(min <= max && (min > self.most || max < self.least));
            }
        }
    }
}

/// `$canonical(column) < constant` and the like. The column may be widened to a double.
fn as_comparison(condition: &PhysicalExprRef) -> Option<(usize, Operator, f64)> {
    let test = condition.downcast_ref::<BinaryExpr>()?;
    let (operand, operator, constant) = match test.left().downcast_ref::<Literal>() {
        Some(constant) => (test.right(), test.op().swap()?, constant),
        None => (test.left(), *test.op(), test.right().downcast_ref::<Literal>()?),
    };
    let call = operand.downcast_ref::<ScalarFunctionExpr>().filter(|call| CANONICAL.is_named(call.name()))?;
    let value = call.args().first()?;
    let widening = value.downcast_ref::<CastExpr>().filter(|cast| *cast.cast_type() == DataType::Float64);
    let column = widening.map_or(value, CastExpr::expr).downcast_ref::<Column>()?;
    let constant = as_doubles(&constant.value().to_array().ok()?)?.iter().next()??;
    Some((column.index(), operator, constant))
}

/// `None` for values that are not floats.
pub(super) fn as_doubles(floats: &ArrayRef) -> Option<Float64Array> {
    if !floats.data_type().is_floating() {
        return None;
    }
    Some(arrow::compute::cast(floats, &DataType::Float64).ok()?.to_data().into())
}
