//! Types. Each expression is coerced as it is made, so that every cast is explicit and every type is final.
//!
//! DataFusion finds a type by walking the whole expression. To stay linear, it is shown one node at a time, with a
//! stand-in of the right type for each operand.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNodeRewriter};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunctionDefinition};
use datafusion::logical_expr::type_coercion::binary::type_union_coercion;
use datafusion::logical_expr::{Cast, Documentation, Expr, ExprSchemable, TryCast, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::error::{BindError, Result, invalid};
use super::json::{is_json, set_json_mark};
use super::quantifier::without_unknown;
use super::{Binder, Placeholders, decimals, floats, layouts, times, zones};
use crate::algebra::expr::{self, column, compared_operands};
use crate::algebra::nesting::{let_in, shield_operands, variable_for};
use crate::sql::parameter_index;
use alula_core::error::ErrorKind;
use alula_core::functions::guard::guard;
use alula_core::functions::primitives::{WITH_BACKSLASHES, with_backslashes};
use alula_core::kernels::uuids::{PARSE_UUID, UUID, UUID_TEXT};
use alula_core::runtime::checkpoint;
use alula_core::text::type_name;
use alula_core::tree::TreeWalk;
use alula_core::types::check_type;

/// A statement of the greatest length cannot reach this without copies.
const MAX_PARTS: usize = 1_000_000;

/// Copies within copies multiply. An operand that would stand in an expression more often gets a variable.
const MOST_COPIES: usize = 64;
/// So does one without any copies in it, if they would have this many parts.
const MOST_FIRST_COPIED_PARTS: usize = 100_000;
/// The library parses the name of a type by recursion.
const MAX_TYPE_NAME_BRACKETS: usize = 1000;

/// What we do to a node before DataFusion coerces it.
const STEPS: [fn(&mut Expr); 9] = [
    floats::prefer_floats,
    times::align_times,
    decimals::widen_compared_decimals,
    decimals::widen_rounded_literal,
    convert_uuids,
    layouts::align_layouts,
    layouts::decode_aggregated_dictionaries,
    escape_with_backslashes,
    sign_counts,
];

pub(super) static NO_COLUMNS: LazyLock<DFSchema> = LazyLock::new(DFSchema::empty);

/// An expression with its type.
#[derive(Clone, Debug)]
pub(super) struct Bound {
    pub expr: Expr,
    pub field: FieldRef,
    /// The same with the user's names and without our casts. It names a result column that has no alias.
    pub written: Expr,
    /// An upper bound on the parts of both.
    parts: usize,
    /// How often its most often copied operand stands in it.
    copies: usize,
}

pub(super) struct Variable {
    variable: Expr,
    value: Bound,
}

impl Bound {
    pub fn leaf(expr: Expr, field: FieldRef, written: Expr) -> Self {
        Self { expr, field, written, parts: 1, copies: 1 }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        let field = Arc::new(Field::new("", value.data_type(), value.is_null()));
        Self::leaf(lit(value.clone()), field, lit(value))
    }

    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    pub fn written_as(self, written: Expr) -> Self {
        Self { written, ..self }
    }

    /// The same value, taken from a column that an operator computes.
    pub fn computed_as(self, column: Self) -> Self {
        Self { expr: column.expr, field: column.field, ..self }
    }

    /// None for a column or a literal.
    pub fn copies(&self) -> usize {
        if self.parts > 1 { self.copies } else { 0 }
    }

    /// Prepares it for so many uses. If those would be too many copies, it becomes a variable, and gives up its value.
    pub fn share(&mut self, uses: usize) -> Option<Variable> {
        if uses < 2 || self.parts == 1 {
            return None;
        }
        let is_modest = match self.copies {
            1 => self.parts.saturating_mul(uses) <= MOST_FIRST_COPIED_PARTS,
            copies => copies.saturating_mul(uses) <= MOST_COPIES,
        };
        if is_modest {
            self.copies *= uses;
            return None;
        }
        let variable = variable_for(&self.expr, &self.field);
        let value = std::mem::replace(self, Self::leaf(variable.clone(), Arc::clone(&self.field), column("…")));
        Some(Variable { variable, value })
    }

    /// Counts the aliases that were written out in it, by their own copies. Returns whether those have grown too many.
    pub fn add_copies(&mut self, of_aliases: usize) -> bool {
        self.copies = self.copies.max(of_aliases);
        of_aliases > MOST_COPIES && self.parts > 8 * MOST_COPIES
    }

    /// Gives its variables their values.
    pub fn with_variables(self, variables: impl IntoIterator<Item = Variable>) -> Self {
        variables.into_iter().fold(self, |body, Variable { variable, value }| Self {
            expr: let_in(&variable, value.expr, body.expr),
            parts: body.parts + value.parts,
            copies: body.copies.max(value.copies),
            ..body
        })
    }

    /// The name of a result column that has no alias.
    pub fn generated_name(&self) -> String {
        self.written.qualified_name().1
    }
}

fn check_parts(parts: usize) -> Result<()> {
    if parts > MAX_PARTS {
        let cause = format!("written out, the expression has too many parts; the limit is {MAX_PARTS}");
        return Err(ErrorKind::Exhausted.because(cause).into());
    }
    Ok(())
}

fn stand_in(index: usize, operand: &Bound) -> Expr {
    Expr::OuterReferenceColumn(Arc::clone(&operand.field), Column::new_unqualified(index.to_string()))
}

fn stand_in_index(part: &Expr) -> Option<usize> {
    if let Expr::OuterReferenceColumn(_, column) = part { column.name.parse().ok() } else { None }
}

fn count_uses(shape: &Expr, operands: usize) -> Vec<usize> {
    let mut uses = vec![0; operands];
    expr::for_each_part(shape, |part| stand_in_index(part).into_iter().for_each(|index| uses[index] += 1));
    uses
}

/// Whether it gives one of its operands, or an item of one, as it is.
fn keeps_json(shape: &Expr) -> bool {
    matches!(shape, Expr::ScalarFunction(call) if matches!(call.name(), "array_element" | "array_slice" | "coalesce" | "nullif"))
}

fn check_type_name(shape: &Expr) -> Result<()> {
    let Expr::ScalarFunction(call) = shape else { return Ok(()) };
    let name = call.args.get(1).filter(|_| matches!(call.name(), "arrow_cast" | "arrow_try_cast"));
    let name = name.and_then(|name| name.as_literal()?.try_as_str()?).unwrap_or_default();
    if name.matches('(').count() > MAX_TYPE_NAME_BRACKETS {
        let cause = format!("the name of the type has too many brackets; the limit is {MAX_TYPE_NAME_BRACKETS}");
        return Err(ErrorKind::Exhausted.because(cause).into());
    }
    Ok(())
}

/// Puts the operands in for their stand-ins. Only one that is used again is copied.
fn fill(shape: &mut Expr, mut operands: Vec<Expr>) {
    let mut uses = count_uses(shape, operands.len());
    expr::replace_parts(shape, |part| {
        let index = stand_in_index(part)?;
        uses[index] -= 1;
        Some(if uses[index] == 0 { std::mem::take(&mut operands[index]) } else { operands[index].clone() })
    });
}

impl Binder<'_> {
    pub(super) fn bound_column(&self, id: &str, written: Expr) -> Bound {
        Bound::leaf(column(id), Arc::clone(self.columns.field(id)), written)
    }

    /// A column that the user has not named.
    pub(super) fn bound_id(&self, id: &str) -> Bound {
        self.bound_column(id, column(id))
    }

    /// `combine`, for a fixed number of operands.
    pub(super) fn apply<const N: usize>(
        &mut self,
        operands: [Bound; N],
        build: impl FnOnce([Expr; N]) -> Expr,
    ) -> Result<Bound> {
        self.combine(operands.into(), |mut operands| build(std::array::from_fn(|at| std::mem::take(&mut operands[at]))))
    }

    /// The expression that `build` makes of the operands, with the casts that it needs.
    pub(super) fn combine(&mut self, operands: Vec<Bound>, build: impl FnOnce(Vec<Expr>) -> Expr) -> Result<Bound> {
        let zone = zones::clock_zone(&operands).unwrap_or_else(|| self.time_zone());
        let marked = zones::first_marked(&operands).cloned();
        let mut bound = self.combine_in_zone(operands, &zone, build)?;
        if let Some(marked) = marked {
            zones::pass_mark(&mut bound.field, &marked);
        }
        Ok(bound)
    }

    /// The casts read times in this `zone`.
    pub(super) fn combine_in_zone(
        &mut self,
        mut operands: Vec<Bound>,
        zone: &Arc<str>,
        build: impl FnOnce(Vec<Expr>) -> Expr,
    ) -> Result<Bound> {
        checkpoint::check()?;
        let mut written = build(operands.iter().enumerate().map(|(index, it)| stand_in(index, it)).collect());
        let uses = count_uses(&written, operands.len());
        let variables: Vec<_> =
            operands.iter_mut().zip(uses).filter_map(|(operand, uses)| operand.share(uses)).collect();
        let copies = operands.iter().map(|operand| operand.copies).max().unwrap_or(1);
        let mut parts = 0_usize;
        expr::for_each_part(&written, |part| parts += stand_in_index(part).map_or(1, |index| operands[index].parts));
        check_parts(parts)?;
        decimals::widen_rounded_operands(&mut written, &mut operands);

        // A function's type may depend on a literal's value, and a parameter's type on what it meets.
        let mut shape = written.clone();
        expr::replace_parts(&mut shape, |part| {
            let index = stand_in_index(part)?;
            Some(match &operands[index].expr {
                constant @ (Expr::Literal(..) | Expr::Placeholder(_)) => constant.clone(),
                _ => stand_in(index, &operands[index]),
            })
        });
        check_type_name(&shape)?;
        let shape = self.coerce(shape).map_err(|error| mismatch(&written, error))?;
        let (_, mut field) = shape.to_field(&*NO_COLUMNS).map_err(|error| mismatch(&written, error.into()))?;
        check_type(field.data_type())?;
        set_json_mark(&mut field, keeps_json(&written) && operands.iter().any(|operand| is_json(&operand.field)));
        // The next value of a parameter may be NULL.
        if operands.iter().any(|it| it.field.is_nullable() && it.expr.as_literal().is_some_and(|it| !it.is_null())) {
            Arc::make_mut(&mut field).set_nullable(true);
        }
        checkpoint::check()?;
        let mut typed = zones::read_in_zone(shape, zone)?.transform_up(|part| guard(part, &NO_COLUMNS))?.data;
        checkpoint::check()?;

        floats::name_decimals_for_lists(&written, &mut operands);
        let (exprs, writtens) = operands.into_iter().map(|operand| (operand.expr, operand.written)).unzip();
        fill(&mut typed, exprs);
        fill(&mut written, writtens);
        if let Expr::Case(case) = &mut typed {
            shield_operands(case, &self.columns);
        }
        Ok(Bound { expr: typed, field, written, parts, copies }.with_variables(variables))
    }

    fn coerce(&mut self, mut shape: Expr) -> Result<Expr> {
        if matches!(self.parameters, Placeholders::Types(_)) {
            (shape, _) = shape.infer_placeholder_types(&NO_COLUMNS)?;
        }
        let coerce_part = |mut part: Expr| {
            if matches!(part, Expr::Literal(..) | Expr::OuterReferenceColumn(..)) {
                checkpoint::check()?;
                return Ok(Transformed::no(part));
            }
            // One node may be a list of many thousand values.
            for step in STEPS {
                checkpoint::check()?;
                step(&mut part);
            }
            TypeCoercionRewriter::new(&NO_COLUMNS).f_up(part).map(|done| Transformed::yes(done.data))
        };
        let shape = shape.transform_up(coerce_part)?.data;
        expr::for_each_part(&shape, |part| match part {
            Expr::Cast(cast) => self.note_parameter_type(&cast.expr, cast.field.data_type()),
            Expr::Placeholder(parameter) => {
                parameter.field.iter().for_each(|field| self.note_parameter_type(part, field.data_type()));
            }
            _ => {}
        });
        Ok(shape)
    }

    /// A parameter has the first type that it is taken for.
    pub(super) fn note_parameter_type(&mut self, expr: &Expr, data_type: &DataType) {
        if let (Expr::Placeholder(parameter), Placeholders::Types(types)) = (expr, &mut self.parameters)
            && let Some(known) = parameter_index(&parameter.id).and_then(|index| types.get_mut(index))
            && !data_type.is_null()
        {
            known.get_or_insert_with(|| data_type.clone());
        }
    }

    /// A cast that the user has not written.
    pub(super) fn cast_to(&mut self, bound: Bound, data_type: &DataType) -> Result<Bound> {
        checkpoint::check()?;
        if bound.data_type() == data_type {
            return Ok(bound);
        }
        self.note_parameter_type(&bound.expr, data_type);
        let cannot =
            |_| invalid(format!("{} cannot be used as {}", type_name(bound.data_type()), type_name(data_type)));
        let cast = stand_in(0, &bound).cast_to(data_type, &*NO_COLUMNS).map_err(cannot)?;
        let (_, field) = cast.to_field(&*NO_COLUMNS)?;
        let zone = zones::clock_zone(std::slice::from_ref(&bound)).unwrap_or_else(|| self.time_zone());
        let mut cast = zones::read_in_zone(cast, &zone)?;
        fill(&mut cast, vec![bound.expr]);
        Ok(Bound { expr: cast, field, parts: bound.parts + 1, ..bound })
    }

    /// The conjuncts of the condition of a clause.
    pub(super) fn as_conditions(&mut self, bound: Bound, clause: &str) -> Result<Vec<Expr>> {
        let data_type = bound.data_type();
        if !matches!(data_type, DataType::Boolean | DataType::Null | DataType::Dictionary(..)) {
            return Err(invalid(format!(
                "{clause} needs a BOOLEAN, not {}; compare it with a value",
                type_name(data_type)
            )));
        }
        let conditions = expr::conjuncts(self.cast_to(bound, &DataType::Boolean)?.expr);
        Ok(conditions.into_iter().map(without_unknown).collect())
    }
}

