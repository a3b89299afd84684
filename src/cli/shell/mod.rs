//! The interactive shell of `alula sql`. `commands` are the lines that it answers itself, and `complete` offers names
//! from the `catalog` when Tab is pressed.

mod catalog;
mod commands;
mod complete;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Instant;

use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Editor};

use super::sql::{Connection, RowCounts};
use super::table::{ShownRows, TableStyle};
use super::{Doing, report, script};
use alula_core::error::Result;
use alula_core::text::without_secrets;
use commands::ShellCommand;
use complete::Completion;

const HISTORY_ENTRIES: usize = 10_000;

struct Shell<'a> {
    connection: Connection<'a>,
    style: TableStyle,
    shows_time: bool,
    /// The earlier lines of an unfinished statement.
    pending: String,
    /// Fetched when it is first needed.
    functions: Option<Vec<String>>,
}

pub fn run(connection: Connection<'_>) -> Result<()> {
    let style = TableStyle { rows: ShownRows::Screenful, is_expanded: false };
    let shell = RefCell::new(Shell { connection, style, shows_time: true, pending: String::new(), functions: None });
    let settings = rustyline::Config::builder().completion_type(CompletionType::List);
    let settings = settings.max_history_size(HISTORY_ENTRIES).doing("start the shell")?.build();
    let mut editor = Editor::<_, DefaultHistory>::with_config(settings).doing("start the shell")?;
    editor.set_helper(Some(Completion(&shell)));
    // A wrong port or password shows now, and not after the first statement has been typed. This must follow the
    // making of the editor, whose handler of Ctrl-C would replace ours.
    shell.borrow_mut().connection.ask(catalog::greet)?;
    // The shell works without a history, as it must under a read-only home.
    let history = history_file();
    let _ = history.as_ref().map(|file| editor.load_history(file));
    eprintln!("End each statement with a semicolon. Tab completes, Ctrl-C cancels a query, and `help` tells more.");

    loop {
        let is_first_line = shell.borrow().pending.is_empty();
        let line = editor.readline(if is_first_line { "alula> " } else { "  ...> " });
        let shell = &mut *shell.borrow_mut();
        let line = match line {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                shell.pending.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).doing("read from the terminal"),
        };
        let command = if is_first_line { ShellCommand::parse(&line) } else { None };
        let text = std::mem::take(&mut shell.pending) + &line + "\n";
        let statements = script::split(&text);
        if command.is_none() && statements.iter().any(|statement| !statement.is_complete) {
            shell.pending = text;
            continue;
        }
        // The history is kept in a file, so it takes no statement with a secret.
        if statements.iter().all(|statement| without_secrets(statement.sql) == statement.sql) {
            let _ = editor.add_history_entry(text.trim_end());
            let _ = history.as_ref().map(|file| editor.append_history(file));
        }
        let outcome = match command {
            Some(Ok(ShellCommand::Quit)) => return Ok(()),
            Some(command) => command.and_then(|command| command.run(shell)),
            None => statements.iter().try_for_each(|statement| shell.execute(statement.sql)),
        };
        if let Err(error) = outcome {
            report(&error);
        }
    }
}

impl Shell<'_> {
    fn execute(&mut self, sql: &str) -> Result<()> {
        let began = Instant::now();
        let counts = self.connection.execute(sql, self.style)?;
        let mut summary = match counts {
            None => "done".to_owned(),
            Some(RowCounts { all: 1, .. }) => "1 row".to_owned(),
            Some(RowCounts { all, .. }) => format!("{all} rows"),
        };
        if self.shows_time {
            summary += &format!(" in {:.3} s", began.elapsed().as_secs_f64());
        }
        if let Some(RowCounts { shown, .. }) = counts.filter(|counts| counts.shown < counts.all) {
            summary += &format!(r"; the first {shown} are shown (\rows all shows more)");
        }
        eprintln!("{summary}");
        Ok(())
    }
}

fn history_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("alula");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}
