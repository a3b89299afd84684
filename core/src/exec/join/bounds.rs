//! The comparisons in a join's filter by which a range join finds its candidates.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::common::JoinSide;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;

use crate::error::Result;
use crate::exec::evaluate;
use crate::exec::sort::{has_words, rough_words};
use crate::tree::TreeWalk;

/// A value of the build side that must be at most, or at least, one of the probe side.
#[derive(Clone, Debug)]
struct Comparison {
    build: PhysicalExprRef,
    probe: PhysicalExprRef,
}

#[derive(Debug)]
pub struct RangeBounds {
    /// The build side's value is at most the probe side's.
    start: Option<Comparison>,
    /// It is at least that.
    end: Option<Comparison>,
    /// Whether a start and an end are of one type, so that they have a distance.
    pub is_interval: bool,
}

/// The two values of each row as rough words, and the rows in which neither is NULL.
type Bounds = ([ScalarBuffer<i64>; 2], Option<NullBuffer>);

impl RangeBounds {
    /// `None` if the filter requires no such comparison.
    pub fn of(filter: &JoinFilter) -> Option<Self> {
        let (mut starts, mut ends) = (Vec::new(), Vec::new());
        for condition in split_conjunction(filter.expression()).into_iter().filter(|it| !is_volatile(it)) {
            let Some(test) = condition.downcast_ref::<BinaryExpr>() else { continue };
            let (lesser, greater) = match test.op() {
                Operator::Lt | Operator::LtEq => (test.left(), test.right()),
                Operator::Gt | Operator::GtEq => (test.right(), test.left()),
                _ => continue,
            };
            let [Ok(data_type), Ok(other_type)] = [lesser, greater].map(|it| it.data_type(filter.schema())) else {
                continue;
            };
            let comparison = |build, probe| {
                Some((
                    Comparison {
                        build: on_side(build, JoinSide::Left, filter)?,
                        probe: on_side(probe, JoinSide::Right, filter)?,
                    },
                    data_type.clone(),
                ))
            };
            if has_words(&data_type) && data_type == other_type {
                starts.extend(comparison(lesser, greater));
                ends.extend(comparison(greater, lesser));
            }
        }
        // A start and an end that share a value bound one range, which rules out most.
        let mut pairs = starts.iter().flat_map(|start| ends.iter().map(move |end| (start, end)));
        let band = pairs.find(|((start, _), (end, _))| *start.build == *end.build || *start.probe == *end.probe);
        let (start, end) = band.map_or((starts.first(), ends.first()), |(start, end)| (Some(start), Some(end)));
        let is_interval = start.zip(end).is_some_and(|((_, start), (_, end))| start == end);
        let [start, end] = [start, end].map(|bound| bound.map(|(comparison, _)| comparison.clone()));
        (start.is_some() || end.is_some()).then_some(Self { start, end, is_interval })
    }

    pub fn has_both(&self) -> bool {
        self.start.is_some() && self.end.is_some()
    }

    /// Rows without a start are sorted by their ends.
    pub fn of_build_rows(&self, rows: &RecordBatch) -> Result<Bounds> {
        let start = self.start.as_ref().or(self.end.as_ref());
        words([start, self.end.as_ref()].map(|bound| bound.map(|it| &it.build)), [i64::MIN, i64::MAX], rows)
    }

    /// The latest start and the earliest end that each row may match. Where a bound fails, it rules nothing out.
    pub fn of_probe_rows(&self, rows: &RecordBatch) -> Bounds {
        let (bounds, open) = ([&self.start, &self.end].map(|it| it.as_ref().map(|it| &it.probe)), [i64::MAX, i64::MIN]);
        words(bounds, open, rows).unwrap_or_else(|_| (open.map(|word| vec![word; rows.num_rows()].into()), None))
    }
}

fn words(values: [Option<&PhysicalExprRef>; 2], if_missing: [i64; 2], rows: &RecordBatch) -> Result<Bounds> {
    let mut nulls = None;
    let mut words_of = |bound: usize| -> Result<ScalarBuffer<i64>> {
        let Some(values) = evaluate(values[bound], rows)?.pop() else {
            return Ok(vec![if_missing[bound]; rows.num_rows()].into());
        };
        nulls = NullBuffer::union(nulls.as_ref(), values.nulls());
        rough_words(&values)
    };
    Ok(([words_of(0)?, words_of(1)?], nulls))
}

/// The expression over the columns of one side, if it uses some of those and no others.
fn on_side(expr: &PhysicalExprRef, side: JoinSide, filter: &JoinFilter) -> Option<PhysicalExprRef> {
    let (sources, used) = (filter.column_indices(), collect_columns(expr));
    if used.is_empty() || used.iter().any(|column| sources[column.index()].side != side) {
        return None;
    }
    let renumber = |part: PhysicalExprRef| {
        Ok(match part.downcast_ref::<Column>() {
            Some(column) => Transformed::yes(Arc::new(Column::new(column.name(), sources[column.index()].index)) as _),
            None => Transformed::no(part),
        })
    };
    Arc::clone(expr).transform_up(renumber).data().ok()
}
