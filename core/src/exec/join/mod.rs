//! Joins. `exec` is the plan node of them all, and picks the algorithm: `hash`, `range`, `nested_loop`,
//! `sort_merge` or `symmetric_hash`.
//!
//! An algorithm only finds candidate pairs of rows. What the join type makes of them is shared: `spec` checks pairs and
//! writes output, `store` keeps a side's rows, and `probe` works through a batch's candidates a chunk at a time. The
//! left input is the build side. For the first three algorithms, `build` gathers it into a `table` that each
//! `partition` probes, or leaves both sides on disk for `spilled`.
//!
//! `keys` turns a row's keys into a 64-bit code, and `index` finds the build rows that have a code. `key_set`
//! summarizes the build side's keys for the scans of the probe side. `bounds` finds the comparisons of a range join.
//!
//! `asof` is an operator of its own, since a row's partner there depends on all its other candidates.

mod asof;
mod bounds;
mod build;
mod exec;
mod hash;
mod index;
mod key_set;
mod keys;
mod nested_loop;
mod partition;
mod probe;
mod range;
mod sort_merge;
mod spec;
mod spilled;
mod store;
mod symmetric_hash;
mod table;

pub use asof::{AsofCondition, AsofJoinExec};
pub use exec::JoinExec;
pub use spec::{Condition, several_rows};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Hash,
    SortMerge,
    SymmetricHash,
    /// Also the cross join, which is the one without a condition.
    NestedLoop,
    /// What `Hash` becomes without an equality, if the sides are compared by order. It cannot be asked for.
    Range,
}

impl Algorithm {
    pub const NAMED: [(&str, Self); 4] = [
        ("hash", Self::Hash),
        ("sort_merge", Self::SortMerge),
        ("symmetric_hash", Self::SymmetricHash),
        ("nested_loop", Self::NestedLoop),
    ];
}
