//! Operators, on single values and on rows such as `(a, b)`.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::utils::list_ndims;
use datafusion::functions::core::expr_fn::r#struct;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, Expr, Operator, binary_expr, not};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, UnaryOperator, Value};

use super::Binder;
use super::coerce::Bound;
use super::error::{Result, invalid, unsupported};
use super::expr::without_brackets;
use super::literal::number;
use crate::algebra::expr::{all, any_column, any_part, as_column, as_scalar_subquery, chain};
use alula_core::error::ErrorKind;
use alula_core::text::type_name;

/// A longer list in `(a, b) IN (…)` is looked up by a join, and not compared item by item.
const MOST_COMPARED_ROWS: usize = 16;
const MAX_ORDERED_VALUES: usize = 250;

pub(super) fn comparison_operator(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        BinaryOperator::Spaceship => Operator::IsNotDistinctFrom,
        _ => return None,
    })
}

pub(super) fn other_operator(operator: &BinaryOperator) -> Result<Operator> {
    use BinaryOperator::*;
    Ok(match operator {
        Plus => Operator::Plus,
        Minus => Operator::Minus,
        Multiply => Operator::Multiply,
        Divide => Operator::Divide,
        Modulo => Operator::Modulo,
        And => Operator::And,
        Or => Operator::Or,
        StringConcat => Operator::StringConcat,
        BitwiseAnd => Operator::BitwiseAnd,
        BitwiseOr => Operator::BitwiseOr,
        BitwiseXor | Xor => Operator::BitwiseXor,
        PGBitwiseShiftLeft => Operator::BitwiseShiftLeft,
        PGBitwiseShiftRight => Operator::BitwiseShiftRight,
        PGRegexMatch => Operator::RegexMatch,
        PGRegexIMatch => Operator::RegexIMatch,
        PGRegexNotMatch => Operator::RegexNotMatch,
        PGRegexNotIMatch => Operator::RegexNotIMatch,
        PGLikeMatch => Operator::LikeMatch,
        PGILikeMatch => Operator::ILikeMatch,
        PGNotLikeMatch => Operator::NotLikeMatch,
        PGNotILikeMatch => Operator::NotILikeMatch,
        other => return Err(unsupported(format_args!("the operator {other}"), "SHOW FUNCTIONS lists what there is")),
    })
}

/// The values of `(a, b)` or `ROW(a, b)`.
fn row_items(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match without_brackets(expr) {
        ast::Expr::Tuple(items) => Some(items.iter().collect()),
        ast::Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("row") => {
            let ast::FunctionArguments::List(list) = &call.args else { return None };
            let has_clauses = call.over.is_some() || call.filter.is_some() || !list.clauses.is_empty();
            let items = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(item)) if !has_clauses => Some(item),
                _ => None,
            });
            items.collect::<Option<Vec<_>>>().filter(|items| !items.is_empty())
        }
        _ => None,
    }
}

fn written_row(row: &[Bound]) -> Expr {
    match row {
        [only] => only.written.clone(),
        _ => r#struct(row.iter().map(|value| value.written.clone()).collect()),
    }
}

