//! `collect` for the innermost loops. The standard one is not inlined, so the loop keeps its caller's variables in memory
//! and lacks the instructions that its caller was compiled for. docs/benchmarks.md has the gain.

#[inline(always)]
pub fn collect_inline<T: Copy>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut collected = Vec::with_capacity(items.len());
    extend_inline(&mut collected, items);
    collected
}

#[inline(always)]
pub fn extend_inline<T: Copy>(collected: &mut Vec<T>, items: impl ExactSizeIterator<Item = T>) {
    collected.reserve(items.len());
    let mut length = collected.len();
    for (slot, item) in collected.spare_capacity_mut().iter_mut().zip(items) {
        slot.write(item);
        length += 1;
    }
    // SAFETY: the slots up to `length` have just been written.
    unsafe { collected.set_len(length) };
}
