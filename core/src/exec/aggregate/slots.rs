//! A hash table from the hashes of keys to the numbers of their groups. Its owner keeps the keys, and compares them.

use crate::batch::slices;

/// A slot has a group's number in so many low bits, and above that the high bits of its hash.
const GROUP_BITS: u32 = 26;
pub const MOST_GROUPS: usize = 1 << GROUP_BITS;
/// Set in every hash, so that no slot in use is zero.
const IN_USE: u64 = 1 << GROUP_BITS;
/// A table of up to so many slots is kept an eighth full, so that few keys collide. A larger one is kept half full.
const SPARSE_SLOTS: usize = 32 << 10;
/// The slots of so many rows stay in the nearest cache between two passes.
const STEP_ROWS: usize = 256;

#[derive(Default)]
pub struct Slots {
    slots: Vec<u64>,
    pub groups: usize,
}

fn group_in(slot: u64) -> usize {
    slot as usize & (MOST_GROUPS - 1)
}

fn has_hash(slot: u64, hash: u64) -> bool {
    (slot ^ (hash | IN_USE)) >> GROUP_BITS == 0
}

impl Slots {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..])
    }

    fn shift(&self) -> u32 {
        u64::BITS - self.slots.len().ilog2()
    }

    /// For so many groups in all.
    pub fn make_room(&mut self, groups: usize) {
        let wanted = (2 * groups).max((8 * self.groups).min(SPARSE_SLOTS)).max(2);
        if self.slots.len() >= wanted {
            return;
        }
        let mut old = std::mem::replace(&mut self.slots, vec![0; wanted.next_power_of_two()]);
        // Without a branch on whether a slot is in use, which nothing predicts.
        let mut used = 0;
        for position in 0..old.len() {
            old[used] = old[position];
            used += usize::from(old[used] != 0);
        }
        let (shift, mask) = (self.shift(), self.slots.len() - 1);
        for &slot in &old[..used] {
            let mut position = (slot >> shift) as usize;
            while self.slots[position] != 0 {
                position = (position + 1) & mask;
            }
            self.slots[position] = slot;
        }
    }

    /// Gives each row a group with its hash, which in rare cases has another key. Returns the rows that began a group.
    pub fn guess(&mut self, hashes: &[u64], groups: &mut [usize]) -> Vec<u32> {
        let (shift, mut first_rows, mut missed) = (self.shift(), Vec::new(), [0_u32; STEP_ROWS]);
        for step in slices(hashes.len(), STEP_ROWS) {
            // Without a branch, so that the cache misses of many rows overlap.
            let mut misses = 0;
            for (row, (hash, group)) in (step.start as u32..).zip(hashes[step.clone()].iter().zip(&mut groups[step])) {
                let slot = self.slots[(hash >> shift) as usize];
                (*group, missed[misses % STEP_ROWS]) = (group_in(slot), row);
                misses += usize::from(!has_hash(slot, *hash));
            }
            for row in &missed[..misses] {
                let known = self.groups;
                groups[*row as usize] = self.find(hashes[*row as usize], |_| true);
                if self.groups > known {
                    first_rows.push(*row);
                }
            }
        }
        first_rows
    }

    /// The group with this hash that `has_key`, or else a new one.
    #[inline(always)]
    pub fn find(&mut self, hash: u64, has_key: impl Fn(usize) -> bool) -> usize {
        let (mut position, mask) = ((hash >> self.shift()) as usize, self.slots.len() - 1);
        loop {
            let slot = &mut self.slots[position];
            if *slot == 0 {
                *slot = (hash | IN_USE) >> GROUP_BITS << GROUP_BITS | self.groups as u64;
                self.groups += 1;
                return self.groups - 1;
            }
            if has_hash(*slot, hash) && has_key(group_in(*slot)) {
                return group_in(*slot);
            }
            position = (position + 1) & mask;
        }
    }
}
