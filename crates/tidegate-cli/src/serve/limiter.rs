//! Where a rule's usage is kept.

use std::sync::Arc;

use tidegate::{Adjustable, KeyedLimiter, Limit, Quota};
use tidegate_redis::{Error, OnFailure, RedisLimiter, Store};

use super::config::{Rule, Startup, Topology};
use crate::limit::Build;

/// The home of every rule's limiter.
pub enum Backend {
    InProcess { max_keys: usize },
    Redis(Store, OnFailure),
}

/// Each check passes its rule's quota, so a reload changes every quota at one instant.
#[derive(Clone)]
pub enum Limiter {
    InProcess(Arc<dyn AnyLimiter>),
    Redis(RedisLimiter),
}

impl Backend {
    pub fn new(startup: &Startup) -> Result<Self, Error> {
        let Some(redis) = &startup.redis else {
            let max_keys = startup.max_keys;
            return Ok(Self::InProcess { max_keys });
        };
        let mut store = match &redis.topology {
            Topology::Server(url) => Store::server(url),
            Topology::Cluster(urls) => Store::cluster(urls),
            Topology::Sentinel { sentinels, primary } => Store::sentinel(sentinels, primary),
        };
        if let Some(prefix) = &redis.prefix {
            store = store.prefix(prefix);
        }
        if let Some(deadline) = redis.deadline {
            store = store.deadline(deadline);
        }
        Ok(Self::Redis(store.build()?, redis.on_failure))
    }

    pub fn limiter(&self, rule: &Rule) -> Result<Limiter, Error> {
        rule.policy.limiter(rule.algorithm, (self, &*rule.name))
    }
}

/// With the rule's name.
impl Build for (&Backend, &str) {
    type Limiter = Result<Limiter, Error>;

    fn build(self, algorithm: impl tidegate::Algorithm) -> Self::Limiter {
        Ok(match self {
            (Backend::InProcess { max_keys }, _) => {
                let builder = KeyedLimiter::<String, _>::builder(Adjustable::new(algorithm));
                Limiter::InProcess(Arc::new(builder.max_keys(*max_keys).build()))
            }
            (Backend::Redis(store, on_failure), name) => {
                let limiter = RedisLimiter::new(store, name, algorithm)?;
                Limiter::Redis(limiter.on_failure(*on_failure).erase())
            }
        })
    }
}

impl Limiter {
    pub fn in_process(&self) -> Option<&dyn AnyLimiter> {
        match self {
            Self::InProcess(limiter) => Some(&**limiter),
            Self::Redis(_) => None,
        }
    }

    pub fn in_redis(&self) -> Option<&RedisLimiter> {
        match self {
            Self::InProcess(_) => None,
            Self::Redis(limiter) => Some(limiter),
        }
    }
}

/// An in-process limiter of any algorithm.
pub trait AnyLimiter: Send + Sync {
    fn limit<'a>(&'a self, key: &'a str, quota: Quota) -> Box<dyn Limit + 'a>;
    fn keys(&self) -> usize;
    fn dropped(&self) -> u64;
}

impl<A: tidegate::Algorithm> AnyLimiter for KeyedLimiter<String, Adjustable<A>> {
    fn limit<'a>(&'a self, key: &'a str, quota: Quota) -> Box<dyn Limit + 'a> {
        Box::new(self.key(key).under(quota))
    }

    fn keys(&self) -> usize {
        self.len()
    }

    fn dropped(&self) -> u64 {
        self.dropped_keys()
    }
}
