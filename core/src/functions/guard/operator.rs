//! Costly operators, restated as functions so that they can be wrapped like any other.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, Like, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use regex::RegexBuilder;

use super::like;
use crate::error::Error;
use crate::runtime::new_batch;

const NAMED: [(&str, Operator); 9] = [
    ("regexp_matches", Operator::RegexMatch),
    ("regexp_matches_ignoring_case", Operator::RegexIMatch),
    ("regexp_fails", Operator::RegexNotMatch),
    ("regexp_fails_ignoring_case", Operator::RegexNotIMatch),
    ("like", Operator::LikeMatch),
    ("not_like", Operator::NotLikeMatch),
    ("ilike", Operator::ILikeMatch),
    ("not_ilike", Operator::NotILikeMatch),
    ("concatenate", Operator::StringConcat),
];

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct OperatorCall {
    operator: Operator,
    name: &'static str,
    signature: Signature,
}

impl OperatorCall {
    /// The call and its operands, if `expr` is a costly operator.
    pub fn of(expr: &Expr) -> Option<(Self, [&Expr; 2])> {
        use Operator::*;
        let (operator, operands) = match expr {
            Expr::BinaryExpr(binary) => (binary.op, [&*binary.left, &*binary.right]),
            Expr::Like(like) if !is_simple(like) && like.escape_char.is_none_or(|c| c == '\\') => {
                let operators = [[LikeMatch, NotLikeMatch], [ILikeMatch, NotILikeMatch]];
                (
                    operators[usize::from(like.case_insensitive)][usize::from(like.negated)],
                    [&*like.expr, &*like.pattern],
                )
            }
            _ => return None,
        };
        let is_bare_like =
            matches!(operator, LikeMatch | NotLikeMatch | ILikeMatch | NotILikeMatch) && !matches!(expr, Expr::Like(_));
        let (name, _) = NAMED.iter().find(|(_, named)| *named == operator && !is_bare_like)?;
        Some((Self::named(name)?, operands))
    }

    pub fn named(name: &str) -> Option<Self> {
        let (name, operator) = *NAMED.iter().find(|(known, _)| *known == name)?;
        Some(Self { operator, name, signature: Signature::any(2, Volatility::Immutable) })
    }

    /// DataFusion calls it an internal error if a constant regular expression does not compile.
    fn mistake_in_pattern(&self, pattern: &ColumnarValue) -> Option<Error> {
        let ignores_case = match self.operator {
            Operator::RegexMatch | Operator::RegexNotMatch => false,
            Operator::RegexIMatch | Operator::RegexNotIMatch => true,
            _ => return None,
        };
        let ColumnarValue::Scalar(pattern) = pattern else { return None };
        let mistake = RegexBuilder::new(pattern.try_as_str()??).case_insensitive(ignores_case).build().err()?;
        Some(Error::invalid(format!("the regular expression is not valid: {mistake}")))
    }
}

/// With a constant pattern of one piece, LIKE is a plain search, and statistics can prune by it.
fn is_simple(test: &Like) -> bool {
    let pattern = if let Expr::Cast(cast) = &*test.pattern { &cast.expr } else { &test.pattern };
    let Expr::Literal(value, _) = &**pattern else { return false };
    match value.try_as_str().flatten().and_then(like::pieces).filter(|_| !test.case_insensitive) {
        Some(pieces) => pieces.iter().filter(|piece| !piece.is_empty()).count() <= 1,
        None => matches!(*test.pattern, Expr::Literal(..)),
    }
}

impl ScalarUDFImpl for OperatorCall {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The operands have been coerced to one type.
    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        Ok(if self.operator == Operator::StringConcat { operands[0].clone() } else { DataType::Boolean })
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = args.arg_fields.iter().map(|field| field.data_type().clone()).collect();
        let is_nullable = args.arg_fields.iter().any(|field| field.is_nullable());
        Ok(Arc::new(Field::new(self.name, self.return_type(&types)?, is_nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        use Operator::{ILikeMatch, LikeMatch, NotILikeMatch, NotLikeMatch};
        let ignores_case = matches!(self.operator, ILikeMatch | NotILikeMatch);
        let is_negated = matches!(self.operator, NotLikeMatch | NotILikeMatch);
        if let (
            LikeMatch | NotLikeMatch | ILikeMatch | NotILikeMatch,
            [ColumnarValue::Array(texts), ColumnarValue::Scalar(pattern)],
        ) = (self.operator, &call.args[..])
            && let Some((texts, pattern)) = texts.as_string_view_opt().zip(pattern.try_as_str().flatten())
            && let Some(verdicts) = like::matches(texts, pattern, ignores_case, is_negated)
        {
            return Ok(ColumnarValue::Array(Arc::new(verdicts)));
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        let mut operand = |value: &ColumnarValue| -> PhysicalExprRef {
            match value {
                ColumnarValue::Scalar(value) => Arc::new(Literal::new(value.clone())),
                ColumnarValue::Array(array) => {
                    fields.push(Field::new("operand", array.data_type().clone(), true));
                    columns.push(Arc::clone(array));
                    Arc::new(Column::new("operand", columns.len() - 1))
                }
            }
        };
        let expr: PhysicalExprRef =
            Arc::new(BinaryExpr::new(operand(&call.args[0]), self.operator, operand(&call.args[1])));
        let outcome = expr.evaluate(&new_batch(&Arc::new(Schema::new(fields)), columns, call.number_rows)?);
        outcome.map_err(|error| self.mistake_in_pattern(&call.args[1]).map_or(error, Into::into))
    }
}
