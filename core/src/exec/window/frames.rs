//! Which rows each row's function sees. From one row to the next, neither end of its frame moves back.

use std::ops::Range;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;

use super::ranges::RangeEdge;
use super::tape::Tape;
use crate::error::Result;

/// How to find one end of a frame. It stays within the partition.
pub enum Edge {
    PartitionStart,
    PartitionEnd,
    /// The start of the row this far from the current one.
    Rows(isize),
    /// The start of the peer group this far from the current one.
    Groups(isize),
    Values(Box<RangeEdge>),
}

impl Edge {
    fn new(window: &dyn WindowExpr, is_end: bool, tape: &mut Tape) -> Result<Self> {
        let frame = window.get_window_frame();
        let bound = if is_end { &frame.end_bound } else { &frame.start_bound };
        let distance = |value: &ScalarValue| u64::try_from(value.clone()).map(|it| it.min(1 << 62) as isize);
        let offset = || match bound {
            WindowFrameBound::Preceding(value) => distance(value).map(|distance| isize::from(is_end) - distance),
            WindowFrameBound::CurrentRow => Ok(isize::from(is_end)),
            WindowFrameBound::Following(value) => distance(value).map(|distance| isize::from(is_end) + distance),
        };
        Ok(match (frame.units, bound) {
            _ if bound.is_unbounded() && is_end => Self::PartitionEnd,
            _ if bound.is_unbounded() => Self::PartitionStart,
            (WindowFrameUnits::Rows, _) => Self::Rows(offset()?),
            (WindowFrameUnits::Groups, _) | (_, WindowFrameBound::CurrentRow) => {
                tape.mark_peers();
                Self::Groups(offset()?)
            }
            (WindowFrameUnits::Range, WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) => {
                let precedes = matches!(bound, WindowFrameBound::Preceding(_));
                Self::Values(Box::new(RangeEdge::new(&window.order_by()[0], offset.clone(), precedes, is_end, tape)?))
            }
        })
    }

    /// Reads as far as this end of the frame of `row` may lie.
    async fn read_ahead(&self, row: usize, tape: &mut Tape) -> Result<()> {
        match *self {
            Self::PartitionEnd => tape.read_partition(row, |_| false).await,
            Self::Rows(offset) => tape.read_partition(row, |tape| tape.rows >= row.saturating_add_signed(offset)).await,
            Self::Groups(offset) => {
                let wanted = tape.peers.count_before(row + 1).saturating_add_signed(offset);
                tape.read_partition(row, |tape| tape.peers.count() >= wanted).await
            }
            Self::PartitionStart | Self::Values(_) => Ok(()),
        }
    }

    async fn positions(
        &mut self,
        rows: Range<usize>,
        partitions: &[Range<usize>],
        tape: &mut Tape,
    ) -> Result<Vec<usize>> {
        let each = rows.clone().zip(partitions);
        Ok(match self {
            Self::PartitionStart => partitions.iter().map(|partition| partition.start).collect(),
            Self::PartitionEnd => partitions.iter().map(|partition| partition.end).collect(),
            Self::Rows(offset) => {
                each.map(|(row, within)| row.saturating_add_signed(*offset).max(within.start).min(within.end)).collect()
            }
            Self::Groups(0) => tape.peers.spans_of(rows).into_iter().map(|peers| peers.start).collect(),
            Self::Groups(1) => tape.peers.spans_of(rows).into_iter().map(|peers| peers.end).collect(),
            Self::Groups(offset) => {
                let position = |(row, within): (usize, &Range<usize>)| {
                    let group = (tape.peers.count_before(row + 1) - 1).saturating_add_signed(*offset);
                    tape.peers.row_of(group.max(tape.peers.count_before(within.start))).min(within.end)
                };
                each.map(position).collect()
            }
            Self::Values(edge) => edge.positions(rows, partitions, tape).await?,
        })
    }
}

pub struct Frames {
    pub start: Edge,
    pub end: Edge,
}

impl Frames {
    pub fn new(window: &dyn WindowExpr, tape: &mut Tape) -> Result<Self> {
        Ok(Self { start: Edge::new(window, false, tape)?, end: Edge::new(window, true, tape)? })
    }

    /// Whether rows only ever enter a partition's frame.
    pub fn is_growing(&self) -> bool {
        matches!(self.start, Edge::PartitionStart)
    }

    /// The frames of the next batch's rows. The tape has then read all rows in them.
    pub async fn of(&mut self, rows: Range<usize>, tape: &mut Tape) -> Result<Vec<Range<usize>>> {
        self.start.read_ahead(rows.end - 1, tape).await?;
        self.end.read_ahead(rows.end - 1, tape).await?;
        let partitions = tape.partitions.spans_of(rows.clone());
        let starts = self.start.positions(rows.clone(), &partitions, tape).await?;
        let ends = self.end.positions(rows, &partitions, tape).await?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect())
    }

    /// The first row that finding later frames may need.
    pub fn needed_row(&self) -> usize {
        let of_edge = |edge: &Edge| if let Edge::Values(edge) = edge { edge.position } else { usize::MAX };
        of_edge(&self.start).min(of_edge(&self.end))
    }
}
