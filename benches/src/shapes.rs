//! The types that servers use as keys.
//!
//! A server's key has just been parsed, and is in cache. So each is computed from its number, and
//! not fetched from an array.

use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, LazyLock};

use http::HeaderMap;
use tidegate::KeyRef;
use tidegate_tower::{Client, ClientResolver};
use uuid::Uuid;

use crate::keys::integer;

/// A family of keys. Distinct numbers below 2^32 give distinct keys.
pub trait Shape {
    type Key: KeyRef<Self::Key> + Hash + Eq + Clone + Send + Sync + 'static;

    fn key(index: u64) -> Self::Key;

    /// Turns `key` into the one numbered `index`, with no allocation.
    #[inline]
    fn rewrite(key: &mut Self::Key, index: u64) {
        *key = Self::key(index);
    }
}

/// A key type of the user's own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UserId(u64);

macro_rules! plain_shapes {
    ($($type:ty = |$index:ident| $key:expr;)*) => {$(
        impl Shape for $type {
            type Key = Self;

            #[inline]
            fn key($index: u64) -> Self {
                $key
            }
        }
    )*};
}

plain_shapes! {
    u64 = |index| integer(index);
    u128 = |index| u128::from(integer(index)) << 64 | u128::from(integer(!index));
    UserId = |index| UserId(integer(index));
    (u32, u16) = |index| (scrambled(index), port(index));
    Uuid = |index| Uuid::from_u128(u128::key(index));
    IpAddr = |index| address(index);
    SocketAddr = |index| SocketAddr::new(address(index), port(index));
    Client = |index| client(index);
}

/// Nine in ten are IPv4. Each of the others is in a /56 of its own.
#[inline]
fn address(index: u64) -> IpAddr {
    let bits = scrambled(index);
    match index % 10 {
        9 => {
            let network = 0x2a << 120 | u128::from(bits) << 72;
            Ipv6Addr::from_bits(network | u128::from(integer(index))).into()
        }
        _ => Ipv4Addr::from_bits(bits).into(),
    }
}

/// As the layer finds it, for a peer that is not a proxy.
#[inline]
fn client(index: u64) -> Client {
    static REQUEST: LazyLock<(ClientResolver, HeaderMap)> = LazyLock::new(Default::default);
    let (resolver, headers) = &*REQUEST;
    resolver.resolve(address(index), headers)
}

#[inline]
fn scrambled(index: u64) -> u32 {
    let mixed = (index as u32).wrapping_mul(0x9e37_79b1);
    mixed ^ (mixed >> 15)
}

#[inline]
fn port(index: u64) -> u16 {
    (integer(index) >> 48) as u16
}

/// 17 bytes.
impl Shape for String {
    type Key = Self;

    fn key(index: u64) -> Self {
        text(17, index)
    }

    #[inline]
    fn rewrite(key: &mut Self, index: u64) {
        spell(key, index);
    }
}

/// A `String` of 36 bytes, the length of a UUID's text.
pub struct LongString;

impl Shape for LongString {
    type Key = String;

    fn key(index: u64) -> String {
        text(36, index)
    }

    #[inline]
    fn rewrite(key: &mut String, index: u64) {
        spell(key, index);
    }
}

/// 17 bytes.
impl Shape for Arc<str> {
    type Key = Self;

    fn key(index: u64) -> Self {
        text(17, index).into()
    }

    #[inline]
    fn rewrite(key: &mut Self, index: u64) {
        match Arc::get_mut(key) {
            Some(text) => spell(text, index),
            // A limiter took it in as a new key, and shares it now.
            None => *key = Self::key(index),
        }
    }
}

fn text(length: usize, index: u64) -> String {
    let mut text = "k".repeat(length);
    spell(&mut text, index);
    text
}

/// Overwrites the first 16 bytes, with a letter for each four bits of the integer key.
#[allow(unsafe_code)]
#[inline]
fn spell(text: &mut str, index: u64) {
    const ONES: u64 = u64::MAX / 0xff;
    let letters = |bits: u64| ((bits & (0x0f * ONES)) | (0x40 * ONES)) + ONES;
    let bits = integer(index);
    let spelt = u128::from(letters(bits)) << 64 | u128::from(letters(bits >> 4));
    // SAFETY: the slice ends between characters, and all of it becomes ASCII, from `A` to `P`.
    // Validating it would take as long as a good part of the check being timed.
    unsafe { text[..16].as_bytes_mut() }.copy_from_slice(&spelt.to_le_bytes());
}
