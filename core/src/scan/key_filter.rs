//! How a join tells the scans under its probe side which keys its build side has.

use std::fmt;
use std::sync::{Arc, Weak};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::cast::as_boolean_array;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, InListExpr, lit};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::format::KeySet;
use crate::runtime::new_batch;

/// The values of one key of a join. A row with any other value, or NULL, cannot affect the join's result.
#[derive(Clone)]
pub struct BuildKeys {
    pub range: Option<[ScalarValue; 2]>,
    /// All of them, where they are few: those prune partition folders exactly.
    pub listed: Option<ArrayRef>,
    /// It goes with the join's table, which the plan outlives.
    pub set: Weak<dyn KeySet>,
}

/// A join fills this before it starts its probe side, so a scan never waits for it.
#[derive(Default)]
pub struct KeyFilter {
    keys: Mutex<Option<BuildKeys>>,
    /// Cancelled once the join has built its table, or has spilled and will give no keys. Another stage can wait for it.
    pub settled: CancellationToken,
}

impl KeyFilter {
    pub fn publish(&self, keys: Option<BuildKeys>) {
        *self.keys.lock() = keys;
    }

    pub(super) fn set(&self) -> Option<Arc<dyn KeySet>> {
        self.keys.lock().as_ref()?.set.upgrade()
    }

    /// Whether each value has got past the filter wherever a scan may have applied it.
    pub fn passes(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let schema = Arc::new(Schema::new(vec![Field::new("key", values.data_type().clone(), true)]));
        let (rows, mut passed) = (values.len(), BooleanBuffer::new_set(values.len()));
        if let Some(set) = self.set() {
            passed = set.may_contain(values)?;
        }
        for condition in self.conditions(&Column::new("key", 0), &schema) {
            let verdicts =
                condition.evaluate(&new_batch(&schema, vec![Arc::clone(values)], rows)?)?.into_array(rows)?;
            let (verdicts, nulls) = as_boolean_array(&verdicts)?.clone().into_parts();
            passed = &passed & &nulls.map_or_else(|| verdicts.clone(), |nulls| &verdicts & nulls.inner());
        }
        Ok(passed)
    }

    /// What statistics and folders are compared with. The column may be a narrower integer than the key.
    pub(super) fn conditions(&self, column: &Column, schema: &Schema) -> Vec<PhysicalExprRef> {
        let Some(BuildKeys { range, listed, .. }) = self.keys.lock().clone() else { return Vec::new() };
        let (key, data_type): (PhysicalExprRef, _) =
            (Arc::new(column.clone()), schema.field(column.index()).data_type());
        let bounds =
            range.into_iter().flatten().zip([Operator::GtEq, Operator::LtEq]).filter_map(|(bound, operator)| {
                Some(Arc::new(BinaryExpr::new(Arc::clone(&key), operator, lit(bound.cast_to(data_type).ok()?))) as _)
            });
        let list = listed.and_then(|values| {
            let list = InListExpr::try_new_from_array(Arc::clone(&key), cast(&values, data_type).ok()?, false, schema);
            Some(Arc::new(list.ok()?) as _)
        });
        bounds.chain(list).collect()
    }
}

impl fmt::Debug for KeyFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeyFilter")
    }
}
