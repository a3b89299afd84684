//! Sums, differences and products of decimals. Arrow checks each 128-bit step for overflow, but nearly all values fit
//! in 64 bits, and those cannot overflow.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, AsArray, Datum, Decimal128Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric::{add, mul, sub};
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_expr_common::datum::apply;

/// Replaces the arithmetic on decimals within `expr`.
pub fn with_quick_decimals(expr: &PhysicalExprRef, input: &Schema) -> Result<PhysicalExprRef> {
    // A lambda's body has columns of its own.
    if expr.exists(|part| Ok(part.is::<datafusion::physical_expr::expressions::LambdaExpr>()))? {
        return Ok(Arc::clone(expr));
    }
    let replace = |part: PhysicalExprRef| match part.downcast_ref().and_then(|binary| Arithmetic::of(binary, input)) {
        Some(quick) => Ok(Transformed::yes(Arc::new(quick) as _)),
        None => Ok(Transformed::no(part)),
    };
    Arc::clone(expr).transform_up(replace).data()
}

#[derive(Clone, Debug, Eq)]
struct Arithmetic {
    operator: Operator,
    operands: [PhysicalExprRef; 2],
    /// What brings each operand of a sum to the result's scale. For a difference, the second is negative.
    factors: [i64; 2],
    result: FieldRef,
}

impl PartialEq for Arithmetic {
    fn eq(&self, other: &Self) -> bool {
        (self.operator, &self.operands) == (other.operator, &other.operands)
    }
}

impl Hash for Arithmetic {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.operator, &self.operands).hash(state);
    }
}

impl Arithmetic {
    fn of(binary: &BinaryExpr, input: &Schema) -> Option<Self> {
        let operator = *binary.op();
        matches!(operator, Operator::Plus | Operator::Minus | Operator::Multiply).then_some(())?;
        let scale_of = |expr: &dyn PhysicalExpr| match expr.data_type(input) {
            Ok(DataType::Decimal128(_, scale)) => Some(i32::from(scale)),
            _ => None,
        };
        let (left, right, result) =
            (scale_of(binary.left().as_ref())?, scale_of(binary.right().as_ref())?, scale_of(binary)?);
        let factor = |scale: i32| 10_i64.checked_pow((result - scale).try_into().ok()?);
        let factors = match operator {
            Operator::Multiply => (result == left + right).then_some([1, 1])?,
            Operator::Minus => [factor(left)?, -factor(right)?],
            _ => [factor(left)?, factor(right)?],
        };
        let operands = [binary.left(), binary.right()].map(Arc::clone);
        Some(Self { operator, operands, factors, result: binary.return_field(input).ok()? })
    }

    /// `None` if a value needs more than 64 bits.
    fn quickly(&self, left: &ColumnarValue, right: &ColumnarValue) -> Option<Decimal128Array> {
        let [left, right] = [left, right].map(|value| match value {
            ColumnarValue::Array(values) => Some((values.as_primitive_opt::<Decimal128Type>()?.clone(), false)),
            ColumnarValue::Scalar(value) if value.is_null() => None,
            ColumnarValue::Scalar(value) => Some((value.to_array().ok()?.as_primitive_opt()?.clone(), true)),
        });
        let (left, right, [a, b]) = (left?, right?, self.factors.map(i128::from));
        let values = match self.operator {
            Operator::Multiply => combine(&left, &right, |left, right| left * right),
            _ => combine(&left, &right, |left, right| left * a + right * b),
        };
        let nulls = NullBuffer::union(left.0.nulls().filter(|_| !left.1), right.0.nulls().filter(|_| !right.1));
        Some(Decimal128Array::new(values?.into(), nulls).with_data_type(self.result.data_type().clone()))
    }
}

/// Each operand comes with whether it is one value for all rows. `operation` is given only 64-bit values.
fn combine(
    (left, is_left_constant): &(Decimal128Array, bool),
    (right, is_right_constant): &(Decimal128Array, bool),
    operation: impl Fn(i128, i128) -> i128,
) -> Option<Vec<i128>> {
    let mut lost = 0;
    let mut step = |left: i128, right: i128| {
        let (low_left, low_right) = (i128::from(left as i64), i128::from(right as i64));
        lost |= (((left ^ low_left) | (right ^ low_right)) >> 64) as i64;
        operation(low_left, low_right)
    };
    let (left, right) = (left.values(), right.values());
    let values = match (is_left_constant, is_right_constant) {
        (false, false) => left.iter().zip(right).map(|(left, right)| step(*left, *right)).collect(),
        (true, false) => right.iter().map(|right| step(left[0], *right)).collect(),
        (false, true) => left.iter().map(|left| step(*left, right[0])).collect(),
        (true, true) => return None,
    };
    (lost == 0).then_some(values)
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({} {} {})", self.operands[0], self.operator, self.operands[1])
    }
}

impl PhysicalExpr for Arithmetic {
    fn return_field(&self, _input: &Schema) -> Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let (left, right) = (self.operands[0].evaluate(batch)?, self.operands[1].evaluate(batch)?);
        let checked: fn(&dyn Datum, &dyn Datum) -> _ = match self.operator {
            Operator::Plus => add,
            Operator::Minus => sub,
            _ => mul,
        };
        match self.quickly(&left, &right) {
            Some(values) => Ok(ColumnarValue::Array(Arc::new(values))),
            None => apply(&left, &right, checked),
        }
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.operands.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, operands: Vec<PhysicalExprRef>) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self { operands: [Arc::clone(&operands[0]), Arc::clone(&operands[1])], ..Self::clone(&self) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
