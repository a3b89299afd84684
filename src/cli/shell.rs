//! The interactive shell of `alula sql`.

use std::path::PathBuf;
use std::time::Instant;

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::sql::Connection;
use super::{Doing, report, script};
use alula_core::error::Result;

const HISTORY_ENTRIES: usize = 10_000;

pub fn run(connection: &mut Connection<'_>) -> Result<()> {
    let settings = rustyline::Config::builder().max_history_size(HISTORY_ENTRIES).doing("start the shell")?;
    let mut editor = DefaultEditor::with_config(settings.build()).doing("start the shell")?;
    // The shell works without a history, as it must under a read-only home.
    let history = history_file();
    let _ = history.as_ref().map(|file| editor.load_history(file));
    eprintln!("End each statement with a semicolon. Ctrl-C cancels a query, and Ctrl-D leaves.");

    let mut text = String::new();
    loop {
        let line = match editor.readline(if text.is_empty() { "alula> " } else { "  ...> " }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                text.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).doing("read from the terminal"),
        };
        if text.is_empty() && matches!(line.trim().trim_end_matches(';'), "exit" | "quit" | r"\q") {
            return Ok(());
        }
        text.push_str(&line);
        text.push('\n');
        let statements = script::split(&text);
        if statements.iter().any(|statement| !statement.is_complete) {
            continue;
        }
        let _ = editor.add_history_entry(text.trim_end());
        let _ = history.as_ref().map(|file| editor.append_history(file));
        if let Err(error) = statements.iter().try_for_each(|statement| execute(connection, statement.sql)) {
            report(&error);
        }
        text.clear();
    }
}

fn execute(connection: &mut Connection<'_>, sql: &str) -> Result<()> {
    let began = Instant::now();
    let outcome = match connection.execute(sql)? {
        None => "done".to_owned(),
        Some(1) => "1 row".to_owned(),
        Some(rows) => format!("{rows} rows"),
    };
    eprintln!("{outcome} in {:.3} s", began.elapsed().as_secs_f64());
    Ok(())
}

fn history_file() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = chosen.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("alula");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}
