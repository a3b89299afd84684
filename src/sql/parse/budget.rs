//! Bounds the work and the stack of the parser.
//!
//! Where one reading of some tokens fails, the parser tries another, which takes exponential time if that nests. Some
//! of its rules also recurse without counting. It swallows errors as it goes, so the dialect counts its steps here, and
//! leaves by unwinding.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Visit, Visitor};

use alula_core::error::{Error, ErrorKind, Result};
use alula_core::runtime::checkpoint;

const BASE_STEPS: usize = 100_000;
const STEPS_PER_TOKEN: usize = 32;
const STEPS_PER_CHECKPOINT: usize = 128;
/// Several times what the deepest statement within the limits needs.
const MOST_STACK_BYTES: usize = if cfg!(debug_assertions) { 56 << 20 } else { 16 << 20 };
/// A tree is as deep as its tokens are many at worst, and is dropped by recursion.
const DROP_BYTES_PER_TOKEN: usize = if cfg!(debug_assertions) { 512 } else { 256 };

/// Far above what the limits on a statement allow. Those go by its tokens, and take every `ON` for a keyword.
const MAX_TREE_DEPTH: usize = 1500;
const MAX_CONDITION_DEPTH: usize = 12_000;

#[derive(Clone, Copy)]
struct Budget {
    steps: usize,
    /// The stack may not get lower than this.
    least_stack_bytes: usize,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// What the parser is left by.
struct Refusal(Error);

fn refuse(error: Error) -> ! {
    resume_unwind(Box::new(Refusal(error)))
}

fn too_deep() -> Error {
    ErrorKind::Exhausted.because("the statement is nested too deeply, which is past the limit of the parser")
}

/// `parse` must call `check_tree_depth` before it copies a tree or hands it on.
pub fn within_parse_budget<T>(tokens: usize, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    let stack_bytes = (MOST_STACK_BYTES + (1 << 20)).max(tokens * DROP_BYTES_PER_TOKEN);
    stacker::maybe_grow(stack_bytes, stack_bytes, || {
        let least_stack_bytes = stacker::remaining_stack().unwrap_or(0).saturating_sub(MOST_STACK_BYTES);
        let outer = BUDGET.replace(Some(Budget { steps: BASE_STEPS + STEPS_PER_TOKEN * tokens, least_stack_bytes }));
        let outcome = catch_unwind(AssertUnwindSafe(parse));
        BUDGET.set(outer);
        outcome.unwrap_or_else(|panic| Err(panic.downcast::<Refusal>().unwrap_or_else(|other| resume_unwind(other)).0))
    })
}

pub fn check_stack() {
    if BUDGET.get().is_some_and(|it| stacker::remaining_stack().is_some_and(|bytes| bytes < it.least_stack_bytes)) {
        refuse(too_deep());
    }
}

pub fn take_steps(steps: usize) {
    let Some(budget) = BUDGET.get() else { return };
    let Some(left) = budget.steps.checked_sub(steps) else {
        refuse(ErrorKind::Exhausted.because(
            "the statement is past the limit of the parser's attempts; look for a syntax error within its most deeply \
             nested calls or brackets",
        ));
    };
    BUDGET.set(Some(Budget { steps: left, ..budget }));
    check_stack();
    if left / STEPS_PER_CHECKPOINT != budget.steps / STEPS_PER_CHECKPOINT {
        checkpoint::check().unwrap_or_else(|stopped| refuse(stopped));
    }
}

/// A copy, which counts as a step for each of its parts.
pub fn copy_of(expr: &Expr) -> Box<Expr> {
    take_steps(check_tree_depth(expr).unwrap_or_else(|error| refuse(error)));
    Box::new(expr.clone())
}

/// Returns how many expressions the tree has.
pub fn check_tree_depth(tree: &impl Visit) -> Result<usize> {
    let mut depths = Depths::default();
    if tree.visit(&mut depths).is_break() { Err(too_deep()) } else { Ok(depths.visited) }
}

#[derive(Default)]
struct Depths {
    conditions: usize,
    others: usize,
    visited: usize,
}

impl Depths {
    fn of(&mut self, expr: &Expr) -> &mut usize {
        match expr {
            Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. } => &mut self.conditions,
            _ => &mut self.others,
        }
    }
}

impl Visitor for Depths {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.visited += 1;
        *self.of(expr) += 1;
        let is_too_deep = self.others > MAX_TREE_DEPTH || self.conditions > MAX_CONDITION_DEPTH;
        if is_too_deep { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        *self.of(expr) -= 1;
        ControlFlow::Continue(())
    }
}
