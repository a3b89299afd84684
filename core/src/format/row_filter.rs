//! A scan's row filter: its conditions as steps, and the order in which they reject rows most cheaply.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_generation};

use crate::batch::{Footprint, evaluate_condition};
use crate::error::{Error, Result};
use crate::kernels::equality::CANONICAL;
use crate::kernels::short_circuit::Purpose;
use crate::runtime::new_batch;
use crate::tree::TreeWalk;

/// The keys of a join's build side, against which a scan tests its rows.
pub trait KeySet: Send + Sync {
    /// May be true of a value that is no key, but never false of a key.
    fn may_contain(&self, values: &dyn Array) -> Result<BooleanBuffer>;
}

/// A larger condition stays in an operator of its own, where a checkpoint can feed it smaller batches.
const MOST_PARTS: usize = 256;

pub fn is_dynamic(condition: &PhysicalExprRef) -> bool {
    condition.exists(|part| Ok(part.is::<DynamicFilterPhysicalExpr>())).unwrap_or(true)
}

/// Whether a dynamic filter has a key within another, as that of `ORDER BY a + b, a` does. DataFusion then translates
/// only the inner one to the scan's columns, so that the outer one reads the wrong ones.
pub fn has_nested_keys(condition: &PhysicalExprRef) -> bool {
    let are_nested = |keys: Vec<&PhysicalExprRef>| {
        let known: HashSet<_> = keys.iter().map(|key| key.as_ref()).collect();
        let mut operands = keys.iter().flat_map(|key| key.children());
        operands.any(|operand| operand.exists(|part| Ok(known.contains(part.as_ref()))).unwrap_or(true))
    };
    condition.exists(|part| Ok(part.is::<DynamicFilterPhysicalExpr>() && are_nested(part.children()))).unwrap_or(true)
}

