//! Which versions of which tables this process's statements are using, so that `VACUUM` leaves their files alone.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Debug, Default)]
pub struct Pins(Mutex<(u64, HashMap<u64, Use>)>);

#[derive(Clone, Debug)]
pub struct Use {
    /// The table's URL.
    folder: String,
    /// Zero until the statement knows which it reads.
    pub version: i64,
    /// The id in the names of the files that it writes.
    pub writer: Option<String>,
}

/// One use, until it is dropped.
pub struct Pin {
    pins: Arc<Pins>,
    number: u64,
}

impl Pins {
    pub fn add(self: &Arc<Self>, folder: String) -> Pin {
        let (last_number, uses) = &mut *self.0.lock();
        *last_number += 1;
        uses.insert(*last_number, Use { folder, version: 0, writer: None });
        Pin { pins: Arc::clone(self), number: *last_number }
    }

    pub fn of(&self, folder: &str) -> Vec<Use> {
        self.0.lock().1.values().filter(|it| it.folder == folder).cloned().collect()
    }
}

impl Pin {
    pub fn update(&self, change: impl FnOnce(&mut Use)) {
        self.pins.0.lock().1.get_mut(&self.number).map(change);
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.pins.0.lock().1.remove(&self.number);
    }
}
