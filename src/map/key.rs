//! A key as one word in a table.
//!
//! An integer key is its own word. Any other key is boxed, and its word is:
//!
//! ```text
//!  63 .... 56   55 ....... 4   3 .. 0
//! | tag        | address      | tag   |
//! ```
//! The tag is part of the key's hash, and saves following most pointers to other keys. Only x86-64
//! is known to leave the top byte of an address clear; elsewhere it belongs to the address.

use std::any::{Any, TypeId};
use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::net::Ipv4Addr;
use std::ptr;

use ahash::RandomState;

const TAG_MASK: u64 = match cfg!(target_arch = "x86_64") {
    true => 0xff00_0000_0000_000f,
    false => 0xf,
};

#[repr(align(16))]
struct Boxed<K> {
    /// Kept so that a rebuild runs none of the user's code.
    hash: u64,
    key: K,
}

macro_rules! inline_keys {
    ($($key:ty: $integer:ty),*) => {
        /// Known at compile time once `K` is.
        #[inline(always)]
        pub fn is_inline<K: 'static>() -> bool {
            $(TypeId::of::<K>() == TypeId::of::<$key>())||*
        }

        #[inline(always)]
        fn inline_word(key: &dyn Any) -> u64 {
            $(if let Some(&key) = key.downcast_ref::<$key>() {
                return <$integer>::from(key) as u64;
            })*
            unreachable!("the key is not an integer")
        }
    };
}

inline_keys!(
    u8: u8, u16: u16, u32: u32, u64: u64, usize: usize,
    i8: i8, i16: i16, i32: i32, i64: i64, isize: isize,
    Ipv4Addr: u32
);

/// A borrowed key, hashed.
pub struct Lookup<'q, Q: ?Sized> {
    key: &'q Q,
    pub hash: u64,
    /// The whole word of an inline key, or the tag of a boxed one.
    pub pattern: u64,
}

impl<Q: ?Sized> Clone for Lookup<'_, Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Q: ?Sized> Copy for Lookup<'_, Q> {}

impl<'q, Q: ?Sized> Lookup<'q, Q> {
    #[inline(always)]
    pub fn new<K: 'static>(key: &'q Q, hasher: &RandomState) -> Self
    where
        Q: Hash + ToOwned<Owned: Into<K>>,
    {
        let (hash, pattern) = if is_inline::<K>() {
            let word = inline_word(&key.to_owned().into());
            (hasher.hash_one(word), word)
        } else {
            let hash = hasher.hash_one(key);
            (hash, tag(hash))
        };
        Self { key, hash, pattern }
    }

    /// Whether `word` could be this key, judging by the word alone.
    #[inline(always)]
    pub fn resembles<K: 'static>(&self, word: u64) -> bool {
        match is_inline::<K>() {
            true => word == self.pattern,
            false => word & TAG_MASK == self.pattern,
        }
    }

    /// Whether a word that resembles this key is this key.
    ///
    /// # Safety
    /// `word` came from a `NewKey<K>`, and has not been freed.
    #[inline(always)]
    pub unsafe fn is<K: Borrow<Q> + 'static>(&self, word: u64) -> bool
    where
        Q: Eq,
    {
        // SAFETY: the caller's promise.
        is_inline::<K>() || unsafe { (*boxed::<K>(word)).key.borrow() == self.key }
    }
}

/// A key's word that is not in a table yet. Dropping it frees the key.
pub struct NewKey<K: 'static> {
    pub word: u64,
    key: PhantomData<K>,
}

impl<K: 'static> NewKey<K> {
    #[inline]
    pub fn new<Q: ToOwned<Owned: Into<K>> + ?Sized>(lookup: Lookup<'_, Q>) -> Self {
        let mut word = lookup.pattern;
        if !is_inline::<K>() {
            let boxed: Box<Boxed<K>> = Box::new(Boxed {
                hash: lookup.hash,
                key: lookup.key.to_owned().into(),
            });
            let address = Box::into_raw(boxed).expose_provenance() as u64;
            assert_eq!(address & TAG_MASK, 0, "the allocator uses the tag's bits");
            word |= address;
        }
        Self {
            word,
            key: PhantomData,
        }
    }
}

impl<K: 'static> Drop for NewKey<K> {
    fn drop(&mut self) {
        // SAFETY: a key that a table has taken is forgotten, not dropped.
        unsafe { free::<K>(self.word) }
    }
}

/// # Safety
/// `word` came from a `NewKey<K>`, and has not been freed.
#[inline]
pub unsafe fn hash_of<K: 'static>(word: u64, hasher: &RandomState) -> u64 {
    match is_inline::<K>() {
        true => hasher.hash_one(word),
        // SAFETY: the caller's promise.
        false => unsafe { (*boxed::<K>(word)).hash },
    }
}

/// # Safety
/// `word` came from a `NewKey<K>`, and nothing uses it afterwards.
#[inline]
pub unsafe fn free<K: 'static>(word: u64) {
    if !is_inline::<K>() {
        // SAFETY: the address came from `Box::into_raw`, and the caller has the last use of it.
        drop(unsafe { Box::from_raw(boxed::<K>(word)) });
    }
}

/// Taken from the middle of the hash, as its ends choose the shard and the slot. Never zero, so
/// that an empty slot resembles no key.
#[inline(always)]
fn tag(hash: u64) -> u64 {
    (hash.rotate_left(24) & TAG_MASK).max(1)
}

#[inline(always)]
fn boxed<K>(word: u64) -> *mut Boxed<K> {
    ptr::with_exposed_provenance_mut((word & !TAG_MASK) as usize)
}
