//! TLS, with certificates made for the test.

use std::fs;

use rcgen::CertifiedKey;
use tidegate_redis::{ErrorKind, Store};
use tidegate_servers::{Port, Redis};

use crate::common::patient;
use crate::failures::bucket;

/// A self-signed certificate and its key.
fn identity() -> (String, String) {
    let CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    (cert.pem(), signing_key.serialize_pem())
}

#[tokio::test]
async fn both_sides_must_prove_who_they_are() {
    let ((server_cert, server_key), (client_cert, client_key)) = (identity(), identity());
    let (directory, port) = (tempfile::tempdir().unwrap(), Port::free());
    let mut settings = format!("requirepass secret\ntls-port {port}\n");
    for (name, pem) in [
        ("cert", &server_cert),
        ("key", &server_key),
        ("ca-cert", &client_cert),
    ] {
        let path = directory.path().join(name);
        fs::write(&path, pem).unwrap();
        settings += &format!("tls-{name}-file {path:?}\n");
    }
    let _server = Redis::start_with(&settings);
    let anonymous = || Store::server(format!("rediss://:secret@127.0.0.1:{port}"));
    let known = || anonymous().client_certificate(&*client_cert, &*client_key);

    let answer = bucket(&patient(known().root_certificates(&*server_cert)))
        .check("k")
        .await;
    assert_eq!((answer.remaining(), answer.failure()), (4, None));

    let distrustful = patient(known().root_certificates(identity().0));
    let error = distrustful.ping().await.unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
    let unknown = patient(anonymous().root_certificates(&*server_cert));
    assert_eq!(
        unknown.ping().await.unwrap_err().kind(),
        ErrorKind::Connection
    );
}

#[tokio::test]
async fn certificates_that_cannot_be_used_are_refused() {
    let (server, (cert, _)) = (Redis::stopped(), identity());
    let secure = || Store::server(server.url().replace("redis", "rediss"));
    for (builder, cause) in [
        (
            Store::server(server.url()).root_certificates(&*cert),
            "rediss://",
        ),
        (secure().root_certificates("/etc/ca.pem"), "not in PEM"),
        (secure().client_certificate(&*cert, "no key"), "private key"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
