//! Apache's and nginx's common and combined formats:
//! `CLIENT IDENT USER [17/May/2015:10:05:03 +0000] "REQUEST" ...`

use jiff::Timestamp;
use memchr::{memchr_iter, memrchr};

use super::{Fault, Request, Time};
use crate::text::excerpt;

pub fn parse(line: &[u8]) -> Result<Request, Fault> {
    let (sender, time) = split(line).ok_or_else(|| Fault::UnknownFormat(excerpt(line)))?;
    let client = client(sender).ok_or_else(|| Fault::UnknownClient(excerpt(sender)))?;
    Ok(Request {
        time: parse_time(time)?,
        key: client.into(),
        cost: None,
    })
}

/// What comes before the time, and the time. A user name can hold brackets, but servers
/// escape its quotes, so the time is what stands in brackets before the first quote.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let close = memchr_iter(b']', line)
        .find(|&close| line[close + 1..].trim_ascii_start().starts_with(b"\""))?;
    let open = memrchr(b'[', &line[..close])?;
    Some((&line[..open], &line[open + 1..close]))
}

/// Extra words are a user name with spaces if IDENT is its usual `-`. Otherwise the line
/// starts with something else, such as a virtual host, which must not become the key.
fn client(sender: &[u8]) -> Option<&[u8]> {
    let mut words = sender
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let (client, ident) = (words.next()?, words.next()?);
    (ident == b"-" || words.count() == 1).then_some(client)
}

fn parse_time(text: &[u8]) -> Result<Time, Fault> {
    let time = Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text)
        .map_err(|_| Fault::AccessLogTime(excerpt(text)))?;
    Time::from_unix_nanos(time.as_nanosecond()).ok_or_else(|| Fault::DateOutOfRange(excerpt(text)))
}
