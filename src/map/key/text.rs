//! Keys that are only bytes. A boxed `String` would be two allocations, and two cache misses.

use std::any::{Any, TypeId};
use std::convert::identity;
use std::mem;
use std::ptr::NonNull;

use crate::cell::Block;

macro_rules! text_keys {
    (owned: $($owned:ty = $from:ident),*; borrowed: $($borrowed:ty),*) => {
        #[inline(always)]
        pub fn is_text<K: 'static>() -> bool {
            $(TypeId::of::<K>() == TypeId::of::<$owned>())||*
        }

        pub fn from_bytes<K: 'static>(bytes: &[u8]) -> Box<dyn Any> {
            $(if TypeId::of::<K>() == TypeId::of::<$owned>() {
                return Box::new(<$owned>::from($from(bytes)));
            })*
            unreachable!("the key is not text")
        }

        /// The key's bytes, if it is one of the standard types of text.
        #[inline(always)]
        fn known_bytes<Q: ?Sized + 'static>(key: &Q) -> Option<&[u8]> {
            None$(.or_else(|| cast::<Q, $owned>(key).map(|key| key[..].as_ref())))*
                $(.or_else(|| cast::<Q, $borrowed>(key).map(|key| key.as_ref())))*
        }
    };
}

text_keys!(
    owned: String = string, Box<str> = string, Vec<u8> = identity, Box<[u8]> = identity;
    borrowed: str, [u8]
);

fn string(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).expect("the bytes were a string")
}

/// Passes on the bytes of `key`, which is a borrowed form of the text type `K`.
#[inline(always)]
pub fn with_bytes<K: 'static, Q, R>(key: &Q, read: impl FnOnce(&[u8]) -> R) -> R
where
    Q: ToOwned<Owned: Into<K>> + ?Sized + 'static,
{
    match known_bytes(key) {
        Some(bytes) => read(bytes),
        // The user's own borrowed form.
        None => read(known_bytes::<K>(&key.to_owned().into()).expect("the key is text")),
    }
}

/// `Any::downcast_ref`, for types that need not be sized.
#[inline(always)]
fn cast<Q: ?Sized + 'static, T: ?Sized + 'static>(value: &Q) -> Option<&T> {
    // SAFETY: the two types are the same.
    (TypeId::of::<Q>() == TypeId::of::<T>()).then(|| unsafe { mem::transmute_copy(&value) })
}

/// A length and that many bytes, in one allocation.
#[derive(Clone, Copy)]
pub struct Text(Block<usize, u8>);

impl Text {
    pub fn allocate(bytes: &[u8]) -> *mut usize {
        Block::new(bytes.len(), bytes.len(), |index| bytes[index]).as_ptr()
    }

    /// # Safety
    /// `start` came from `allocate`, and is not freed while the result or its bytes are in use.
    #[inline(always)]
    pub unsafe fn at(start: *mut usize) -> Self {
        // SAFETY: an allocation is not null.
        Self(Block::from_ptr(unsafe { NonNull::new_unchecked(start) }))
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the caller of `at` keeps the block alive, and its header is its length.
        unsafe { self.0.items(*self.0.header()) }
    }

    /// # Safety
    /// Nothing uses the text afterwards.
    pub unsafe fn free(self) {
        // SAFETY: the header is the length, and the caller has the last use.
        unsafe { self.0.free(*self.0.header()) }
    }
}
