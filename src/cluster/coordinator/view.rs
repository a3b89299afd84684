//! A distributed plan as it is shown: each stage's operators, with the sums of what their tasks have reported.

use std::collections::HashMap;
use std::fmt;
use std::iter::Peekable;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::datatypes::Schema;
use datafusion::physical_plan::metrics::{Count, Metric, MetricValue, MetricsSet, Time};
use datafusion_distributed::NetworkBoundaryExt;
use parking_lot::Mutex;

use crate::cluster::Plan;
use crate::cluster::operators::{Node, Operator};
use crate::cluster::placement::PlannedStage;
use alula_core::exec::{caption, walk};
use alula_core::messages::{Line, Outline, Report};

/// The one time of which the greatest counts, and not the sum.
const LONGEST: &str = "longest_stretch";

/// One stage, without those below it.
pub fn outline(stage: &Plan) -> Outline {
    let line = |(depth, node): (usize, &Plan)| {
        let input_stage = node.as_network_boundary().map(|boundary| boundary.input_stage().num() as u32);
        // The library starts an exchange's line with its stage, which is the next line here.
        let text = caption(node);
        let text = text.split_once("] => ").filter(|_| input_stage.is_some()).map_or(&*text, |(_, rest)| rest);
        let mut line = Line { depth: depth as u32, text: text.to_owned(), input_stage, ..Line::default() };
        for value in node.metrics().iter().flat_map(MetricsSet::iter).map(|metric| metric.value()) {
            let figures = match value {
                MetricValue::OutputRows(_) | MetricValue::SpilledBytes(_) | MetricValue::Count { .. } => {
                    &mut line.counts
                }
                MetricValue::Custom { name, .. } if name == "bytes_transferred" => &mut line.counts,
                MetricValue::Time { .. } => &mut line.nanoseconds,
                _ => continue,
            };
            *figures.entry(value.name().to_owned()).or_default() += value.as_usize() as u64;
        }
        line
    };
    Outline { lines: walk(stage, |node| !node.is_network_boundary()).map(line).collect() }
}

#[derive(Debug)]
pub struct PlanView {
    pub addresses: Vec<String>,
    pub stages: Vec<PlannedStage>,
    /// The coordinator's part as it runs.
    pub head: OnceLock<Plan>,
    /// Each worker's latest.
    pub reports: Mutex<HashMap<usize, Report>>,
}

impl PlanView {
    pub fn of(&self, head: &Plan) -> Plan {
        let head = outline(self.head.get().unwrap_or(head));
        self.trees(&mut head.lines.into_iter().peekable(), 0).swap_remove(0)
    }

    fn trees(&self, lines: &mut Peekable<impl Iterator<Item = Line>>, depth: u32) -> Vec<Plan> {
        let mut trees = Vec::new();
        while let Some(line) = lines.next_if(|line| line.depth == depth) {
            let mut inputs = self.trees(lines, depth + 1);
            inputs.extend(line.input_stage.and_then(|stage| self.stage(stage)));
            trees.push(Node::<Line>::plan(line, inputs, Arc::new(Schema::empty()), 1));
        }
        trees
    }

    fn stage(&self, number: u32) -> Option<Plan> {
        let planned = self.stages.get((number as usize).checked_sub(1)?)?;
        let (mut sum, mut workers): (Option<Vec<Line>>, _) = (None, Vec::new());
        for index in &planned.workers {
            let reported = self.reports.lock().get(index).and_then(|report| report.stages.get(&number).cloned());
            let Some(Outline { lines }) = reported else {
                workers.push(self.addresses[*index].clone());
                continue;
            };
            let time = Duration::from_nanos(lines.iter().filter_map(|line| line.nanoseconds.get("time")).sum());
            workers.push(format!("{} ({time:.1?})", self.addresses[*index]));
            match &mut sum {
                Some(sum) => sum.iter_mut().zip(lines).for_each(|(sum, line)| add(sum, line)),
                None => sum = Some(lines),
            }
        }
        let lines = sum.unwrap_or_else(|| planned.outline.lines.clone());
        let title =
            Line { text: format!("Stage: number={number}, workers=[{}]", workers.join(", ")), ..Line::default() };
        Some(Node::<Line>::plan(title, self.trees(&mut lines.into_iter().peekable(), 0), Arc::new(Schema::empty()), 1))
    }
}

fn add(sum: &mut Line, line: Line) {
    line.counts.into_iter().for_each(|(name, count)| *sum.counts.entry(name).or_default() += count);
    for (name, time) in line.nanoseconds {
        let (is_longest, so_far) = (name == LONGEST, sum.nanoseconds.entry(name).or_default());
        *so_far = if is_longest { time.max(*so_far) } else { time + *so_far };
    }
}

impl Operator for Line {
    const NAME: &str = "Line";

    fn caption(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let counts = self.counts.iter().map(|(name, value)| {
            let count = Count::new();
            count.add(*value as usize);
            match name.as_str() {
                "output_rows" => MetricValue::OutputRows(count),
                "spilled_bytes" => MetricValue::SpilledBytes(count),
                _ => MetricValue::Count { name: name.clone().into(), count },
            }
        });
        let times = self.nanoseconds.iter().map(|(name, value)| {
            let time = Time::new();
            time.add_duration(Duration::from_nanos(*value));
            MetricValue::Time { name: name.clone().into(), time }
        });
        let mut metrics = MetricsSet::new();
        counts.chain(times).for_each(|value| metrics.push(Arc::new(Metric::new(value, None))));
        Some(metrics)
    }
}
