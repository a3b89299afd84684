//! Calls of window functions, and the `WINDOW` clause.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionDefinition};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, WindowFrame, WindowFrameBound, WindowFrameUnits, lit,
};
use datafusion::sql::sqlparser::ast::{self, Ident, NamedWindowDefinition, NamedWindowExpr, WindowSpec, WindowType};

use super::Binder;
use super::call::{Call, own_call};
use super::coerce::Bound;
use super::error::{Result, did_you_mean, invalid, refuse_any, unsupported};
use super::expand::written_call;
use super::literal::number;
use super::names::misplaced_window;
use super::ordering::{Direction, direction_of};
use crate::algebra::expr::{any_part, as_column, as_scalar_subquery, choose, exactly_as};
use crate::sql::dialect::EXCLUDE;
use crate::sql::normalized;
use alula_core::exec::aggregate::ignores_nulls;
use alula_core::exec::{Exclusion, ExtendedCall, extended_function};
use alula_core::kernels::numbers::scale_of;
use alula_core::text::type_name;

struct Window<'w> {
    partition_by: &'w [ast::Expr],
    order_by: &'w [ast::OrderByExpr],
    frame: Option<ast::WindowFrame>,
}

/// Takes the dialect's mark of `EXCLUDE` off the frame's last bound.
fn take_exclusion(frame: &mut ast::WindowFrame) -> Option<Exclusion> {
    use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
    let bound = frame.end_bound.as_mut().unwrap_or(&mut frame.start_bound);
    let (Preceding(marked) | Following(marked)) = bound else { return None };
    let [kind, offset] = own_call(marked.as_deref()?, EXCLUDE)?[..] else { return None };
    let (kind, offset) = (kind.to_string(), offset.clone());
    match offset.to_string().as_str() {
        "'ROW'" => *bound = CurrentRow,
        "'UNBOUNDED'" => *marked = None,
        _ => *marked = Some(Box::new(offset)),
    }
    match kind.as_str() {
        "'CURRENT ROW'" => Some(Exclusion::CurrentRow),
        "'GROUP'" => Some(Exclusion::Group),
        "'TIES'" => Some(Exclusion::Ties),
        _ => None,
    }
}

