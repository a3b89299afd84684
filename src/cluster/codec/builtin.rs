//! DataFusion's own nodes and expressions, through `datafusion-proto`, one node at a time.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use bytes::Bytes;
use datafusion::common::{ScalarValue, not_impl_err};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, TaskContext};
use datafusion::logical_expr::{AggregateUDF, ColumnarValue, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{TryCastExpr, lit};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalExtensionNode, PhysicalPlanNode};
use prost::Message;

use crate::cluster::Plan;
use alula_core::error;
use alula_core::functions::Guard;
use alula_core::messages::{check_ipc_stream, given, malformed};
use alula_core::runtime::checkpoint;

/// For one plan.
pub struct BuiltinCodec {
    functions: Functions,
    /// Of the node at hand. In its message, each is only its position.
    inputs: RefCell<Vec<Option<Plan>>>,
    /// By id, so that a sort and the scan below it get the same one.
    dynamic_filters: RefCell<HashMap<u64, PhysicalExprRef>>,
}

impl BuiltinCodec {
    pub fn new(functions: &Arc<TaskContext>) -> Self {
        let functions = Functions(Arc::clone(functions));
        Self { functions, inputs: RefCell::default(), dynamic_filters: RefCell::default() }
    }

    fn context(&self) -> PhysicalPlanDecodeContext<'_> {
        PhysicalPlanDecodeContext::new(&self.functions.0, &self.functions)
    }

    pub fn write_expr(&self, expr: &PhysicalExprRef) -> error::Result<Bytes> {
        Ok(self.physical_expr_to_proto(expr, &self.functions)?.encode_to_vec().into())
    }

    pub fn read_expr(&self, bytes: &[u8], input: &Schema) -> error::Result<PhysicalExprRef> {
        Ok(self.proto_to_physical_expr(&PhysicalExprNode::decode(bytes).map_err(malformed)?, input, &self.context())?)
    }

    pub fn write_node(&self, plan: &Plan) -> error::Result<Bytes> {
        self.inputs.replace(plan.children().into_iter().cloned().map(Some).collect());
        let node = PhysicalPlanNode::try_from_physical_plan_with_converter(Arc::clone(plan), &self.functions, self)?;
        Ok(node.encode_to_vec().into())
    }

    pub fn read_node(&self, bytes: &[u8], inputs: Vec<Plan>) -> error::Result<Plan> {
        self.inputs.replace(inputs.into_iter().map(Some).collect());
        let node = PhysicalPlanNode::decode(bytes).map_err(malformed)?;
        if let Some(PhysicalPlanType::MemoryScan(rows)) = &node.physical_plan_type {
            rows.partitions.iter().try_for_each(|stream| check_ipc_stream(stream))?;
        }
        Ok(self.default_proto_to_execution_plan(&node, &self.context())?)
    }

    pub fn write_exchange(&self, plan: &Plan) -> error::Result<Bytes> {
        let mut bytes = Vec::new();
        DistributedCodec.try_encode(Arc::clone(plan), &mut bytes, self)?;
        Ok(bytes.into())
    }

    pub fn read_exchange(&self, bytes: &[u8], inputs: &[Plan]) -> error::Result<Plan> {
        Ok(DistributedCodec.try_decode(bytes, inputs, &self.functions.0, self)?)
    }
}

/// A subquery has run by the time that a plan is sent. Before that, as when a plan is only checked, it is NULL.
fn value_of(expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
    let no_rows = RecordBatch::new_empty(Arc::new(Schema::empty()));
    let field = expr.return_field(no_rows.schema_ref())?;
    let value = match expr.evaluate(&no_rows) {
        Ok(ColumnarValue::Scalar(value)) => value,
        _ => ScalarValue::try_new_null(field.data_type())?,
    };
    // A bare literal would change the schema of what is made from it.
    Ok(if field.is_nullable() { Arc::new(TryCastExpr::new(lit(value), field.data_type().clone())) } else { lit(value) })
}

impl PhysicalProtoConverterExtension for BuiltinCodec {
    fn execution_plan_to_proto(&self, input: &Plan, _: &dyn PhysicalExtensionCodec) -> Result<PhysicalPlanNode> {
        let is_it = |known: &mut Option<Plan>| known.take_if(|known| Arc::ptr_eq(known, input)).is_some();
        let index = given(self.inputs.borrow_mut().iter_mut().position(is_it))? as u32;
        let stub = PhysicalExtensionNode { node: index.encode_to_vec(), inputs: Vec::new() };
        Ok(PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(stub)) })
    }

    fn proto_to_execution_plan(&self, input: &PhysicalPlanNode, _: &PhysicalPlanDecodeContext<'_>) -> Result<Plan> {
        let Some(PhysicalPlanType::Extension(stub)) = &input.physical_plan_type else {
            return Err(malformed("a node holds its input").into());
        };
        let index = u32::decode(&stub.node[..]).map_err(malformed)? as usize;
        Ok(given(self.inputs.borrow_mut().get_mut(index).and_then(Option::take))?)
    }

    fn physical_expr_to_proto(
        &self,
        expr: &PhysicalExprRef,
        _: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        checkpoint::check()?;
        let expr = if expr.is::<ScalarSubqueryExpr>() { &value_of(expr)? } else { expr };
        serialize_physical_expr_with_converter(expr, &self.functions, self)
    }

    fn proto_to_physical_expr(
        &self,
        message: &PhysicalExprNode,
        input: &Schema,
        _: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<PhysicalExprRef> {
        checkpoint::check()?;
        let expr = self.default_proto_to_physical_expr(message, input, &self.context())?;
        let Some(id) = message.expr_id else { return Ok(expr) };
        let first = Arc::clone(self.dynamic_filters.borrow_mut().entry(id).or_insert_with(|| Arc::clone(&expr)));
        // Each use has its own columns.
        if Arc::ptr_eq(&first, &expr) {
            Ok(expr)
        } else {
            first.with_new_children(expr.children().into_iter().cloned().collect())
        }
    }
}

/// A function is serialized by its name, and so only if that name gives the very same function.
#[derive(Debug)]
struct Functions(Arc<TaskContext>);

fn same_as_named<T: PartialEq>(function: &T, named: Result<Arc<T>>) -> Result<()> {
    if *named? == *function { Ok(()) } else { not_impl_err!("sending a function that was changed by the optimizer") }
}

impl PhysicalExtensionCodec for Functions {
    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let makes_it = |guard: Guard| guard.make(function.name(), &*self.0).is_some_and(|made| *made == *function);
        bytes.push(given(Guard::ALL.into_iter().position(makes_it))? as u8);
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let guard = bytes.first().and_then(|index| Guard::ALL.get(usize::from(*index)));
        Ok(given(guard.and_then(|guard| guard.make(name, &*self.0)))?)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, _: &mut Vec<u8>) -> Result<()> {
        same_as_named(function, self.0.udaf(function.name()))
    }

    fn try_encode_udwf(&self, function: &WindowUDF, _: &mut Vec<u8>) -> Result<()> {
        same_as_named(function, self.0.udwf(function.name()))
    }

    fn try_encode(&self, plan: Plan, _: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        not_impl_err!("sending {}", plan.name())
    }

    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        Err(malformed("an unknown operator").into())
    }
}
