//! What a join means, whatever its algorithm: which pairs match, and which rows come out.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, take};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::logical_expr::{ColumnarValue, Operator};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr_common::datum::apply_cmp;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};

use super::bounds::RangeBounds;
use super::keys::Keys;
use super::store::RowStore;
use crate::batch::{Footprint, evaluate_condition};
use crate::error::{Error, Result};
use crate::exec::new_batch;
use crate::kernels::short_circuit::Purpose;

#[derive(Clone, Debug)]
pub struct Condition {
    pub join_type: JoinType,
    /// Each key of the left side, with the key of the right side that it must equal.
    pub on: Vec<(PhysicalExprRef, PhysicalExprRef)>,
    pub filter: Option<JoinFilter>,
    pub null_equality: NullEquality,
    /// `IN` and `NOT IN`: a NULL key may equal any key. An anti join takes that for a match.
    pub null_aware: bool,
    /// A scalar subquery: an outer join that fails if a row of the side that it keeps has two partners.
    pub is_single: bool,
    /// A mark join's column. If it is nullable, it is NULL for a row that has no partner for certain, but may have one
    /// by a NULL key or by a filter that is NULL.
    pub mark: Option<FieldRef>,
}

impl Condition {
    pub fn new(join_type: JoinType, on: Vec<(PhysicalExprRef, PhysicalExprRef)>, filter: Option<JoinFilter>) -> Self {
        let null_equality = NullEquality::NullEqualsNothing;
        Self { join_type, on, filter, null_equality, null_aware: false, is_single: false, mark: None }
    }

    pub fn is_three_valued(&self) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.is_nullable())
    }
}

pub fn several_rows() -> Error {
    Error::invalid("a subquery that stands for a value gave more than one row; use an aggregate, IN or LIMIT 1")
}

/// A three-valued mark join goes through each batch twice. All other joins have only the first pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pass {
    /// Finds the pairs that match.
    Matching = 0,
    /// Finds those that are not known not to.
    Possible = 1,
}

/// For each row of a batch, whether it has found a partner in each [`Pass`].
#[derive(Clone)]
pub struct Matches {
    pub certain: BooleanBuffer,
    /// Only in a three-valued mark join.
    pub possible: Option<BooleanBuffer>,
}

impl Matches {
    pub fn union(&self, other: &Self) -> Self {
        let possible = self.possible.as_ref().zip(other.possible.as_ref()).map(|(own, other)| own | other);
        Self { certain: &self.certain | &other.certain, possible }
    }

    fn as_mark(&self) -> ArrayRef {
        let is_known = self.possible.as_ref().map(|possible| (&self.certain | &!possible).into());
        Arc::new(BooleanArray::new(self.certain.clone(), is_known))
    }
}

/// Which of a side's rows come out alone, without a partner's columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lone {
    Never,
    IfMatched,
    IfUnmatched,
    /// Every row, with a column that says whether it matched.
    Marked,
}

impl Lone {
    pub fn includes_unmatched(self) -> bool {
        matches!(self, Self::IfUnmatched | Self::Marked)
    }
}

#[derive(Debug)]
pub struct Side {
    pub side: JoinSide,
    pub keys: Keys,
    pub lone: Lone,
}

#[derive(Debug)]
pub struct JoinSpec {
    pub condition: Condition,
    pub left: Side,
    pub right: Side,
    pub emits_pairs: bool,
    /// Where each column of `schema` comes from.
    pub output: Vec<ColumnIndex>,
    pub schema: SchemaRef,
    /// By which a range join may find its candidates.
    pub bounds: Option<Arc<RangeBounds>>,
    filter_footprint: Footprint,
}

