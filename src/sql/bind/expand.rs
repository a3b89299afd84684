//! Calls of macros.
//!
//! A scalar macro's arguments are bound first, so their types choose the definition, and are then variables of its body.
//! An aggregate macro's arguments are put into its body as they were written, since they belong to the aggregates there.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, UnaryOperator,
    VisitorMut,
};

use super::Binder;
use super::call::Call;
use super::coerce::Bound;
use super::error::{BindError, Missing, Result, invalid};
use super::select_list::unnested;
use crate::algebra::expr::column;
use crate::sql::macros::{Macro, MacroKind, ParameterType, macros_named};
use crate::sql::parse::walk;
use alula_core::error::Error;
use alula_core::text::type_name;

/// Each takes a list in place of its fraction.
const QUANTILES: &str = "approx_percentile approx_percentile_cont approx_quantile percentile_cont percentile_disc \
    quantile quantile_cont quantile_disc";

pub(super) fn plain_argument(value: ast::Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(value))
}

pub(super) fn written_cast(value: &ast::Expr, data_type: ast::DataType) -> ast::Expr {
    ast::Expr::Cast { kind: ast::CastKind::Cast, expr: Box::new(value.clone()), data_type, array: false, format: None }
}

pub(super) fn both(left: ast::Expr, right: ast::Expr) -> ast::Expr {
    ast::Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) }
}

pub(super) fn arguments_mut(function: &mut ast::Function) -> Option<&mut ast::FunctionArgumentList> {
    if let FunctionArguments::List(list) = &mut function.args { Some(list) } else { None }
}

/// The name of a result, as in `year(t.day)`.
pub(super) fn written_call(name: &str, arguments: &[Bound]) -> datafusion::logical_expr::Expr {
    let arguments: Vec<_> = arguments.iter().map(|it| it.written.schema_name().to_string()).collect();
    column(&alula_core::text::abridge(&format!("{name}({})", arguments.join(",")), 4096))
}

/// The name of a result, as the call was written.
pub(super) fn written_syntax(syntax: &impl ToString) -> datafusion::logical_expr::Expr {
    column(&alula_core::text::abridge(&syntax.to_string(), 4096))
}

pub(super) fn wrong_arguments(name: &str, found: &str) -> BindError {
    let mut usages: Vec<_> = macros_named(name).iter().map(|definition| definition.usage(name)).collect();
    usages.dedup();
    invalid(format!("{name} does not take {found}; write {}", usages.join(" or ")))
}

pub(super) fn types_of(arguments: &[Bound]) -> String {
    format!("({})", arguments.iter().take(8).map(|it| type_name(it.data_type())).collect::<Vec<_>>().join(", "))
}

