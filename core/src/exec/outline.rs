//! Going through a plan to show it.

use std::collections::HashSet;
use std::fmt::{self, Write};
use std::sync::Arc;

use datafusion::physical_plan::DisplayFormatType;

use crate::tree::Plan;

const SHOWN_DETAIL_BYTES: usize = 400;

/// Each node with its depth, before its inputs, which come only if it `goes_below`. A shared input comes once.
pub fn walk(plan: &Plan, goes_below: impl Fn(&Plan) -> bool) -> impl Iterator<Item = (usize, &Plan)> {
    let (mut pending, mut seen) = (vec![(0, plan)], HashSet::new());
    std::iter::from_fn(move || {
        let (depth, node) = pending.pop()?;
        let inputs = if goes_below(node) { node.children() } else { Vec::new() };
        let unseen = inputs.into_iter().rev().filter(|input| seen.insert(Arc::as_ptr(input).addr()));
        pending.extend(unseen.map(|input| (depth + 1, input)));
        Some((depth, node))
    })
}

/// The start of a node's line in `EXPLAIN`, which may be megabytes. Printing expressions takes a query thread's stack.
pub fn caption(node: &Plan) -> String {
    let mut text = Start(String::new());
    let _ = write!(text, "{}", fmt::from_fn(|f| node.fmt_as(DisplayFormatType::Default, f)));
    crate::text::abridge(&text.0, SHOWN_DETAIL_BYTES)
}

struct Start(String);

impl Write for Start {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(if self.0.len() > SHOWN_DETAIL_BYTES { "" } else { text });
        Ok(())
    }
}
