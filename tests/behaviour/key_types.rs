//! Any `Hash + Eq` type is a key, and two keys never share a budget.

use std::borrow::{Borrow, Cow};
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use tidegate::{KeyedLimiter, TokenBucket, quota};

use crate::common::{START, clock_at};

/// Charges each key a different cost, then reads every balance back.
#[track_caller]
fn assert_separate<'a, K, Q>(keys: impl IntoIterator<Item = &'a Q>)
where
    K: Hash + Eq + Send + Sync + Borrow<Q> + 'static,
    Q: Hash + Eq + ToOwned<Owned: Into<K>> + Debug + ?Sized + 'static,
{
    let keys: Vec<_> = keys.into_iter().zip(1..).collect();
    let limiter: KeyedLimiter<K, _> = KeyedLimiter::builder(TokenBucket::new(quota!("1000000/d")))
        .clock(clock_at(START))
        .build();
    for round in 1..=2 {
        for &(key, cost) in &keys {
            assert_eq!(
                limiter.check_n(key, cost).remaining(),
                1_000_000 - round * cost,
                "{key:?}"
            );
        }
    }
    assert_eq!(limiter.len(), keys.len());
}

#[test]
fn integers_of_every_width_are_keys_zero_and_extremes_included() {
    macro_rules! check {
        ($($int:ty),*) => {$({
            let one_bit = (0..<$int>::BITS).map(|bit| (1 as $int) << bit);
            let mut keys: Vec<$int> = one_bit.flat_map(|key| [key, !key]).collect();
            keys.extend([0, !0]);
            assert_separate::<$int, $int>(&keys);
        })*};
    }
    check!(
        u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize
    );
}

#[test]
fn every_value_of_a_small_integer_is_its_own_key() {
    assert_separate::<i16, i16>(&(i16::MIN..=i16::MAX).collect::<Vec<_>>());
}

#[test]
fn an_address_differs_from_its_form_in_the_other_family() {
    let v4 = [
        Ipv4Addr::UNSPECIFIED,
        Ipv4Addr::new(192, 0, 2, 1),
        Ipv4Addr::BROADCAST,
    ];
    let mut keys = vec![IpAddr::from(Ipv6Addr::from_bits(u128::MAX))];
    for address in v4 {
        keys.push(address.into());
        keys.extend([address.to_ipv6_mapped(), address.to_ipv6_compatible()].map(IpAddr::from));
    }
    assert_separate::<IpAddr, IpAddr>(&keys);
    assert_separate::<Ipv4Addr, Ipv4Addr>(&v4);
}

#[test]
fn strings_are_compared_exactly_and_looked_up_borrowed() {
    let long = "k".repeat(100_000);
    let keys = [
        "",
        "\0",
        "a",
        "A",
        "a ",
        "a\0",
        "\u{e9}",
        "e\u{301}",
        &long,
        &long[1..],
    ];
    assert_separate::<String, str>(keys);
    assert_separate::<Arc<str>, str>(keys);
    assert_separate::<Box<str>, str>(keys);
}

/// Short text is packed into words, by loads that overlap.
#[test]
fn every_byte_of_a_string_of_any_length_counts_and_is_listed_again() {
    let mut keys: Vec<String> = Vec::new();
    for len in 0..40 {
        keys.push("\0".repeat(len));
        keys.extend((0..len).map(|at| "\0".repeat(at) + "\x7f" + &"\0".repeat(len - at - 1)));
        keys.push(('0'..).take(len + 1).collect());
    }
    fn test<K>(keys: &[String])
    where
        K: Clone + Hash + Eq + Send + Sync + Borrow<str> + From<String> + 'static,
    {
        assert_separate::<K, str>(keys.iter().map(String::as_str));
        let limiter: KeyedLimiter<K, _> = KeyedLimiter::new(TokenBucket::new(quota!("9999/365d")));
        for (key, cost) in keys.iter().rev().zip(1..) {
            assert!(limiter.check_n(key.as_str(), cost).is_allowed());
        }
        let listed = limiter.most_owing(usize::MAX);
        let listed = listed.iter().map(|(key, _)| -> &str { key.borrow() });
        assert!(listed.eq(keys.iter().map(String::as_str)));
    }
    test::<String>(&keys);
    test::<Arc<str>>(&keys);
    test::<Cow<'static, str>>(&keys);
}

