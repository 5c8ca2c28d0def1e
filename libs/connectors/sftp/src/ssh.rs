//! Reaches a server, checks its key and signs in. Nothing of the machine's own SSH set-up is read.

use std::sync::Arc;
use std::time::Duration;

use outgate_connector::{ConnectorError, ErrorKind, Result, network};
use outgate_model::connection::{Secret, SftpConfig};
use russh::client::{self, AuthResult, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::{self, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use russh::{AlgorithmKind, MethodKind, Preferred, cipher};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::errors::{quoted, unreachable};
use crate::host_keys::HostKeys;

pub type Connection = client::Handle<Pinning>;

/// After which the next of a name's addresses is tried.
const DIAL: Duration = Duration::from_secs(10);
/// A server that misses three in a row is taken for gone.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// The first is the fastest where the processor has AES.
const CIPHERS: &[cipher::Name] = &[
    cipher::AES_256_GCM,
    cipher::CHACHA20_POLY1305,
    cipher::AES_256_CTR,
    cipher::AES_192_CTR,
    cipher::AES_128_CTR,
];

pub struct Pinning(HostKeys);

#[derive(Debug)]
pub enum Refusal {
    Ours(ConnectorError),
    Ssh(russh::Error),
}

impl From<russh::Error> for Refusal {
    fn from(error: russh::Error) -> Self {
        Self::Ssh(error)
    }
}

impl client::Handler for Pinning {
    type Error = Refusal;

    async fn check_server_key(&mut self, presented: &PublicKeyOrCertificate) -> Result<bool, Refusal> {
        self.0.check(presented).map(|()| true).map_err(Refusal::Ours)
    }
}

fn reveal(secret: &Option<Secret>) -> Option<&str> {
    secret.as_ref().and_then(Secret::reveal)
}

pub async fn private_key(config: &SftpConfig) -> Result<Option<PrivateKey>> {
    let Some(text) = reveal(&config.private_key).map(str::to_owned) else { return Ok(None) };
    let passphrase = reveal(&config.passphrase).map(str::to_owned);
    let has_passphrase = passphrase.is_some();
    let decoding = move || keys::decode_secret_key(text.trim(), passphrase.as_deref());
    let (message, remedy) = match tokio::task::spawn_blocking(decoding).await {
        Ok(Ok(key)) => return Ok(Some(key)),
        Ok(Err(keys::Error::KeyIsEncrypted)) => ("The privateKey is encrypted.", "Give its passphrase."),
        _ if has_passphrase => (
            "The privateKey cannot be read with this passphrase.",
            "Check the passphrase, and that the key is the whole text of its file.",
        ),
        _ => (
            "The privateKey cannot be read.",
            "Give the whole text of an OpenSSH, PEM or PuTTY private key, and its passphrase if it has one.",
        ),
    };
    Err(ConnectorError::new(ErrorKind::InvalidConfiguration, message).with_remedy(remedy))
}

async fn dial(config: &SftpConfig) -> Result<TcpStream> {
    let mut why = String::new();
    for address in network::resolve(&config.host, config.port()).await? {
        match timeout(DIAL, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => return socket.set_nodelay(true).map(|()| socket).map_err(unreachable),
            Ok(Err(error)) => why = format!("{address}: {error}"),
            Err(_) => why = format!("{address} did not answer in time"),
        }
    }
    Err(unreachable(why))
}

pub async fn connect(config: &SftpConfig, window_size: u32) -> Result<Connection> {
    let host_keys = HostKeys::parse(config)?;
    let preferred =
        Preferred { key: host_keys.algorithms().into(), cipher: CIPHERS.into(), ..Preferred::DEFAULT };
    let mut settings = client::Config::default();
    (settings.preferred, settings.window_size, settings.keepalive_interval) =
        (preferred, window_size, Some(KEEPALIVE));
    let connected =
        client::connect_stream(Arc::new(settings), dial(config).await?, Pinning(host_keys.clone()));
    connected.await.map_err(|refusal| match refusal {
        Refusal::Ours(error) => error,
        Refusal::Ssh(russh::Error::NoCommonAlgo { kind, theirs, .. }) => {
            let theirs = quoted(&theirs.join(", "));
            if matches!(kind, AlgorithmKind::Key) {
                return host_keys.mismatch(&format!("proves itself only by {theirs}"));
            }
            let message = format!("The server offers only algorithms that Outgate does not use: {theirs}.");
            ConnectorError::new(ErrorKind::Refused, message)
                .with_remedy("Ask its owner to turn on current ones.")
        }
        Refusal::Ssh(russh::Error::WrongServerSig) => {
            host_keys.mismatch("did not prove that it holds its key")
        }
        Refusal::Ssh(error) => unreachable(error),
    })
}

/// Tries the key and then the password, once each: a server may want both, and may count failures.
pub async fn sign_in(ssh: &mut Connection, config: &SftpConfig, key: Option<PrivateKey>) -> Result<()> {
    let user = &config.username;
    let first = match key {
        Some(key) => {
            let hash = match key.algorithm().is_rsa() {
                true => ssh.best_supported_rsa_hash().await.map_err(unreachable)?.flatten(),
                false => None,
            };
            let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash.or(Some(HashAlg::Sha256)));
            ssh.authenticate_publickey(user, key).await
        }
        // Learns which ways the server offers.
        None => ssh.authenticate_none(user).await,
    };
    let AuthResult::Failure { remaining_methods: ways, .. } = first.map_err(unreachable)? else {
        return Ok(());
    };
    let accepted = match reveal(&config.password) {
        _ if ways.is_empty() => return Err(unreachable("it hung up during the sign-in")),
        Some(password) if ways.contains(&MethodKind::Password) => {
            ssh.authenticate_password(user, password).await.map_err(unreachable)?.success()
        }
        Some(password) if ways.contains(&MethodKind::KeyboardInteractive) => {
            answer_prompt(ssh, user, password).await.map_err(unreachable)?
        }
        _ => false,
    };
    if accepted {
        return Ok(());
    }
    let ways = ways.iter().map(<&str>::from).collect::<Vec<_>>().join(" or ");
    let message = format!("The SFTP server did not let {user} sign in. It asks for {ways}.");
    Err(ConnectorError::new(ErrorKind::SignInRefused, message)
        .with_remedy("Check the username and the password, or that the account lists the key's public half."))
}

/// Servers that use PAM often take a password only as the answer to a prompt. A second prompt gets none.
async fn answer_prompt(ssh: &mut Connection, user: &str, password: &str) -> Result<bool, russh::Error> {
    let mut password = Some(password.to_owned());
    let mut dialogue = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    while let Dialogue::InfoRequest { prompts, .. } = &dialogue {
        let answers = prompts.iter().map(|prompt| password.take().filter(|_| !prompt.echo));
        let Some(answers) = answers.collect() else { return Ok(false) };
        dialogue = ssh.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Ok(matches!(dialogue, Dialogue::Success))
}
