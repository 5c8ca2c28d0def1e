//! `demo`: a server of its own, and the same commands that a user would type.

mod furnish;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Command, FromArgMatches, Subcommand};
use outgate_wire::admin::{CreateToken, NewToken};
use serde_json::json;
use tokio::runtime::Handle;

use crate::client::{Client, DEFAULT_DATA_DIR};
use crate::commands;
use crate::failure::Failure;
use crate::options::with_switches;
use crate::output::{Format, Printer, quote};
use crate::server::{self, Logging};

const FIRST_DAY: (&str, &[u8]) = ("flights/2013-01-01.parquet", include_bytes!("2013-01-01.parquet"));
const SECOND_DAY: (&str, &[u8]) = ("flights/2013-01-02.parquet", include_bytes!("2013-01-02.parquet"));

const SET_UP: [&str; 6] = [
    "user create officer",
    "user grant officer --role officer",
    "marking create PII --declassify officer",
    "connection add warehouse sqlite:warehouse.db",
    "connection add archive dir:archive",
    "dataset create flights",
];
const EXPORTS: [&str; 2] = [
    "export create flights-table --dataset flights --to warehouse --table flights --create-table",
    "export create flights-files --dataset flights --to archive",
];

#[derive(clap::Args)]
pub struct Demo {
    /// A new or empty folder to work in; by default, outgate-demo, or outgate-demo-2 if that is taken
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Leaves the server running, with more to look at, and prints a link to its console
    #[arg(long)]
    serve: bool,
    /// Where it listens; by default, on any free port
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", hide_default_value = true)]
    listen: String,
}

impl Demo {
    pub fn run(self, runtime: &Handle, out: Printer) -> Result<()> {
        let dir = self.dir.unwrap_or_else(free_folder);
        let is_free = fs::read_dir(&dir).map_or(true, |mut entries| entries.next().is_none());
        ensure!(is_free, "{} is not empty. Choose another --dir.", dir.display());
        let entered = fs::create_dir_all(dir.join("flights")).and_then(|()| std::env::set_current_dir(&dir));
        entered.with_context(|| format!("Cannot use {}; choose another --dir", dir.display()))?;

        let data_dir = Path::new(DEFAULT_DATA_DIR);
        let server = server::listen_for_demo(self.listen, data_dir, runtime)?;
        let client = |token: &str| Client::new(&server.url, token, DEFAULT_DATA_DIR.into(), runtime);
        let token = fs::read_to_string(server.data_dir.token_file())?;
        // Before the story, so that a signal that comes during it still stops the server.
        let interrupted = self.serve.then(|| server::interrupted(runtime)).transpose()?;
        let told = tell(out.for_people(), &token, client);
        if let Some(interrupted) = interrupted.filter(|_| told.is_ok()) {
            furnish::furnish(&client(&token)?, client)?;
            Logging::default().start()?;
            let secret = server.app.create_sign_in_link(&server.app.authenticate(token.trim())?)?;
            let link = format!("{}{}", server.url, outgate_console::link_path(&secret));
            let text =
                format!("The console is running until you press Ctrl-C. This link signs in once:\n{link}");
            out.done(&json!({ "dir": dir, "link": link }), text)?;
            return runtime.block_on(server.running.until(interrupted));
        }
        runtime.block_on(server.running.stop())?;
        told?;

        let exports = dir.join(DEFAULT_DATA_DIR).join("exports");
        let (database, files) = (exports.join("warehouse.db"), exports.join("archive"));
        out.say(format_args!(
            "The table is in {}, and the files are in {}.",
            database.display(),
            files.display()
        ))?;
        let program = std::env::args()
            .next()
            .filter(|name| name.contains('/'))
            .and_then(|_| std::env::current_exe().ok());
        let alias = program.map(|path| format!("\nalias outgate={}", quote(&path.to_string_lossy())));
        let next = format!(
            "Try next:{}\ncd {}; outgate serve &\noutgate delivery list --marking PII\noutgate --help",
            alias.unwrap_or_default(),
            quote(&dir.to_string_lossy())
        );
        out.done(&json!({ "dir": dir, "database": database, "files": files }), next)
    }
}

fn free_folder() -> PathBuf {
    let names = (1..)
        .map(|number| if number == 1 { "outgate-demo".to_owned() } else { format!("outgate-demo-{number}") });
    names.map(PathBuf::from).find(|path| !path.exists()).unwrap_or_default()
}

fn execute(api: &Client, line: &str, out: Printer) -> Result<()> {
    execute_words(api, line.split(' '), out)
}

fn execute_words<'a>(api: &Client, words: impl IntoIterator<Item = &'a str>, out: Printer) -> Result<()> {
    let parser =
        with_switches(commands::Command::augment_subcommands(Command::new("outgate").no_binary_name(true)));
    commands::Command::from_arg_matches(&parser.try_get_matches_from(words)?)?.run(api, out)
}

fn first_token(admin: &Client, username: &str) -> Result<String> {
    let request = CreateToken { name: "demo".to_owned(), expires_time: None };
    let route = format!("admin/users/{}/tokens", admin.user_or_me(Some(username))?);
    Ok(admin.post::<NewToken>(&route, &request)?.token)
}

fn tell(out: Printer, admin_token: &str, client: impl Fn(&str) -> Result<Client>) -> Result<()> {
    let admin = &client(admin_token)?;
    let quietly = |line: &&str| execute(admin, line, Printer(Format::Quiet));
    let show = |api: &Client, line: &str| {
        out.say(format_args!("{}$ outgate {line}", api.me()?.username))?;
        execute(api, line, out)
    };
    SET_UP.iter().chain(&EXPORTS).try_for_each(quietly)?;
    let officer = &client(&first_token(admin, "officer")?)?;

    out.say("# New York's flights of 1 January 2013 are marked, so they cannot leave.")?;
    fs::write(FIRST_DAY.0, FIRST_DAY.1)?;
    show(admin, "dataset put flights ./flights")?;
    show(admin, "dataset mark flights PII")?;
    match show(admin, "export run flights-table").map_err(anyhow::Error::downcast) {
        Err(Ok(Failure::Denied(reasons))) => out.say(format_args!("denied: {reasons}"))?,
        Err(Err(error)) => return Err(error),
        _ => bail!("The gate did not deny an export that it had to."),
    }

    out.say("# The officer allows the marking, to a SQLite database and to a directory.")?;
    show(officer, "connection allow warehouse --marking PII")?;
    show(officer, "connection allow archive --marking PII")?;
    show(admin, "build run flights-table flights-files")?;

    out.say("# The next day's flights arrive, and only they go out.")?;
    fs::write(SECOND_DAY.0, SECOND_DAY.1)?;
    show(admin, "dataset put flights ./flights")?;
    show(admin, "build run flights-table flights-files")?;

    out.say("# All of it is in a signed log, which can be checked with no server.")?;
    let files = "--log audit.jsonl --checkpoint checkpoint.json --public-key audit.pub";
    quietly(&format!("audit export {files}").as_str())?;
    show(admin, &format!("audit verify {files}"))
}
