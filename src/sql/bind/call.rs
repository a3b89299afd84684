//! Calls of scalar and aggregate functions, and of `unnest`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::arguments::{ArgumentName, resolve_function_arguments};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Unnest};
use datafusion::logical_expr::{AggregateUDF, Expr, ScalarUDF, Signature, SortExpr};
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList,
    FunctionArguments, OrderByExpr,
};

use super::Binder;
use super::coerce::Bound;
use super::error::{BindError, LEAVE_OUT, Result, invalid, quote, refuse_any, unsupported};
use super::expand::{types_of, wrong_arguments};
use super::json::{is_json, set_json_mark};
use super::names::{allows_unnest, misplaced_aggregate, misplaced_unnest};
use super::ordering::{Direction, direction_of};
use super::scope::{Calls, Frame};
use super::select_list::parts_of;
use crate::algebra::expr::column;
use crate::algebra::{Id, Item};
use crate::sql::dialect::OWN_QUOTE;
use crate::sql::macros::{advice_on, all_macros, macros_named};
use crate::sql::normalized;
use alula_core::error::nearest_within;
use alula_core::functions::primitives;
use alula_core::text::type_name;

/// A name that holds its own arguments twice over doubles with each level, so a longer one holds them once.
const LONG_NAME_BYTES: usize = 4096;

/// A call as it was written, but for its window.
pub(super) struct Call<'c> {
    pub name: String,
    pub arguments: &'c [FunctionArg],
    pub is_distinct: bool,
    pub order_by: &'c [OrderByExpr],
    pub within_group: &'c [OrderByExpr],
    pub filter: Option<&'c ast::Expr>,
    pub null_treatment: Option<NullTreatment>,
}

impl<'c> Call<'c> {
    fn new(function: &'c ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax: _,
            parameters,
            args,
            filter,
            null_treatment,
            over: _,
            within_group,
        } = function;
        refuse_any([(*parameters != FunctionArguments::None, "a second list of arguments", "write one list")])?;
        let mut call = Self {
            name: match &name.0[..] {
                [only] if let Some(only) = only.as_ident() => normalized(only),
                _ => name.to_string(),
            },
            arguments: &[],
            is_distinct: false,
            order_by: &[],
            within_group,
            filter: filter.as_deref(),
            null_treatment: null_treatment.map(Into::into),
        };
        let FunctionArgumentList { duplicate_treatment, args, clauses } = match args {
            FunctionArguments::None => return Ok(call),
            FunctionArguments::List(list) => list,
            FunctionArguments::Subquery(_) if call.name == "array" => return Ok(call),
            FunctionArguments::Subquery(_) => {
                return Err(unsupported(format_args!("{name}(SELECT …)"), "use array_agg within the subquery"));
            }
        };
        (call.arguments, call.is_distinct) = (args, *duplicate_treatment == Some(DuplicateTreatment::Distinct));
        for clause in clauses {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) if call.null_treatment.is_none() => {
                    call.null_treatment = Some((*treatment).into());
                }
                FunctionArgumentClause::OrderBy(keys) if within_group.is_empty() => call.order_by = keys,
                other => return Err(unsupported(format_args!("{} among the arguments", quote(other)), LEAVE_OUT)),
            }
        }
        Ok(call)
    }

    /// `count(*)` or `count()`.
    pub fn counts_rows(&self) -> bool {
        let is_star = matches!(self.arguments, [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        is_star && self.name == "count"
    }

    pub fn plain_arguments(&self) -> Result<Vec<&'c ast::Expr>> {
        plain_values(&self.name, self.arguments)
    }

    pub fn refuse_clauses_of_aggregates(&self) -> Result<()> {
        let clauses = [
            (self.is_distinct, "DISTINCT"),
            (!self.order_by.is_empty(), "ORDER BY"),
            (!self.within_group.is_empty(), "WITHIN GROUP"),
            (self.filter.is_some(), "FILTER"),
            (self.null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
        ];
        match clauses.into_iter().find(|(is_present, _)| *is_present) {
            Some((_, clause)) => Err(invalid(format!("{} is no aggregate, and takes no {clause}", self.name))),
            None => Ok(()),
        }
    }

    /// DataFusion's other functions of several arguments pass over a `DISTINCT`.
    pub fn check_distinct(&self, function: &str, arguments: usize) -> Result<()> {
        if self.is_distinct && arguments > 1 && !matches!(function, "count" | "string_agg" | "percentile_cont") {
            return Err(unsupported(format_args!("DISTINCT in {}", self.name), "use SELECT DISTINCT in a subquery"));
        }
        Ok(())
    }

    /// Names a result after the spelling that was used, as in `length(t.s)` for `character_length`.
    pub fn name_result(&self, function: &str, mut result: Bound) -> Bound {
        let arguments = match &mut result.written {
            Expr::ScalarFunction(call) => &mut call.args,
            Expr::AggregateFunction(call) => &mut call.params.args,
            Expr::WindowFunction(call) => &mut call.params.args,
            _ => return result,
        };
        let name = if !self.name.eq_ignore_ascii_case(function) {
            format!("{}({})", self.name, arguments.iter().map(Expr::to_string).collect::<Vec<_>>().join(","))
        } else if self.counts_rows() && arguments[0].as_literal().is_some() {
            let one = arguments[0].to_string();
            result.generated_name().replacen(&one, if self.arguments.is_empty() { "" } else { "*" }, 1)
        } else if let [star @ FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))] = self.arguments {
            let one = arguments[0].to_string();
            result.generated_name().replacen(&one, &star.to_string(), 1)
        } else {
            return result;
        };
        let written = std::mem::take(&mut result.written);
        result.written_as(if name.len() > LONG_NAME_BYTES { column(&name) } else { written.alias(name) })
    }
}

