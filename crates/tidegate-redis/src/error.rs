//! What can go wrong.

use std::fmt;
use std::sync::Arc;

/// A bad setting, or the reason that Redis gave no answer. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A URL, certificate, quota or other setting cannot be used.
    Config,
    /// The server could not be reached or logged in to, or the connection broke.
    Connection,
    /// The deadline passed.
    Timeout,
    /// The server answered with an error, as it does when it is out of memory.
    Server,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string().into();
        Self { kind, message }
    }

    pub(crate) fn config(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn timeout(who: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Timeout, format!("{who} did not answer in time"))
    }

    /// What kind of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
