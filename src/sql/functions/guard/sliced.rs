//! A function that is called on a few rows at a time, with a checkpoint between.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};
use parking_lot::Mutex;

use super::cost::{Shape, estimate};
use crate::exec::concat;
use crate::runtime::{Pace, checkpoint};

/// A first slice is small, since a step may take a hundred times longer in one function than in another.
const FIRST_SLICE_STEPS: usize = 16 << 10;
const MAX_SLICE_STEPS: usize = 4 << 20;

#[derive(Debug)]
pub(super) struct Sliced {
    pub function: Arc<ScalarUDF>,
    shape: Shape,
    /// In steps.
    pace: Mutex<Pace>,
}

impl PartialEq for Sliced {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Sliced {}

impl Hash for Sliced {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.hash(state);
    }
}

impl Sliced {
    pub fn new(function: Arc<ScalarUDF>) -> Self {
        Self {
            shape: Shape::of(function.name()),
            function,
            pace: Mutex::new(Pace::new(FIRST_SLICE_STEPS, FIRST_SLICE_STEPS, MAX_SLICE_STEPS)),
        }
    }

    /// The rows from `start` on that fill one slice: at least one.
    fn next_slice(&self, costs: &[u64], start: usize) -> (Range<usize>, u64) {
        let (most, mut steps) = (self.pace.lock().size() as u64, 0);
        let rows = costs[start..].iter().take_while(|cost| {
            let fits = steps == 0 || steps + **cost <= most;
            steps += if fits { **cost } else { 0 };
            fits
        });
        (start..start + rows.count(), steps)
    }

    fn timed(&self, call: ScalarFunctionArgs, steps: u64) -> Result<ColumnarValue> {
        checkpoint::check()?;
        let began = Instant::now();
        let result = self.function.invoke_with_args(call)?;
        let time = began.elapsed();
        self.pace.lock().record(steps as usize, time);
        if let ColumnarValue::Array(values) = &result {
            checkpoint::note_made(values.get_buffer_memory_size());
        }
        Ok(result)
    }

    fn in_slices(&self, call: &ScalarFunctionArgs, costs: &[u64]) -> Result<ColumnarValue> {
        let (mut parts, mut start) = (Vec::new(), 0);
        while start < costs.len() {
            let (rows, steps) = self.next_slice(costs, start);
            let slice = |argument: &ColumnarValue| match argument {
                ColumnarValue::Array(array) => ColumnarValue::Array(array.slice(rows.start, rows.len())),
                constant => constant.clone(),
            };
            let part = ScalarFunctionArgs {
                args: call.args.iter().map(slice).collect(),
                number_rows: rows.len(),
                ..call.clone()
            };
            parts.push(self.timed(part, steps)?.into_array(rows.len())?);
            start = rows.end;
        }
        Ok(ColumnarValue::Array(concat(&parts)?))
    }
}

impl ScalarUDFImpl for Sliced {
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        if call.number_rows == 0 && !is_constant {
            return self.function.invoke_with_args(call);
        }
        // Constant folding swallows errors, and would go on through the rest of a huge statement.
        if is_constant && let Err(stopped) = checkpoint::check() {
            std::panic::resume_unwind(Box::new(stopped));
        }
        let costs = estimate(self.name(), self.shape, &call.args, if is_constant { 1 } else { call.number_rows })?;
        let (steps, slice_steps) = (costs.iter().sum(), self.pace.lock().size() as u64);
        match steps / slice_steps {
            _ if is_constant => self.timed(call, steps),
            0 => self.timed(call, steps),
            // Handing over the thread is worth it only when other queries would wait long.
            1..4 => self.in_slices(&call, &costs),
            _ => checkpoint::off_pool(|| self.in_slices(&call, &costs)),
        }
    }

    /// `regexp_like` would become a bare operator.
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        match self.shape {
            Shape::Linear => self.function.simplify(arguments, context),
            _ => Ok(ExprSimplifyResult::Original(arguments)),
        }
    }

    fn name(&self) -> &str {
        self.function.name()
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.function.documentation()
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        self.function.schema_name(arguments)
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.function.return_type(arguments)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn is_strict(&self) -> bool {
        self.function.inner().is_strict()
    }

    fn preimage(&self, arguments: &[Expr], value: &Expr, context: &SimplifyContext) -> Result<PreimageResult> {
        self.function.preimage(arguments, value, context)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        self.function.output_ordering(inputs)
    }
}
