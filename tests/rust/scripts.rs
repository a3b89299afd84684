//! Runs the `sqllogictest` scripts in `tests/sql` against the server.
//!
//! `EXPLAIN SELECT` gives a script the logical plan, and `EXPLAIN /* physical */ SELECT` the physical one. Each script
//! runs twice, and can keep a record to one run with `onlyif single_server` or `onlyif workers`.

use async_trait::async_trait;
use regex::Regex;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use super::server::{TestServer, rows};
use crate::cli::client::Client;
use alula_core::error::Error;

struct Connection(Client);

#[async_trait]
impl AsyncDB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let mut rows = rows(&mut self.0, sql).await?;
        if sql.starts_with("EXPLAIN SELECT") {
            rows = plan_lines(&rows[0][1]);
        } else if sql.starts_with("EXPLAIN /* physical */ SELECT") {
            rows = plan_lines(&rows[1][1]);
        }
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows })
    }

    async fn shutdown(&mut self) {}
}

/// A row for each line. Bars stand for the indents, which the runner would ignore, and `ADDRESS` for each worker's.
fn plan_lines(plan: &str) -> Vec<Vec<String>> {
    let plan = Regex::new(r"127\.0\.0\.1:\d+").unwrap().replace_all(plan, "ADDRESS");
    plan.lines().map(|line| vec![line.replace("  ", "| ")]).collect()
}

const NUMBERS: [(&str, &str); 1] = [("table", "Numbers=s3://test/numbers/")];

#[tokio::test]
async fn sql_scripts() {
    run_scripts(TestServer::start(&NUMBERS).await, "single_server", "auto").await;
}

#[tokio::test]
async fn sql_scripts_on_workers() {
    run_scripts(TestServer::with_workers(&NUMBERS).await, "workers", "always").await;
}

async fn run_scripts(server: TestServer, label: &str, distribute: &str) {
    server.store.put_numbers("numbers/a.parquet", 0..100, 10).await;
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sql")).unwrap();
    let scripts: Vec<_> =
        files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "slt").collect();
    assert!(!scripts.is_empty());
    let mut failures = Vec::new();
    for script in scripts {
        let mut runner = Runner::new(|| async {
            let mut client = server.client().await;
            rows(&mut client, &format!("SET alula.distribute = '{distribute}'")).await?;
            Ok(Connection(client))
        });
        runner.add_label(label);
        for record in sqllogictest::parse_file(script).unwrap() {
            failures.extend(runner.run_async(record).await.err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
