//! Cardinality estimation: how many rows each operator of a physical plan gives, and what its columns hold.
//!
//! The [`Estimator`] here works up from the scans, whose figures come from the footers that schema inference has
//! already read. `selectivity` estimates the fraction of rows that a condition keeps, and `matching` the rows that a
//! join gives.

mod matching;
mod selectivity;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::JoinSide;
use datafusion::functions_table::generate_series::GenericSeriesState;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column, IsNullExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::aggregates::{AggregateExec, PhysicalGroupBy};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};

use alula_core::exec::SharedExec;
use alula_core::exec::aggregate::HashAggregateExec;
use alula_core::exec::join::JoinExec;
use alula_core::kernels::casts::CAST;
use alula_core::kernels::equality::CANONICAL;
use alula_core::scan::ScanExec;
use alula_core::table::ColumnStats;
use datafusion::physical_expr::ScalarFunctionExpr;

use alula_core::tree::Plan;
pub use matching::Matching;
pub use selectivity::selectivity;

const UNKNOWN_ROWS: f64 = 1000.0;

#[derive(Clone, Debug)]
pub struct Estimate {
    pub rows: f64,
    /// Before any filter.
    pub source_rows: f64,
    pub columns: Vec<Facts>,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// After its table's filters. Joins leave it as it is, so that their order does not change the estimate.
    pub values: ColumnStats,
    /// How many values its table has before any filter.
    pub domain: f64,
}

impl From<ColumnStats> for Facts {
    fn from(values: ColumnStats) -> Self {
        Self { values, domain: values.distinct }
    }
}

impl Facts {
    /// An expression has as many values as its columns together, at most.
    pub fn of(expr: &PhysicalExprRef, columns: &[Self]) -> Self {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return columns[column.index()];
        }
        if let Some(cast) = expr.downcast_ref::<CastExpr>() {
            let mut facts = Self::of(cast.expr(), columns);
            facts.values.range.take_if(|_| !cast.cast_type().is_numeric());
            return facts;
        }
        if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>()
            && (CANONICAL.is_named(call.name()) || CAST.is_named(call.name()))
        {
            return Self::of(&call.args()[0], columns);
        }
        if expr.is::<IsNullExpr>() {
            return ColumnStats::unknown(&DataType::Boolean, 2.0).into();
        }
        let used: Vec<_> = collect_columns(expr).iter().filter_map(|column| columns.get(column.index())).collect();
        let distinct = used.iter().map(|facts| facts.values.distinct).product::<f64>().min(u64::MAX as f64);
        let bytes = used.iter().map(|facts| facts.values.bytes).fold(8.0, f64::max);
        ColumnStats { distinct, range: None, null_fraction: 0.0, bytes }.into()
    }
}

impl Estimate {
    fn new(rows: f64, columns: Vec<Facts>) -> Self {
        Self { rows, source_rows: rows, columns }
    }

    fn project(mut self, projection: Option<&[usize]>) -> Self {
        if let Some(projection) = projection {
            self.columns = projection.iter().map(|column| self.columns[*column]).collect();
        }
        self
    }

    fn groups(&self, group_by: &PhysicalGroupBy) -> Self {
        let mut keys: Vec<_> = group_by.expr().iter().map(|(key, _)| Facts::of(key, &self.columns)).collect();
        let in_set = |is_null: &Vec<bool>| {
            let keys = keys.iter().zip(is_null).filter(|(_, is_null)| !**is_null);
            keys.map(|(key, _)| key.values.distinct).product::<f64>().min(self.rows)
        };
        let rows = group_by.groups().iter().map(in_set).sum::<f64>().max(1.0);
        keys.iter_mut().for_each(|key| key.values.distinct = key.values.distinct.min(rows));
        Self::new(rows, keys)
    }
}

/// Remembers each node's estimate, and the node, so that no other takes its address.
#[derive(Default)]
pub struct Estimator(HashMap<usize, (Plan, Arc<Estimate>)>);

