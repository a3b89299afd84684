//! Runs the `sqllogictest` scripts in `tests/sql` against the server.

use async_trait::async_trait;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use super::server::{TestServer, rows};
use crate::cli::client::Client;
use crate::error::Error;

struct Connection(Client);

#[async_trait]
impl AsyncDB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let mut rows = rows(&mut self.0, sql).await?;
        // Of a plan, a script has the logical one, which is the same on workers. The runner would ignore indents.
        if sql.starts_with("EXPLAIN SELECT") {
            rows = rows[0][1].lines().map(|line| vec![line.replace("  ", "| ")]).collect();
        }
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows })
    }

    async fn shutdown(&mut self) {}
}

const NUMBERS: [(&str, &str); 1] = [("table", "Numbers=s3://test/numbers/")];

#[tokio::test]
async fn sql_scripts() {
    run_scripts(TestServer::start(&NUMBERS).await, "auto").await;
}

#[tokio::test]
async fn sql_scripts_on_workers() {
    run_scripts(TestServer::with_workers(&NUMBERS).await, "always").await;
}

async fn run_scripts(server: TestServer, distribute: &str) {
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
        for record in sqllogictest::parse_file(script).unwrap() {
            failures.extend(runner.run_async(record).await.err().map(|error| error.display(false).to_string()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
