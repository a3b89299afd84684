//! Lets each hash join filter the scans of its probe side by the keys of its build side. Those scans would otherwise
//! decode many rows that match nothing.
//!
//! ```text
//! HashJoin(d.k = f.k, Filter(Scan(d)), Scan(f))                     before
//! HashJoin(d.k = f.k, Filter(Scan(d)), Scan(f, key_filters=[k]))    after
//! ```
//!
//! It applies where the join drops unmatched probe rows, NULL keys match nothing, and the key comes from a scan's
//! column. A row whose key is not on the build side cannot affect such a join. So any operator below may lose those
//! rows, or what they are made from, as long as that changes only rows with such keys or with NULL. A key filter never
//! passes a limit.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{JoinSide, JoinType};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, conjunction_opt};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;

use super::rebuild::map_inputs;
use alula_core::exec::aggregate::{HashAggregateExec, Phase};
use alula_core::exec::join::JoinExec;
use alula_core::scan::{KeyFilter, ScanExec};
use alula_core::tree::Plan;

/// Filters, each with the column that it is for.
pub type Offers = Vec<(usize, Arc<KeyFilter>)>;

/// A scan under a long chain of joins takes the filters of only the nearest so many.
const MOST_OFFERS: usize = 16;

/// The edges of one stage of a distributed plan, across which some filters hold.
pub trait StageBoundaries {
    fn note_join(&mut self, _build_side: &Plan, _filters: &[Arc<KeyFilter>]) {}

    /// For a leaf that is no scan.
    fn pass_on(&mut self, _leaf: &Plan, _offers: &Offers) {}

    /// Whether a node of its own gives its input's rows as they are.
    fn moves_rows(&self, _node: &Plan) -> bool {
        false
    }
}

/// A plan without any.
impl StageBoundaries for () {}

#[derive(Debug)]
pub struct PassKeyFilters;

impl PhysicalOptimizerRule for PassKeyFilters {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if config.optimizer.enable_join_dynamic_filter_pushdown { offer(&plan, Vec::new(), &mut ()) } else { Ok(plan) }
    }

    fn name(&self) -> &str {
        "PassKeyFilters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub(super) fn offer(plan: &Plan, mut offers: Offers, boundaries: &mut dyn StageBoundaries) -> Result<Plan> {
    offers.drain(..if plan.fetch().is_some() { offers.len() } else { offers.len().saturating_sub(MOST_OFFERS) });
    if let Some(scan) = plan.downcast_ref::<ScanExec>().filter(|_| !offers.is_empty()) {
        return Ok(Arc::new(scan.with_key_filters(offers)));
    }
    if let Some(join) = plan.downcast_ref::<JoinExec>() {
        let joined = offer_through_join(plan, join, &offers, boundaries)?;
        let only_loses_rows =
            matches!(join.condition().join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi);
        return if only_loses_rows { Ok(joined) } else { without_strays(joined, offers) };
    }
    if plan.children().is_empty() {
        boundaries.pass_on(plan, &offers);
    }
    let passed_on = map_inputs(plan, |_, input| {
        let (schema, moves_rows) = (input.schema(), boundaries.moves_rows(plan));
        let source = |column: usize| if moves_rows { Some(column) } else { source_of(plan, column, &schema) };
        let passed = offers.iter().filter_map(|(column, filter)| Some((source(*column)?, Arc::clone(filter))));
        offer(input, passed.collect(), boundaries)
    })?;
    let aggregate = plan.downcast_ref::<HashAggregateExec>().filter(|it| it.phase() != Phase::Partial);
    let Some(aggregate) = aggregate else { return Ok(passed_on) };
    offers.retain(|(column, _)| *column < aggregate.group_by().expr().len());
    without_strays(passed_on, offers)
}

