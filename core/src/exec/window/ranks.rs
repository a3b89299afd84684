//! The functions of a row's position in its partition.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, UInt64Array};
use arrow::datatypes::DataType;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::WindowExpr;

use super::tape::Tape;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// `None` if its argument is no positive number.
    Ntile(Option<usize>),
}

impl Ranking {
    /// `None` for any other function.
    pub fn new(name: &str, window: &dyn WindowExpr, tape: &mut Tape) -> Option<Self> {
        let ranking = match name {
            "row_number" => return Some(Self::RowNumber),
            "ntile" => return Some(Self::Ntile(tile_count(window))),
            "rank" => Self::Rank,
            "dense_rank" => Self::DenseRank,
            "percent_rank" => Self::PercentRank,
            "cume_dist" => Self::CumeDist,
            _ => return None,
        };
        tape.mark_peers();
        Some(ranking)
    }

    pub async fn evaluate(self, rows: Range<usize>, tape: &mut Tape) -> Result<ArrayRef> {
        if matches!(self, Self::PercentRank | Self::CumeDist | Self::Ntile(_)) {
            tape.read_partition(rows.end - 1, |_| false).await?;
        }
        let partitions = tape.partitions.spans_of(rows.clone());
        let each_row = rows.clone().zip(&partitions);
        let with_peers = || tape.peers.spans_of(rows).into_iter().zip(&partitions);
        Ok(match self {
            Self::RowNumber => from_one(each_row.map(|(row, partition)| row - partition.start)),
            Self::Rank => from_one(with_peers().map(|(peers, partition)| peers.start - partition.start)),
            Self::DenseRank => {
                let groups = |row: usize| tape.peers.count_before(row + 1);
                from_one(each_row.map(|(row, partition)| groups(row) - groups(partition.start)))
            }
            Self::PercentRank => fractions(with_peers().map(|(peers, all)| (peers.start - all.start, all.len() - 1))),
            Self::CumeDist => fractions(with_peers().map(|(peers, all)| (peers.end - all.start, all.len()))),
            Self::Ntile(tiles) => {
                let tiles = tiles.ok_or_else(|| Error::invalid("NTILE needs a positive number"))?;
                from_one(each_row.map(|(row, partition)| tile_of(row - partition.start, partition.len(), tiles)))
            }
        })
    }
}

fn from_one(indices: impl Iterator<Item = usize>) -> ArrayRef {
    Arc::new(UInt64Array::from(indices.map(|index| index as u64 + 1).collect::<Vec<_>>()))
}

fn fractions(parts: impl Iterator<Item = (usize, usize)>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(parts.map(|(part, whole)| part as f64 / whole.max(1) as f64)))
}

/// The first tiles have one row more than the rest.
fn tile_of(row: usize, rows: usize, tiles: usize) -> usize {
    let (size, larger) = (rows / tiles, rows % tiles);
    if row < larger * (size + 1) { row / (size + 1) } else { (row - larger) / size }
}

fn tile_count(window: &dyn WindowExpr) -> Option<usize> {
    let count = window.expressions().first()?.downcast_ref::<Literal>()?.value().cast_to(&DataType::UInt64).ok()?;
    usize::try_from(u64::try_from(count).ok()?).ok().filter(|count| *count > 0)
}