/// DataFusion's `LIKE` knows no other escape character.
fn escape_with_backslashes(expr: &mut Expr) {
    let Expr::Like(like) = expr else { return };
    let Some(escape) = like.escape_char.take_if(|escape| *escape != '\\') else { return };
    let pattern = std::mem::take(&mut *like.pattern);
    *like.pattern = match pattern.as_literal().and_then(|pattern| pattern.try_as_str()?) {
        Some(text) => lit(with_backslashes(text, escape)),
        None => WITH_BACKSLASHES.call([pattern, lit(escape.to_string())]),
    };
}

/// DataFusion gives lengths and positions unsigned, and many of its functions take only signed ones.
fn sign_counts(expr: &mut Expr) {
    let Expr::ScalarFunction(call) = expr else { return };
    let is_unsigned = |argument: &Expr| floats::type_of(argument) == DataType::UInt64;
    if !call.args.iter().any(is_unsigned) || takes_these_types(call) {
        return;
    }
    let mut signed = call.clone();
    for argument in signed.args.iter_mut().filter(|argument| is_unsigned(argument)) {
        *argument = Expr::Cast(Cast::new(Box::new(std::mem::take(argument)), DataType::Int64));
    }
    if takes_these_types(&signed) {
        *call = signed;
    }
}

/// Text that is compared with a UUID is read as one, and a UUID that is cast to text is spelled out.
fn convert_uuids(expr: &mut Expr) {
    if let Expr::Cast(Cast { expr: operand, field }) | Expr::TryCast(TryCast { expr: operand, field }) = expr
        && field.data_type().is_string()
        && floats::type_of(operand) == UUID
    {
        **operand = UUID_TEXT.call([std::mem::take(&mut **operand)]);
    }
    let operands = compared_operands(expr);
    if operands.iter().any(|operand| floats::type_of(operand) == UUID) {
        let texts = operands.into_iter().filter(|operand| floats::type_of(operand).is_string());
        texts.for_each(|text| *text = PARSE_UUID.call([std::mem::take(text)]));
    }
}