/// Scans drop only some of the rows that do not matter, which leaves partial sums and padded rows that the query does not
/// have. They must go before an expression can fail on one.
fn without_strays(plan: Plan, offers: Offers) -> Result<Plan> {
    let schema = plan.schema();
    let tests = offers.into_iter().map(|(column, filter)| {
        let field = schema.field(column);
        let passes = move |keys: &[ColumnarValue]| {
            Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(filter.passes(&keys[0].to_array(1)?)?))))
        };
        let types = vec![field.data_type().clone()];
        let function = create_udf("key_filter", types, DataType::Boolean, Volatility::Volatile, Arc::new(passes));
        let key = Arc::new(Column::new(field.name(), column));
        Ok(Arc::new(ScalarFunctionExpr::try_new(Arc::new(function), vec![key], &schema, Arc::default())?) as _)
    });
    match conjunction_opt(tests.collect::<Result<Vec<_>>>()?) {
        Some(test) => Ok(Arc::new(FilterExecBuilder::new(test, plan).build()?)),
        None => Ok(plan),
    }
}

/// The column of the input that an output column copies.
fn source_of(plan: &Plan, column: usize, input: &Schema) -> Option<usize> {
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        plain_column(&projection.expr()[column].expr, input)
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Some(filter.projection().as_ref().map_or(column, |kept| kept[column]))
    } else if let Some(aggregate) = plan.downcast_ref::<HashAggregateExec>() {
        // Grouping sets also add a row to coarser groups, but those have NULL in this column.
        let (key, _) = aggregate.group_by().expr().get(column)?;
        if aggregate.phase() == Phase::Final { Some(column) } else { plain_column(key, input) }
    } else {
        let moves_rows = plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>() || plan.is::<SortExec>();
        (moves_rows || plan.is::<UnionExec>()).then_some(column)
    }
}

/// A key set takes signed integers of any width.
fn plain_column(expr: &PhysicalExprRef, input: &Schema) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return expr.downcast_ref::<Column>().map(Column::index);
    };
    let column = cast.expr().downcast_ref::<Column>()?.index();
    (cast.cast_type().is_signed_integer() && input.field(column).data_type().is_signed_integer()).then_some(column)
}

fn offer_through_join(
    plan: &Plan,
    join: &JoinExec,
    offers: &Offers,
    boundaries: &mut dyn StageBoundaries,
) -> Result<Plan> {
    let (condition, inputs) = (join.condition(), plan.children());
    let schemas = [inputs[0].schema(), inputs[1].schema()];
    let keys =
        condition.on.iter().map(|(left, right)| [plain_column(left, &schemas[0]), plain_column(right, &schemas[1])]);
    let (keys, mut passed): (Vec<_>, [Offers; 2]) = (keys.collect(), Default::default());
    for (column, filter) in offers {
        let source = &join.output()[*column];
        let Some(side) = [JoinSide::Left, JoinSide::Right].iter().position(|side| *side == source.side) else {
            continue;
        };
        passed[side].push((source.index, Arc::clone(filter)));
        // Rows of the other side with such a key can only match rows that do not matter. But in `NOT IN`, NULL matches all.
        let twin = keys.iter().find(|key| key[side] == Some(source.index)).and_then(|key| key[1 - side]);
        passed[1 - side].extend(twin.filter(|_| !condition.null_aware).map(|twin| (twin, Arc::clone(filter))));
    }
    let own: Vec<Arc<KeyFilter>> = keys.iter().map(|_| Arc::default()).collect();
    if join.can_filter_probe_side() {
        passed[1].extend(keys.iter().zip(&own).filter_map(|(key, filter)| Some((key[1]?, Arc::clone(filter)))));
    }
    let [left, right] = passed;
    boundaries.note_join(inputs[0], &own);
    let inputs = [offer(inputs[0], left, boundaries)?, offer(inputs[1], right, boundaries)?];
    // A filter that no scan has kept is not worth filling.
    let own = own.into_iter().map(|filter| Some(filter).filter(|filter| Arc::strong_count(filter) > 1));
    Ok(Arc::new(join.with_key_filters(inputs, own.collect())?))
}
