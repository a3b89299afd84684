//! `alula sql`.

use std::io::{IsTerminal, Read, stdin, stdout};

use futures::TryStreamExt;
use tokio::runtime::Runtime;

use super::client::{Client, ResultRows};
use super::output::{OutputFormat, Printer, StandardOutput};
use super::progress::Bar;
use super::table::TableStyle;
use super::{Doing, interrupted, local, login, script, shell};
use alula_core::error::{Error, Result};

#[derive(clap::Args)]
pub struct SqlFlags {
    /// The server
    #[arg(long, env = "ALULA_URL", hide_env_values = true, default_value = "grpc://127.0.0.1:50051")]
    url: String,
    /// Use no server: run in this process, on any files that you can read
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    login: login::LoginFlags,
    /// How results are written to standard output
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: OutputFormat,
    /// In CSV, do not put an apostrophe before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
    /// What to run. Without it, statements are read from standard input
    sql: Option<String>,
}

pub fn run(flags: &SqlFlags) -> Result<()> {
    if flags.format == OutputFormat::Parquet && stdout().is_terminal() {
        return Err(Error::invalid("Parquet is not for a terminal; send it to a file with > FILE"));
    }
    // A worker keeps the connection answering pings while the shell waits for a line.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().doing("start threads")?;
    let client = match flags.local {
        true => runtime.block_on(local::start())?,
        false => runtime.block_on(Client::connect(&flags.url, flags.login.login()?))?,
    };
    let mut connection = Connection { client, runtime, flags, has_written: false };
    let text = match &flags.sql {
        Some(sql) => sql.clone(),
        None if stdin().is_terminal() => return shell::run(connection),
        None => {
            let mut bytes = Vec::new();
            stdin().read_to_end(&mut bytes).doing("read standard input")?;
            alula_core::text::decode(bytes)?
        }
    };
    let statements = script::split(&text);
    for statement in &statements {
        match connection.execute(statement.sql, TableStyle::default()) {
            Err(_) if StandardOutput::has_lost_reader() => break,
            Err(error) if error != interrupted() && (statements.len() > 1 || statement.line > 1) => {
                return Err(error.about(format_args!("in the statement that starts on line {}", statement.line)));
            }
            outcome => outcome?,
        };
    }
    Ok(())
}

const WRITING: &str = "write the result";

/// How many rows a result has.
pub struct RowCounts {
    pub all: usize,
    pub shown: usize,
}

pub struct Connection<'a> {
    client: Client,
    runtime: Runtime,
    flags: &'a SqlFlags,
    has_written: bool,
}

impl Connection<'_> {
    /// Runs one statement and writes its result. Returns the counts of rows, if it has a result.
    pub fn execute(&mut self, sql: &str, style: TableStyle) -> Result<Option<RowCounts>> {
        let Self { client, runtime, flags, has_written } = self;
        let work = async {
            let Some(ResultRows { query_id, schema, mut batches }) = client.execute(sql).await? else {
                return Ok(None);
            };
            if std::mem::replace(has_written, true) && flags.format == OutputFormat::Parquet {
                return Err(Error::invalid("a Parquet file holds one result, and this is a second"));
            }
            let mut output = Printer::start(flags.format, flags.verbatim, style, schema).doing(WRITING)?;
            let (bar, shares_terminal) = (Bar::default(), stdout().is_terminal());
            let write = async {
                let mut rows = 0;
                while let Some(batch) = batches.try_next().await.map_err(super::client::broken_result)? {
                    rows += batch.num_rows();
                    if shares_terminal {
                        bar.erase();
                    }
                    output.write(&batch).doing(WRITING)?;
                    // Batches may always be ready, and Ctrl-C must still get its turn.
                    tokio::task::yield_now().await;
                }
                Ok::<_, Error>(rows)
            };
            let rows = tokio::select! {
                rows = write => rows?,
                never = bar.follow(client, &query_id) => match never {},
            };
            bar.erase();
            let shown = output.finish().doing(WRITING)?;
            Ok(Some(RowCounts { all: rows, shown: shown.unwrap_or(rows) }))
        };
        until_interrupted(runtime, work)
    }

    /// Asks the server something whose answer is not written out.
    pub fn ask<T>(&mut self, question: impl AsyncFnOnce(&mut Client) -> Result<T>) -> Result<T> {
        until_interrupted(&self.runtime, question(&mut self.client))
    }
}

/// Ctrl-C drops the work, which cancels its query.
fn until_interrupted<T>(runtime: &Runtime, work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime.block_on(async {
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => Err(interrupted()),
            outcome = work => outcome,
        }
    })
}