impl Binder<'_> {
    pub(super) fn unary(&mut self, operator: UnaryOperator, operand: &ast::Expr) -> Result<Bound> {
        match (operator, operand) {
            // The least integer has no positive twin.
            (UnaryOperator::Minus, ast::Expr::Value(literal)) if let Value::Number(digits, _) = &literal.value => {
                return number(digits, true);
            }
            (UnaryOperator::Minus, ast::Expr::Interval(interval)) => return self.interval(interval, true),
            (UnaryOperator::Minus | UnaryOperator::Plus | UnaryOperator::Not, _) => {}
            (other, _) => return Err(unsupported(format_args!("the prefix operator {other}"), "use a function")),
        }
        let operand = self.expr(operand)?;
        let data_type = operand.data_type();
        match operator {
            UnaryOperator::Not => self.apply([operand], |[operand]| not(operand)),
            UnaryOperator::Minus if data_type.is_unsigned_integer() => {
                let signed = self.cast_to(operand, &DataType::Int64)?;
                self.apply([signed], |[operand]| -operand)
            }
            // DataFusion negates no duration.
            UnaryOperator::Minus if matches!(data_type, DataType::Duration(_)) => {
                let (zero, written) = (Bound::literal(ScalarValue::new_zero(data_type)?), -operand.written.clone());
                Ok(self.apply([zero, operand], |[zero, operand]| zero - operand)?.written_as(written))
            }
            UnaryOperator::Minus => self.apply([operand], |[operand]| -operand),
            _ if data_type.is_numeric() || data_type.is_temporal() || data_type.is_null() => Ok(operand),
            _ => Err(invalid(format!("+ does not apply to {}; add a CAST", type_name(data_type)))),
        }
    }

    pub(super) fn binary(&mut self, left: &ast::Expr, operator: &BinaryOperator, right: &ast::Expr) -> Result<Bound> {
        use BinaryOperator::{ArrowAt, AtArrow, StringConcat};
        if let Some(operator) = comparison_operator(operator) {
            return self.comparison(left, operator, right);
        }
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        if let Some(result) = self.json_operator(operator, [&left, &right])? {
            return Ok(result);
        }
        match (operator, list_ndims(left.data_type()), list_ndims(right.data_type())) {
            (StringConcat, left_depth, right_depth) if left_depth + right_depth > 0 => {
                let function = match left_depth.cmp(&right_depth) {
                    std::cmp::Ordering::Less => "array_prepend",
                    std::cmp::Ordering::Equal => "array_concat",
                    std::cmp::Ordering::Greater => "array_append",
                };
                self.call_named(function, vec![left, right])
            }
            (BinaryOperator::DuckIntegerDivide, ..) => self.call_macro("divide", vec![left, right]),
            (BinaryOperator::PGExp, ..) => {
                let arguments = vec![self.cast_to(left, &DataType::Float64)?, self.cast_to(right, &DataType::Float64)?];
                self.call_named("power", arguments)
            }
            (AtArrow, 1.., 1..) => self.call_named("array_has_all", vec![left, right]),
            (ArrowAt, 1.., 1..) => self.call_named("array_has_all", vec![right, left]),
            (AtArrow | ArrowAt, ..)
                if [&left, &right].iter().all(|it| it.data_type().is_null() || list_ndims(it.data_type()) > 0) =>
            {
                let operator = if *operator == AtArrow { Operator::AtArrow } else { Operator::ArrowAt };
                let written = binary_expr(left.written, operator, right.written);
                Ok(Bound::literal(ScalarValue::Boolean(None)).written_as(written))
            }
            _ => self.operate(left, other_operator(operator)?, right),
        }
    }

    pub(super) fn operate(&mut self, left: Bound, operator: Operator, right: Bound) -> Result<Bound> {
        let is_span = |it: &Bound| matches!(it.data_type(), DataType::Interval(_) | DataType::Duration(_));
        let is_factor = |it: &Bound| it.data_type().is_numeric() || it.data_type().is_null();
        let (left, right) = match operator {
            Operator::Multiply | Operator::Divide if is_span(&left) && is_factor(&right) => {
                let written = binary_expr(left.written.clone(), operator, right.written.clone());
                return Ok(self.scale_interval(left, operator, right)?.written_as(written));
            }
            Operator::Multiply if is_factor(&left) && is_span(&right) => {
                let written = binary_expr(left.written.clone(), operator, right.written.clone());
                return Ok(self.scale_interval(right, operator, left)?.written_as(written));
            }
            Operator::Plus if matches!(left.data_type(), DataType::Interval(_) | DataType::Duration(_)) => {
                let (right, left) = self.keep_whole_span(right, left)?;
                (left, right)
            }
            Operator::Plus | Operator::Minus => self.keep_whole_span(left, right)?,
            _ => (left, right),
        };
        self.apply([left, right], |[left, right]| binary_expr(left, operator, right))
    }

    /// An operand of a comparison: the values of a row, the columns of a subquery's one row, or a single value.
    pub(super) fn row(&mut self, expr: &ast::Expr) -> Result<Vec<Bound>> {
        match row_items(expr) {
            Some(items) => self.exprs(items),
            None => Ok(vec![self.expr(expr)?]),
        }
    }

    pub(super) fn comparison(&mut self, left: &ast::Expr, operator: Operator, right: &ast::Expr) -> Result<Bound> {
        let mut operand = |own, other| match without_brackets(own) {
            ast::Expr::Subquery(query) if row_items(other).is_some() => self.row_subquery(query),
            _ => self.row(own),
        };
        let (left, right) = (operand(left, right)?, operand(right, left)?);
        self.compare_rows(left, operator, right)
    }

    /// Rows are equal if all their values are, and otherwise ordered by the first values that differ. A NULL leaves
    /// the result unknown only where the other values do not settle it.
    pub(super) fn compare_rows(
        &mut self,
        mut left: Vec<Bound>,
        operator: Operator,
        mut right: Vec<Bound>,
    ) -> Result<Bound> {
        let is_struct =
            |row: &[Bound]| matches!(row, [only] if matches!(only.data_type(), DataType::Struct(_) | DataType::Null));
        if left.len() > 1 && is_struct(&right) {
            left = vec![self.call_named("struct", left)?];
        } else if right.len() > 1 && is_struct(&left) {
            right = vec![self.call_named("struct", right)?];
        }
        if left.len() != right.len() {
            let (left, right) = (left.len(), right.len());
            return Err(invalid(format!("a comparison needs as many values on each side, but has {left} and {right}")));
        }
        if left.len() == 1 {
            return self.operate(left.remove(0), operator, right.remove(0));
        }
        let written = binary_expr(written_row(&left), operator, written_row(&right));
        let mut pairs: Vec<_> = left.into_iter().zip(right).collect();
        let link = match operator {
            Operator::Eq | Operator::IsNotDistinctFrom => Operator::And,
            Operator::NotEq | Operator::IsDistinctFrom => Operator::Or,
            _ => {
                let strictly =
                    if matches!(operator, Operator::Lt | Operator::LtEq) { Operator::Lt } else { Operator::Gt };
                // The comparison is as deep as the rows are wide.
                if pairs.len() > MAX_ORDERED_VALUES {
                    let cause =
                        format!("rows that are ordered have too many values; the limit is {MAX_ORDERED_VALUES}");
                    return Err(ErrorKind::Exhausted.because(cause).into());
                }
                let (left, right) = pairs.swap_remove(pairs.len() - 1);
                let mut rest = self.operate(left, operator, right)?;
                while let Some((left, right)) = pairs.pop() {
                    rest = self.apply([left, right, rest], |[left, right, rest]| {
                        binary_expr(left.clone(), strictly, right.clone()).or(left.eq(right).and(rest))
                    })?;
                }
                return Ok(rest.written_as(written));
            }
        };
        let tests =
            pairs.into_iter().map(|(left, right)| self.operate(left, operator, right)).collect::<Result<_>>()?;
        Ok(self.combine(tests, |tests| chain(link, tests))?.written_as(written))
    }

    pub(super) fn in_list(&mut self, value: &ast::Expr, list: &[ast::Expr], negated: bool) -> Result<Bound> {
        // Each value may be compared several times.
        let mut row: Vec<_> = self.row(value)?.into_iter().map(|value| self.evaluate_once(value)).collect();
        if let [value] = &mut row[..] {
            let items = self.exprs(list)?;
            let variable = value.share(1 + items.iter().filter(|item| varies(&item.expr)).count());
            let operands = row.into_iter().chain(items).collect();
            let test = self.combine(operands, |mut operands| operands.remove(0).in_list(operands, negated))?;
            return Ok(compare_varying_items(test).with_variables(variable));
        }
        let items = list.iter().map(|item| self.row(item)).collect::<Result<Vec<_>>>()?;
        let written = written_row(&row).in_list(items.iter().map(|item| written_row(item)).collect(), negated);
        if is_worth_a_join(&row, &items) {
            return Ok(self.in_rows(row, items, negated)?.written_as(written));
        }
        let variables: Vec<_> = row.iter_mut().filter_map(|value| value.share(items.len())).collect();
        let tests = items.into_iter().map(|item| self.compare_rows(row.clone(), Operator::Eq, item));
        let tests = tests.collect::<Result<_>>()?;
        let test = self.combine(tests, |tests| {
            let is_in = chain(Operator::Or, tests);
            if negated { not(is_in) } else { is_in }
        })?;
        Ok(test.written_as(written).with_variables(variables))
    }

    /// `(a, b) IS NULL` if both are, and `(a, b) IS NOT NULL` if neither is.
    pub(super) fn null_test(&mut self, operand: &ast::Expr, test: fn(Expr) -> Expr) -> Result<Bound> {
        let row = self.row(operand)?;
        let written = test(written_row(&row));
        Ok(self.combine(row, |row| all(row.into_iter().map(test).collect()))?.written_as(written))
    }

    pub(super) fn between(&mut self, [value, low, high]: [&ast::Expr; 3], negated: bool) -> Result<Bound> {
        let between = |operands: [Expr; 3]| {
            let [value, low, high] = operands.map(Box::new);
            Expr::Between(Between::new(value, negated, low, high))
        };
        let mut value: Vec<_> = self.row(value)?.into_iter().map(|value| self.evaluate_once(value)).collect();
        let (low, high) = (self.row(low)?, self.row(high)?);
        if [&value, &low, &high].iter().all(|row| row.len() == 1) {
            return self.apply([value, low, high].map(|mut row| row.remove(0)), between);
        }
        let written = between([&value, &low, &high].map(|row| written_row(row)));
        let variables: Vec<_> = value.iter_mut().filter_map(|value| value.share(2)).collect();
        let from_low = self.compare_rows(value.clone(), Operator::GtEq, low)?;
        let to_high = self.compare_rows(value, Operator::LtEq, high)?;
        let test =
            self.apply(
                [from_low, to_high],
                |[from_low, to_high]| {
                    if negated { not(from_low.and(to_high)) } else { from_low.and(to_high) }
                },
            )?;
        Ok(test.written_as(written).with_variables(variables))
    }
}

