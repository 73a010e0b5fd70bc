//! Where a server is and how to log in to it. Passwords go no further than this file.

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisError,
    RedisResult,
};

use crate::error::{Error, ErrorKind};

pub type Address = (String, u16);

/// In PEM.
#[derive(Default)]
pub struct Certificates {
    #[cfg(feature = "tls")]
    pub roots: Option<Vec<u8>>,
    #[cfg(feature = "tls")]
    pub client: Option<redis::ClientTlsConfig>,
}

#[derive(Clone)]
pub struct Endpoint(ConnectionInfo);

impl Endpoint {
    pub fn parse(url: &str, certificates: &Certificates) -> Result<Self, Error> {
        let invalid = |cause: &str| Error::config(format!("invalid Redis URL: {cause}"));
        let url = url.trim();
        let (scheme, rest) = (url.split_once("://"))
            .ok_or_else(|| invalid("it must start with redis:// or rediss://"))?;
        // Otherwise the start of the password would be taken for the address, and shown.
        let login = rest.rsplit_once('@').map_or("", |(login, _)| login);
        if login.contains(['/', '?', '#']) && !scheme.contains("unix") {
            return Err(invalid(
                "write /, ? and # in a password as %2F, %3F and %23",
            ));
        }
        if cfg!(not(feature = "tls")) && scheme.eq_ignore_ascii_case("rediss") {
            return Err(invalid(
                "rediss:// needs the `tls` feature of tidegate-redis",
            ));
        }
        let info = (url.into_connection_info()).map_err(|error| invalid(&error.to_string()))?;
        let info = info.set_tcp_settings(TcpSettings::default().set_nodelay(true));
        certificates.apply(info).map(Self)
    }

    /// `None` for a Unix socket.
    pub fn address(&self) -> Option<Address> {
        match self.0.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Some((host.clone(), *port))
            }
            _ => None,
        }
    }

    /// Another server, with the same login and TLS settings.
    pub fn at(&self, address: Address) -> Self {
        let mut moved = self.0.addr().clone();
        match &mut moved {
            ConnectionAddr::TcpTls { host, port, .. } => (*host, *port) = address,
            other => *other = ConnectionAddr::Tcp(address.0, address.1),
        }
        Self(self.0.clone().set_addr(moved))
    }

    pub fn label(&self) -> String {
        format!("Redis at {}", self.0.addr())
    }

    /// The caller sets every time limit.
    pub async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        (Client::open(self.0.clone())?)
            .get_multiplexed_async_connection_with_config(&config)
            .await
    }

    pub fn explain(&self, error: &RedisError) -> Error {
        let (kind, mut cause) = match (error.code(), error.detail()) {
            (Some(code), Some(detail)) => (ErrorKind::Server, format!("{code} {detail}")),
            _ => (ErrorKind::Connection, error.to_string()),
        };
        // A server that does not know a command quotes its arguments, which may be a password.
        cause.truncate(cause.find(", with args").unwrap_or(cause.len()));
        Error::new(kind, format!("{}: {cause}", self.label()))
    }
}

impl Certificates {
    #[cfg(not(feature = "tls"))]
    fn apply(&self, info: ConnectionInfo) -> Result<ConnectionInfo, Error> {
        Ok(info)
    }

    #[cfg(feature = "tls")]
    fn apply(&self, info: ConnectionInfo) -> Result<ConnectionInfo, Error> {
        use rustls::pki_types::CertificateDer;
        use rustls::pki_types::pem::PemObject;

        if !matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            return match self.roots.is_some() || self.client.is_some() {
                true => Err(Error::config("certificates need a rediss:// URL")),
                false => Ok(info),
            };
        }
        let chain = self.client.as_ref().map(|client| &client.client_cert);
        let is_empty = |pem: &Vec<u8>| CertificateDer::pem_slice_iter(pem).next().is_none();
        if self.roots.iter().chain(chain).any(is_empty) {
            return Err(Error::config("invalid certificate: it is not in PEM"));
        }
        // This fails if the application has chosen a provider, which is then the one used.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds quickly"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let certificates = redis::TlsCertificates {
            client_tls: self.client.clone(),
            root_cert: self.roots.clone(),
        };
        Client::build_with_tls(info, certificates)
            .map(|client| client.get_connection_info().clone())
            .map_err(|error| Error::config(format!("invalid certificate: {error}")))
    }
}
