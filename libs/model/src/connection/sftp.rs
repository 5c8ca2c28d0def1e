use super::Secret;

crate::requests! {
    #[derive(Default)]
    pub struct SftpConfig {
        pub host: String,
        /// 22 by default.
        pub port: Option<u16>,
        pub username: String,
        /// The server's public key, such as `ssh-ed25519 AAAA...`, or several, one a line. It is required.
        #[serde(default)]
        pub host_key: String,
        /// The text of the key's file. Give this, `password` or both.
        pub private_key: Option<Secret>,
        /// What `privateKey` is encrypted with.
        pub passphrase: Option<Secret>,
        pub password: Option<Secret>,
        /// A folder of the server. A relative path starts where the account does.
        pub path: String,
    }
}

impl SftpConfig {
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(22)
    }

    /// The account is part of it, since each may see other folders under the same path.
    pub(super) fn address(&self) -> String {
        let Self { username, host, path, .. } = self;
        let host =
            if host.contains(':') && !host.starts_with('[') { format!("[{host}]") } else { host.clone() };
        let start = if path.starts_with('/') { "" } else { "/~/" };
        let address = format!("sftp://{username}@{host}:{}{start}{path}", self.port());
        address.trim_end_matches("/.").trim_end_matches('/').to_owned()
    }

    pub(super) fn secrets_mut(&mut self) -> Vec<(&'static str, &mut Secret)> {
        let all = [
            ("privateKey", &mut self.private_key),
            ("passphrase", &mut self.passphrase),
            ("password", &mut self.password),
        ];
        all.into_iter().filter_map(|(name, secret)| Some((name, secret.as_mut()?))).collect()
    }
}
