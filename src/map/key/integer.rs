//! Keys that fit a word.

use std::any::{Any, TypeId};
use std::net::Ipv4Addr;

macro_rules! integer_keys {
    ($($key:ty: $integer:ty),*) => {
        #[inline(always)]
        pub fn is_integer<K: 'static>() -> bool {
            $(TypeId::of::<K>() == TypeId::of::<$key>())||*
        }

        #[inline(always)]
        pub fn to_word(key: &dyn Any) -> u64 {
            $(if let Some(&key) = key.downcast_ref::<$key>() {
                return <$integer>::from(key) as u64;
            })*
            unreachable!("the key is not an integer")
        }

        pub fn from_word<K: 'static>(word: u64) -> Box<dyn Any> {
            $(if TypeId::of::<K>() == TypeId::of::<$key>() {
                return Box::new(<$key>::from(word as $integer));
            })*
            unreachable!("the key is not an integer")
        }
    };
}

integer_keys!(
    u8: u8, u16: u16, u32: u32, u64: u64, usize: usize,
    i8: i8, i16: i16, i32: i32, i64: i64, isize: isize,
    Ipv4Addr: u32
);
