//! How work is cut up, on made-up costs.

use std::time::Duration;

use alula_core::runtime::Pace;

/// The size that pieces settle at, from `first`.
fn settled(first: usize, overhead_micros: u64, nanos_per_row: u64) -> usize {
    let mut pace = Pace::new(first, 16, 8192);
    for _ in 0..20 {
        let rows = pace.size();
        pace.record(rows, Duration::from_micros(overhead_micros) + Duration::from_nanos(nanos_per_row * rows as u64));
    }
    pace.size()
}

#[test]
fn costly_rows_are_cut_small_but_a_fixed_cost_is_not_multiplied() {
    for first in [16, 8192] {
        assert_eq!(settled(first, 0, 10), 8192);
        assert!((50..=200).contains(&settled(first, 0, 10_000)));
        assert_eq!(settled(first, 5000, 10), 8192);
    }
}
