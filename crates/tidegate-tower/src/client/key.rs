//! A client as a limiter's key.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Stands for the prefix of an IPv4 address. No IPv6 network has it.
const IPV4: u8 = 0;
/// The first 96 bits of an IPv4 address as an IPv6 socket shows it.
const MAPPED: u128 = 0xffff;

/// An IPv4 address or an IPv6 network, to use as a key. It is shown as `192.0.2.1` or
/// `2001:db8::/56`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Client {
    /// The address as a `u128`, in bytes so that the type needs no padding.
    bits: [u8; 16],
    prefix: u8,
}

// Small and with nothing to drop, so that a limiter's table can hold it in place.
const _: () = assert!(size_of::<Client>() == 17 && !std::mem::needs_drop::<Client>());

#[derive(Debug)]
enum Origin {
    V4(Ipv4Addr),
    V6 { network: Ipv6Addr, prefix: u8 },
}

impl Client {
    /// `ipv6_prefix` is from 1 to 128.
    #[inline]
    pub(super) fn new(address: IpAddr, ipv6_prefix: u8) -> Self {
        let (bits, prefix): (u128, u8) = match address {
            IpAddr::V4(address) => (address.to_bits().into(), IPV4),
            // `to_canonical` would copy the address through memory, a byte out of line.
            IpAddr::V6(address) if address.to_bits() >> 32 == MAPPED => {
                (address.to_bits() & u128::from(u32::MAX), IPV4)
            }
            IpAddr::V6(address) => {
                let mask = u128::MAX << (128 - ipv6_prefix);
                (address.to_bits() & mask, ipv6_prefix)
            }
        };
        let bits = bits.to_ne_bytes();
        Self { bits, prefix }
    }

    /// The IPv4 address, or the first address of the IPv6 network.
    pub fn address(&self) -> IpAddr {
        match self.origin() {
            Origin::V4(address) => address.into(),
            Origin::V6 { network, .. } => network.into(),
        }
    }

    fn origin(&self) -> Origin {
        let bits = u128::from_ne_bytes(self.bits);
        match self.prefix {
            IPV4 => Origin::V4(Ipv4Addr::from_bits(bits as u32)),
            prefix => Origin::V6 {
                network: Ipv6Addr::from_bits(bits),
                prefix,
            },
        }
    }
}

/// One write. It leaves the prefix out, as one resolver gives at most two clients the same bits.
impl Hash for Client {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from_ne_bytes(self.bits));
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin() {
            Origin::V4(address) => fmt::Display::fmt(&address, f),
            Origin::V6 { network, prefix } => write!(f, "{network}/{prefix}"),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.origin()).finish()
    }
}