impl Estimator {
    pub fn of(&mut self, plan: &Plan) -> Arc<Estimate> {
        let address = Arc::as_ptr(plan).addr();
        if let Some((_, known)) = self.0.get(&address) {
            return Arc::clone(known);
        }
        let hidden = plan.downcast_ref().and_then(SharedExec::hidden_input);
        let inputs: Vec<_> = plan.children().into_iter().chain(hidden).map(|input| self.of(input)).collect();
        let mut estimate = from_inputs(plan, &inputs);
        estimate.rows = estimate.rows.min(plan.fetch().map_or(1e30, |fetch| fetch as f64)).max(1.0);
        let schema = plan.schema();
        let unknown = schema.fields().iter().skip(estimate.columns.len());
        estimate
            .columns
            .extend(unknown.map(|field| Facts::from(ColumnStats::unknown(field.data_type(), estimate.rows))));
        estimate.columns.truncate(schema.fields().len());
        let estimate = Arc::new(estimate);
        self.0.insert(address, (Arc::clone(plan), Arc::clone(&estimate)));
        estimate
    }
}

/// May leave out the last columns, of which nothing is known.
fn from_inputs(plan: &Plan, inputs: &[Arc<Estimate>]) -> Estimate {
    if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        let (rows, column_stats) = scan.column_stats();
        let mut estimate = Estimate::new(rows, column_stats.iter().copied().map(Facts::from).collect());
        selectivity::filter(&mut estimate, scan.conditions());
        return estimate.project(Some(scan.delivered_columns()).filter(|_| !column_stats.is_empty()));
    }
    let Some(input) = inputs.first() else {
        return Estimate::new(rows_of_source(plan).unwrap_or(UNKNOWN_ROWS), Vec::new());
    };
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let mut estimate = Estimate::clone(input);
        selectivity::filter(&mut estimate, std::slice::from_ref(filter.predicate()));
        estimate.project(filter.projection().as_deref())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let columns = projection.expr().iter().map(|item| Facts::of(&item.expr, &input.columns));
        Estimate { columns: columns.collect(), ..**input }
    } else if let Some(aggregate) = plan.downcast_ref::<HashAggregateExec>() {
        input.groups(aggregate.group_by())
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        input.groups(aggregate.group_expr())
    } else if let Some(join) = plan.downcast_ref::<JoinExec>() {
        of_join(join, input, &inputs[1])
    } else if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
        of_union(inputs)
    } else {
        // Sorts, windows and the like keep their input's columns in front.
        let (ours, theirs) =
            (plan.schema(), plan.children().first().map_or_else(|| plan.schema(), |input| input.schema()));
        let kept = ours.fields().iter().zip(theirs.fields()).take_while(|(a, b)| a.data_type() == b.data_type());
        Estimate { columns: input.columns[..kept.count()].to_vec(), ..**input }
    }
}

pub fn rows_of_source(plan: &Plan) -> Option<f64> {
    if let Some(lazy) = plan.downcast_ref::<LazyMemoryExec>() {
        let generator = lazy.generators().first()?.read();
        let series = generator.as_any().downcast_ref::<GenericSeriesState<i64>>()?;
        return Some((*series.end() as f64 - *series.start() as f64) / *series.step() as f64);
    }
    plan.statistics_from_inputs(&[], &StatisticsArgs::new()).ok()?.num_rows.get_value().map(|rows| *rows as f64)
}

fn of_join(join: &JoinExec, left: &Estimate, right: &Estimate) -> Estimate {
    let facts_of = |side: JoinSide, column: usize| match side {
        JoinSide::Left => left.columns[column],
        JoinSide::Right => right.columns[column],
        JoinSide::None => ColumnStats::unknown(&DataType::Boolean, 2.0).into(),
    };
    let rows = join.estimated_rows().unwrap_or_else(|| {
        let (condition, mut matching) = (join.condition(), Matching::default());
        for (left_key, right_key) in &condition.on {
            matching.add_key(&Facts::of(left_key, &left.columns), &Facts::of(right_key, &right.columns));
        }
        matching.as_composite_key_of(left.source_rows, right.source_rows);
        matching.rows(condition.join_type, left.rows, right.rows)
    });
    Estimate {
        rows,
        source_rows: left.source_rows.max(right.source_rows),
        columns: join.output().iter().map(|source| facts_of(source.side, source.index)).collect(),
    }
}

/// The inputs are taken to draw on the same values.
fn of_union(inputs: &[Arc<Estimate>]) -> Estimate {
    let mut all = Estimate::clone(&inputs[0]);
    for input in &inputs[1..] {
        (all.rows, all.source_rows) = (all.rows + input.rows, all.source_rows + input.source_rows);
        for (all, Facts { values, domain }) in all.columns.iter_mut().zip(&input.columns) {
            (all.values.distinct, all.domain) = (all.values.distinct.max(values.distinct), all.domain.max(*domain));
            all.values.range = all.values.range.zip(values.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        }
    }
    all
}
