//! A request that got no verdict.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;

use http::StatusCode;

/// Why a request could not be judged. The layer answers with its status and detail, and logs it as
/// an error if the status is a 5xx.
///
/// ```
/// use http::StatusCode;
/// use tidegate_tower::Rejection;
///
/// let rejection = Rejection::new(StatusCode::BAD_REQUEST, "X-Api-Key is missing");
/// assert_eq!(rejection.status(), 400);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    status: StatusCode,
    detail: Cow<'static, str>,
}

impl Rejection {
    /// The client will see `detail`.
    pub fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        let detail = detail.into();
        Self { status, detail }
    }

    /// The status of the answer.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn detail(&self) -> &str {
        &self.detail
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl Error for Rejection {}