impl Binder<'_> {
    /// A word such as `day` stands for its text where the macro takes a unit, unless a column has that name.
    pub(super) fn unit_or_value(&mut self, name: &str, position: usize, value: &ast::Expr) -> Result<Bound> {
        let takes_unit = |it: &&Macro| it.parameters.get(position).is_some_and(|it| it.kind == ParameterType::Unit);
        match (self.expr(value), value) {
            (Err(error), ast::Expr::Identifier(word))
                if matches!(error.missing, Some(Missing::Column)) && macros_named(name).iter().any(takes_unit) =>
            {
                Ok(Bound::literal(word.value.as_str()))
            }
            (bound, _) => bound,
        }
    }

    /// Where there is a built-in function of the name too, NULL is left to that.
    pub(super) fn scalar_macro(&self, name: &str, arguments: &[Bound]) -> Option<&'static Macro> {
        let has_builtin = || self.session.registry.scalar_functions().contains_key(name);
        let takes = |definition: &Macro, position, argument: &Bound| {
            let literal = argument.expr.as_literal().and_then(|value| value.try_as_str()?);
            definition.parameter_at(position).kind.takes(argument.data_type(), literal)
                && !(position == 0 && argument.data_type().is_null() && has_builtin())
        };
        macros_named(name).iter().copied().find(|definition| {
            definition.kind == MacroKind::Scalar
                && definition.takes_count(arguments.len())
                && arguments.iter().enumerate().all(|(position, argument)| takes(definition, position, argument))
        })
    }

    /// For syntax that stands for a macro.
    pub(super) fn call_macro(&mut self, name: &str, arguments: Vec<Bound>) -> Result<Bound> {
        let arguments = self.without_clock_zones(arguments)?;
        let definition = self.scalar_macro(name, &arguments);
        self.expand(definition.ok_or_else(|| wrong_arguments(name, &types_of(&arguments)))?, name, arguments)
    }

    pub(super) fn without_clock_zones(&mut self, arguments: Vec<Bound>) -> Result<Vec<Bound>> {
        arguments.into_iter().map(|argument| self.without_clock_zone(argument)).collect()
    }

    pub(super) fn expand(&mut self, definition: &Macro, name: &str, arguments: Vec<Bound>) -> Result<Bound> {
        self.bind_body(definition, definition.body()?, name, arguments)
    }

    /// The list that a macro which `gives_rows` unnests.
    pub(super) fn unnested_list(&mut self, definition: &Macro, name: &str, arguments: Vec<Bound>) -> Result<Bound> {
        let list = unnested(definition.body()?).filter(|_| self.scalar_macro(name, &arguments).is_some());
        let (list, _) = list.ok_or_else(|| wrong_arguments(name, &types_of(&arguments)))?;
        self.bind_body(definition, list, name, arguments)
    }

    fn bind_body(&mut self, definition: &Macro, body: &ast::Expr, name: &str, arguments: Vec<Bound>) -> Result<Bound> {
        let written = written_call(name, &arguments);
        let mut values: Vec<_> = definition.parameters.iter().map(|it| (it.name.to_owned(), Vec::new())).collect();
        let mut shared = Vec::new();
        for (position, argument) in arguments.into_iter().enumerate() {
            let parameter = definition.parameter_at(position);
            let uses = definition.uses_of(parameter);
            let mut value = self.converted(argument, parameter.kind)?;
            if uses > 1 {
                value = self.evaluate_once(value);
                shared.extend(value.share(uses));
            }
            let last = values.len() - 1;
            values[position.min(last)].1.push(value);
        }
        let result = self.with_variables(values, |binder| binder.expr(body))?;
        let result = self.marked_as_json(result, definition.gives_json);
        Ok(result.written_as(written).with_variables(shared))
    }

    fn converted(&mut self, value: Bound, kind: ParameterType) -> Result<Bound> {
        use ParameterType::*;
        let data_type = match value.data_type() {
            DataType::Dictionary(_, values) if kind != Any => DataType::clone(values),
            other => other.clone(),
        };
        let is_open = data_type.is_null() || data_type.is_string();
        let wanted = match (kind, data_type) {
            (Json, _) => return self.as_document(value),
            (AsJson, _) => return self.as_json(value),
            (Path, index) if index.is_integer() => {
                let index = self.cast_to(value, &DataType::Utf8)?;
                return self.enclosed("$[", index, "]");
            }
            (Text | Bytes | Path | Unit, DataType::Null) => DataType::Utf8View,
            (Integer, _) => DataType::Int64,
            (Number, DataType::Null) => DataType::Float64,
            (Moment | Temporal, _) if is_open => DataType::Timestamp(TimeUnit::Microsecond, None),
            (Interval, _) => DataType::Interval(IntervalUnit::MonthDayNano),
            (List, _) => return self.as_plain_list(value),
            (_, own) => own,
        };
        self.cast_to(value, &wanted)
    }

    /// A macro's parameters or a lambda's. A repeated parameter has any number of values.
    pub(super) fn with_variables<T>(
        &mut self,
        variables: Vec<(String, Vec<Bound>)>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.variables.len();
        self.variables.extend(variables);
        let bound = bind(self);
        self.variables.truncate(outer);
        bound
    }

    pub(super) fn variable(&self, name: &ast::Ident) -> Option<&[Bound]> {
        let found = self.variables.iter().rfind(|(own, _)| own.eq_ignore_ascii_case(&name.value));
        found.map(|(_, values)| &values[..])
    }

    /// `None` unless it is a call of an aggregate macro, or of a quantile with a list.
    pub(super) fn aggregate_macro(&mut self, call: &Call, function: &ast::Function) -> Result<Option<Bound>> {
        if QUANTILES.split_whitespace().any(|name| name == call.name)
            && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Array(fractions)))) =
                call.arguments.last()
        {
            return self.quantiles(function, &fractions.elem).map(Some);
        }
        let mut definitions = macros_named(&call.name).iter().filter(|it| it.kind == MacroKind::Aggregate).peekable();
        if definitions.peek().is_none() {
            return Ok(None);
        }
        let has_builtin = self.session.registry.aggregate_functions().contains_key(&call.name);
        let Ok(arguments) = call.plain_arguments() else {
            return if has_builtin { Ok(None) } else { call.plain_arguments().map(|_| None) };
        };
        let mut arguments: Vec<_> = arguments.into_iter().cloned().collect();
        let mut order_by = [call.order_by, call.within_group].concat();
        if matches!(call.name.as_str(), "mode" | "percentile_disc")
            && let [key] = call.within_group
        {
            if let (Some(fraction), Some(false)) = (arguments.first_mut(), key.options.asc) {
                // A float, since a decimal has no negative zero.
                let float = written_cast(fraction, ast::DataType::DoublePrecision);
                *fraction = ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(float) };
            }
            arguments.insert(0, key.expr.clone());
            order_by.clear();
        }
        let definition = match definitions.find(|it| it.takes_count(arguments.len())) {
            Some(definition) => definition,
            None if has_builtin => return Ok(None),
            None => return Err(wrong_arguments(&call.name, "so many arguments")),
        };
        let mut body = definition.body()?.clone();
        let registry = self.session.registry;
        walk(&mut body, &mut Substitution { definition, arguments, order_by, call, over: &function.over, registry })?;
        // Each of several that nest would bind the next one several times.
        self.count_operators(1)?;
        let result = self.expr(&body)?;
        Ok(Some(self.marked_as_json(result, definition.gives_json).written_as(written_syntax(function))))
    }

    fn quantiles(&mut self, function: &ast::Function, fractions: &[ast::Expr]) -> Result<Bound> {
        let mut quantiles = Vec::new();
        for fraction in fractions {
            self.count_operators(1)?;
            let mut single = function.clone();
            if let Some(last) = arguments_mut(&mut single).and_then(|list| list.args.last_mut()) {
                *last = plain_argument(fraction.clone());
            }
            quantiles.push(self.call(&single)?);
        }
        let first = quantiles.first().cloned().unwrap_or(Bound::literal(ScalarValue::Null));
        let has_rows = self.apply([first], |[first]| first.is_not_null())?;
        let list = self.call_named("make_array", quantiles)?;
        Ok(self.call_macro("if", vec![has_rows, list])?.written_as(written_syntax(function)))
    }
}

