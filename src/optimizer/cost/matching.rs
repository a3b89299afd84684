//! How many rows a join gives.

use datafusion::common::JoinType;

use super::Facts;

/// However many rows seem to match, an anti join is taken to keep this fraction.
const LEAST_UNMATCHED: f64 = 0.1;

/// How likely two rows are to match.
#[derive(Clone, Copy)]
pub struct Matching {
    /// One pair in so many has equal keys.
    odds: f64,
    /// The same, by the most telling key alone.
    best_odds: f64,
    /// How many different keys each side has.
    distinct: [f64; 2],
    /// The fraction of pairs that other conditions keep.
    pub selectivity: f64,
}

impl Default for Matching {
    fn default() -> Self {
        Self { odds: 1.0, best_odds: 1.0, distinct: [1.0; 2], selectivity: 1.0 }
    }
}

impl Matching {
    /// The smaller domain is taken to lie within the larger, and each side's filters to pick from it independently.
    pub fn add_key(&mut self, left: &Facts, right: &Facts) {
        let odds = left.values.distinct.max(right.values.distinct).max(reachable_keys(left, right));
        (self.odds, self.best_odds) = ((self.odds * odds).min(1e30), self.best_odds.max(odds));
        self.distinct = [self.distinct[0] * left.values.distinct, self.distinct[1] * right.values.distinct];
    }

    /// Several keys between two tables are seldom independent: together they mostly identify a row of the smaller.
    pub fn as_composite_key_of(&mut self, left_rows: f64, right_rows: f64) {
        self.odds = self.odds.min(left_rows.min(right_rows).max(self.best_odds));
    }

    pub fn rows(&self, join_type: JoinType, left: f64, right: f64) -> f64 {
        use JoinType::*;
        let pairs = left * right * self.selectivity / self.odds;
        let matched = |others: f64, distinct: f64| (others * self.selectivity).min(distinct).min(self.odds) / self.odds;
        let (of_left, of_right) = (matched(right, self.distinct[1]), matched(left, self.distinct[0]));
        let rows = match join_type {
            Inner => pairs,
            Left => pairs.max(left),
            Right => pairs.max(right),
            Full => pairs.max(left).max(right),
            LeftSemi => left * of_left,
            RightSemi => right * of_right,
            LeftAnti => left * (1.0 - of_left).max(LEAST_UNMATCHED),
            RightAnti => right * (1.0 - of_right).max(LEAST_UNMATCHED),
            LeftMark => left,
            RightMark => right,
        };
        rows.clamp(1.0, 1e30)
    }
}

/// How many keys the side with fewer draws on. Rows that come in runs, as the items of an order do, make a foreign key
/// seem to have far fewer values than it has. Its range still shows how much of the other table it refers to.
fn reachable_keys(left: &Facts, right: &Facts) -> f64 {
    let (few, many) = if left.domain < right.domain { (left, right) } else { (right, left) };
    let width = |facts: &Facts| facts.values.range.map(|(least, most)| most - least + 1.0);
    let Some((narrow, wide)) = width(few).zip(width(many)) else { return few.domain };
    let in_range = many.domain * (narrow / wide).min(1.0);
    few.domain.max(in_range.min(narrow))
}
