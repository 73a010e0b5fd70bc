//! The addresses in one line of a proxy header, from the right. `None` is a hop with no address.
//!
//! A client writes the left end of the line, so nothing there may change how the right end is read.

use std::iter;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The hops of `X-Forwarded-For`.
pub fn listed(line: &[u8]) -> impl Iterator<Item = Option<IpAddr>> {
    (line.rsplit(|&byte| byte == b',').map(<[u8]>::trim_ascii))
        .filter(|entry| !entry.is_empty())
        .map(address)
}

/// The hops of `Forwarded`.
pub fn forwarded(line: &[u8]) -> impl Iterator<Item = Option<IpAddr>> {
    rsplit_unquoted(line, b',').map(|hop| {
        let node = rsplit_unquoted(hop, b';').find_map(|pair| {
            let (name, value) = pair.split_at_checked("for=".len())?;
            name.eq_ignore_ascii_case(b"for=").then_some(value)
        })?;
        match node {
            [b'"', quoted @ .., b'"'] => address(quoted),
            token => address(token),
        }
    })
}

/// The pieces that are not blank, last first. A quoted string is not split.
fn rsplit_unquoted(mut rest: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let pieces = iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let mut is_quoted = false;
        let cut = (0..rest.len()).rfind(|&index| {
            // Read backwards, a string ends at the first quote that no backslash precedes.
            if rest[index] == b'"' {
                is_quoted = !is_quoted || rest[..index].ends_with(b"\\");
            }
            rest[index] == separator && !is_quoted
        });
        let piece = &rest[cut.map_or(0, |cut| cut + 1)..];
        rest = &rest[..cut.unwrap_or(0)];
        Some(piece.trim_ascii())
    });
    pieces.filter(|piece| !piece.is_empty())
}

/// An address, which may have brackets and a port.
fn address(node: &[u8]) -> Option<IpAddr> {
    let node = str::from_utf8(node).ok()?;
    if let Ok(bare) = node.parse() {
        return Some(bare);
    }
    match node.strip_prefix('[') {
        Some(rest) => Some(rest.split_once(']')?.0.parse::<Ipv6Addr>().ok()?.into()),
        None => Some(node.split_once(':')?.0.parse::<Ipv4Addr>().ok()?.into()),
    }
}
