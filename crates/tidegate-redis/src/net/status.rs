//! Something that a background task keeps ready, and that calls wait for only while it starts.

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::error::Error;

#[derive(Clone)]
pub enum Status<T> {
    Starting,
    Ready(T),
    Failed(Error),
}

impl<T: Clone> Status<T> {
    fn settled(&self) -> Option<Result<T, Error>> {
        match self {
            Self::Starting => None,
            Self::Ready(value) => Some(Ok(value.clone())),
            Self::Failed(error) => Some(Err(error.clone())),
        }
    }
}

/// A start that outlasts one deadline counts as failed until it ends, so later calls do not wait.
pub async fn ready<T: Clone>(
    status: &watch::Sender<Status<T>>,
    until: Instant,
    who: &str,
) -> Result<T, Error> {
    loop {
        if let Some(result) = status.borrow().settled() {
            return result;
        }
        let mut changes = status.subscribe();
        let started = changes.wait_for(|status| !matches!(status, Status::Starting));
        if timeout_at(until, started).await.is_err() {
            status.send_modify(|status| {
                if matches!(status, Status::Starting) {
                    *status = Status::Failed(Error::timeout(who));
                }
            });
        }
    }
}
