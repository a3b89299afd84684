//! `alula serve --demo`: the TPC-H tables and a warehouse, in a temporary folder that lasts as long as the server.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

use super::Doing;
use alula_core::config::{TableConfig, TableOptions, Url, parse_scale};
use alula_core::error::{ErrorKind, Result};

pub const COMMAND: &str = "generate-demo";
const TABLES: [&str; 8] = ["lineitem", "orders", "partsupp", "part", "customer", "supplier", "nation", "region"];
const ROW_GROUP_ROWS: usize = 128 << 10;
const SAMPLE_QUERY: &str = "SELECT l_shipmode, count(*) AS items FROM lineitem GROUP BY 1 ORDER BY 1";

#[derive(clap::Args)]
pub struct DemoFlags {
    folder: PathBuf,
    #[arg(value_parser = parse_scale)]
    scale: f64,
}

pub struct Demo {
    folder: TempDir,
    scale: f64,
}

impl Demo {
    pub fn new(scale: f64) -> Result<Self> {
        Ok(Self { folder: TempDir::with_prefix("alula-demo-").doing("make a folder for the demo")?, scale })
    }

    pub fn tables(&self) -> [TableConfig; TABLES.len()] {
        let base = self.folder.path();
        TABLES.map(|name| TableConfig {
            name: name.to_owned(),
            paths: vec![name.to_owned()],
            base: base.to_owned(),
            options: TableOptions::default(),
        })
    }

    pub fn warehouse(&self) -> Url {
        Url { text: "warehouse".to_owned(), base: self.folder.path().to_owned() }
    }

    /// The generator keeps 300 MB of text for as long as its process lives, so it gets a process of its own.
    pub async fn generate(&self) -> Result<()> {
        tracing::info!("generating TPC-H at scale {} in {}", self.scale, self.folder.path().display());
        let mut generator = tokio::process::Command::new(std::env::current_exe().doing("find this program")?);
        generator.arg(COMMAND).arg(self.folder.path()).arg(self.scale.to_string()).kill_on_drop(true);
        let status = generator.status().await.doing("run the demo's generator")?;
        if status.success() {
            Ok(())
        } else {
            Err(ErrorKind::Unavailable.because(format!("the demo's generator failed: {status}")))
        }
    }

    /// Lines to paste into each kind of client.
    pub fn invitation(mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // After `cargo run`, the program is not on the PATH.
        let program = std::env::args().next().unwrap_or_else(|| "alula".to_owned());
        let is_plain = program.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
        let program = if is_plain { program } else { format!("'{}'", program.replace('\'', r"'\''")) };
        format!(
            r#"
Tables: {tables}

Shell:
{program} sql --url grpc://{address} "{SAMPLE_QUERY}"

Python, after `pip install adbc-driver-flightsql pyarrow`:
import adbc_driver_flightsql.dbapi as flight_sql
cursor = flight_sql.connect("grpc://{address}", autocommit=True).cursor()
cursor.execute("{SAMPLE_QUERY}")
print(cursor.fetchall())

JDBC, with org.apache.arrow:flight-sql-jdbc-driver:
jdbc:arrow-flight-sql://{address}/?useEncryption=false
"#,
            tables = TABLES.join(", ")
        )
    }
}

/// Writes each table as one file for each core.
pub fn generate(DemoFlags { folder, scale }: &DemoFlags) -> Result<()> {
    let parts = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(16) as i32);
    let write_part = |part| TABLES.iter().try_for_each(|table| write_file(folder, table, *scale, part, parts));
    std::thread::scope(|threads| {
        let writers: Vec<_> = (1..=parts).map(|part| threads.spawn(move || write_part(part))).collect();
        writers
            .into_iter()
            .try_for_each(|writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn write_file(folder: &Path, table: &str, scale: f64, part: i32, parts: i32) -> Result<()> {
    let source: Box<dyn RecordBatchReader> = match table {
        "lineitem" => Box::new(batches::LineItemArrow::new(rows::LineItemGenerator::new(scale, part, parts))),
        "orders" => Box::new(batches::OrderArrow::new(rows::OrderGenerator::new(scale, part, parts))),
        "partsupp" => Box::new(batches::PartSuppArrow::new(rows::PartSuppGenerator::new(scale, part, parts))),
        "part" => Box::new(batches::PartArrow::new(rows::PartGenerator::new(scale, part, parts))),
        "customer" => Box::new(batches::CustomerArrow::new(rows::CustomerGenerator::new(scale, part, parts))),
        "supplier" => Box::new(batches::SupplierArrow::new(rows::SupplierGenerator::new(scale, part, parts))),
        // These two generators ignore the part, and give all rows.
        "nation" if part == 1 => Box::new(batches::NationArrow::new(rows::NationGenerator::new(scale, 1, 1))),
        "region" if part == 1 => Box::new(batches::RegionArrow::new(rows::RegionGenerator::new(scale, 1, 1))),
        _ => return Ok(()),
    };
    let path = folder.join(table).join(format!("part-{part}.parquet"));
    let write = || -> Result<(), Box<dyn std::error::Error>> {
        std::fs::create_dir_all(folder.join(table))?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        let mut writer = ArrowWriter::try_new(File::create(&path)?, source.schema(), Some(properties.build()))?;
        for batch in source {
            writer.write(&batch?)?;
        }
        writer.close()?;
        Ok(())
    };
    write().doing(format_args!("write {}", path.display()))
}
