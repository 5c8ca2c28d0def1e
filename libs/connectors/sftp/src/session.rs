//! One signed-in connection, which every file shares, and the handles that are open on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use outgate_connector::{ConnectorError, ErrorKind, Result};
use outgate_model::connection::SftpConfig;
use russh::ChannelMsg;
use russh_sftp::client::RawSftpSession;
use russh_sftp::extensions::LIMITS;
use russh_sftp::protocol;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::errors::{Answer, unreachable};
use crate::settings::validate;
use crate::ssh;

/// The bytes under way at once, over all files. It bounds memory, and how long a request waits behind others.
const WINDOW: usize = 4 << 20;
/// The bytes in a request: what every server takes, and the most that is asked of one that states its limits.
const PIECE: (usize, usize) = (32 << 10, 128 << 10);

#[derive(Clone, Copy)]
pub struct Patience {
    pub opening: Duration,
    pub request: Duration,
}

impl Patience {
    /// A request can be the sync of a large file.
    pub const USUAL: Self = Self { opening: Duration::from_secs(30), request: Duration::from_secs(120) };
}

pub struct Session {
    pub sftp: RawSftpSession,
    extensions: HashMap<String, String>,
    /// The connection's folder, as the server resolves it.
    base: String,
    pub piece: usize,
    /// A permit for each read or write under way.
    pub window: Semaphore,
    _ssh: ssh::Connection,
}

async fn start_sftp(ssh: &ssh::Connection) -> Result<RawSftpSession> {
    let mut channel = ssh.channel_open_session().await.map_err(unreachable)?;
    channel.request_subsystem(true, "sftp").await.map_err(unreachable)?;
    loop {
        match channel.wait().await {
            Some(ChannelMsg::Success) => return Ok(RawSftpSession::new(channel.into_stream())),
            Some(ChannelMsg::Failure) => {
                return Err(ConnectorError::new(ErrorKind::Refused, "The server speaks SSH, but not SFTP.")
                    .with_remedy("Ask its owner to turn on the sftp subsystem."));
            }
            Some(_) => {}
            None => return Err(unreachable("it hung up after the sign-in")),
        }
    }
}

fn no_folder(path: &str) -> ConnectorError {
    ConnectorError::new(ErrorKind::NotFound, format!("The SFTP server has no folder {path}."))
}

impl Session {
    pub async fn open(config: &SftpConfig, patience: Patience) -> Result<Self> {
        validate(config)?;
        let key = ssh::private_key(config).await?;
        let opening = async {
            let mut ssh = ssh::connect(config, WINDOW as u32).await?;
            ssh::sign_in(&mut ssh, config, key).await?;
            let (sftp, path) = (start_sftp(&ssh).await?, &config.path);
            sftp.set_timeout(patience.request.as_secs());
            let extensions = sftp.init().await.or_explain("start", "a session")?.extensions;
            let limits = if extensions.contains_key(LIMITS) { sftp.limits().await.ok() } else { None };
            let stated = limits.map(|limits| limits.max_read_len.min(limits.max_write_len));
            let piece =
                stated.filter(|most| *most > 0).map_or(PIECE.0, |most| most.min(PIECE.1 as u64) as usize);
            let real = sftp.realpath(path).await.if_present("find", path)?;
            let base = real.and_then(|mut real| real.files.pop()).ok_or_else(|| no_folder(path))?.filename;
            let window = Semaphore::new(WINDOW / piece.max(PIECE.0));
            let session = Self { sftp, extensions, base, piece, window, _ssh: ssh };
            session.check_base().await.map(|()| session)
        };
        let late = |_| unreachable(format_args!("{}:{} did not answer in time", config.host, config.port()));
        timeout(patience.opening, opening).await.map_err(late)?
    }

    pub async fn check_base(&self) -> Result<()> {
        let found = self.sftp.stat(&self.base).await.if_present("find", &self.base)?;
        found.filter(|found| found.attrs.file_type().is_dir()).map(drop).ok_or_else(|| no_folder(&self.base))
    }

    pub fn offers(&self, extension: &str) -> bool {
        self.extensions.contains_key(extension)
    }

    /// How many requests one file keeps under way.
    pub fn depth(&self) -> usize {
        WINDOW / 2 / self.piece.max(PIECE.0)
    }

    /// The server's name for a key. The empty key is the connection's folder.
    pub fn path(&self, key: &str) -> String {
        if key.is_empty() { self.base.clone() } else { format!("{}/{key}", self.base.trim_end_matches('/')) }
    }
}

/// An open file or folder. Dropping it closes it.
pub struct Handle {
    pub session: Arc<Session>,
    pub path: String,
    pub id: String,
    is_open: bool,
}

impl Handle {
    pub fn new(session: &Arc<Session>, path: String, opened: protocol::Handle) -> Result<Self> {
        // russh-sftp reads a handle as text, and would send other bytes back.
        if opened.handle.contains(char::REPLACEMENT_CHARACTER) {
            let message =
                format!("The SFTP server's handle for {path} is not UTF-8, which is not supported.");
            return Err(ConnectorError::new(ErrorKind::Refused, message)
                .with_remedy("Exchange the files through another server."));
        }
        Ok(Self { session: session.clone(), path, id: opened.handle, is_open: true })
    }

    /// A server may report a failed write only now.
    pub async fn close(mut self) -> Result<()> {
        self.is_open = false;
        self.session.sftp.close(&self.id).await.or_explain("finish", &self.path).map(drop)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.is_open, tokio::runtime::Handle::try_current()) {
            let (session, id) = (self.session.clone(), std::mem::take(&mut self.id));
            runtime.spawn(async move { session.sftp.close(id).await });
        }
    }
}
