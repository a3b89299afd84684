//! A function that is called on a few rows at a time, with a checkpoint between.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use parking_lot::Mutex;

use super::cost::{Cost, MAX_VALUE_BYTES, estimate, estimate_evenly};
use super::growth::Growth;
use super::repeats::Repeats;
use crate::batch::{BATCH_BYTES, array_bytes, concat, scalar_bytes, without_other_rows};
use crate::error::ErrorKind;
use crate::kernels::nulls::without_hidden_items;
use crate::runtime::{Pace, checkpoint, meter};
use crate::types::fixed_bytes;

/// A first slice is small, since a step may take a hundred times longer in one function than in another.
const FIRST_SLICE_STEPS: usize = 16 << 10;
pub(super) const MAX_SLICE_STEPS: usize = 4 << 20;
const MAX_SLICE_BYTES: u64 = 2 * BATCH_BYTES as u64;
/// Finding a repeat takes about a third of this.
const SLOW_ROW: Duration = Duration::from_nanos(20);

/// A function that is in no registry is one of our kernels, each of which converts values.
const KERNEL_GROWTH: Growth = Growth::Linear(8);

#[derive(Debug)]
pub(super) struct Sliced {
    function: Arc<ScalarUDF>,
    growth: Growth,
    /// In steps.
    pace: Mutex<Pace>,
    /// Whether its last rows took long enough that it pays to look for repeats.
    is_slow: AtomicBool,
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
    /// `None` for a passive function, which needs no wrapper.
    pub fn new(function: Arc<ScalarUDF>) -> Option<Self> {
        let growth = Growth::of(function.name()).unwrap_or(KERNEL_GROWTH);
        let pace = Mutex::new(Pace::new(FIRST_SLICE_STEPS, FIRST_SLICE_STEPS, MAX_SLICE_STEPS));
        (growth != Growth::Passive).then(|| Self { function, growth, pace, is_slow: false.into() })
    }

    /// Whether one call may cost this much, at a pace of so many steps.
    fn is_within_slice(cost: Cost, most_steps: u64) -> bool {
        cost.steps <= most_steps && cost.bytes <= MAX_SLICE_BYTES
    }

    /// The rows from `start` on that fill one slice: at least one.
    fn next_slice(&self, costs: &[Cost], start: usize) -> (Range<usize>, Cost) {
        let most_steps = self.pace.lock().size() as u64;
        let (mut total, mut end) = (costs[start], start + 1);
        while let Some(larger) = costs.get(end).map(|next| total.plus(*next))
            && Self::is_within_slice(larger, most_steps)
        {
            (total, end) = (larger, end + 1);
        }
        (start..end, total)
    }

    /// Likewise for a linear function, without the cost of each row: tries as many rows as fit on average, then fewer.
    fn next_even_slice(
        &self,
        call: &ScalarFunctionArgs,
        factor: u64,
        whole: Cost,
        start: usize,
    ) -> (Range<usize>, Cost) {
        let most_steps = self.pace.lock().size() as u64;
        let slices = (whole.steps / most_steps).max(whole.bytes / MAX_SLICE_BYTES) + 1;
        let mut length = (call.number_rows / slices as usize).clamp(1, call.number_rows - start);
        loop {
            let rows = start..start + length;
            let cost = Cost::of_linear_call(factor, &slice_arguments(call, &rows), length);
            if length == 1 || Self::is_within_slice(cost, most_steps) {
                return (rows, cost);
            }
            length /= 2;
        }
    }

    /// One call of the function itself.
    fn call(&self, mut call: ScalarFunctionArgs, cost: Cost) -> Result<ColumnarValue> {
        checkpoint::check()?;
        let has_fixed_result = fixed_bytes(call.return_type()).is_some();
        let charged_bytes = if has_fixed_result { 0 } else { cost.bytes as usize };
        meter::charge(charged_bytes)?;
        #[cfg(feature = "testing")]
        checkpoint::note_steps(cost.steps);
        let began = Instant::now();
        for argument in &mut call.args {
            match argument {
                ColumnarValue::Array(values) => *values = without_hidden_items(&without_other_rows(values)?)?,
                ColumnarValue::Scalar(value) if value.data_type().is_nested() => {
                    *value = ScalarValue::try_from_array(&without_hidden_items(&value.to_array()?)?, 0)?;
                }
                ColumnarValue::Scalar(_) => {}
            }
        }
        let rows = call.number_rows as u32;
        let result = self.function.invoke_with_args(call)?;
        let time = began.elapsed();
        self.pace.lock().record(cost.steps as usize, time);
        self.is_slow.store(time > SLOW_ROW * rows, Relaxed);
        let made_bytes = match &result {
            _ if has_fixed_result => 0,
            ColumnarValue::Array(values) => array_bytes(values),
            ColumnarValue::Scalar(value) => scalar_bytes(value),
        };
        debug_assert!(
            made_bytes <= charged_bytes || Growth::is_self_charging(self.name()),
            "{} made {made_bytes} bytes, and declared {charged_bytes}",
            self.name()
        );
        meter::settle(charged_bytes, made_bytes);
        // Each of some nested calls may double a value. A value that came large from a file may stay so.
        if made_bytes as u64 > MAX_VALUE_BYTES.max(cost.steps) {
            let message = format!("{}: one value has {made_bytes} bytes; the limit is {MAX_VALUE_BYTES}", self.name());
            return Err(ErrorKind::Exhausted.because(message).into());
        }
        Ok(result)
    }

