//! Finding the client.

use http::{HeaderMap, HeaderValue};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tidegate_tower::{ClientResolver, ProxyHeader};

const PROXY: &str = "10.0.0.1";

fn behind_proxies(header: ProxyHeader) -> ClientResolver {
    let clients = ClientResolver::default().proxy_header(header);
    clients.trust("10.0.0.0/8").unwrap()
}

fn resolve(clients: &ClientResolver, peer: &str, name: &'static str, lines: &[u8]) -> String {
    let mut headers = HeaderMap::new();
    for line in lines.split(|&byte| byte == b'\n') {
        headers.append(name, HeaderValue::from_bytes(line).unwrap());
    }
    clients.resolve(peer.parse().unwrap(), &headers).to_string()
}

fn listed(lines: impl AsRef<[u8]>) -> String {
    let clients = behind_proxies(ProxyHeader::XForwardedFor);
    resolve(&clients, PROXY, "x-forwarded-for", lines.as_ref())
}

fn forwarded(lines: impl AsRef<[u8]>) -> String {
    let clients = behind_proxies(ProxyHeader::Forwarded);
    resolve(&clients, PROXY, "forwarded", lines.as_ref())
}

#[test]
fn forwarded_for_is_walked_from_the_right() {
    for (lines, client) in [
        ("192.0.2.1", "192.0.2.1"),
        ("192.0.2.9, 192.0.2.1,10.0.0.2", "192.0.2.1"),
        ("192.0.2.9\n192.0.2.1\n10.0.0.2", "192.0.2.1"),
        ("192.0.2.1 ,\t, ", "192.0.2.1"),
        ("10.0.0.3, 10.0.0.2", "10.0.0.3"),
        ("192.0.2.9, unknown, 10.0.0.2", "10.0.0.2"),
        ("", PROXY),
        ("192.0.2.1:80", "192.0.2.1"),
        ("192.0.2.1, ::ffff:10.0.0.2", "192.0.2.1"),
        ("::ffff:102:304", "1.2.3.4"),
        ("2001:db8::1.2.3.4", "2001:db8::/56"),
        ("2001:db8::1:80", "2001:db8::/56"),
        ("[2001:db8:0:1ff::1]", "2001:db8:0:100::/56"),
        ("[2001:db8::1]:80", "2001:db8::/56"),
    ] {
        assert_eq!(listed(lines), client, "{lines:?}");
    }
}

#[test]
fn forwarded_is_walked_from_the_right() {
    for (lines, client) in [
        ("for=192.0.2.9, For=192.0.2.1;proto=https", "192.0.2.1"),
        ("for=192.0.2.1\nby=10.0.0.1; for=10.0.0.2", "192.0.2.1"),
        (r#"for="[2001:db8::1]:_port""#, "2001:db8::/56"),
        (r#"for="192.0.2.1:80""#, "192.0.2.1"),
        (r#"for=192.0.2.1;host="a,for=192.0.2.9""#, "192.0.2.1"),
        (r#"for=192.0.2.1;host="\";for=192.0.2.9;\\""#, "192.0.2.1"),
        (r#"for="192.0.2.9, for=192.0.2.1"#, "192.0.2.1"),
        ("for=192.0.2.9, for=_hidden", PROXY),
        ("for=192.0.2.9, proto=https", PROXY),
    ] {
        assert_eq!(forwarded(lines), client, "{lines:?}");
    }
}

#[test]
fn only_the_chosen_header_is_read() {
    let clients = behind_proxies(ProxyHeader::Forwarded);
    let client = resolve(&clients, PROXY, "x-forwarded-for", b"192.0.2.1");
    assert_eq!(client, PROXY);
    let clients = behind_proxies(ProxyHeader::XForwardedFor);
    let client = resolve(&clients, PROXY, "forwarded", b"for=192.0.2.1");
    assert_eq!(client, PROXY);
}

#[test]
fn mapped_addresses_are_ipv4_as_peers_and_as_ranges() {
    let clients = ClientResolver::default()
        .trust("::ffff:10.0.0.0/104")
        .unwrap();
    let from = |peer| resolve(&clients, peer, "x-forwarded-for", b"192.0.2.1");
    assert_eq!(from("10.1.2.3"), "192.0.2.1");
    assert_eq!(from("::ffff:10.1.2.3"), "192.0.2.1");
    assert_eq!(from("::ffff:192.0.2.7"), "192.0.2.7");
}

#[test]
fn ipv6_prefix_can_be_chosen() {
    for (bits, client) in [
        (1, "::/1"),
        (64, "2001:db8:0:1::/64"),
        (128, "2001:db8:0:1::2/128"),
    ] {
        let clients = ClientResolver::default().ipv6_prefix(bits).unwrap();
        assert_eq!(resolve(&clients, "2001:db8:0:1::2", "via", b""), client);
    }
}

#[test]
fn bad_setting_is_an_error_that_names_it() {
    for proxy in ["localhost", "10.0.0.0/33", ""] {
        let error = ClientResolver::default().trust(proxy).unwrap_err();
        assert!(error.to_string().contains(&format!("{proxy:?}")));
    }
    for bits in [0, 129] {
        let error = ClientResolver::default().ipv6_prefix(bits).unwrap_err();
        assert!(error.to_string().contains(&format!("of {bits} ")));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn nothing_that_a_client_writes_changes_who_it_is(
        forged in r#"(for=|["\\,; \n\[\]:é]|10\.0\.0\.5|192\.0\.2\.9){0,12}"#,
    ) {
        prop_assert_eq!(listed(format!("{forged}, 192.0.2.1")), "192.0.2.1");
        prop_assert_eq!(forwarded(format!("{forged}, for=\"192.0.2.1:80\"")), "192.0.2.1");
    }
}
