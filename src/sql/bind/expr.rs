//! Every kind of expression, and those that need no file of their own.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::{Case, Expr, Like, Operator, cast, try_cast};
use datafusion::sql::sqlparser::ast::{
    self, CaseWhen, CastKind, CeilFloorKind, DateTimeField, TrimWhereField, TypedString, Value, ValueWithSpan,
};

use super::Binder;
use super::coerce::Bound;
use super::error::{LEAVE_OUT, Locate, Result, invalid, quote, refuse_any, unsupported};
use super::json::is_json;
use super::quantifier::Quantifier;
use crate::catalog::arrow_type;
use alula_core::functions::primitives::is_variant;
use alula_core::text::type_name;

/// The whole years that a timestamp in nanoseconds can hold.
const NANOSECOND_YEARS: std::ops::Range<u32> = 1678..2262;

pub(super) fn without_brackets(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

impl Binder<'_> {
    pub(super) fn expr(&mut self, expr: &ast::Expr) -> Result<Bound> {
        alula_core::runtime::checkpoint::check()?;
        // A variable may have the name of a column.
        let has_variables = !self.variables.is_empty();
        let frame = self.frame();
        let may_be_known = !has_variables && !frame.is_in_aggregate && frame.clause != super::scope::Clause::Where;
        if may_be_known && let Some((_, known)) = frame.known.iter().find(|(known, _)| known == expr) {
            return Ok(known.clone());
        }
        let subqueries = self.deferrals.len();
        let bound = self.expr_by_kind(expr).locate(expr)?;
        let is_subquery = {
            use ast::Expr::*;
            matches!(expr, Subquery(_)) || self.deferrals.len() > subqueries && !matches!(expr, Nested(_))
        };
        if is_subquery && may_be_known && self.frame().remembers_subqueries {
            self.frame().known.push((expr.clone(), bound.clone()));
        }
        Ok(bound)
    }

    pub(super) fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Result<Vec<Bound>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// For an expression that is evaluated only if the ones before it have not settled the result.
    pub(super) fn conditional_expr(&mut self, expr: &ast::Expr) -> Result<Bound> {
        let was_conditional = std::mem::replace(&mut self.frame().is_conditional, true);
        let bound = self.expr(expr);
        self.frame().is_conditional = was_conditional;
        bound
    }

    fn expr_by_kind(&mut self, expr: &ast::Expr) -> Result<Bound> {
        use ast::Expr::*;
        match expr {
            Identifier(name) => self.name(std::slice::from_ref(name)),
            CompoundIdentifier(parts) => self.name(parts),
            CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Nested(inner) => self.expr(inner),
            Value(value) => self.literal(&value.value),
            TypedString(typed) => self.typed_string(typed),
            Interval(interval) => self.interval(interval, false),
            UnaryOp { op, expr } => self.unary(*op, expr),
            BinaryOp { left, op, right } => self.binary(left, op, right),
            IsDistinctFrom(left, right) => self.comparison(left, Operator::IsDistinctFrom, right),
            IsNotDistinctFrom(left, right) => self.comparison(left, Operator::IsNotDistinctFrom, right),
            IsNull(operand) => self.null_test(operand, Expr::is_null),
            IsNotNull(operand) => self.null_test(operand, Expr::is_not_null),
            IsTrue(operand) => self.test(operand, Expr::IsTrue),
            IsNotTrue(operand) => self.test(operand, Expr::IsNotTrue),
            IsFalse(operand) => self.test(operand, Expr::IsFalse),
            IsNotFalse(operand) => self.test(operand, Expr::IsNotFalse),
            IsUnknown(operand) => self.test(operand, Expr::IsUnknown),
            IsNotUnknown(operand) => self.test(operand, Expr::IsNotUnknown),
            Between { expr, negated, low, high } => self.between([expr, low, high], *negated),
            InList { expr, list, negated } => self.in_list(expr, list, *negated),
            Like { negated, any: false, expr, pattern, escape_char } => {
                self.pattern([expr, pattern], *negated, escape_char, Expr::Like)
            }
            ILike { negated, any: false, expr, pattern, escape_char } => {
                self.pattern([expr, pattern], *negated, escape_char, ignoring_case)
            }
            SimilarTo { negated, expr, pattern, escape_char } => {
                self.pattern([expr, pattern], *negated, escape_char, Expr::SimilarTo)
            }
            Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Cast { kind, expr, data_type, array, format } => {
                refuse_any([
                    (*array, "CAST(… AS type ARRAY)", "write type[]"),
                    (format.is_some(), "FORMAT in CAST", "use to_char, to_date or to_timestamp"),
                ])?;
                self.cast(expr, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))
            }
            AtTimeZone { timestamp, time_zone } => self.at_time_zone(timestamp, time_zone),
            Subquery(query) => self.scalar_subquery(query),
            Exists { subquery, negated } => self.exists(subquery, *negated),
            InSubquery { expr, subquery, negated } => self.in_subquery(expr, subquery, *negated),
            AnyOp { left, compare_op, right, is_some: _ } => self.quantified(left, compare_op, Quantifier::Any, right),
            AllOp { left, compare_op, right } => self.quantified(left, compare_op, Quantifier::All, right),
            Function(call) => self.call(call),
            Extract { field, syntax: _, expr } => {
                let arguments = vec![Bound::literal(field.to_string()), self.expr(expr)?];
                self.call_named("date_part", arguments)
            }
            Ceil { expr, field } => self.rounding("ceil", expr, field),
            Floor { expr, field } => self.rounding("floor", expr, field),
            Position { expr, r#in } => self.call_on("strpos", [&**r#in, expr]),
            Substring { expr, substring_from, substring_for, special: _, shorthand: _ } => {
                self.substring(expr, substring_from.as_deref(), substring_for.as_deref())
            }
            Trim { trim_where, trim_what, expr, trim_characters } => {
                let function = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "btrim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call_on(function, [&**expr].into_iter().chain(characters))
            }
            Overlay { expr, overlay_what, overlay_from, overlay_for } => {
                self.call_on("overlay", [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()))
            }
            Array(ast::Array { elem, named: _ }) => self.call_on("make_array", elem),
            Tuple(values) => self.call_on("struct", values),
            Struct { values, fields } => {
                refuse_any([(!fields.is_empty(), "STRUCT<…>(…)", "cast the struct to that type")])?;
                self.struct_literal(values)
            }
            Dictionary(fields) => self.dictionary(fields),
            Map(ast::Map { entries }) => {
                let entries = self.exprs(entries.iter().flat_map(|ast::MapEntry { key, value }| [&**key, value]))?;
                self.map_literal(entries)
            }
            other => Err(refusal(other)),
        }
    }

    fn test(&mut self, operand: &ast::Expr, test: fn(Box<Expr>) -> Expr) -> Result<Bound> {
        let operand = self.expr(operand)?;
        self.apply([operand], |[operand]| test(Box::new(operand)))
    }

    fn pattern(
        &mut self,
        [text, pattern]: [&ast::Expr; 2],
        negated: bool,
        escape: &Option<ValueWithSpan>,
        test: fn(Like) -> Expr,
    ) -> Result<Bound> {
        let escape = match escape.as_ref().map(|escape| &escape.value) {
            Some(Value::SingleQuotedString(text)) if text.len() == 1 => text.chars().next(),
            Some(other) => return Err(invalid(format!("ESCAPE takes one quoted ASCII character, not {other}"))),
            None => None,
        };
        let operands = [self.expr(text)?, self.expr(pattern)?];
        self.apply(operands, |[text, pattern]| {
            test(Like::new(negated, Box::new(text), Box::new(pattern), escape, false))
        })
    }

    fn case(&mut self, subject: Option<&ast::Expr>, arms: &[CaseWhen], otherwise: Option<&ast::Expr>) -> Result<Bound> {
        let mut operands = self.exprs(subject)?;
        let parts = arms.iter().flat_map(|CaseWhen { condition, result }| [condition, result]).chain(otherwise);
        for (index, part) in parts.enumerate() {
            operands.push(if index == 0 { self.expr(part)? } else { self.conditional_expr(part)? });
        }
        self.combine(operands, |operands| {
            let mut operands = operands.into_iter().map(Box::new);
            let subject = subject.and_then(|_| operands.next());
            let arms = arms.iter().filter_map(|_| operands.next().zip(operands.next())).collect();
            Expr::Case(Case::new(subject, arms, operands.next()))
        })
    }

    fn typed_string(&mut self, TypedString { data_type, value, uses_odbc_syntax: _ }: &TypedString) -> Result<Bound> {
        let text = value.clone().into_string();
        let text = text.ok_or_else(|| invalid(format!("{data_type} needs a quoted string, not {value}")))?;
        self.cast_bound(Bound::literal(text), data_type, false)
    }

    fn cast(&mut self, operand: &ast::Expr, sql_type: &ast::DataType, gives_null: bool) -> Result<Bound> {
        let operand = self.expr(operand)?;
        self.cast_bound(operand, sql_type, gives_null)
    }

    fn cast_bound(&mut self, operand: Bound, sql_type: &ast::DataType, gives_null: bool) -> Result<Bound> {
        if matches!(sql_type, ast::DataType::JSON | ast::DataType::JSONB) {
            return self.cast_to_json(operand, gives_null);
        }
        let mut target = arrow_type(sql_type, &self.time_zone())?;
        if let (ast::DataType::Timestamp(None, _), DataType::Timestamp(unit, _)) = (sql_type, &mut target)
            && operand.written.as_literal().and_then(|value| value.try_as_str()?).is_some_and(needs_microseconds)
        {
            *unit = TimeUnit::Microsecond;
        }
        let is_document = is_variant(operand.data_type()) && !matches!(target, DataType::Struct(_));
        let operand =
            if is_document || is_json(&operand.field) && operand.data_type().is_string() && !target.is_string() {
                let written = operand.written.clone();
                self.unpacked(operand, &target)?.written_as(written)
            } else {
                operand
            };
        let source = operand.data_type();
        // DataFusion has rules of its own for casts among structs.
        let is_possible = source.is_nested() && target.is_nested()
            || *source == alula_core::kernels::uuids::UUID && target.is_string()
            || arrow::compute::can_cast_types(source, &target);
        if !gives_null && !is_possible {
            return Err(invalid(format!("{} cannot be cast to {}", type_name(source), type_name(&target))));
        }
        let counts_seconds = source.is_integer();
        let cast = if gives_null { try_cast } else { cast };
        self.apply([operand], |[operand]| match &target {
            DataType::Timestamp(TimeUnit::Nanosecond, zone) if counts_seconds => {
                cast(cast(operand, DataType::Timestamp(TimeUnit::Second, zone.clone())), target)
            }
            _ => cast(operand, target),
        })
    }

    fn rounding(&mut self, function: &str, operand: &ast::Expr, kind: &CeilFloorKind) -> Result<Bound> {
        match kind {
            CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) => self.call_on(function, [operand]),
            CeilFloorKind::DateTimeField(_) => {
                Err(unsupported(format_args!("{function}(… TO unit)"), "use date_trunc"))
            }
            CeilFloorKind::Scale(_) => Err(unsupported(format_args!("{function} with a scale"), "use round or trunc")),
        }
    }

    fn substring(&mut self, text: &ast::Expr, from: Option<&ast::Expr>, length: Option<&ast::Expr>) -> Result<Bound> {
        let mut arguments = self.exprs([text].into_iter().chain(from).chain(length))?;
        if from.is_none() && length.is_some() {
            arguments.insert(1, Bound::literal(1_i64));
        }
        self.call_named("substr", arguments)
    }
}