    fn call_on_constants(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // Constant folding swallows errors, and would go on through the rest of a huge statement.
        checkpoint::unwind_if_stopped();
        // The statement, its exact form, the physical expression and the call each have a copy of a constant.
        let argument_bytes = Cost::of_linear_call(1, &call.args, 1).bytes;
        meter::charge(4 * argument_bytes.saturating_sub(BATCH_BYTES as u64 * 4) as usize)?;
        let cost = match self.growth {
            Growth::Linear(factor) => Cost::of_linear_call(factor, &call.args, 1),
            other => estimate(self.name(), other, &call.args, 1)?[0],
        };
        Ok(match self.call(ScalarFunctionArgs { number_rows: 1, ..call }, cost)? {
            ColumnarValue::Array(values) => ScalarValue::try_from_array(&values, 0)?.into(),
            constant => constant,
        })
    }

    fn call_on_rows(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let most_steps = self.pace.lock().size() as u64;
        let whole = Cost::of_whole_call(self.growth, &call.args, call.number_rows);
        if let Some(cost) = whole
            && Self::is_within_slice(cost, most_steps)
        {
            return self.call(call, cost);
        }
        let run = |steps: u64, slice_from: &dyn Fn(usize) -> (Range<usize>, Cost)| {
            // Handing over the thread is worth it only when other queries would wait long.
            if steps < 4 * most_steps {
                return self.call_in_slices(&call, slice_from);
            }
            checkpoint::off_pool(|| self.call_in_slices(&call, slice_from))
        };
        if let (Growth::Linear(factor), Some(whole)) = (self.growth, whole) {
            return run(whole.steps, &|start| self.next_even_slice(&call, factor, whole, start));
        }
        if let Some(each) = estimate_evenly(self.name(), self.growth, &call.args) {
            let slice_from = |start: usize| {
                let fitting = (self.pace.lock().size() as u64 / each.steps).min(MAX_SLICE_BYTES / each.bytes);
                let rows = fitting.clamp(1, (call.number_rows - start) as u64);
                (start..start + rows as usize, Cost { steps: rows * each.steps, bytes: rows * each.bytes })
            };
            return run(call.number_rows as u64 * each.steps, &slice_from);
        }
        let costs = estimate(self.name(), self.growth, &call.args, call.number_rows)?;
        let total = costs.iter().fold(Cost::default(), |total, cost| total.plus(*cost));
        run(total.steps, &|start| self.next_slice(&costs, start))
    }

    /// `slice_from` gives the slice that starts at a row.
    fn call_in_slices(
        &self,
        call: &ScalarFunctionArgs,
        slice_from: &dyn Fn(usize) -> (Range<usize>, Cost),
    ) -> Result<ColumnarValue> {
        let (mut parts, mut start) = (Vec::new(), 0);
        while start < call.number_rows {
            let (rows, cost) = slice_from(start);
            let part = ScalarFunctionArgs {
                args: slice_arguments(call, &rows),
                arg_fields: call.arg_fields.clone(),
                number_rows: rows.len(),
                return_field: Arc::clone(&call.return_field),
                config_options: Arc::clone(&call.config_options),
            };
            parts.push(self.call(part, cost)?.into_array(rows.len())?);
            start = rows.end;
        }
        Ok(ColumnarValue::Array(concat(&parts)?))
    }
}

fn slice_arguments(call: &ScalarFunctionArgs, rows: &Range<usize>) -> Vec<ColumnarValue> {
    let slice = |argument: &ColumnarValue| match argument {
        ColumnarValue::Array(array) => ColumnarValue::Array(array.slice(rows.start, rows.len())),
        constant => constant.clone(),
    };
    call.args.iter().map(slice).collect()
}

impl ScalarUDFImpl for Sliced {
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if !call.args.is_empty() && call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            return self.call_on_constants(call);
        }
        if call.number_rows == 0 {
            return self.function.invoke_with_args(call);
        }
        // These are repeated without a copy of their content.
        let has_small_results = matches!(call.return_type(), DataType::Utf8View)
            || call.return_type().is_primitive()
            || *call.return_type() == DataType::Boolean;
        let is_repeatable = has_small_results && self.function.signature().volatility != Volatility::Volatile;
        if is_repeatable
            && self.is_slow.load(Relaxed)
            && let Some(Repeats { arguments, count, positions }) = Repeats::among(&call.args)?
        {
            let once = self.call_on_rows(ScalarFunctionArgs { args: arguments, number_rows: count, ..call })?;
            let results = take(&once.into_array(count)?, &positions, None)?;
            meter::charge(if fixed_bytes(results.data_type()).is_some() { 0 } else { array_bytes(&results) })?;
            return Ok(results.into());
        }
        self.call_on_rows(call)
    }

    /// `regexp_like` would become a bare operator, and `concat` DataFusion's own function.
    fn simplify(&self, arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        match self.growth {
            Growth::Linear(_) => self.function.simplify(arguments, context),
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

    /// DataFusion would print all that is below it, at every level, whenever it asks for a type.
    fn schema_name(&self, _: &[Expr]) -> Result<String> {
        Ok(self.name().to_owned())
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
