//! A key as one word in a table.
//!
//! An integer key is its own word. Any other key is boxed, and its word is:
//!
//! ```text
//!  63 .... 56   55 ....... 3   2 .. 0
//! | tag        | address      | tag   |
//! ```
//! The tag is part of the key's hash, and saves following most pointers to other keys. Only x86-64
//! is known to leave the top byte of an address clear; elsewhere it belongs to the address.
//!
//! Which kind a key is follows from its type, so the compiler keeps one branch of each choice.

mod integer;
mod text;

use std::any::Any;
use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::ptr;

use ahash::RandomState;
pub use integer::is_integer as is_inline;
use text::{Text, is_text};

const TAG_MASK: u64 = match cfg!(target_arch = "x86_64") {
    true => 0xff00_0000_0000_0007,
    false => 0x7,
};

struct Boxed<K> {
    /// Kept so that a rebuild runs none of the user's code.
    hash: u64,
    key: K,
}

/// A borrowed form of the key type `K`: `K` itself, `str` for `String`, and so on.
///
/// It is only a name for the bounds below, and every type that meets them has it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a borrowed form of the key type `{K}`",
    note = "pass a reference to a `{K}`, which must be `Hash + Eq + Clone`"
)]
pub trait KeyRef<K>: Hash + Eq + ToOwned<Owned: Into<K>> + LentBy<K> + 'static {}

#[diagnostic::do_not_recommend]
impl<K: Borrow<Q>, Q: Hash + Eq + ToOwned<Owned: Into<K>> + ?Sized + 'static> KeyRef<K> for Q {}

/// `K: Borrow<Self>`, turned round so that a bound on `Self` implies it.
pub trait LentBy<K> {
    fn lent_by(key: &K) -> &Self;
}

impl<K: Borrow<Q>, Q: ?Sized> LentBy<K> for Q {
    #[inline(always)]
    fn lent_by(key: &K) -> &Q {
        key.borrow()
    }
}

/// A borrowed key, hashed.
pub struct Lookup<'q, Q: ?Sized> {
    pub key: &'q Q,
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
        Q: KeyRef<K>,
    {
        if is_inline::<K>() {
            let pattern = integer::to_word(&key.to_owned().into());
            let hash = hasher.hash_one(pattern);
            return Self { key, hash, pattern };
        }
        let hash = match is_text::<K>() {
            true => text::with_bytes::<K, Q, _>(key, |bytes| hash_bytes(bytes, hasher)),
            false => hasher.hash_one(key),
        };
        let pattern = tag(hash);
        Self { key, hash, pattern }
    }

    /// # Safety
    /// `word` is zero, or came from a `NewKey<K>` and has not been freed.
    #[inline(always)]
    pub unsafe fn is<K: 'static>(&self, word: u64) -> bool
    where
        Q: KeyRef<K>,
    {
        if word & mask::<K>() != self.pattern {
            return false;
        }
        if is_text::<K>() {
            // SAFETY: the caller's promise.
            let held = unsafe { Text::at(address(word)) };
            return text::with_bytes::<K, Q, _>(self.key, |bytes| bytes == held.bytes());
        }
        // SAFETY: the caller's promise.
        is_inline::<K>() || Q::lent_by(unsafe { &(*address::<Boxed<K>>(word)).key }) == self.key
    }
}

/// The bits of a word that a lookup's pattern gives.
#[inline(always)]
pub fn mask<K: 'static>() -> u64 {
    if is_inline::<K>() { u64::MAX } else { TAG_MASK }
}

/// A key's word that is not in a table yet. Dropping it frees the key.
pub struct NewKey<K: 'static> {
    pub word: u64,
    key: PhantomData<K>,
}

impl<K: 'static> NewKey<K> {
    #[inline]
    pub fn new<Q: KeyRef<K> + ?Sized>(lookup: Lookup<'_, Q>) -> Self {
        let address = if is_inline::<K>() {
            0
        } else if is_text::<K>() {
            text::with_bytes::<K, Q, _>(lookup.key, Text::allocate).expose_provenance()
        } else {
            let boxed: Box<Boxed<K>> = Box::new(Boxed {
                hash: lookup.hash,
                key: lookup.key.to_owned().into(),
            });
            Box::into_raw(boxed).expose_provenance()
        } as u64;
        assert_eq!(address & TAG_MASK, 0, "the allocator uses the tag's bits");
        Self {
            word: address | lookup.pattern,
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
    if is_inline::<K>() {
        hasher.hash_one(word)
    } else if is_text::<K>() {
        // SAFETY: the caller's promise.
        hash_bytes(unsafe { Text::at(address(word)) }.bytes(), hasher)
    } else {
        // SAFETY: the caller's promise.
        unsafe { (*address::<Boxed<K>>(word)).hash }
    }
}

/// # Safety
/// `word` came from a `NewKey<K>`, and has not been freed.
pub unsafe fn copy<K: Clone + 'static>(word: u64) -> K {
    let key: Box<dyn Any> = if is_inline::<K>() {
        integer::from_word::<K>(word)
    } else if is_text::<K>() {
        // SAFETY: the caller's promise.
        text::from_bytes::<K>(unsafe { Text::at(address(word)) }.bytes())
    } else {
        // SAFETY: the caller's promise.
        return unsafe { &(*address::<Boxed<K>>(word)).key }.clone();
    };
    *key.downcast().expect("it was made as a `K`")
}

/// # Safety
/// `word` came from a `NewKey<K>`, and nothing uses it afterwards.
#[inline]
pub unsafe fn free<K: 'static>(word: u64) {
    if is_text::<K>() {
        // SAFETY: the address came from `Text::allocate`, and the caller has the last use of it.
        unsafe { Text::at(address(word)).free() };
    } else if !is_inline::<K>() {
        // SAFETY: the address came from `Box::into_raw`, and the caller has the last use of it.
        drop(unsafe { Box::from_raw(address::<Boxed<K>>(word)) });
    }
}

#[inline(always)]
fn hash_bytes(bytes: &[u8], hasher: &RandomState) -> u64 {
    let mut hasher = hasher.build_hasher();
    // ahash mixes the length in, so no prefix is needed.
    hasher.write(bytes);
    hasher.finish()
}

/// Taken from the middle of the hash, as its ends choose the shard and the slot. Never zero, so
/// that an empty slot resembles no key.
#[inline(always)]
fn tag(hash: u64) -> u64 {
    (hash.rotate_left(24) & TAG_MASK).max(1)
}

#[inline(always)]
fn address<T>(word: u64) -> *mut T {
    ptr::with_exposed_provenance_mut((word & !TAG_MASK) as usize)
}
