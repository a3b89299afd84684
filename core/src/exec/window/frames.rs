//! Which rows of a partition each row's function sees.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::partition;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;

use super::STEP_ROWS;
use super::ranges::RangeEdge;
use crate::batch::slices;
use crate::error::Result;
use crate::runtime::checkpoint;

/// The groups of rows that are equal in `ORDER BY`.
pub struct Peers {
    /// Where each group starts, and then where the last ends.
    starts: Vec<usize>,
    current: usize,
}

impl Peers {
    pub async fn find(order: &[ArrayRef], rows: usize) -> Result<Self> {
        // Room for the worst case, whose untouched pages cost nothing, where growing would copy.
        let mut starts = Vec::with_capacity(if order.is_empty() { 2 } else { rows + 1 });
        starts.push(0);
        for step in slices(rows - 1, STEP_ROWS).filter(|_| !order.is_empty()) {
            checkpoint::pass().await;
            let columns: Vec<_> = order.iter().map(|column| column.slice(step.start, step.len() + 1)).collect();
            starts.extend(partition(&columns)?.ranges().iter().skip(1).map(|group| step.start + group.start));
        }
        starts.push(rows);
        Ok(Self { starts, current: 0 })
    }

    /// The peers of `row`. Rows must be asked for in order.
    pub fn of(&mut self, row: usize) -> Range<usize> {
        while self.starts[self.current + 1] <= row {
            self.current += 1;
        }
        self.starts[self.current]..self.starts[self.current + 1]
    }
}

/// How to find one end of a frame.
enum Edge {
    Fixed(usize),
    /// The start of the row this far from the current one.
    Rows(i128),
    /// The start of the peer group this far from the current one.
    Groups(i128),
    Values(Box<RangeEdge>),
}

pub struct Frames {
    rows: usize,
    peers: Option<Peers>,
    edges: [Edge; 2],
}

impl Frames {
    pub async fn new(window: &dyn WindowExpr, order: Vec<ArrayRef>, rows: usize) -> Result<Self> {
        let frame = window.get_window_frame();
        let edge = |bound: &WindowFrameBound, is_end: bool| {
            let distance = |value: &ScalarValue| u64::try_from(value.clone()).map(i128::from);
            let offset = || match bound {
                WindowFrameBound::Preceding(value) => distance(value).map(|distance| i128::from(is_end) - distance),
                WindowFrameBound::CurrentRow => Ok(i128::from(is_end)),
                WindowFrameBound::Following(value) => distance(value).map(|distance| i128::from(is_end) + distance),
            };
            Ok::<_, crate::error::Error>(match (frame.units, bound) {
                _ if bound.is_unbounded() => Edge::Fixed(if is_end { rows } else { 0 }),
                (WindowFrameUnits::Rows, _) => Edge::Rows(offset()?),
                (WindowFrameUnits::Groups, _) | (_, WindowFrameBound::CurrentRow) => Edge::Groups(offset()?),
                (
                    WindowFrameUnits::Range,
                    WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset),
                ) => {
                    let (keys, options) = (Arc::clone(&order[0]), window.order_by()[0].options);
                    let precedes = matches!(bound, WindowFrameBound::Preceding(_));
                    Edge::Values(Box::new(RangeEdge::new(keys, options, offset.clone(), precedes, is_end)?))
                }
            })
        };
        let edges = [edge(&frame.start_bound, false)?, edge(&frame.end_bound, true)?];
        let needs_peers = edges.iter().any(|edge| matches!(edge, Edge::Groups(_)));
        let peers = if needs_peers { Some(Peers::find(&order, rows).await?) } else { None };
        Ok(Self { rows, peers, edges })
    }

    /// The frame of `row`. Rows must be asked for in order, and neither end ever moves back.
    pub async fn of(&mut self, row: usize) -> Result<Range<usize>> {
        let clamp = |from: usize, offset: i128, most: usize| (from as i128 + offset).clamp(0, most as i128) as usize;
        let mut ends = [0; 2];
        for (edge, end) in self.edges.iter_mut().zip(&mut ends) {
            *end = match (edge, &mut self.peers) {
                (Edge::Fixed(position), _) => *position,
                (Edge::Groups(offset), Some(peers)) => {
                    peers.of(row);
                    peers.starts[clamp(peers.current, *offset, peers.starts.len() - 1)]
                }
                (Edge::Rows(offset) | Edge::Groups(offset), _) => clamp(row, *offset, self.rows),
                (Edge::Values(edge), _) => edge.of(row).await?,
            };
        }
        Ok(ends[0]..ends[1].max(ends[0]))
    }
}