/// Fills in the body of an aggregate macro. It visits a node after its parts, so it never goes into an argument.
struct Substitution<'a> {
    definition: &'a Macro,
    arguments: Vec<ast::Expr>,
    order_by: Vec<ast::OrderByExpr>,
    call: &'a Call<'a>,
    over: &'a Option<ast::WindowType>,
    registry: &'a datafusion::execution::SessionState,
}

impl VisitorMut for Substitution<'_> {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        let is_aggregate = |function: &ast::Function| {
            let name = function.name.0[0].as_ident().map_or("", |name| &name.value);
            self.registry.aggregate_functions().contains_key(name)
                || macros_named(name).iter().any(|it| it.kind == MacroKind::Aggregate)
        };
        match expr {
            ast::Expr::Identifier(name) => {
                if let Some(position) = self.definition.parameters.iter().position(|it| it.name == name.value) {
                    *expr = ast::Expr::Nested(Box::new(self.arguments[position].clone()));
                }
            }
            ast::Expr::Function(function) if is_aggregate(function) => self.add_clauses(function),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

impl Substitution<'_> {
    fn add_clauses(&self, function: &mut ast::Function) {
        use datafusion::logical_expr::expr::NullTreatment;
        function.over = self.over.clone();
        function.null_treatment =
            (self.call.null_treatment == Some(NullTreatment::IgnoreNulls)).then_some(ast::NullTreatment::IgnoreNulls);
        let filters = self.call.filter.cloned().into_iter().chain(function.filter.take().map(|it| *it));
        function.filter = filters.reduce(both).map(Box::new);
        let Some(list) = arguments_mut(function) else { return };
        list.duplicate_treatment = self.call.is_distinct.then_some(ast::DuplicateTreatment::Distinct);
        match list.clauses.first_mut() {
            _ if self.order_by.is_empty() => {}
            Some(FunctionArgumentClause::OrderBy(own)) => own.extend_from_slice(&self.order_by),
            _ => list.clauses.push(FunctionArgumentClause::OrderBy(self.order_by.clone())),
        }
    }
}
