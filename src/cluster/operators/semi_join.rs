//! Distributed semi and anti joins that give rows of a broadcast build side.
//!
//! Each worker sees only a part of the probe side, so its result is partial. [`NumberRows`] numbers the build rows
//! before they are broadcast, and [`Tally`] counts how many workers give each. A row is in a semi join once any worker
//! has given it, and in an anti join once all have.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, UInt64Type};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_distributed::DistributedTaskContext;
use futures::StreamExt;

use super::node::{Node, Operator};
use crate::cluster::Plan;
use alula_core::runtime::new_batch;

/// A number has its task above these bits, and a count in them.
const COUNT_BITS: u32 = 48;

/// Adds each row's number as a last column.
#[derive(Debug, Default)]
pub struct NumberRows(AtomicU64);

impl NumberRows {
    pub fn over(input: Plan) -> Plan {
        let number = Arc::new(Field::new("row_number", DataType::UInt64, false));
        let schema = Arc::new(Schema::new([&input.schema().fields()[..], &[number]].concat()));
        let partitions = input.output_partitioning().partition_count();
        Node::<Self>::plan(Self::default(), vec![input], schema, partitions)
    }
}

impl Operator for NumberRows {
    const NAME: &str = "NumberRowsExec";

    fn execute(node: &Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let task = (DistributedTaskContext::from_ctx(&context).task_index as u64) << COUNT_BITS;
        let (count, schema) = (Arc::clone(&node.operator), node.schema());
        let number = move |batch: Result<RecordBatch>| {
            let (_, mut columns, rows) = batch?.into_parts();
            let first = task + count.0.fetch_add(rows as u64, Relaxed);
            columns.push(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)));
            Ok(new_batch(&schema, columns, rows)?)
        };
        let batches = node.inputs[0].execute(partition, context)?.map(number);
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), batches)))
    }
}

/// Gives a row, without its number, when it has come so many times. All its copies must come to one partition.
#[derive(Debug)]
pub struct Tally(pub u16);

impl Tally {
    pub fn over(self, input: Plan) -> Plan {
        let (numbered, partitions) = (input.schema(), input.output_partitioning().partition_count());
        let schema = Schema::new(&numbered.fields()[..numbered.fields().len() - 1]);
        Node::<Self>::plan(self, vec![input], Arc::new(schema), partitions)
    }
}

impl Operator for Tally {
    const NAME: &str = "TallyExec";

    fn caption(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: copies={}", Self::NAME, self.0)
    }

    fn execute(node: &Node<Self>, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (needed, schema) = (node.operator.0, node.schema());
        let (memory, mut copies) =
            (MemoryConsumer::new("tally").register(context.memory_pool()), Vec::<Vec<u16>>::new());
        let tally = move |batch: Result<RecordBatch>| {
            let (_, mut columns, rows) = batch?.into_parts();
            let numbers = columns.remove(schema.fields().len());
            let numbers = numbers.as_primitive::<UInt64Type>().values();
            let is_decided = BooleanBuffer::collect_bool(rows, |row| {
                let (task, count) =
                    ((numbers[row] >> COUNT_BITS) as usize, (numbers[row] % (1 << COUNT_BITS)) as usize);
                let copies = grown_to(grown_to(&mut copies, task), count);
                *copies += 1;
                *copies == needed
            });
            memory.resize(copies.iter().map(|copies| size_of_val(&copies[..])).sum());
            Ok(filter_record_batch(&new_batch(&schema, columns, rows)?, &BooleanArray::from(is_decided))?)
        };
        let batches = node.inputs[0].execute(partition, context)?.map(tally);
        Ok(Box::pin(RecordBatchStreamAdapter::new(node.schema(), batches)))
    }
}

fn grown_to<T: Default>(values: &mut Vec<T>, index: usize) -> &mut T {
    if values.len() <= index {
        values.resize_with(index + 1, T::default);
    }
    &mut values[index]
}
