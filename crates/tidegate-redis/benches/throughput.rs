//! Checks a second from 256 concurrent callers, beside a client that makes one script call for each.
//!
//! The peer has the smallest script that is a token bucket, one pipelined connection, and no
//! deadline. Both sides use the same server, and take turns. The ratio is the median round's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo};
use tidegate::{Quota, TokenBucket, quota};
use tidegate_redis::{RedisLimiter, Store};
use tidegate_servers::Redis;
use tokio::task::JoinSet;

const CALLERS: usize = 256;
const ROUNDS: usize = 11;
const TURN: Duration = Duration::from_millis(300);

const BARE_SCRIPT: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local debt = math.max((redis.call('GET', KEYS[1]) or 0) - now, 0) + ARGV[1]
if debt > tonumber(ARGV[2]) then return 0 end
redis.call('SET', KEYS[1], now + debt, 'PX', math.ceil(debt / 1000))
return 1";

struct Load {
    name: &'static str,
    keys: usize,
    quota: Quota,
    admits: bool,
}

const LOADS: [Load; 3] = [
    Load {
        name: "uniform keys",
        keys: 100_000,
        quota: quota!("1000/h"),
        admits: true,
    },
    Load {
        name: "one key, admitted",
        keys: 1,
        quota: quota!("1000000000/h"),
        admits: true,
    },
    Load {
        name: "one key, refused",
        keys: 1,
        quota: quota!("1/h"),
        admits: false,
    },
];

trait Contender: Clone + Send + 'static {
    fn admits(&mut self, key: &str) -> impl Future<Output = bool> + Send;
}

#[derive(Clone)]
struct Bare {
    connection: MultiplexedConnection,
    hash: String,
    micros_per_token: u64,
    burst: u64,
}

impl Contender for Bare {
    async fn admits(&mut self, key: &str) -> bool {
        let mut call = redis::Cmd::with_capacity(6, 128);
        call.arg("EVALSHA").arg(&self.hash).arg(1).arg(key);
        call.arg(self.micros_per_token)
            .arg(self.micros_per_token * self.burst);
        call.query_async(&mut self.connection).await.unwrap()
    }
}

impl Contender for RedisLimiter<TokenBucket> {
    async fn admits(&mut self, key: &str) -> bool {
        let answer = self.check(key).await;
        assert_eq!(answer.failure(), None);
        answer.is_allowed()
    }
}

async fn checks_a_second(mut contender: impl Contender, load: &Load) -> f64 {
    let keys: Arc<[String]> = (0..load.keys).map(|key| format!("user-{key}")).collect();
    // This uses up the quota that is meant to refuse.
    contender.admits(&keys[0]).await;
    let (stop, admits) = (Arc::new(AtomicBool::new(false)), load.admits);
    let start = Instant::now();
    let mut callers = JoinSet::new();
    for caller in 0..CALLERS {
        let (mut contender, keys, stop) = (contender.clone(), keys.clone(), stop.clone());
        callers.spawn(async move {
            let mut done = 0;
            while !stop.load(Relaxed) {
                // A prime stride scatters the callers over the keys.
                let key = &keys[(done * CALLERS + caller) * 7919 % keys.len()];
                assert_eq!(contender.admits(key).await, admits);
                done += 1;
            }
            done
        });
    }
    tokio::time::sleep(TURN).await;
    stop.store(true, Relaxed);
    callers.join_all().await.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64()
}

#[tokio::main]
async fn main() {
    let server = Redis::start();
    let store = Store::server(server.url()).build().unwrap();
    let info = server.url().into_connection_info().unwrap();
    let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)));
    let config = AsyncConnectionConfig::new()
        .set_response_timeout(None)
        .set_pipeline_buffer_size(CALLERS);
    let connection = client
        .unwrap()
        .get_multiplexed_async_connection_with_config(&config)
        .await
        .unwrap();

    println!(
        "{:<20}{:>12}{:>12}{:>8}",
        "load", "bare", "tidegate", "ratio"
    );
    for load in &LOADS {
        let bare = Bare {
            connection: connection.clone(),
            hash: server.run(&["SCRIPT", "LOAD", BARE_SCRIPT]),
            micros_per_token: load.quota.period().as_micros() as u64 / load.quota.count(),
            burst: load.quota.burst(),
        };
        let ours = RedisLimiter::new(&store, load.name, TokenBucket::new(load.quota)).unwrap();
        server.run::<()>(&["FLUSHALL"]);
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let bare = checks_a_second(bare.clone(), load).await;
            let ours = checks_a_second(ours.clone(), load).await;
            rounds.push((ours / bare, bare, ours));
        }
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, bare, ours) = rounds[ROUNDS / 2];
        let (lowest, highest) = (rounds[0].0, rounds[ROUNDS - 1].0);
        println!(
            "{:<20}{bare:>12.0}{ours:>12.0}{ratio:>8.2}  ({lowest:.2} to {highest:.2})",
            load.name
        );
    }
}
