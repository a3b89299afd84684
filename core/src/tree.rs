//! Walks DataFusion's expressions and plans.
//!
//! `TreeWalk` has the methods of DataFusion's `TreeNode`, and is imported instead. Those are generic over their
//! closure, so each call would compile another copy of the whole walk, with a case for every kind of node. These pass
//! the closure by reference, so all calls share one copy.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;

/// A physical plan: an operator with all below it.
pub type Plan = Arc<dyn ExecutionPlan>;

type Visit<'a, 'n, T> = &'a mut dyn FnMut(&'n T) -> Result<TreeNodeRecursion>;
type Rewrite<'a, T> = &'a mut dyn FnMut(T) -> Result<Transformed<T>>;

pub trait TreeWalk: TreeNode {
    fn apply<'n>(&'n self, mut visit: impl FnMut(&'n Self) -> Result<TreeNodeRecursion>) -> Result<TreeNodeRecursion> {
        TreeNode::apply(self, &mut visit as Visit<'_, 'n, Self>)
    }

    fn apply_children<'n>(
        &'n self,
        mut visit: impl FnMut(&'n Self) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        TreeNode::apply_children(self, &mut visit as Visit<'_, 'n, Self>)
    }

    fn exists(&self, mut is_wanted: impl FnMut(&Self) -> Result<bool>) -> Result<bool> {
        TreeNode::exists(self, &mut is_wanted as &mut dyn FnMut(&Self) -> Result<bool>)
    }

    fn map_children(self, mut rewrite: impl FnMut(Self) -> Result<Transformed<Self>>) -> Result<Transformed<Self>> {
        TreeNode::map_children(self, &mut rewrite as Rewrite<'_, Self>)
    }

    fn transform_down(self, mut rewrite: impl FnMut(Self) -> Result<Transformed<Self>>) -> Result<Transformed<Self>> {
        TreeNode::transform_down(self, &mut rewrite as Rewrite<'_, Self>)
    }

    fn transform_up(self, mut rewrite: impl FnMut(Self) -> Result<Transformed<Self>>) -> Result<Transformed<Self>> {
        TreeNode::transform_up(self, &mut rewrite as Rewrite<'_, Self>)
    }
}

impl<T: TreeNode> TreeWalk for T {}
