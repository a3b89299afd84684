//! How the sides of a join meet: a small build side goes to every worker, and otherwise both are split by their keys.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;

use super::stages::{Placed, Site};
use super::{Input, Placer, can_be_hashed, is_hashed, plans, rebuilt};
use crate::cluster::Plan;
use crate::cluster::operators::{NumberRows, Tally};
use crate::optimizer::physical::is_movable;
use alula_core::exec::join::{Algorithm, AsofJoinExec, JoinExec};
use alula_core::messages::given;

/// Its sender and each receiver hold a broadcast side, so it may take one part in so many of a worker's memory.
const BROADCAST_FRACTION: f64 = 8.0;

/// The keys of a whole table filter nothing, and every worker would index them all.
const UNFILTERED_WEIGHT: f64 = 4.0;

impl Placer<'_> {
    /// At least one side is spread.
    pub(super) fn join(&mut self, plan: &Plan, join: &JoinExec, inputs: Vec<Input>) -> Result<Placed> {
        let (condition, sides) = (join.condition(), plan.children());
        if matches!(join.algorithm(), Algorithm::SortMerge | Algorithm::SymmetricHash) {
            // DataFusion has had both sides split by their keys, and that has become a shuffle.
            let is_shuffled =
                sides.iter().zip(&inputs).all(|(side, (it, _))| it.site == Site::Spread && is_hashed(side));
            return if is_shuffled {
                rebuilt(plan, plans(inputs), Site::Spread)
            } else {
                self.together(plan, inputs, Site::Anywhere)
            };
        }
        // In `NOT IN`, a NULL must meet every row.
        let can_part = |(left, right): &&(PhysicalExprRef, PhysicalExprRef)| {
            let (schemas, is_fixed) = ([sides[0].schema(), sides[1].schema()], is_movable(left) && is_movable(right));
            let is_alike = left.data_type(&schemas[0]).ok() == right.data_type(&schemas[1]).ok();
            !condition.null_aware && is_fixed && is_alike && can_be_hashed(left, &schemas[0])
        };
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = condition.on.iter().filter(can_part).cloned().unzip();
        let pads_build_side = matches!(condition.join_type, JoinType::Left | JoinType::Full | JoinType::LeftMark);
        let broadcasts = inputs[1].0.site == Site::Spread
            && !pads_build_side
            && self.is_worth_broadcasting(sides[0], sides[1], !left_keys.is_empty());
        if !broadcasts && left_keys.is_empty() {
            return self.together(plan, inputs, Site::Anywhere);
        }
        let [(build, _), (probe, _)] = given(<[Input; 2]>::try_from(inputs).ok())?;
        let sides = match condition.join_type {
            _ if !broadcasts => {
                [self.stages.shuffle(build, left_keys)?.plan, self.stages.shuffle(probe, right_keys)?.plan]
            }
            JoinType::LeftSemi => return self.by_counting_copies(join, build, probe.plan, 1),
            JoinType::LeftAnti => {
                return self.by_counting_copies(join, build, probe.plan, self.stages.attempt.workers.len());
            }
            _ => [self.stages.broadcast(build)?, probe.plan],
        };
        rebuilt(plan, sides, Site::Spread)
    }

    /// Here the right side is the one that is held.
    pub(super) fn asof_join(&mut self, plan: &Plan, join: &AsofJoinExec, inputs: Vec<Input>) -> Result<Placed> {
        let (condition, sides) = (join.condition(), plan.children());
        let [left_keys, right_keys] = [sides[0].schema(), sides[1].schema()].map(|schema| {
            let column = |index: usize| Arc::new(Column::new(schema.field(index).name(), index)) as PhysicalExprRef;
            let keys = condition.operands(&schema).take(condition.key_count).map(column);
            keys.filter(|key| can_be_hashed(key, &schema)).collect::<Vec<_>>()
        });
        let broadcasts =
            inputs[0].0.site == Site::Spread && self.is_worth_broadcasting(sides[1], sides[0], !left_keys.is_empty());
        if !broadcasts && left_keys.is_empty() {
            return self.together(plan, inputs, Site::Anywhere);
        }
        let [(left, _), (right, _)] = given(<[Input; 2]>::try_from(inputs).ok())?;
        let sides = match broadcasts {
            true => [left.plan, self.stages.broadcast(right)?],
            false => [self.stages.shuffle(left, left_keys)?.plan, self.stages.shuffle(right, right_keys)?.plan],
        };
        rebuilt(plan, sides, Site::Spread)
    }

    /// A broadcast also leaves the probe side's scans in the join's stage, where its keys filter them.
    fn is_worth_broadcasting(&mut self, build: &Plan, probe: &Plan, can_be_split: bool) -> bool {
        let [build, probe] = [build, probe].map(|side| self.estimator.of(side));
        let weight = if build.rows < build.source_rows { 1.0 } else { UNFILTERED_WEIGHT };
        let [build, probe] =
            [build, probe].map(|side| side.rows * side.columns.iter().map(|column| column.values.bytes).sum::<f64>());
        let attempt = self.stages.attempt;
        let moves_less = weight * build * (attempt.workers.len() - 1) as f64 <= probe;
        (moves_less || !can_be_split) && build * BROADCAST_FRACTION <= attempt.least_memory as f64
    }

    fn by_counting_copies(&mut self, join: &JoinExec, build: Placed, probe: Plan, copies: usize) -> Result<Placed> {
        let number = build.plan.schema().fields().len();
        let build = self.stages.broadcast(Placed { plan: NumberRows::over(build.plan), ..build })?;
        let kept = join.output().iter().map(|column| column.index).chain([number]).collect();
        let ballots = JoinExec::new(join.algorithm(), [build, probe], join.condition().clone(), Some(kept))?;
        let number = Arc::new(Column::new("row_number", join.output().len()));
        let ballots = self.stages.shuffle(Placed { plan: Arc::new(ballots), site: Site::Spread }, vec![number])?;
        Ok(Placed { plan: Tally(copies as u16).over(ballots.plan), site: Site::Spread })
    }
}
