//! A store's settings, and how it starts.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tidegate::backend::ByKey;
use tidegate::{Clock, ManualClock};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Backing, Inner, Memory, Remote, Store};
use crate::dispatch::{self, Hub};
use crate::error::Error;
use crate::fallback::{Ledger, catch_up};
use crate::in_flight::{HeldPlaces, keep_renewing};
use crate::net::{Endpoint, Router, Tls, Topology};
use crate::ping::Ping;
use crate::refusals::Refusals;

const LONGEST_SETTING: Duration = Duration::from_secs(3600);
const MAX_FALLBACK_KEYS: usize = 1_000_000_000;

/// Settings for a [`Store`], from [`Store::server`], [`Store::cluster`] or [`Store::sentinel`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// use std::time::Duration;
/// use tidegate_redis::Store;
///
/// let settings = Store::server("redis://127.0.0.1").prefix("shop").deadline(Duration::ZERO);
/// let error = settings.build().unwrap_err();
/// assert_eq!(error.to_string(), "a deadline of 0ns is not between 1ms and an hour");
/// # }
/// ```
#[must_use = "call `build` to get the store"]
pub struct StoreBuilder {
    urls: Topology<String>,
    prefix: String,
    deadline: Duration,
    remember_refusals: Duration,
    max_fallback_keys: usize,
    place_lifetime: Duration,
    tls: Tls,
    clock: Option<Clock>,
    /// In place of the server's time.
    test_clock: Option<ManualClock>,
}

impl StoreBuilder {
    pub(super) fn new(urls: Topology<String>) -> Self {
        Self {
            urls,
            prefix: "tidegate".to_owned(),
            deadline: Duration::from_millis(250),
            remember_refusals: Duration::from_millis(100),
            max_fallback_keys: 100_000,
            tls: Tls::default(),
            place_lifetime: Duration::from_secs(10),
            clock: None,
            test_clock: None,
        }
    }

    /// `None` for a store in memory.
    pub(super) fn endpoints(&self) -> Result<Option<Topology<Endpoint>>, Error> {
        let parse = |url: &String| Endpoint::parse(url, &self.tls);
        let parse_all = |urls: &[String]| urls.iter().map(parse).collect::<Result<_, _>>();
        Ok(Some(match &self.urls {
            Topology::Single(url)
                if matches!(&*url.trim().to_ascii_lowercase(), "memory:" | "memory://") =>
            {
                return Ok(None);
            }
            Topology::Single(url) => Topology::Single(parse(url)?),
            Topology::Cluster(urls) => Topology::Cluster(parse_all(urls)?),
            Topology::Sentinel(urls, primary) => {
                Topology::Sentinel(parse_all(urls)?, parse(primary)?)
            }
        }))
    }