impl Binder<'_> {
    pub(super) fn name_windows(&mut self, definitions: &[NamedWindowDefinition]) -> Result<()> {
        for NamedWindowDefinition(name, window) in definitions {
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => self.named_window(other)?,
                NamedWindowExpr::WindowSpec(window) => self.with_inherited(window)?,
            };
            if self.frame().named_windows.insert(normalized(name), window).is_some() {
                return Err(invalid(format!("window '{}' is defined twice", name.value)).at(name.span));
            }
        }
        Ok(())
    }

    fn named_window(&mut self, name: &Ident) -> Result<WindowSpec> {
        let windows = &self.frame().named_windows;
        windows.get(&normalized(name)).cloned().ok_or_else(|| {
            let hint = did_you_mean(&name.value, &windows.keys().map(String::as_str).collect::<Vec<_>>());
            invalid(format!("there is no window '{}'{hint}", name.value)).at(name.span)
        })
    }

    /// A window that names another may add an order and a frame to it, and may replace nothing.
    fn with_inherited(&mut self, window: &WindowSpec) -> Result<WindowSpec> {
        let WindowSpec { window_name, partition_by, order_by, window_frame } = window;
        let Some(name) = window_name else { return Ok(window.clone()) };
        let mut base = self.named_window(name)?;
        let replaced = [
            (!partition_by.is_empty(), "PARTITION BY"),
            (!order_by.is_empty() && !base.order_by.is_empty(), "ORDER BY"),
            (window_frame.is_some() && base.window_frame.is_some(), "frame"),
        ];
        if let Some((_, clause)) = replaced.into_iter().find(|(is_replaced, _)| *is_replaced) {
            let message = format!("the {clause} of window '{}' cannot be replaced; define another window", name.value);
            return Err(invalid(message).at(name.span));
        }
        base.order_by.extend_from_slice(order_by);
        base.window_frame = base.window_frame.or_else(|| window_frame.clone());
        Ok(base)
    }

    fn window_function(&self, name: &str) -> Result<WindowFunctionDefinition> {
        let registry = self.session.registry;
        match (registry.window_functions().get(name), registry.aggregate_functions().get(name)) {
            (Some(function), _) => Ok(function.clone().into()),
            (None, Some(function)) => Ok(function.clone().into()),
            _ if registry.scalar_functions().contains_key(name)
                || !crate::sql::macros::macros_named(name).is_empty() =>
            {
                Err(invalid(format!("{name} is no window function or aggregate, and takes no OVER")))
            }
            _ => Err(self.no_such_function(name)),
        }
    }

    pub(super) fn window_call(&mut self, call: &Call, window: &WindowType) -> Result<Bound> {
        let clause = self.frame().clause;
        if !clause.comes_after_windows() {
            return Err(misplaced_window(clause));
        }
        self.refuse_in_lambda(&call.name)?;
        let WindowSpec { window_name: _, partition_by, order_by, mut window_frame } = match window {
            WindowType::NamedWindow(name) => self.named_window(name)?,
            WindowType::WindowSpec(window) => self.with_inherited(window)?,
        };
        let exclusion = window_frame.as_mut().and_then(take_exclusion);
        let is_ordered = !call.order_by.is_empty() || !call.within_group.is_empty();
        // `first_value` and its kin are aggregates too, and take a filter as those.
        let is_picking = self.session.registry.window_functions().contains_key(&call.name);
        let aggregate = self.session.registry.aggregate_functions().get(&call.name);
        if let Some(aggregate) =
            aggregate.filter(|_| is_ordered || exclusion.is_some() || is_picking && call.filter.is_some())
        {
            let arguments = self.extended_arguments(call, aggregate, exclusion)?;
            let window = Window { partition_by: &partition_by, order_by: &order_by, frame: window_frame };
            let written = written_call(&call.name, &arguments[2..]);
            let bound = self.over(extended_function().into(), arguments, None, window, None)?.written_as(written);
            return Ok(self.register(self.frames.len() - 1, |frame| &mut frame.windows, &call.name, bound));
        }
        let function = self.window_function(&call.name)?;
        let is_aggregate = matches!(function, WindowFunctionDefinition::AggregateUDF(_));
        refuse_any([
            (is_ordered, "an order of its own in a window function that is no aggregate", "order the window"),
            (call.filter.is_some() && !is_aggregate, "FILTER on a window function that is no aggregate", "use CASE"),
            (call.is_distinct && !is_aggregate, "DISTINCT in a window function that is no aggregate", "leave it out"),
        ])?;

        let mut arguments = self.arguments(call, Some(&function.signature()))?;
        call.check_distinct(function.name(), arguments.len())?;
        let default = self.take_computed_default(function.name(), &mut arguments)?;
        let mut filter = self.filter_of(call)?;
        // Our window operator can drive `sum(CASE WHEN p THEN x END)`, and not `sum(x) FILTER (WHERE p)`.
        if !arguments.is_empty()
            && let Some(filter) = filter.take_if(|_| ignores_nulls(function.name()))
        {
            if call.counts_rows() {
                arguments[0] = Bound::literal(1_i32);
            }
            let filtered = self.apply([filter, arguments.remove(0)], |[filter, value]| choose(filter, value, None))?;
            arguments.insert(0, filtered);
        }
        let window = Window { partition_by: &partition_by, order_by: &order_by, frame: window_frame };
        let bound = self.over(function.clone(), arguments, filter, window, Some(call))?;
        let level = self.frames.len() - 1;
        let bound = call.name_result(function.name(), bound);
        let Some(default) = default else {
            return Ok(self.register(level, |frame| &mut frame.windows, function.name(), bound));
        };
        // The same call on a value that is never NULL tells whether there is such a row.
        let mut finds_row = bound.clone();
        if let Expr::WindowFunction(call) = &mut finds_row.expr {
            let value = &mut call.params.args[0];
            let ignores_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
            *value =
                if ignores_nulls { choose(std::mem::take(value).is_not_null(), lit(true), None) } else { lit(true) };
        }
        finds_row.field = Arc::new(Field::new("", DataType::Boolean, true));
        let written = bound.written.clone();
        let [finds_row, value] =
            [finds_row, bound].map(|it| self.register(level, |frame| &mut frame.windows, function.name(), it));
        let value = self.apply([finds_row, value, default], |[finds_row, value, default]| {
            choose(finds_row, value, Some(default))
        })?;
        Ok(value.written_as(written))
    }

    /// The `call` gives the clauses of a function that is not `$extended`.
    fn over(
        &mut self,
        function: WindowFunctionDefinition,
        arguments: Vec<Bound>,
        filter: Option<Bound>,
        Window { partition_by, order_by, frame: window_frame }: Window<'_>,
        call: Option<&Call>,
    ) -> Result<Bound> {
        let partition_by = self.exprs(partition_by.iter().filter(|key| !matches!(key, ast::Expr::Value(_))))?;
        let mut directions: Vec<_> = order_by.iter().map(direction_of).collect::<Result<_>>()?;
        let mut order_by = self.exprs(order_by.iter().map(|key| &key.expr))?;
        let mut frame = match window_frame {
            Some(frame) => self.frame_of(frame, &mut order_by)?,
            // With a unique key the two frames are the same, and `ROWS` is the quicker.
            None => {
                let unique = self.frame().unique_column.as_ref();
                WindowFrame::new(order_by.first().map(|key| unique.is_some() && as_column(&key.expr) == unique))
            }
        };
        // Without an offset the two units mean the same, and `GROUPS` takes keys of any type.
        if frame.units == WindowFrameUnits::Range && order_by.first().is_some_and(|key| !has_ranges(key.data_type())) {
            frame.units = WindowFrameUnits::Groups;
        }
        // With no order, all rows are peers.
        if (frame.units != WindowFrameUnits::Rows || call.is_none()) && order_by.is_empty() {
            order_by.push(Bound::literal(1_u64));
            directions.push(Direction { is_ascending: true, nulls_first: false });
        }

        let (argument_count, key_count) = (arguments.len(), partition_by.len());
        let operands = arguments.into_iter().chain(partition_by).chain(order_by).chain(filter).collect();
        let bound = self.combine(operands, |operands| {
            let mut operands = operands.into_iter();
            let mut window = WindowFunction::new(function.clone(), operands.by_ref().take(argument_count).collect());
            window.params.partition_by = operands.by_ref().take(key_count).collect();
            window.params.order_by = directions.iter().zip(&mut operands).map(|(it, key)| it.of(key)).collect();
            window.params.filter = operands.next().map(Box::new);
            window.params.window_frame = frame;
            window.params.null_treatment = call.and_then(|call| call.null_treatment);
            window.params.distinct = call.is_some_and(|call| call.is_distinct);
            window.into()
        })?;

        let used = self.deferrals.columns_behind([&bound.expr]);
        let frame = &self.frames[self.frames.len() - 1];
        if used.iter().any(|id| frame.windows.ids.contains(*id) || frame.unnests.ids.contains(*id)) {
            return Err(invalid("a window function cannot take another, or unnest; compute that in a subquery"));
        }
        Ok(bound)
    }

    /// See `exec::window::extended`.
    fn extended_arguments(
        &mut self,
        call: &Call,
        function: &Arc<AggregateUDF>,
        exclusion: Option<Exclusion>,
    ) -> Result<Vec<Bound>> {
        let Bound { expr: Expr::AggregateFunction(aggregate), field, .. } = self.aggregate_expr(call, function)? else {
            return Err(invalid(format!("the arguments of {} are too large for a window", call.name)));
        };
        let params = aggregate.params;
        let description = ExtendedCall {
            function: function.name().to_owned(),
            arguments: params.args.len(),
            keys: params.order_by.iter().map(|key| (!key.asc, key.nulls_first)).collect(),
            is_distinct: params.distinct,
            ignores_nulls: params.null_treatment == Some(NullTreatment::IgnoreNulls),
            exclusion,
        };
        let description = Bound::literal(serde_json::json!(description).to_string());
        let mut arguments = vec![description, Bound::literal(ScalarValue::try_new_null(field.data_type())?)];
        let keys = params.order_by.into_iter().map(|key| key.expr);
        for operand in params.args.into_iter().chain(keys).chain(params.filter.map(|filter| *filter)) {
            let (_, field) = operand.to_field(&self.columns)?;
            arguments.push(Bound::leaf(operand.clone(), field, operand));
        }
        Ok(arguments)
    }

    /// DataFusion's window functions need constants for all but their value. A default of `lag` or `lead` that is
    /// none, or that the value's type cannot hold, is taken from the arguments, and returned.
    fn take_computed_default(&self, function: &str, arguments: &mut Vec<Bound>) -> Result<Option<Bound>> {
        let is_computed =
            |it: &Bound| any_part(&it.expr, |part| as_column(part).is_some() || as_scalar_subquery(part).is_some());
        let count = match function {
            "lag" | "lead" | "nth_value" => arguments.get(1),
            "ntile" => arguments.first(),
            _ => None,
        };
        if count.is_some_and(is_computed) {
            return Err(unsupported(format_args!("{function} with a computed count"), "write a number or a parameter"));
        }
        if let ("lag" | "lead", [value, count, ..]) = (function, &mut arguments[..])
            && self.constant(count)?.is_some_and(|count| count.is_null())
        {
            // DataFusion would take NULL for zero, and give the row's own value.
            value.expr = lit(ScalarValue::try_new_null(value.data_type())?);
            Arc::make_mut(&mut value.field).set_nullable(true);
        }
        let ("lag" | "lead", [value, _, default]) = (function, &arguments[..]) else { return Ok(None) };
        let are_numbers = scale_of(value.data_type()).is_some() && default.data_type().is_numeric();
        let are_times = value.data_type().is_temporal() && default.data_type().is_temporal();
        let is_lost = |it: ScalarValue| exactly_as(&it, value.data_type()).is_none();
        let is_taken =
            is_computed(default) || (are_numbers || are_times) && self.constant(default)?.is_some_and(is_lost);
        Ok(arguments.pop_if(|_| is_taken))
    }

    fn frame_of(&mut self, mut frame: ast::WindowFrame, order_by: &mut [Bound]) -> Result<WindowFrame> {
        frame.end_bound.iter_mut().chain([&mut frame.start_bound]).try_for_each(quote_interval)?;
        let frame = WindowFrame::try_from(frame)?;
        for bound in [&frame.start_bound, &frame.end_bound] {
            // Only the offsets of RANGE are still text.
            if let WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset) = bound
                && let ScalarValue::Utf8(Some(offset)) = offset
            {
                let [key] = order_by else {
                    return Err(invalid("RANGE with an offset needs exactly one key in ORDER BY"));
                };
                *key = self.key_for_offset(key.clone(), offset)?;
            }
        }
        Ok(frame)
    }

    /// DataFusion casts the offset to the key's type, so that must hold it.
    fn key_for_offset(&mut self, key: Bound, offset: &str) -> Result<Bound> {
        let data_type = match key.data_type() {
            DataType::Dictionary(_, values) => DataType::clone(values),
            other => other.clone(),
        };
        if !(data_type.is_numeric() || data_type.is_temporal()) || !has_ranges(&data_type) {
            let found = type_name(&data_type);
            return Err(invalid(format!(
                "RANGE with an offset orders by a number, a date or a timestamp, not {found}"
            )));
        }
        if offset.trim_start().starts_with('-') {
            return Err(invalid("a frame's offset cannot be negative; swap PRECEDING and FOLLOWING"));
        }
        let Some(offset) = number(offset, false).ok().and_then(|it| it.expr.as_literal().cloned()) else {
            return Ok(key);
        };
        if data_type.is_temporal() {
            return Err(invalid("RANGE over a date or a timestamp needs an interval, such as INTERVAL '7 days'"));
        }
        match scale_of(&data_type).zip(scale_of(&offset.data_type())) {
            Some((own, other)) if exactly_as(&offset, &data_type).is_none() || data_type.is_integer() && other > 0 => {
                self.cast_to(key, &DataType::Decimal256(DECIMAL256_MAX_PRECISION, own.max(other)))
            }
            _ => Ok(key),
        }
    }
}

/// DataFusion reads `INTERVAL '2' DAY` in a frame, but not `INTERVAL 2 DAY`.
fn quote_interval(bound: &mut ast::WindowFrameBound) -> Result<()> {
    use ast::WindowFrameBound::{Following, Preceding};
    let (Preceding(Some(offset)) | Following(Some(offset))) = bound else { return Ok(()) };
    let ast::Expr::Interval(interval) = &mut **offset else { return Ok(()) };
    let text = match &*interval.value {
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) => number.clone(),
        ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(text), .. }) => text.clone(),
        _ => return Err(invalid("an interval in a frame must be a number or a string, as in INTERVAL 7 DAY")),
    };
    *interval.value = ast::Expr::value(ast::Value::SingleQuotedString(text));
    Ok(())
}

/// Whether DataFusion takes it for the key of a `RANGE` frame.
fn has_ranges(key: &DataType) -> bool {
    use DataType::*;
    match key {
        Dictionary(_, values) => has_ranges(values),
        Null | Boolean | Date32 | Date64 | Timestamp(..) | List(_) | LargeList(_) | FixedSizeList(..) => true,
        _ => key.is_numeric() || key.is_string(),
    }
}
