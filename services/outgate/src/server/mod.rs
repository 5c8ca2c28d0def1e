//! The commands that open the store themselves: `serve`, `worker`, and the operator's.

mod connectors;
mod logging;
mod operation;
mod sign_in;
mod storage;
mod tls;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use anyhow::{Context, Result, bail};
use clap::Args;
use outgate_app::App;
use outgate_console::Console;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::logging::Logging;
pub use self::operation::{Operation, Recover};
use self::sign_in::SignIn;
use self::storage::Storage;
use self::tls::Tls;
use crate::client::DataDir;
use crate::output::{Format, Printer};

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8420";
/// How long jobs have to be handed back, after the drain.
const TIME_TO_STOP: Duration = Duration::from_secs(15);

#[derive(Args, Default)]
pub struct Worker {
    #[command(flatten)]
    storage: Storage,
    /// How many jobs run at once here; 0 leaves them to other processes
    #[arg(long, value_name = "N", default_value_t = 4)]
    #[arg(value_parser = clap::value_parser!(u16).range(..=1024))]
    workers: u16,
    /// How long running jobs have to end after SIGTERM, before they go back to the queue
    #[arg(long, value_name = "N", default_value_t = 10)]
    drain_seconds: u32,
    #[command(flatten)]
    logging: Logging,
}

#[derive(Args, Default)]
pub struct Serve {
    /// Port 0 takes any free port. The address is written to server.url in the data directory
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    listen: String,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    worker: Worker,
    #[command(flatten)]
    sign_in: SignIn,
}

/// The API and the worker loop, as tasks of one runtime.
#[derive(Default)]
pub struct Running {
    tasks: JoinSet<io::Result<()>>,
    stop: CancellationToken,
    api: Option<ServerHandle>,
    drain: Duration,
}

pub struct Listening {
    pub running: Running,
    pub url: String,
    pub data_dir: DataDir,
    pub app: App,
}

impl Running {
    fn work(&mut self, app: App, slots: u16, drain_seconds: u32, runtime: &Handle) {
        self.drain = Duration::from_secs(drain_seconds.into());
        let (stop, drain) = (self.stop.clone(), self.drain);
        let work = async move {
            app.work(slots.into(), drain, stop).await;
            Ok(())
        };
        self.tasks.spawn_on(work, runtime);
    }

    pub async fn until(mut self, interrupted: impl Future<Output = ()>) -> Result<()> {
        let ended_early = tokio::select! {
            () = interrupted => None,
            ended = self.tasks.join_next() => ended,
        };
        tracing::info!(
            "Stopping. Jobs have {} s to end, and then go back to the queue.",
            self.drain.as_secs()
        );
        self.stop().await?;
        if let Some(ended) = ended_early {
            ended??;
            bail!("The server stopped by itself. Its log says why.");
        }
        Ok(())
    }

    pub async fn stop(mut self) -> Result<()> {
        self.stop.cancel();
        let patience = self.drain + TIME_TO_STOP;
        let ended = async {
            if let Some(api) = &self.api {
                api.stop(true).await;
            }
            while let Some(ended) = self.tasks.join_next().await {
                ended??;
            }
            Ok(())
        };
        tokio::time::timeout(patience, ended).await.unwrap_or_else(|_| {
            tracing::warn!("Stopping with work unfinished. Its jobs resume when their leases end.");
            Ok(())
        })
    }
}

fn listen(options: Serve, data_dir: &Path, runtime: &Handle) -> Result<Listening> {
    let Serve { listen: address, tls, worker: Worker { storage, workers, drain_seconds, .. }, sign_in } =
        options;
    let tls = tls.load()?;
    let listener = TcpListener::bind(&address)
        .with_context(|| format!("Cannot listen on {address}; choose another address with --listen"))?;
    let mut local = listener.local_addr()?;
    match local {
        SocketAddr::V4(any) if any.ip().is_unspecified() => local.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(any) if any.ip().is_unspecified() => local.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    let url = format!("{}://{local}", if tls.is_some() { "https" } else { "http" });
    let unusable = || format!("Cannot use {}; choose another --data-dir", data_dir.display());
    let held = DataDir::hold(data_dir).with_context(unusable)?;
    let (is_secure, provider) = (tls.is_some() || sign_in.is_secure(), sign_in.provider(&url)?);
    let app = storage.open(data_dir, runtime)?.with_provider(provider);
    let console = Console::new(app.clone(), is_secure)?;

    let _inside = runtime.enter();
    let api = outgate_api::server(app.clone(), listener, tls, move |config| console.configure(config))?;
    let mut running = Running { api: Some(api.handle()), ..Running::default() };
    running.tasks.spawn(api);
    running.work(app.clone(), workers, drain_seconds, runtime);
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

/// With the default options, and two workers.
pub fn listen_for_demo(address: String, data_dir: &Path, runtime: &Handle) -> Result<Listening> {
    let worker = Worker { workers: 2, ..Worker::default() };
    listen(Serve { listen: address, worker, ..Serve::default() }, data_dir, runtime)
}

impl Serve {
    pub fn run(self, data_dir: &Path, runtime: &Handle) -> Result<()> {
        self.worker.logging.start()?;
        let interrupted = interrupted(runtime)?;
        let server = listen(self, data_dir, runtime)?;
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
        self.logging.start()?;
        let interrupted = interrupted(runtime)?;
        let mut running = Running::default();
        running.work(self.storage.open(data_dir, runtime)?, self.workers, self.drain_seconds, runtime);
        Printer(Format::Text).say(format_args!("Outgate is running jobs for {}.", data_dir.display()))?;
        runtime.block_on(running.until(interrupted))
    }
}