    /// What every key's name starts with, `tidegate` by default.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into();
        self
    }

    /// The longest that a call may take, a wait for the first connection included. It is 250 ms by
    /// default, and from 1 ms to an hour.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// To spare Redis, the store repeats a refusal for up to this long without asking again. So a
    /// reset or refund by another process may be seen this late. It is 100 ms by default, and from
    /// zero to an hour.
    pub fn remember_refusals(mut self, longest: Duration) -> Self {
        self.remember_refusals = longest;
        self
    }

    /// How many keys the [fallback](tidegate::guide::redis#the-fallback) holds, for all of the store's
    /// limiters together. It is 100,000 by default, and from one to a billion.
    ///
    /// A key takes about 300 bytes, plus its name if that is over 64 bytes, and up to 2.5 KB more while the
    /// fallback judges it. Each limiter can keep about an even part of the cap.
    ///
    /// At the cap, the keys that have used least are dropped, last of all those that Redis is still to be charged
    /// for. A key at its limit is dropped only when another limiter lacks its part, or in an outage while such
    /// keys that nobody checks fill half of the cap. If no key can go, the fallback refuses a new one with
    /// `TooManyKeys`. A refund that is still to be sent is kept even above the cap.
    pub fn max_fallback_keys(mut self, max_keys: usize) -> Self {
        self.max_fallback_keys = max_keys;
        self
    }

    /// How long a [place in flight](tidegate::guide::redis#requests-in-flight) outlasts a holder that has died or
    /// frozen, at most. A place is renewed three times in this span. It is 10 s by default, and from 100 ms to an hour.
    pub fn place_lifetime(mut self, lifetime: Duration) -> Self {
        self.place_lifetime = lifetime;
        self
    }

    /// The source of time for a store [in memory](Store::server). Redis goes by its own, so with any
    /// other URL this makes [`build`](Self::build) fail.
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = Some(clock.into());
        self
    }

    /// The authorities to trust, in PEM, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.roots = Some(pem.into());
        self
    }

    /// A certificate chain and its private key, in PEM, for servers that ask for one.
    #[cfg(feature = "tls")]
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.client = Some((chain.into(), key.into()));
        self
    }

    /// The name that every server's certificate must be valid for, sentinels included. By default
    /// it is the host by which each server is reached.
    ///
    /// Set it when a cluster or Sentinel announces IP addresses and the certificates have a host
    /// name. The name is never looked up in DNS.
    ///
    /// ```no_run
    /// # use tidegate_redis::{Error, Store};
    /// # fn connect(authority_pem: &[u8]) -> Result<Store, Error> {
    /// Store::cluster(["rediss://10.0.0.1:6379", "rediss://10.0.0.2:6379"])
    ///     .root_certificates(authority_pem)
    ///     .tls_server_name("cache.internal")
    ///     .build()
    /// # }
    /// ```
    #[cfg(feature = "tls")]
    pub fn tls_server_name(mut self, name: impl Into<String>) -> Self {
        self.tls.server_name = Some(name.into());
        self
    }

    /// For this project's tests: judges by `clock` in place of the server's time.
    #[cfg(feature = "_test-clock")]
    #[doc(hidden)]
    pub fn __clock(mut self, clock: &ManualClock) -> Self {
        self.test_clock = Some(clock.clone());
        self.remember_refusals(Duration::ZERO)
    }

    /// The store, which starts to connect. It fails only for a bad setting, or for Redis outside
    /// a tokio runtime.
    pub fn build(self) -> Result<Store, Error> {
        let within = |what, value: Duration, least: Duration| {
            let problem = || format!("{what} of {value:?} is not between {least:?} and an hour");
            ((least..=LONGEST_SETTING).contains(&value).then_some(value))
                .ok_or_else(|| Error::config(problem()))
        };
        let deadline = within("a deadline", self.deadline, Duration::from_millis(1))?;
        within("a refusal memory", self.remember_refusals, Duration::ZERO)?;
        let place_lifetime = within(
            "a place's lifetime",
            self.place_lifetime,
            Duration::from_millis(100),
        )?;
        let max_keys = self.max_fallback_keys;
        if !(1..=MAX_FALLBACK_KEYS).contains(&max_keys) {
            return Err(Error::config(format!(
                "a cap of {max_keys} keys in the fallback is not between one and a billion"
            )));
        }
        let backing = match self.endpoints()? {
            Some(_) if self.clock.is_some() => {
                return Err(Error::config(
                    "Redis goes by its own clock; only `memory:` takes another",
                ));
            }
            Some(endpoints) => Backing::Redis(self.connect(endpoints)?),
            None => Backing::Memory(Memory::default()),
        };
        Ok(Store(Arc::new(Inner {
            backing,
            clock: self.clock.unwrap_or_default(),
            gates: ByKey::default(),
            prefix: self.prefix,
            deadline,
            place_lifetime,
        })))
    }

    fn connect(&self, endpoints: Topology<Endpoint>) -> Result<Remote, Error> {
        let runtime = Handle::try_current()
            .map_err(|_| Error::config("a Redis store must be built inside a tokio runtime"))?;
        let router = Router::new(endpoints.clone(), self.deadline, &self.prefix, &runtime)?;
        let local_clock = (self.test_clock.as_ref()).map_or_else(Clock::default, Clock::from);
        let hub = Arc::new(Hub {
            ledger: Ledger::new(self.max_fallback_keys, local_clock, router.restarts()),
            held_places: HeldPlaces::default(),
            router,
            refusals: Refusals::new(self.remember_refusals),
            clock: self.test_clock.clone(),
        });
        let (jobs, inbox) = mpsc::unbounded_channel();
        let (shared, weak_jobs, lifetime) = (hub.clone(), jobs.downgrade(), self.place_lifetime);
        runtime.spawn(async move {
            tokio::select! {
                () = dispatch::run(&shared, inbox) => {}
                () = catch_up::keep_up(&shared, weak_jobs.clone()) => {}
                () = keep_renewing(&shared, weak_jobs, lifetime) => {}
            }
        });
        Ok(Remote {
            hub,
            endpoints,
            jobs,
            runtime,
            ping: Ping::default(),
        })
    }
}

impl fmt::Debug for StoreBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreBuilder")
            .field("prefix", &self.prefix)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
}
