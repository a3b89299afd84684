//! Charges what functions and decoders make to their query, before they make it.
//!
//! The charge lasts while one batch is evaluated. After that the batch is on its way, or in the account of the operator
//! that keeps it.

use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use super::checkpoint::with_meter;
use crate::error::{ErrorKind, Result};

/// Less is not worth a visit to the account.
const LEAST_CHARGED_BYTES: usize = 256 << 10;
/// An evaluation that could take fewer rows is refused more than this.
const SLICE_BYTES: usize = 16 << 20;
/// Any other may always have this much, however much others hold. Only one runs on a thread at a time.
const GRANTED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Meter {
    made_bytes: usize,
    may_take_fewer_rows: bool,
    has_refused: bool,
    memory: Option<MemoryReservation>,
}

impl Meter {
    fn charge(&mut self, bytes: usize, account: impl FnOnce() -> Arc<dyn MemoryPool>) -> Result<()> {
        let total = self.made_bytes.saturating_add(bytes);
        if self.may_take_fewer_rows && total > SLICE_BYTES {
            self.has_refused = true;
            return Err(ErrorKind::Exhausted.because("a function was given too many rows at once"));
        }
        if total >= LEAST_CHARGED_BYTES {
            let memory = self.memory.get_or_insert_with(|| MemoryConsumer::new("one batch").register(&account()));
            reserve(memory, total)?;
        }
        self.made_bytes = total;
        Ok(())
    }
}

/// Resizes a reservation for work that cannot be made smaller. A modest one is never refused.
pub fn reserve(memory: &MemoryReservation, bytes: usize) -> Result<()> {
    if bytes > GRANTED_BYTES {
        return Ok(memory.try_resize(bytes)?);
    }
    memory.resize(bytes);
    Ok(())
}

/// Fails if there is no room for so many bytes.
pub fn charge(bytes: usize) -> Result<()> {
    with_meter(|meter, scope| meter.charge(bytes, || scope.memory.clone())).unwrap_or(Ok(()))
}

/// Puts what was made in the place of what was charged for it.
pub fn settle(charged_bytes: usize, made_bytes: usize) {
    with_meter(|meter, _| meter.made_bytes = (meter.made_bytes + made_bytes).saturating_sub(charged_bytes));
}

pub struct Metered<T> {
    pub result: T,
    pub made_bytes: usize,
}

/// Evaluates one batch. `None` if the caller `may_take_fewer_rows`, and has to.
pub fn metered<T>(may_take_fewer_rows: bool, evaluate: impl FnOnce() -> Result<T>) -> Result<Option<Metered<T>>> {
    let meter = Meter { may_take_fewer_rows, ..Meter::default() };
    let (outcome, Meter { made_bytes, has_refused, .. }) = with_own_meter(meter, evaluate);
    match outcome {
        Err(_) if has_refused => Ok(None),
        outcome => Ok(Some(Metered { result: outcome?, made_bytes })),
    }
}

/// What `work` charges is given back as it ends.
pub fn apart<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    with_own_meter(Meter::default(), work).0
}

fn with_own_meter<T>(meter: Meter, work: impl FnOnce() -> T) -> (T, Meter) {
    let swap = |new: Meter| with_meter(|meter, _| std::mem::replace(meter, new)).unwrap_or_default();
    let outer = swap(meter);
    (work(), swap(outer))
}