/// DataFusion takes a list for constant if it gives single values for no rows. A `CASE` or a function may do so, and a
/// rule may put one in a column's place. So only constants stay: `x IN (1, 2, y)` becomes `x = y OR x IN (1, 2)`.
fn compare_varying_items(mut test: Bound) -> Bound {
    let Expr::InList(InList { expr: value, list, negated }) = test.expr else { return test };
    let (varying, constants): (Vec<_>, Vec<_>) = list.into_iter().partition(varies);
    let (operator, link) = if negated { (Operator::NotEq, Operator::And) } else { (Operator::Eq, Operator::Or) };
    let mut tests: Vec<_> = varying.into_iter().map(|item| binary_expr(Expr::clone(&value), operator, item)).collect();
    if !constants.is_empty() {
        tests.push(value.in_list(constants, negated));
    }
    test.expr = chain(link, tests);
    test
}

fn varies(item: &Expr) -> bool {
    item.is_volatile() || any_part(item, |it| as_column(it).is_some() || as_scalar_subquery(it).is_some())
}

/// Whether the `items` are many constant rows that can be made one table without changing what they equal.
fn is_worth_a_join(row: &[Bound], items: &[Vec<Bound>]) -> bool {
    let varies = |value: &Bound| any_column(&value.expr, |_| true);
    let is_constant = |value: &Bound| !varies(value) && !value.expr.is_volatile();
    let is_exact = |data_type: &DataType| data_type.is_integer() || data_type.is_decimal();
    let has_one_type = |position: usize| {
        let types = || items.iter().map(|item| item[position].data_type()).filter(|it| !it.is_null());
        let first = types().next();
        types().all(is_exact) || types().all(|it| Some(it) == first)
    };
    items.len() > MOST_COMPARED_ROWS
        && row.iter().any(varies)
        && items.iter().all(|item| item.len() == row.len() && item.iter().all(is_constant))
        && (0..row.len()).all(has_one_type)
}