/// A small key is copied into each new table, and a large one is boxed.
#[test]
fn keys_of_any_size_stay_apart_while_the_map_grows() {
    fn test<const SIZE: usize>() {
        let key = |id: u16| {
            let mut bytes = [0; SIZE];
            [bytes[0], bytes[SIZE - 1]] = id.to_le_bytes();
            bytes
        };
        assert_separate::<[u8; SIZE], [u8; SIZE]>(&(0..20_000).map(key).collect::<Vec<_>>());
    }
    test::<3>();
    test::<17>();
    test::<48>();
    test::<49>();
}

#[test]
fn byte_strings_need_not_be_text() {
    assert_separate::<Vec<u8>, [u8]>([&[][..], &[0], &[0, 0], &[0xff], &[0xff, 0xfe]]);
}

#[test]
fn an_owned_key_and_its_borrowed_form_are_one_key() {
    let limiter: KeyedLimiter<String, _> = KeyedLimiter::new(TokenBucket::new(quota!("1/d")));
    assert!(limiter.check(&String::from("alice")).is_allowed());
    assert!(!limiter.check("alice").is_allowed());
}

#[test]
fn tuples_empty_types_and_overaligned_types_are_keys() {
    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    #[repr(align(256))]
    struct Aligned(u8);

    assert_separate::<Aligned, Aligned>(&(0..=255).map(Aligned).collect::<Vec<_>>());
    assert_separate::<(u8, u32), (u8, u32)>(&[(0, 0), (0, 1), (1, 0)]);
    assert_separate::<(), ()>(&[()]);
}

#[test]
fn keys_whose_hashes_all_collide_stay_apart() {
    #[derive(Clone, Debug, PartialEq, Eq)]
    struct Colliding(u64);
    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    assert_separate::<Colliding, Colliding>(&(0..1_000).map(Colliding).collect::<Vec<_>>());
}

#[test]
fn a_word_sized_key_is_compared_by_its_own_eq_and_not_by_its_bits() {
    #[derive(Clone)]
    struct LastDigit(u64);
    impl PartialEq for LastDigit {
        fn eq(&self, other: &Self) -> bool {
            self.0 % 10 == other.0 % 10
        }
    }
    impl Eq for LastDigit {}
    impl Hash for LastDigit {
        fn hash<H: Hasher>(&self, state: &mut H) {
            (self.0 % 10).hash(state);
        }
    }

    let limiter: KeyedLimiter<LastDigit, _> = KeyedLimiter::new(TokenBucket::new(quota!("1/d")));
    assert!(limiter.check(&LastDigit(3)).is_allowed());
    assert!(!limiter.check(&LastDigit(13)).is_allowed());
}

#[test]
fn a_users_own_borrowed_form_of_a_string_finds_the_same_key() {
    #[derive(Clone, PartialEq, Eq)]
    #[repr(transparent)]
    struct Name(String);

    impl Hash for Name {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    impl Borrow<Name> for String {
        #[allow(unsafe_code)]
        fn borrow(&self) -> &Name {
            // SAFETY: `Name` is a transparent wrapper of `String`.
            unsafe { &*std::ptr::from_ref(self).cast() }
        }
    }

    impl From<Name> for String {
        fn from(name: Name) -> Self {
            name.0
        }
    }

    let limiter: KeyedLimiter<String, _> = KeyedLimiter::new(TokenBucket::new(quota!("3/d")));
    assert_eq!(limiter.check(&Name("ann".into())).remaining(), 2);
    assert_eq!(limiter.check("ann").remaining(), 1);
    assert_eq!(limiter.check(&String::from("ann")).remaining(), 0);
    assert_eq!(limiter.check(&Name("an".into())).remaining(), 2);
}