/// For a `function` that takes no `*` and no named arguments.
pub(super) fn plain_values<'a>(function: &str, arguments: &'a [FunctionArg]) -> Result<Vec<&'a ast::Expr>> {
    let plain = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Ok(value),
        other => Err(invalid(format!("{function} does not take {}; give it plain values", quote(other)))),
    };
    arguments.iter().map(plain).collect()
}

/// The arguments, if it is a call that a rewrite of the dialect has made with this name.
pub(super) fn own_call<'e>(expr: &'e ast::Expr, name: &str) -> Option<Vec<&'e ast::Expr>> {
    let ast::Expr::Function(function) = expr else { return None };
    is_own_name(&function.name, name).then(|| Call::new(function).ok()?.plain_arguments().ok())?
}

pub(super) fn is_own_name(written: &ast::ObjectName, name: &str) -> bool {
    matches!(&written.0[..], [only] if only.as_ident().is_some_and(|it| it.quote_style == Some(OWN_QUOTE) && it.value == name))
}

impl Binder<'_> {
    pub(super) fn call(&mut self, function: &ast::Function) -> Result<Bound> {
        let call = Call::new(function)?;
        let is_own = is_own_name(&function.name, &call.name);
        if call.name.starts_with('$') && !is_own {
            return Err(self.no_such_function(&call.name));
        }
        if let Some(result) = self.aggregate_macro(&call, function)? {
            return Ok(result);
        }
        if let Some(window) = &function.over {
            return self.window_call(&call, window);
        }
        if call.name == "columns" {
            return self.current_column(&call);
        }
        // `user` and its kin are parsed as calls, and are also good names for columns.
        if function.args == FunctionArguments::None
            && !macros_named(&call.name).is_empty()
            && call.name != "current_catalog"
            && let Ok(column) = self.column_named(&parts_of(&function.name)?)
        {
            return Ok(column);
        }
        if let Some(result) = self.special_call(&call, function)? {
            return Ok(result);
        }
        if let FunctionArguments::Subquery(query) = &function.args {
            return self.array_subquery(query);
        }
        let primitive = || primitives::named(&call.name).map(|kernel| Arc::new(kernel.function()));
        let scalar = self.scalar_function(&call.name).or_else(primitive);
        let has_macro = !macros_named(&call.name).is_empty();
        if scalar.is_none()
            && let Some(aggregate) = self.session.registry.aggregate_functions().get(&call.name)
        {
            return self.aggregate_call(&call, aggregate);
        }
        if scalar.is_none() && !has_macro && !matches!(call.name.as_str(), "unnest" | "unnest_outer" | "make_map") {
            let parts: Option<Vec<_>> = function.name.0.iter().map(|part| part.as_ident().cloned()).collect();
            return match parts {
                Some(parts) if function.args == FunctionArguments::None => self.name(&parts),
                _ => Err(self.no_such_function(&call.name)),
            };
        }
        call.refuse_clauses_of_aggregates()?;
        let mut arguments = self.arguments(&call, scalar.as_ref().map(|function| function.signature()))?;
        if has_macro {
            arguments = self.without_clock_zones(arguments)?;
            match self.scalar_macro(&call.name, &arguments) {
                Some(definition) => return self.expand(definition, &call.name, arguments),
                None if scalar.is_none() => return Err(wrong_arguments(&call.name, &types_of(&arguments))),
                None => {}
            }
        }
        let are_two_lists = arguments.len() == 2 && arguments.iter().all(|it| it.data_type().is_list());
        match (call.name.as_str(), scalar) {
            ("make_map", _) => self.map_literal(arguments),
            ("map", _) if !are_two_lists && !arguments.is_empty() => self.map_literal(arguments),
            (_, Some(scalar)) => {
                let result = self.combine(arguments, |arguments| scalar.call(arguments))?;
                Ok(call.name_result(scalar.name(), result))
            }
            (name, None) => match <[Bound; 1]>::try_from(arguments) {
                Ok([list]) => self.unnest_call(list, name == "unnest_outer"),
                Err(_) => Err(invalid(format!("{name} takes one list; to unnest several, call it on each"))),
            },
        }
    }

    fn scalar_function(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.session.registry.scalar_functions().get(name).cloned()
    }

    pub(super) fn call_primitive(&mut self, name: &str, arguments: Vec<Bound>) -> Result<Bound> {
        let kernel = primitives::named(name).ok_or_else(|| self.no_such_function(name))?;
        self.combine(arguments, |arguments| kernel.call(arguments))
    }

    pub(super) fn no_such_function(&self, name: &str) -> BindError {
        let registry = self.session.registry;
        if registry.window_functions().contains_key(name) {
            return invalid(format!("{name} is a window function; add OVER (…)"));
        }
        if let Some(advice) = advice_on(name) {
            return unsupported(name, advice);
        }
        let names = registry.scalar_functions().keys().chain(registry.aggregate_functions().keys());
        let names = names.chain(registry.window_functions().keys()).map(String::as_str);
        let names = names.chain(all_macros().iter().flat_map(|definition| definition.names.iter().copied()));
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('$')).collect();
        names.sort_unstable();
        // Among so many names, some is half like any word.
        let hint = match nearest_within(name, names, 0.7) {
            Some(nearest) => format!(". Did you mean '{nearest}'?"),
            None => "; SHOW FUNCTIONS lists them".to_owned(),
        };
        invalid(format!("there is no function '{name}'{hint}"))
    }

    /// For syntax that stands for a function.
    pub(super) fn call_named(&mut self, name: &str, arguments: Vec<Bound>) -> Result<Bound> {
        let function = self.scalar_function(name).ok_or_else(|| self.no_such_function(name))?;
        self.combine(arguments, |arguments| function.call(arguments))
    }

    pub(super) fn call_on<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Bound> {
        let arguments = self.exprs(arguments)?;
        self.call_named(name, arguments)
    }

    /// `count(t.*)`. Beside other tables it would have to leave out the rows that an outer join has made up.
    fn counts_rows_of_only_table(&mut self, call: &Call) -> Result<bool> {
        let [FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table))] = call.arguments else {
            return Ok(false);
        };
        let columns = self.columns_of_star(&parts_of(table)?)?;
        Ok(call.name == "count" && !call.is_distinct && columns.len() == self.frame().scope.len())
    }

    /// In the order of the function's parameters.
    pub(super) fn arguments(&mut self, call: &Call, signature: Option<&Signature>) -> Result<Vec<Bound>> {
        if call.counts_rows() || self.counts_rows_of_only_table(call)? {
            return Ok(vec![Bound::literal(1_i64)]);
        }
        let is_lazy = matches!(call.name.as_str(), "coalesce" | "ifnull" | "nvl" | "nvl2" | "if" | "iff" | "iif");
        let (mut values, mut names) = (Vec::new(), Vec::new());
        for argument in call.arguments {
            let (name, value) = match argument {
                FunctionArg::Unnamed(value) => (None, value),
                FunctionArg::Named { name, arg, operator: _ }
                | FunctionArg::ExprNamed { name: ast::Expr::Identifier(name), arg, operator: _ } => (Some(name), arg),
                other => return Err(invalid(format!("{} is not an argument", quote(other)))),
            };
            let FunctionArgExpr::Expr(value) = value else {
                return Err(invalid(format!("{} does not take {value}; only count(*) does", call.name)));
            };
            match value {
                ast::Expr::Identifier(name) if let Some(variable) = self.variable(name) => {
                    values.extend_from_slice(variable)
                }
                _ if is_lazy && !values.is_empty() => values.push(self.conditional_expr(value)?),
                _ => values.push(self.unit_or_value(&call.name, values.len(), value)?),
            }
            names.push(
                name.map(|name| ArgumentName { value: name.value.clone(), is_quoted: name.quote_style.is_some() }),
            );
        }
        if names.iter().all(Option::is_none) {
            return Ok(values);
        }
        let Some(parameters) = signature.and_then(|signature| signature.parameter_names.as_ref()) else {
            return Err(invalid(format!("{} takes no named arguments; give them in order", call.name)));
        };
        let positions = (0..values.len()).map(|position| column(&position.to_string())).collect();
        let positions = resolve_function_arguments(parameters, positions, names)?;
        let position = |at: &Expr| at.try_as_col().and_then(|column| column.name.parse::<usize>().ok());
        Ok(positions.iter().filter_map(position).map(|position| values[position].clone()).collect())
    }

    pub(super) fn filter_of(&mut self, call: &Call) -> Result<Option<Bound>> {
        call.filter.map(|filter| self.expr(filter)).transpose()
    }

    fn aggregate_call(&mut self, call: &Call, function: &Arc<AggregateUDF>) -> Result<Bound> {
        if call.null_treatment.is_some() && !function.supports_null_handling_clause() {
            return Err(invalid(format!("{} takes no IGNORE NULLS or RESPECT NULLS", call.name)));
        }
        self.refuse_in_lambda(&call.name)?;
        let was_in_aggregate = std::mem::replace(&mut self.frame().is_in_aggregate, true);
        let bound = self.aggregate_expr(call, function);
        self.frame().is_in_aggregate = was_in_aggregate;
        let bound = call.name_result(function.name(), bound?);

        // An aggregate belongs to the innermost query whose columns it uses, which may enclose this one.
        let used = self.deferrals.columns_behind([&bound.expr]);
        let level = used.iter().filter_map(|id| self.levels.get(*id).copied()).max().unwrap_or(self.frames.len() - 1);
        let frame = &self.frames[level];
        if !frame.clause.comes_after_grouping() {
            return Err(misplaced_aggregate(frame.clause));
        }
        for (calls, what) in [
            (&frame.aggregates, "another aggregate"),
            (&frame.windows, "a window function"),
            (&frame.unnests, "unnest"),
        ] {
            if used.iter().any(|id| calls.ids.contains(*id)) {
                return Err(invalid(format!("an aggregate cannot take {what}; compute that in a subquery")));
            }
        }
        Ok(self.register(level, |frame| &mut frame.aggregates, function.name(), bound))
    }

    pub(super) fn aggregate_expr(&mut self, call: &Call, function: &Arc<AggregateUDF>) -> Result<Bound> {
        let mut arguments = self.arguments(call, Some(function.signature()))?;
        let keys = if call.within_group.is_empty() { call.order_by } else { call.within_group };
        let directions: Vec<Direction> = keys.iter().map(direction_of).collect::<Result<_>>()?;
        let keys = self.exprs(keys.iter().map(|key| &key.expr))?;
        // `percentile_cont(0.5) WITHIN GROUP (ORDER BY x)` is `percentile_cont(x, 0.5)`, in that direction.
        match (function.supports_within_group_clause(), &keys[..]) {
            (true, [values]) => {
                let is_given_twice = call.within_group.is_empty() && arguments.len() > 1;
                arguments.splice(..usize::from(is_given_twice), [values.clone()]);
            }
            (true, [_, _, ..]) => return Err(invalid(format!("{} orders by one value", call.name))),
            (false, _) if !call.within_group.is_empty() && !matches!(function.name(), "array_agg" | "string_agg") => {
                return Err(invalid(format!("{} takes no WITHIN GROUP; write {0}(… ORDER BY …)", call.name)));
            }
            _ => {}
        }
        let count = arguments.len();
        call.check_distinct(function.name(), count)?;
        let operands = arguments.into_iter().chain(keys).chain(self.filter_of(call)?).collect();
        self.combine(operands, |mut arguments| {
            let mut rest = arguments.split_off(count).into_iter();
            let order_by: Vec<SortExpr> = directions.iter().zip(&mut rest).map(|(it, key)| it.of(key)).collect();
            let (function, filter) = (Arc::clone(function), rest.next().map(Box::new));
            let call = AggregateFunction::new_udf(
                function,
                arguments,
                call.is_distinct,
                filter,
                order_by,
                call.null_treatment,
            );
            Expr::AggregateFunction(call)
        })
    }

    pub(super) fn refuse_in_lambda(&self, function: &str) -> Result<()> {
        if self.lambda_depth == 0 {
            return Ok(());
        }
        Err(unsupported(format_args!("{function} within a lambda"), "compute it in a subquery"))
    }

    /// Leaves the call to an operator of the query at that level, and returns the column that will have its result.
    pub(super) fn register(
        &mut self,
        level: usize,
        calls: fn(&mut Frame) -> &mut Calls,
        name: &str,
        call: Bound,
    ) -> Bound {
        let calls = calls(&mut self.frames[level]);
        let known = calls.by_expr.get(&call.expr).filter(|_| !call.expr.is_volatile()).cloned();
        let id: Id = known.unwrap_or_else(|| {
            let id = self.columns.add(name, &call.field);
            calls.by_expr.insert(call.expr.clone(), id.clone());
            calls.ids.insert(id.clone());
            calls.items.push(Item { id: id.clone(), expr: call.expr.clone() });
            id
        });
        self.levels.insert(id.clone(), level);
        let result = self.bound_id(&id);
        call.computed_as(result)
    }

    pub(super) fn unnest_call(&mut self, list: Bound, is_outer: bool) -> Result<Bound> {
        self.refuse_in_lambda("unnest")?;
        let frame = self.frame();
        if !allows_unnest(frame.clause) {
            return Err(misplaced_unnest(frame.clause));
        }
        if *frame.unnests_are_outer.get_or_insert(is_outer) != is_outer {
            return Err(invalid("one query cannot have both unnest and unnest_outer; put one in a subquery"));
        }
        let elements = elements_of(list, is_outer)?;
        Ok(self.register(self.frames.len() - 1, |frame| &mut frame.unnests, "unnest", elements))
    }
}

/// The list itself, with the type and the name of its elements.
pub(super) fn elements_of(mut list: Bound, is_outer: bool) -> Result<Bound> {
    use DataType::*;
    let (List(item) | LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item)) =
        list.data_type()
    else {
        let found = type_name(list.data_type());
        return Err(invalid(format!("unnest takes a list, or a struct if it is a whole select item, but not {found}")));
    };
    let has_json = is_json(&list.field);
    list.field = Arc::new(Field::new("", item.data_type().clone(), true));
    set_json_mark(&mut list.field, has_json);
    list.written = Expr::Unnest(Unnest { expr: Box::new(std::mem::take(&mut list.written)), outer: is_outer });
    Ok(list)
}
