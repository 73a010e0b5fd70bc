//! Sockets, routes and signals.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tidegate_tower::ResponseBody;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::cannot_start;
use super::gate::Gate;
use super::limiter::Backend;
use crate::Failure;

const MAX_HEAD_BYTES: usize = 64 << 10;
/// Longer than nginx, Caddy and Traefik keep an idle connection, so that they close it first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(150);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const BACKLOG: u32 = 4096;

type Body = Either<ResponseBody<Full<Bytes>>, Full<Bytes>>;

struct Routes {
    gate: Gate,
    metrics: PrometheusHandle,
}

/// Serves until SIGTERM or SIGINT, and calls `reload` at each SIGHUP.
pub async fn run(gate: Gate, reload: impl Fn(&Gate)) -> Result<(), Failure> {
    let [hangup, terminate, interrupt] = [
        SignalKind::hangup(),
        SignalKind::terminate(),
        SignalKind::interrupt(),
    ]
    .map(|kind| signal(kind).map_err(cannot_start));
    let (mut hangup, mut terminate, mut interrupt) = (hangup?, terminate?, interrupt?);
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    // Each held request keeps a connection open.
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    let address = gate.startup.listen;
    let listener = listen(address)
        .map_err(|error| Failure::Input(format!("cannot listen on {address}: {error}")))?;
    tracing::info!(
        "listening on {}",
        listener.local_addr().map_err(cannot_start)?
    );
    if let Backend::Redis(store, _) = &gate.backend {
        tokio::spawn(warn_unless_reachable(store.clone()));
    }
    let metrics = PrometheusBuilder::new()
        .install_recorder()
        .map_err(cannot_start)?;
    let routes = Arc::new(Routes { gate, metrics });

    let connections = GracefulShutdown::new();
    loop {
        tokio::select! {
            (stream, peer) = accept(&listener) => serve(stream, peer, routes.clone(), &connections),
            _ = hangup.recv() => reload(&routes.gate),
            () = stop() => break,
        }
    }
    drop(listener);
    tracing::info!("draining");
    let is_drained = tokio::select! {
        drained = timeout(DRAIN_TIMEOUT, connections.shutdown()) => drained.is_ok(),
        () = stop() => false,
    };
    if !is_drained {
        tracing::warn!("stopping with requests unanswered");
    }
    Ok(())
}

async fn warn_unless_reachable(store: tidegate_redis::Store) {
    if let Err(error) = store.ping().await {
        tracing::warn!(%error, "starting without Redis");
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    // Accepted sockets inherit it.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn serve(stream: TcpStream, peer: SocketAddr, routes: Arc<Routes>, connections: &GracefulShutdown) {
    let service = service_fn(move |request| routes.clone().answer(request, peer));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    tokio::spawn(connections.watch(connection));
}

impl Routes {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: SocketAddr,
    ) -> Result<Response<Body>, Infallible> {
        Ok(match request.uri().path() {
            "/check" => {
                self.gate
                    .warn_if_clients_count_as_one(request.headers(), peer.ip());
                let response = self.gate.check(request.map(drop), peer).await;
                response.map(Either::Left)
            }
            "/healthz" => text(StatusCode::OK, "ok\n"),
            "/metrics" => {
                self.gate.measure();
                text(StatusCode::OK, self.metrics.render())
            }
            _ => text(StatusCode::NOT_FOUND, "try /check, /healthz or /metrics\n"),
        })
    }
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Either::Right(Full::new(body.into())));
    *response.status_mut() = status;
    let plain = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain);
    response
}