/// Rows that can be fetched by number.
#[derive(Clone, Copy)]
pub enum JoinRows<'a> {
    Stored(&'a RowStore),
    Batch(&'a RecordBatch),
}

/// Pairs of rows by their numbers, with what those number.
pub struct Pairs<'a> {
    pub left: (JoinRows<'a>, UInt32Array),
    pub right: (JoinRows<'a>, UInt32Array),
}

impl Pairs<'_> {
    pub fn len(&self) -> usize {
        self.left.1.len()
    }

    fn gather(&self, side: JoinSide, column: usize) -> Result<ArrayRef> {
        let (rows, numbers) = if side == JoinSide::Left { &self.left } else { &self.right };
        match rows {
            JoinRows::Stored(store) => store.contents.gather(column, numbers),
            // Joins on a foreign key often keep every row, once.
            JoinRows::Batch(batch) if is_identity(numbers.values(), batch.num_rows()) => {
                Ok(Arc::clone(batch.column(column)))
            }
            JoinRows::Batch(batch) => Ok(take(batch.column(column), numbers, None)?),
        }
    }

    fn retain(&mut self, verdicts: ColumnarValue, unknown: bool) -> Result<()> {
        let verdicts = verdicts.into_array(self.len())?;
        let keep = match (verdicts.as_boolean_opt(), verdicts.nulls()) {
            // The literal NULL has a type of its own.
            (None, _) => BooleanBuffer::collect_bool(self.len(), |_| unknown),
            (Some(verdicts), None) => verdicts.values().clone(),
            (Some(verdicts), Some(known)) if unknown => verdicts.values() | &!known.inner(),
            (Some(verdicts), Some(known)) => verdicts.values() & known.inner(),
        };
        let keep = FilterBuilder::new(&keep.into()).build();
        for numbers in [&mut self.left.1, &mut self.right.1] {
            *numbers = keep.filter(numbers)?.as_primitive().clone();
        }
        Ok(())
    }
}

fn is_identity(numbers: &[u32], rows: usize) -> bool {
    numbers.len() == rows && numbers.iter().zip(0..).fold(true, |all, (number, index)| all & (*number == index))
}

impl JoinSpec {
    pub fn new(condition: Condition, left: &Schema, right: &Schema, projection: Option<&[usize]>) -> Result<Self> {
        use JoinType::*;
        let (left_lone, right_lone) = match condition.join_type {
            Inner => (Lone::Never, Lone::Never),
            Left | LeftAnti => (Lone::IfUnmatched, Lone::Never),
            Right | RightAnti => (Lone::Never, Lone::IfUnmatched),
            Full => (Lone::IfUnmatched, Lone::IfUnmatched),
            LeftSemi => (Lone::IfMatched, Lone::Never),
            RightSemi => (Lone::Never, Lone::IfMatched),
            LeftMark => (Lone::Marked, Lone::Never),
            RightMark => (Lone::Never, Lone::Marked),
        };
        let (mut schema, mut output) = build_join_schema(left, right, &condition.join_type);
        if let Some(mark) = &condition.mark {
            let fields = schema.fields().iter().zip(&output);
            let fields =
                fields.map(|(field, source)| Arc::clone(if source.side == JoinSide::None { mark } else { field }));
            schema = Schema::new(fields.collect::<Vec<_>>());
        }
        if let Some(projection) = projection {
            schema = schema.project(projection)?;
            output = projection.iter().map(|column| output[*column].clone()).collect();
        }
        let Condition { on, null_equality, .. } = &condition;
        let left_keys = Keys::new(left, on.iter().map(|(key, _)| key), *null_equality)?;
        let right_keys = Keys::new(right, on.iter().map(|(_, key)| key), *null_equality)?;
        // A pair for which a comparison is NULL counts in these.
        let counts_unknown = condition.null_aware || condition.is_three_valued();
        // These skip the build rows that have matched, which is quick only while all probe rows find the same run.
        let settles_build_rows = matches!(condition.join_type, LeftSemi | LeftAnti | LeftMark);
        let bounds = condition.filter.as_ref().and_then(RangeBounds::of);
        let bounds = bounds.filter(|bounds| !counts_unknown && (bounds.has_both() || !settles_build_rows));
        Ok(Self {
            bounds: bounds.map(Arc::new),
            left: Side { side: JoinSide::Left, keys: left_keys, lone: left_lone },
            right: Side { side: JoinSide::Right, keys: right_keys, lone: right_lone },
            emits_pairs: matches!(condition.join_type, Inner | Left | Right | Full),
            output,
            schema: Arc::new(schema),
            filter_footprint: condition.filter.as_ref().map(|it| Footprint::of(it.expression())).unwrap_or_default(),
            condition,
        })
    }

    /// Whether a row of the right side can affect the result although no key of the left equals its own.
    pub fn needs_unmatched_right(&self) -> bool {
        self.right.lone.includes_unmatched() || self.condition.null_aware
    }

    /// Keeps the candidates that do match. Unless `compare_keys`, their keys are known to be equal.
    pub fn verify(&self, pairs: &mut Pairs<'_>, compare_keys: bool, pass: Pass) -> Result<()> {
        let Condition { filter, null_equality, null_aware, .. } = &self.condition;
        let null_key_matches = *null_aware && (pass == Pass::Possible || !self.condition.is_three_valued());
        let equals =
            if *null_equality == NullEquality::NullEqualsNull { Operator::IsNotDistinctFrom } else { Operator::Eq };
        for (left, right) in self.left.keys.columns.iter().zip(&self.right.keys.columns) {
            if compare_keys && pairs.len() > 0 {
                let (left, right) = (pairs.gather(JoinSide::Left, *left)?, pairs.gather(JoinSide::Right, *right)?);
                pairs.retain(apply_cmp(equals, &left.into(), &right.into())?, null_key_matches)?;
            }
        }
        if let Some(filter) = filter.as_ref().filter(|_| pairs.len() > 0) {
            let columns = filter.column_indices().iter().map(|column| pairs.gather(column.side, column.index));
            let batch = new_batch(filter.schema(), columns.collect::<Result<_>>()?, pairs.len())?;
            let purpose = if pass == Pass::Possible { Purpose::Value } else { Purpose::Filter };
            pairs.retain(
                evaluate_condition(filter.expression(), &self.filter_footprint, &batch, purpose)?.into(),
                pass == Pass::Possible,
            )?;
        }
        Ok(())
    }

    pub fn pair_output(&self, pairs: &Pairs<'_>) -> Result<Option<RecordBatch>> {
        if !self.emits_pairs || pairs.len() == 0 {
            return Ok(None);
        }
        let columns = self.output.iter().map(|column| pairs.gather(column.side, column.index));
        new_batch(&self.schema, columns.collect::<Result<_>>()?, pairs.len()).map(Some)
    }

    /// The rows of `batch` that come out alone, once it is final which have a partner.
    pub fn lone_output(&self, side: &Side, batch: &RecordBatch, matches: &Matches) -> Result<Option<RecordBatch>> {
        let matched = &matches.certain;
        let keep = match side.lone {
            Lone::Never => return Ok(None),
            Lone::IfMatched => matched.clone(),
            Lone::IfUnmatched => !matched,
            Lone::Marked => BooleanBuffer::new_set(matched.len()),
        };
        let keep = FilterBuilder::new(&keep.into()).optimize().build();
        let fetch = |source: &ColumnIndex| match source.side {
            JoinSide::None => Ok(matches.as_mark()),
            _ => Ok(keep.filter(batch.column(source.index))?),
        };
        self.one_sided_output(side, keep.count(), fetch)
    }

    /// Output in which the other side's columns are NULL.
    pub fn one_sided_output(
        &self,
        side: &Side,
        rows: usize,
        fetch: impl Fn(&ColumnIndex) -> Result<ArrayRef>,
    ) -> Result<Option<RecordBatch>> {
        if rows == 0 {
            return Ok(None);
        }
        let columns = self.output.iter().zip(self.schema.fields()).map(|(source, field)| {
            if source.side == side.side.negate() { Ok(new_null_array(field.data_type(), rows)) } else { fetch(source) }
        });
        new_batch(&self.schema, columns.collect::<Result<_>>()?, rows).map(Some)
    }

    pub fn lone_output_of_block(&self, side: &Side, store: &RowStore, block: usize) -> Result<Option<RecordBatch>> {
        let possible = self.condition.is_three_valued().then(|| store.matched_in_block(Pass::Possible, block));
        let matches = Matches { certain: store.matched_in_block(Pass::Matching, block), possible };
        self.lone_output(side, &store.blocks()[block], &matches)
    }
}
