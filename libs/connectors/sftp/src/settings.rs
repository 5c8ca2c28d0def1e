//! What can be checked of a configuration without its secrets or the network.

use outgate_connector::{ConnectorError, ErrorKind, Result, network};
use outgate_model::connection::SftpConfig;

use crate::host_keys::HostKeys;

/// No message quotes what was given, which may have a secret in it.
pub fn validate(config: &SftpConfig) -> Result<()> {
    let invalid = |message: &str, remedy: &str| {
        Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message).with_remedy(remedy))
    };
    let is_text = |text: &str| !text.is_empty() && !text.contains(char::is_control);
    let SftpConfig { host, username, path, .. } = config;
    network::check_host(host)?;
    let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
    let is_v6 = host.trim_matches(['[', ']']).parse::<std::net::Ipv6Addr>().is_ok();
    if host.is_empty() || !(is_name || is_v6) {
        return invalid("The host is not a name or an address.", "Give the port and the username apart.");
    }
    if config.port() == 0 {
        return invalid("The port is 0.", "Give the server's port, or leave it out for 22.");
    }
    if !is_text(username) {
        return invalid("The username is empty or has a control character.", "Give the account's name.");
    }
    if !is_text(path) || path.split('/').any(|segment| segment == "..") {
        let remedy = "Give a folder of the server, or `.` for the one where the account starts.";
        return invalid("The path is empty, or has a control character or a `..`.", remedy);
    }
    HostKeys::parse(config)?;
    match (&config.private_key, &config.passphrase, &config.password) {
        (None, Some(_), _) => {
            invalid("There is a passphrase but no privateKey.", "Give the key, or give it as the password.")
        }
        (None, _, None) => invalid("There is nothing to sign in with.", "Give a privateKey or a password."),
        _ => Ok(()),
    }
}
