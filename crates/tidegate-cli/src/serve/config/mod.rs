//! The configuration, once it has been checked.

mod file;
mod rule;
mod source;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytes;
use hyper::StatusCode;
use tidegate::Quota;
use tidegate_redis::OnFailure;
use tidegate_tower::{ClientResolver, ResetStyle};

pub use rule::{KeySource, Rule};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub struct Config {
    pub startup: Startup,
    pub clients: ClientResolver,
    pub refusal_status: StatusCode,
    pub x_ratelimit: Option<ResetStyle>,
    pub dry_run: bool,
    pub max_held: usize,
    pub rules: Vec<Rule>,
    /// Where the file names Redis, for mistakes that only its client can find.
    pub redis_line: Option<usize>,
}

/// What a reload cannot change.
#[derive(Clone, PartialEq)]
pub struct Startup {
    pub listen: SocketAddr,
    pub max_keys: usize,
    pub redis: Option<Redis>,
}

#[derive(Clone, PartialEq)]
pub struct Redis {
    pub topology: Topology,
    pub prefix: Option<String>,
    pub deadline: Option<Duration>,
    pub on_failure: OnFailure,
}

#[derive(Clone, PartialEq)]
pub enum Topology {
    Server(String),
    Cluster(Vec<String>),
    Sentinel {
        sentinels: Vec<String>,
        primary: String,
    },
}

/// What is wrong with a configuration. It never quotes a Redis URL, which may hold a password.
pub struct Mistake {
    pub line: Option<usize>,
    pub message: String,
}

impl Mistake {
    pub fn new(line: Option<usize>, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { line, message }
    }
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, Mistake> {
        let mut bytes = Vec::new();
        let read = |file| {
            let mut text = DecodeReaderBytes::new(file).take(MAX_FILE_BYTES + 1);
            text.read_to_end(&mut bytes)
        };
        match File::open(path).and_then(read) {
            Err(error) => Err(Mistake::new(None, error)),
            Ok(size) if size as u64 > MAX_FILE_BYTES => Err(Mistake::new(None, "it is over 1 MiB")),
            Ok(_) => file::parse(&String::from_utf8_lossy(&bytes)),
        }
    }

    pub fn per_client(quota: Quota) -> Self {
        let text = format!("[[rule]]\nname = 'default'\nlimit = '{quota}'");
        file::parse(&text).unwrap_or_else(|_| unreachable!("a quota's spelling parses back"))
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match self.startup.redis {
            Some(_) => "Redis",
            None => "this process",
        };
        writeln!(
            f,
            "listen on {}, with limits in {place}",
            self.startup.listen
        )?;
        self.rules.iter().try_for_each(|rule| writeln!(f, "{rule}"))
    }
}
