//! Refuses addresses that a connection must not reach: link-local ones, where clouds serve credentials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

use crate::{ConnectorError, ErrorKind, Result};

/// Refuses a link-local address, however it is spelled. A name passes: [`resolve`] checks where it leads.
pub fn check_host(host: &str) -> Result<()> {
    literal(host).map_or(Ok(()), |address| check_address(host, address))
}

/// A web address with nothing secret in it, normalized so that the host that was checked is the one that is called.
/// The error does not quote it.
pub fn endpoint(setting: &str, text: &str) -> Result<Url> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
    };
    let url = Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        ConnectorError::new(
            ErrorKind::InvalidConfiguration,
            format!("The {setting} is not of the form https://host:port."),
        )
        .with_remedy("Start it with https:// or http://, and give credentials in their own settings.")
    })?;
    check_host(url.host_str().unwrap_or_default())?;
    Ok(url)
}

/// The addresses to connect to, at least one. Connect to these and not to the name, whose answer can change.
pub async fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let unknown = |why: &dyn std::fmt::Display| {
        ConnectorError::new(ErrorKind::Unreachable, format!("The host {host} was not found: {why}."))
    };
    let found = match literal(host) {
        Some(address) => vec![SocketAddr::new(address, port)],
        None => tokio::net::lookup_host((host, port)).await.map_err(|error| unknown(&error))?.collect(),
    };
    found.iter().try_for_each(|socket| check_address(host, socket.ip()))?;
    if found.is_empty() { Err(unknown(&"it has no address")) } else { Ok(found) }
}

/// Reads IPv6 with or without brackets and a zone, and IPv4 in the decimal, octal, hex and short forms.
fn literal(host: &str) -> Option<IpAddr> {
    let without_zone = host.trim_matches(['[', ']']).split('%').next()?;
    match (without_zone.parse(), Host::parse(host)) {
        (Ok(address), _) => Some(IpAddr::V6(address)),
        (_, Ok(Host::Ipv4(address))) => Some(IpAddr::V4(address)),
        _ => None,
    }
}

fn check_address(host: &str, address: IpAddr) -> Result<()> {
    if !is_link_local(address) {
        return Ok(());
    }
    let message = format!("The host {host} leads to the link-local address {address}, which is refused.");
    Err(ConnectorError::new(ErrorKind::OutOfBounds, message)
        .with_remedy("Give the destination's own address."))
}

fn is_link_local(address: IpAddr) -> bool {
    /// Amazon's metadata service has this address in place of a link-local one.
    const AMAZON_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);
    match address {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => {
            v6.is_unicast_link_local()
                || v6 == AMAZON_METADATA
                || embedded_v4(v6).is_some_and(|v4| v4.is_link_local())
        }
    }
}

/// The IPv4 address inside a mapped, compatible, translated, NAT64 or 6to4 address.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.segments() {
        [0, 0, 0, 0, 0 | 0xffff, 0 | 0xffff, high, low]
        | [0x64, 0xff9b, .., high, low]
        | [0x2002, high, low, ..] => Some((u32::from(high) << 16 | u32::from(low)).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_is_refused_in_every_spelling() {
        let spellings = "169.254.1.2 169.254.1.2. 169.254.258 169.16646402 2851995906 0xa9fe0102 0xA9.0xFE.1.2 \
            0251.0376.1.2 %31%36%39.254.1.2 １６９.２５４.１.２ fe80::1 [FE80::1] febf::1 fe80::1%eth0 [fe80::1%25eth0] \
            ::ffff:169.254.1.2 [::ffff:a9fe:102] ::169.254.1.2 64:ff9b::a9fe:102 2002:a9fe:102:: fd00:ec2::254";
        for host in spellings.split_whitespace() {
            assert_eq!(check_host(host).map_err(|error| error.kind), Err(ErrorKind::OutOfBounds), "{host}");
        }
    }

    #[test]
    fn other_hosts_pass() {
        for host in ["127.0.0.1", "10.0.0.1", "169.253.1.2", "::1", "[fd00::1]", "db", "169.254.1.2.example"]
        {
            assert!(check_host(host).is_ok(), "{host}");
        }
    }

    #[tokio::test]
    async fn names_and_literals_resolve() {
        assert_eq!(resolve("[::1]", 5).await.unwrap(), ["[::1]:5".parse().unwrap()]);
        let found = resolve("localhost", 5).await.unwrap();
        assert!(found.iter().all(|socket| socket.ip().is_loopback() && socket.port() == 5));
    }
}
