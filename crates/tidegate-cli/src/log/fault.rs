//! Why a line cannot be read.

/// Why a line cannot be read. Values quoted from the line are short and printable.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("longer than 1 MiB")]
    TooLong,
    #[error("neither a JSON object nor an access log line (common or combined format): {0}")]
    UnknownFormat(String),
    #[error("expected CLIENT IDENT USER before the time, found: {0}")]
    UnknownClient(String),
    #[error("not a JSON object, which --time-field, --key-field and --cost-field need")]
    NotAnObject,
    #[error("a JSON array, not one object a line (convert it with jq -c '.[]')")]
    JsonArray,
    #[error("invalid JSON at column {column}: {cause}")]
    Json { column: usize, cause: String },
    #[error("no \"{name}\" field (name another with {flag})")]
    MissingField { name: String, flag: &'static str },
    #[error("time [{0}] is not a valid time in the form [17/May/2015:10:05:03 +0000]")]
    AccessLogTime(String),
    #[error("time {0} is neither Unix seconds nor RFC 3339 with a zone, like 2026-01-01T01:00:05Z")]
    JsonTime(String),
    #[error("time {0} is outside the years 1970 to 2262")]
    DateOutOfRange(String),
    #[error("time {0} is outside the years 1970 to 2262 as Unix seconds (is it in milliseconds?)")]
    SecondsOutOfRange(String),
    #[error("key {0} is neither a string nor a number")]
    Key(String),
    #[error("cost {0} is not a whole number from 0 to {max}", max = u64::MAX)]
    Cost(String),
}
