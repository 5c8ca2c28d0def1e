//! The commands that open the store themselves: `serve`, `worker` and `token recover`.

mod connectors;
mod sign_in;

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use outgate_app::{App, Settings};
use outgate_connector::local::LocalRoots;
use outgate_console::Console;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

pub use self::sign_in::SignIn;
use crate::client::{DataDir, TOKEN_FILE};
use crate::failure::usage;
use crate::output::{Format, Printer};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8420";
const DEFAULT_LEASE_SECONDS: u64 = 15;
/// How long requests and jobs have to end once the server is told to stop.
const TIME_TO_STOP: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct Storage {
    /// A postgresql:// database for the store; by default, SQLite in the data directory
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// A folder that directory and sqlite connections may use; repeatable. By default, exports/ in the data
    /// directory
    #[arg(long, value_name = "DIR")]
    local_root: Vec<PathBuf>,
    /// A folder of Casbin models and rules that replace the built-in ones
    #[arg(long, value_name = "DIR")]
    policy_dir: Option<PathBuf>,
    /// How long a silent worker keeps its job
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LEASE_SECONDS)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_seconds: u64,
    /// Lets exports be enabled, and labels listed, only by a request that someone else approves
    #[arg(long)]
    require_approvals: bool,
}

#[derive(Args)]
pub struct Worker {
    #[command(flatten)]
    storage: Storage,
    /// How many jobs run at once here; 0 leaves them to other processes
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u16).range(..=1024))]
    workers: u16,
    /// What is logged to standard error: a level, or a tracing filter
    #[arg(long, value_name = "FILTER", default_value = "warn,outgate=info")]
    log_level: String,
}

#[derive(Args)]
pub struct Serve {
    /// Port 0 takes any free port. The address is written to server.url in the data directory
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    listen: String,
    #[command(flatten)]
    worker: Worker,
    #[command(flatten)]
    sign_in: SignIn,
}

#[derive(Args)]
pub struct Recover {
    #[arg(default_value = "admin")]
    user: String,
    #[command(flatten)]
    storage: Storage,
}

impl Default for Storage {
    fn default() -> Self {
        Self {
            database_url: None,
            local_root: vec![],
            policy_dir: None,
            lease_seconds: DEFAULT_LEASE_SECONDS,
            require_approvals: false,
        }
    }
}

impl Storage {
    fn open(self, data_dir: &Path, runtime: &Handle) -> Result<App> {
        // Or else a new store would be made, and its token would replace the old one.
        let has_other_store = data_dir.join(TOKEN_FILE).exists() && !data_dir.join("outgate.db").exists();
        ensure!(
            self.database_url.is_some() || !has_other_store,
            "{} belongs to a store that is not in it. Name that with --database-url.",
            data_dir.display()
        );
        let roots = LocalRoots::new(self.local_root, data_dir.to_owned())?;
        let policies = self.policy_dir.as_deref().and_then(|folder| folder.canonicalize().ok());
        ensure!(
            policies.is_none_or(|folder| roots.confine(&folder).is_err()),
            "The --policy-dir lies under a local root, where an export could rewrite it. Move it elsewhere."
        );
        let settings = Settings {
            data_dir: data_dir.to_owned(),
            database_url: self.database_url,
            policy_dir: self.policy_dir,
            lease: Duration::from_secs(self.lease_seconds),
            requires_approvals: self.require_approvals,
        };
        Ok(App::open(settings, Arc::new(connectors::BuiltIn(roots)), runtime.clone())?)
    }
}

/// The API and the worker loop, as tasks of one runtime.
#[derive(Default)]
pub struct Running {
    tasks: JoinSet<io::Result<()>>,
    stop: CancellationToken,
    api: Option<ServerHandle>,
}

pub struct Listening {
    pub running: Running,
    pub url: String,
    pub data_dir: DataDir,
    pub app: App,
}

impl Running {
    fn work(&mut self, app: App, slots: u16, runtime: &Handle) {
        let stop = self.stop.clone();
        let work = async move {
            app.work(slots.into(), stop).await;
            Ok(())
        };
        self.tasks.spawn_on(work, runtime);
    }