fn ignoring_case(like: Like) -> Expr {
    Expr::Like(Like { case_insensitive: true, ..like })
}

/// `TIMESTAMP '9999-12-31'` is a common way to say never. Whoever writes nanoseconds gets them, or an error.
pub(super) fn needs_microseconds(text: &str) -> bool {
    let year = text.split_once('-').and_then(|(year, _)| year.parse().ok());
    let digits = text.split_once('.').map_or(0, |(_, part)| part.bytes().take_while(u8::is_ascii_digit).count());
    year.is_some_and(|year| !NANOSECOND_YEARS.contains(&year)) && digits <= 6
}

fn refusal(expr: &ast::Expr) -> super::BindError {
    use ast::Expr::*;
    let (what, instead) = match expr {
        Like { .. } | ILike { .. } => ("LIKE ANY without brackets", "write LIKE ANY (…)"),
        RLike { .. } => ("REGEXP or RLIKE", "use ~ or regexp_like"),
        JsonAccess { .. } => ("a JSON path", "write j -> 'a', or s.f for a struct's field"),
        IsNormalized { .. } => ("IS NORMALIZED", LEAVE_OUT),
        InUnnest { .. } => ("IN UNNEST", "write = ANY (list)"),
        Convert { .. } => ("CONVERT", "use CAST"),
        Collate { .. } => ("COLLATE", "text is compared by its bytes"),
        Prefixed { .. } => ("a string with a character set", "all text is UTF-8"),
        MatchAgainst { .. } => ("MATCH … AGAINST", "use LIKE or ~"),
        OuterJoin(_) => ("(+)", "write LEFT JOIN"),
        Prior(_) => ("PRIOR", "write WITH RECURSIVE"),
        Lambda(_) => ("a lambda", "unnest the list"),
        MemberOf(_) => ("MEMBER OF", "write = ANY (list)"),
        GroupingSets(_) | Cube(_) | Rollup(_) => return invalid(format!("{} can only be in GROUP BY", quote(expr))),
        _ => return invalid(format!("{} is not a value", quote(expr))),
    };
    unsupported(what, instead)
}