/// Whether a scan may apply these conditions to rows.
pub fn can_apply<'a>(conditions: impl IntoIterator<Item = &'a PhysicalExprRef>) -> bool {
    let mut parts = 0;
    conditions.into_iter().all(|condition| {
        let count = |part: &PhysicalExprRef| {
            parts += 1;
            // A list of constants is looked up in a table, however long it is.
            let is_table = part
                .downcast_ref::<InListExpr>()
                .is_some_and(|test| test.list().iter().all(|item| item.is::<Literal>()));
            Ok(if is_table { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        };
        condition.apply(count).is_ok() && parts <= MOST_PARTS && !is_volatile(condition)
    })
}

/// Whether a condition may fail on some row, as a division or a cast can.
fn can_fail(condition: &PhysicalExprRef) -> bool {
    let is_safe = |part: &PhysicalExprRef| {
        let is_test = |binary: &BinaryExpr| {
            let operator = binary.op();
            operator.is_logic_operator() || operator.swap().is_some() || *operator == Operator::IsDistinctFrom
        };
        part.downcast_ref::<BinaryExpr>().is_some_and(is_test)
            || part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| CANONICAL.is_named(call.name()))
            || [part.is::<Column>(), part.is::<Literal>(), part.is::<InListExpr>(), part.is::<LikeExpr>()]
                .contains(&true)
            || [part.is::<IsNullExpr>(), part.is::<IsNotNullExpr>(), part.is::<NotExpr>()].contains(&true)
    };
    condition.exists(|part| Ok(!is_safe(part))).unwrap_or(true)
}

enum Test {
    Condition(PhysicalExprRef, SchemaRef),
    Keys(Arc<dyn KeySet>),
}

pub struct Step {
    test: Test,
    /// Of the scan's wanted columns. The test sees only these.
    pub columns: Vec<usize>,
    /// An operator above applies it too, so it may be left out.
    pub is_optional: bool,
    pub can_fail: bool,
    footprint: Footprint,
    seen: AtomicUsize,
    passed: AtomicUsize,
}

impl Step {
    fn new(test: Test, columns: Vec<usize>, is_optional: bool, can_fail: bool) -> Arc<Self> {
        let footprint = match &test {
            Test::Condition(condition, _) => Footprint::of(condition),
            Test::Keys(_) => Footprint::default(),
        };
        Arc::new(Self { test, columns, is_optional, can_fail, footprint, seen: 2.into(), passed: 1.into() })
    }

    /// `None` for a test that never changes.
    pub fn generation(&self) -> Option<u64> {
        match &self.test {
            Test::Condition(condition, _) if self.is_optional => Some(snapshot_generation(condition)),
            _ => None,
        }
    }

    pub fn evaluate(&self, values: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let (condition, schema) = match &self.test {
            Test::Condition(condition, schema) => (condition, schema),
            Test::Keys(keys) => return keys.may_contain(&values[0]),
        };
        let batch = new_batch(schema, values, rows)?;
        // The decoder would blame a panic on the file.
        let outcome =
            catch_unwind(AssertUnwindSafe(|| evaluate_condition(condition, &self.footprint, &batch, Purpose::Filter)));
        let outcome = outcome.map_err(|_| Error::internal("a condition has panicked"))??;
        if outcome.data_type().is_null() {
            return Ok(BooleanBuffer::new_unset(rows));
        }
        let (passed, nulls) = as_boolean_array(&outcome)?.clone().into_parts();
        Ok(nulls.map_or_else(|| passed.clone(), |nulls| &passed & nulls.inner()))
    }

    pub fn observe(&self, seen: usize, passed: usize) {
        self.seen.fetch_add(seen, Relaxed);
        self.passed.fetch_add(passed, Relaxed);
    }
}

#[derive(Default)]
pub struct RowFilter(Vec<Arc<Step>>);

impl RowFilter {
    /// Conditions on the same columns become one step, so that a range is one pass over a dictionary's indices.
    pub fn new(
        required: &[PhysicalExprRef],
        optional: &[PhysicalExprRef],
        key_sets: impl Iterator<Item = (usize, Arc<dyn KeySet>)>,
        wanted: &Schema,
    ) -> Result<Self> {
        struct Group {
            columns: Vec<usize>,
            is_optional: bool,
            can_fail: bool,
            conditions: Vec<PhysicalExprRef>,
        }
        let mut groups: Vec<Group> = Vec::new();
        let required = required.iter().flat_map(split_conjunction).map(|condition| (condition, false));
        for (condition, is_optional) in required.chain(optional.iter().map(|condition| (condition, true))) {
            let mut columns: Vec<_> = collect_columns(condition).iter().map(Column::index).collect();
            columns.sort_unstable();
            let can_fail = !is_optional && can_fail(condition);
            let can_join = |group: &&mut Group| {
                group.columns == columns && !(group.is_optional || is_optional || group.can_fail || can_fail)
            };
            match groups.iter_mut().find(can_join) {
                Some(group) => group.conditions.push(Arc::clone(condition)),
                None => groups.push(Group { columns, is_optional, can_fail, conditions: vec![Arc::clone(condition)] }),
            }
        }
        let mut steps: Vec<_> =
            key_sets.map(|(column, keys)| Step::new(Test::Keys(keys), vec![column], true, false)).collect();
        for Group { columns, is_optional, can_fail, conditions } in groups {
            let schema = Arc::new(wanted.project(&columns)?);
            let condition = reassign_expr_columns(conjunction(conditions), &schema)?;
            steps.push(Step::new(Test::Condition(condition, schema), columns, is_optional, can_fail));
        }
        Ok(Self(steps))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a format that decodes all rows. The batch has the scan's wanted columns.
    pub fn apply(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        for step in self.in_order(|_| 1.0) {
            let rows = batch.num_rows();
            match step.evaluate(step.columns.iter().map(|column| Arc::clone(batch.column(*column))).collect(), rows) {
                Ok(passed) => batch = filter_record_batch(&batch, &BooleanArray::new(passed, None))?,
                Err(error) if !step.is_optional => return Err(error),
                Err(_) => {}
            }
            step.observe(rows, batch.num_rows());
        }
        Ok(batch)
    }

    /// By cost for each row rejected so far. Steps that can fail come last and as written, so that an earlier
    /// condition guards a later one.
    pub fn in_order(&self, cost_of: impl Fn(usize) -> f64) -> Vec<Arc<Step>> {
        let rank = |step: &Step| {
            let rejected = 1.0 - step.passed.load(Relaxed) as f64 / step.seen.load(Relaxed) as f64;
            let cost: f64 = step.columns.iter().map(|column| cost_of(*column)).sum();
            if step.can_fail { f64::INFINITY } else { cost / rejected.max(0.001) }
        };
        let mut ranked: Vec<_> = self.0.iter().map(|step| (rank(step), Arc::clone(step))).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, step)| step).collect()
    }
}