/// The type of a column of a set operation.
pub(super) fn common_type(left: &DataType, right: &DataType) -> Option<DataType> {
    let mixes_floats = left.is_numeric() && right.is_numeric() && left.is_floating() != right.is_floating();
    if mixes_floats {
        return Some(DataType::Float64);
    }
    type_union_coercion(left, right).or_else(|| layouts::common_layout(&[left.clone(), right.clone()]))
}

/// DataFusion's words for operands of the wrong types are its own structures, so we say it anew.
fn mismatch(shape: &Expr, cause: BindError) -> BindError {
    let types = |operands: &[&Expr]| {
        let types = operands.iter().map(|it| it.get_type(&*NO_COLUMNS).map_or("?".to_owned(), |it| type_name(&it)));
        let mut types: Vec<_> = types.collect();
        if types.len() > 8 {
            types.dedup();
            types.truncate(8);
        }
        types.join(", ")
    };
    let of_call = |name: &str, arguments: &[Expr], documentation: Option<&Documentation>| {
        let usage = documentation
            .map(|it| format!("; write {}", it.syntax_example.split_whitespace().collect::<Vec<_>>().join(" ")));
        format!("{name} does not take ({}){}", types(&arguments.iter().collect::<Vec<_>>()), usage.unwrap_or_default())
    };
    let of_operator =
        |name: &str, operands: &[&Expr]| format!("{name} does not apply to ({}); add a CAST", types(operands));
    let message = match shape {
        _ if !matches!(cause.error.kind, ErrorKind::Invalid | ErrorKind::Internal | ErrorKind::Unsupported) => None,
        // The fault is in a literal's value, of which the function has spoken itself.
        Expr::ScalarFunction(call) if takes_these_types(call) => None,
        Expr::ScalarFunction(call) => Some(of_call(call.name(), &call.args, call.func.documentation())),
        Expr::AggregateFunction(call) => Some(of_call(call.func.name(), &call.params.args, call.func.documentation())),
        Expr::WindowFunction(call) => Some(match &call.fun {
            WindowFunctionDefinition::AggregateUDF(it) => of_call(it.name(), &call.params.args, it.documentation()),
            WindowFunctionDefinition::WindowUDF(it) => of_call(it.name(), &call.params.args, it.documentation()),
        }),
        Expr::BinaryExpr(binary) => Some(of_operator(&binary.op.to_string(), &[&binary.left, &binary.right])),
        Expr::Between(between) => Some(of_operator("BETWEEN", &[&between.expr, &between.low, &between.high])),
        Expr::Like(like) | Expr::SimilarTo(like) => Some(of_operator("a pattern", &[&like.expr, &like.pattern])),
        Expr::InList(list) => Some(of_operator("IN", &[&*list.expr].into_iter().chain(&list.list).collect::<Vec<_>>())),
        Expr::Case(case) => {
            let tests: Vec<_> =
                case.expr.iter().chain(case.when_then_expr.iter().map(|arm| &arm.0)).map(|it| &**it).collect();
            let results: Vec<_> =
                case.when_then_expr.iter().map(|arm| &arm.1).chain(&case.else_expr).map(|it| &**it).collect();
            Some(format!("CASE cannot test ({}) and give ({}); add a CAST", types(&tests), types(&results)))
        }
        Expr::IsTrue(operand)
        | Expr::IsNotTrue(operand)
        | Expr::IsFalse(operand)
        | Expr::IsNotFalse(operand)
        | Expr::IsUnknown(operand)
        | Expr::IsNotUnknown(operand) => Some(of_operator("a test of truth", &[operand])),
        Expr::Not(operand) => Some(of_operator("NOT", &[operand])),
        Expr::Negative(operand) => Some(of_operator("-", &[operand])),
        _ => None,
    };
    message.map_or(cause, invalid)
}

pub(super) fn takes_these_types(call: &ScalarFunction) -> bool {
    TypeCoercionRewriter::new(&NO_COLUMNS).f_up(Expr::ScalarFunction(call.clone())).is_ok()
}
