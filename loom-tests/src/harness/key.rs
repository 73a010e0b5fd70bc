//! A key that the map must box, and whose every use loom sees.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::thread;

use loom::cell::UnsafeCell;

use crate::sync::Canary;

thread_local! {
    pub static LIVE_KEYS: Cell<usize> = const { Cell::new(0) };
}

// Aligned so that its box is poisoned when it is freed.
#[repr(align(16))]
pub struct BoxedKey {
    id: UnsafeCell<u64>,
    canary: Canary,
}

// SAFETY: a shared key is only read.
unsafe impl Sync for BoxedKey {}

impl BoxedKey {
    /// Fails unless the key's creation happened before this.
    fn id(&self) -> u64 {
        self.canary.assert_alive();
        // SAFETY: the id is never written.
        self.id.with(|id| unsafe { *id })
    }
}

impl From<u64> for BoxedKey {
    fn from(id: u64) -> Self {
        LIVE_KEYS.set(LIVE_KEYS.get() + 1);
        Self {
            id: UnsafeCell::new(id),
            canary: Canary::default(),
        }
    }
}

impl Clone for BoxedKey {
    fn clone(&self) -> Self {
        self.id().into()
    }
}

impl PartialEq for BoxedKey {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for BoxedKey {}

impl Hash for BoxedKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id().hash(hasher);
    }
}

impl Drop for BoxedKey {
    fn drop(&mut self) {
        if !thread::panicking() {
            self.canary.assert_alive();
            // Fails unless every read happened before this.
            self.id.with_mut(|_| ());
            LIVE_KEYS.set(LIVE_KEYS.get() - 1);
        }
    }
}
