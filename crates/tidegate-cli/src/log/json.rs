//! JSON Lines: `{"time": "2026-01-01T01:00:05.25Z", "key": "alice", "cost": 2}`

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_bytes::ByteBuf;
use serde_json::value::RawValue;

use super::decimal::Decimal;
use super::{Fault, Request, Time};
use crate::text::excerpt;

/// The names of the fields to read.
#[derive(Clone, Debug)]
pub struct Fields {
    /// The field that holds the time.
    pub time: String,
    /// The field that holds the key.
    pub key: String,
    /// The field that holds the cost.
    pub cost: String,
}

impl Default for Fields {
    fn default() -> Self {
        Self {
            time: "time".into(),
            key: "key".into(),
            cost: "cost".into(),
        }
    }
}

pub fn parse(line: &[u8], fields: &Fields) -> Result<Request, Fault> {
    match pick::<&RawValue>(line, fields) {
        Ok(picked) => picked.into_request(fields, parse_key),
        // A raw value keeps a number's digits, but must be UTF-8. A string key need not be.
        Err(error) => pick::<ByteBuf>(line, fields)
            .map_err(|_| syntax_fault(&error))?
            .into_request(fields, |key| Ok(key.into_vec())),
    }
}

/// The wanted fields of one line. The rest are skipped without being decoded.
struct Picked<'a, Key> {
    time: Option<&'a RawValue>,
    key: Option<Key>,
    cost: Option<&'a RawValue>,
}

impl<Key> Picked<'_, Key> {
    fn into_request(
        self,
        fields: &Fields,
        key_bytes: impl FnOnce(Key) -> Result<Vec<u8>, Fault>,
    ) -> Result<Request, Fault> {
        let missing = |name: &str, flag| Fault::MissingField {
            name: excerpt(name.as_bytes()),
            flag,
        };
        let time = self
            .time
            .ok_or_else(|| missing(&fields.time, "--time-field"))?;
        let key = self
            .key
            .ok_or_else(|| missing(&fields.key, "--key-field"))?;
        Ok(Request {
            time: parse_time(time)?,
            key: key_bytes(key)?.into(),
            cost: self.cost.map(parse_cost).transpose()?,
        })
    }
}

fn pick<'a, Key: Deserialize<'a>>(
    line: &'a [u8],
    fields: &Fields,
) -> serde_json::Result<Picked<'a, Key>> {
    let mut json = serde_json::Deserializer::from_slice(line);
    let picked = json.deserialize_map(Picker(fields, PhantomData))?;
    json.end()?;
    Ok(picked)
}

struct Picker<'f, Key>(&'f Fields, PhantomData<Key>);

impl<'a, Key: Deserialize<'a>> Visitor<'a> for Picker<'_, Key> {
    type Value = Picked<'a, Key>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<Self::Value, M::Error> {
        let (mut time, mut key, mut cost) = (None, None, None);
        while let Some(Name(name)) = object.next_key()? {
            if name == self.0.time.as_bytes() {
                time = Some(object.next_value()?);
            } else if name == self.0.key.as_bytes() {
                key = Some(object.next_value()?);
            } else if name == self.0.cost.as_bytes() {
                // A null cost is no cost.
                cost = object.next_value()?;
            } else {
                object.next_value::<IgnoredAny>()?;
            }
        }
        Ok(Picked { time, key, cost })
    }
}

#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>);

/// serde_json ends its message with "at line 1", which is not the line of the file.
fn syntax_fault(error: &serde_json::Error) -> Fault {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    Fault::Json {
        column: error.column(),
        cause: excerpt(cause.as_bytes()),
    }
}

fn parse_key(value: &RawValue) -> Result<Vec<u8>, Fault> {
    match value.get().as_bytes() {
        string @ [b'"', ..] => serde_json::from_slice(string)
            .map(ByteBuf::into_vec)
            .map_err(|error| syntax_fault(&error)),
        number @ [b'-' | b'0'..=b'9', ..] => Ok(number.to_vec()),
        _ => Err(Fault::Key(shown(value))),
    }
}

fn parse_time(value: &RawValue) -> Result<Time, Fault> {
    let text = unquoted(value);
    if let Some(seconds) = Decimal::parse(&text) {
        return seconds
            .scaled(9)
            .and_then(|nanos| Time::from_unix_nanos(nanos.into()))
            .ok_or_else(|| Fault::SecondsOutOfRange(shown(value)));
    }
    let time: Timestamp = text.parse().map_err(|_| Fault::JsonTime(shown(value)))?;
    Time::from_unix_nanos(time.as_nanosecond()).ok_or_else(|| Fault::DateOutOfRange(shown(value)))
}

fn parse_cost(value: &RawValue) -> Result<u64, Fault> {
    Decimal::parse(&unquoted(value))
        .and_then(|cost| cost.to_u64())
        .ok_or_else(|| Fault::Cost(shown(value)))
}

/// A string's text, or any other value as written: nginx puts its numbers in quotes.
fn unquoted(value: &RawValue) -> Cow<'_, str> {
    let written = value.get();
    if !written.starts_with('"') {
        return Cow::Borrowed(written);
    }
    serde_json::from_str(written).map_or(Cow::Borrowed(written), Cow::Owned)
}

fn shown(value: &RawValue) -> String {
    excerpt(value.get().as_bytes())
}