    pub async fn until(mut self, interrupted: impl Future<Output = ()>) -> Result<()> {
        let ended_early = tokio::select! {
            () = interrupted => None,
            ended = self.tasks.join_next() => ended,
        };
        self.stop().await?;
        if let Some(ended) = ended_early {
            ended??;
            bail!("The server stopped by itself. Its log says why.");
        }
        Ok(())
    }

    pub async fn stop(mut self) -> Result<()> {
        self.stop.cancel();
        let ended = async {
            if let Some(api) = &self.api {
                api.stop(true).await;
            }
            while let Some(ended) = self.tasks.join_next().await {
                ended??;
            }
            Ok(())
        };
        tokio::time::timeout(TIME_TO_STOP, ended).await.unwrap_or_else(|_| {
            tracing::warn!("Stopping with work unfinished. Its jobs resume when their leases end.");
            Ok(())
        })
    }
}

pub fn listen(
    address: &str,
    storage: Storage,
    sign_in: SignIn,
    slots: u16,
    data_dir: &Path,
    runtime: &Handle,
) -> Result<Listening> {
    let listener = TcpListener::bind(address)
        .with_context(|| format!("Cannot listen on {address}; choose another address with --listen"))?;
    let mut local = listener.local_addr()?;
    match local {
        SocketAddr::V4(any) if any.ip().is_unspecified() => local.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(any) if any.ip().is_unspecified() => local.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let url = format!("http://{local}");
    let unusable = || format!("Cannot use {}; choose another --data-dir", data_dir.display());
    let held = DataDir::hold(data_dir).with_context(unusable)?;
    let (is_secure, provider) = (sign_in.is_secure(), sign_in.provider(&url)?);
    let app = storage.open(data_dir, runtime)?.with_provider(provider);
    let console = Console::new(app.clone(), is_secure)?;

    let _inside = runtime.enter();
    let api = outgate_api::server(app.clone(), listener, move |config| console.configure(config))?;
    let mut running = Running { api: Some(api.handle()), ..Running::default() };
    running.tasks.spawn(api);
    running.work(app.clone(), slots, runtime);
    held.announce(&url).with_context(unusable)?;
    Ok(Listening { running, url, data_dir: held, app })
}

/// Ends at SIGINT or SIGTERM, which from this call on no longer end the process.
pub fn interrupted(runtime: &Handle) -> Result<impl Future<Output = ()> + use<>> {
    let _inside = runtime.enter();
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn start_logging(filter: &str) -> Result<()> {
    let filter = EnvFilter::try_new(filter).map_err(|error| usage(format!("--log-level: {error}.")))?;
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    log.with_ansi(io::stderr().is_terminal()).log_internal_errors(false).init();
    Ok(())
}

impl Serve {
    pub fn run(self, data_dir: &Path, runtime: &Handle) -> Result<()> {
        let Worker { storage, workers, log_level } = self.worker;
        start_logging(&log_level)?;
        let interrupted = interrupted(runtime)?;
        let server = listen(&self.listen, storage, self.sign_in, workers, data_dir, runtime)?;
        let out = Printer(Format::Text);
        out.say(format_args!(
            "Outgate is listening on {}, with its data in {}.",
            server.url,
            data_dir.display()
        ))?;
        if server.app.is_first_start() {
            out.say(format_args!(
                "The token of the user admin is in {}.",
                server.data_dir.token_file().display()
            ))?;
        }
        runtime.block_on(server.running.until(interrupted))
    }
}

impl Worker {
    pub fn run(self, data_dir: &Path, runtime: &Handle) -> Result<()> {
        start_logging(&self.log_level)?;
        let interrupted = interrupted(runtime)?;
        let mut running = Running::default();
        running.work(self.storage.open(data_dir, runtime)?, self.workers, runtime);
        Printer(Format::Text).say(format_args!("Outgate is running jobs for {}.", data_dir.display()))?;
        runtime.block_on(running.until(interrupted))
    }
}

impl Recover {
    pub fn run(self, data_dir: &Path, runtime: &Handle, out: Printer) -> Result<()> {
        ensure!(
            data_dir.join("keys").exists(),
            "{} is not a server's data directory. Name it with --data-dir.",
            data_dir.display()
        );
        let token = self.storage.open(data_dir, runtime)?.recover_token(&self.user)?;
        out.done(&serde_json::json!({ "token": token }), &token)
    }
}
