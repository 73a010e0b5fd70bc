//! Paths as nginx matches them, so that no other spelling of a path slips past its rule.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode;
use tidegate_cli::text::{printable, spell_out};

/// Decoded segments, each after one slash. The root is empty.
#[derive(Default)]
pub struct Path(Vec<u8>);

impl Path {
    /// The path of a request's target, or why it has none.
    pub fn of_target(target: &[u8]) -> Result<Self, &'static str> {
        let end = memchr::memchr2(b'?', b'#', target).unwrap_or(target.len());
        let written = match &target[..end] {
            b"" | b"*" => b"",
            path @ [b'/', ..] => path,
            url => after_authority(url).ok_or("it does not start with /")?,
        };
        for escape in written.split(|&byte| byte == b'%').skip(1) {
            match escape {
                [b'0', b'0', ..] => return Err("it has %00"),
                [high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {}
                _ => return Err("a % is not followed by two hexadecimal digits"),
            }
        }
        let decoded = Cow::from(percent_decode(written));
        let mut path = Vec::with_capacity(decoded.len());
        for segment in decoded.split(|&byte| byte == b'/') {
            match segment {
                b"" | b"." => {}
                b".." => {
                    path.truncate(memchr::memrchr(b'/', &path).ok_or("it climbs above the root")?);
                }
                _ => {
                    path.push(b'/');
                    path.extend_from_slice(segment);
                }
            }
        }
        Ok(Self(path))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    /// By whole segments: `/login/reset` is under `/login`, and `/logins` is not.
    pub fn is_under(&self, prefix: &Self) -> bool {
        matches!(self.0.strip_prefix(&*prefix.0), Some([] | [b'/', ..]))
    }
}

fn after_authority(url: &[u8]) -> Option<&[u8]> {
    match &url[memchr::memchr(b'/', url)?.checked_sub(1)?..] {
        [b':', b'/', b'/', rest @ ..] => {
            Some(&rest[memchr::memchr(b'/', rest).unwrap_or(rest.len())..])
        }
        _ => None,
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_root() {
            true => f.write_str("/"),
            false => f.write_str(&printable(&spell_out(&self.0))),
        }
    }
}
