//! Parquet files with a damaged footer or damaged pages, read through the server.

use bytes::Bytes;
use object_store::ObjectStoreExt;
use rand::prelude::*;

use super::Target;
use super::session::{Session, assert_no_bug, start_server};
use crate::tests::decoding::{random_rows, write};

const FILES: u8 = 24;
/// A footer's length and the magic number follow it.
const TAIL_BYTES: usize = 8;
const MAGIC: &[u8] = b"PAR1";

/// Between them, they use statistics, page indexes, Bloom filters, dictionaries and skipping.
const STATEMENTS: [&str; 3] = [
    "SELECT * FROM files",
    "SELECT * FROM files WHERE id % 3 = 1 AND (s = 's1' OR i > 0 OR f < 1 OR d = 1.25) ORDER BY id DESC LIMIT 3",
    "SELECT count(s), min(id), max(wide), min(long) FROM files",
];

pub struct File {
    /// With the indexes, and without the magic number before them.
    pub pages: Vec<u8>,
    footer: Vec<u8>,
}

/// Small, under every codec and page version.
pub fn good_files() -> Vec<File> {
    let file = |seed: u8| {
        let mut random = StdRng::seed_from_u64(seed.into());
        let bytes = write(&random_rows(&mut random, 0..40), &mut random, seed.is_multiple_of(2));
        let (body, tail) = bytes[MAGIC.len()..].split_last_chunk::<TAIL_BYTES>().unwrap();
        let (pages, footer) = body.split_at(body.len() - u32::from_le_bytes(*tail.first_chunk().unwrap()) as usize);
        File { pages: pages.to_vec(), footer: footer.to_vec() }
    };
    (0..FILES).map(file).collect()
}

fn assemble(pages: &[u8], footer: &[u8]) -> Bytes {
    [MAGIC, pages, footer, &(footer.len() as u32).to_le_bytes(), MAGIC].concat().into()
}

pub fn footers() -> Target {
    damaging(|file| &file.footer, |file, footer| assemble(&file.pages, footer))
}

pub fn pages() -> Target {
    damaging(|file| &file.pages, |file, pages| assemble(pages, &file.footer))
}

/// An input is the number of a good file, and then what takes the place of one `part` of it.
fn damaging(part: fn(&File) -> &[u8], with_part: fn(&File, &[u8]) -> Bytes) -> Target {
    let files = good_files();
    let good_inputs = (0..).zip(&files).map(|(number, file)| [&[number], part(file)].concat()).collect();
    let (runtime, server) = start_server();
    let mut session = Session::new(&runtime.block_on(server.flight()));
    let mut first_failure = move |file: Bytes| {
        runtime.block_on(async {
            server.store.put(&"t/a.parquet".into(), file.into()).await.unwrap();
            // The server remembers what it has learnt of a table's columns.
            session.run("REFRESH TABLE files").await.unwrap();
            let mut failure = None;
            for sql in STATEMENTS {
                let outcome = session.run(sql).await;
                assert_no_bug(&outcome, sql);
                failure = failure.or(outcome.err());
            }
            server.store.take_count("");
            failure
        })
    };
    let failure = first_failure(assemble(&files[0].pages, &files[0].footer));
    assert!(failure.is_none(), "{failure:?}");
    let check = move |input: &[u8]| {
        if let Some((number, damaged)) = input.split_first() {
            first_failure(with_part(&files[usize::from(number % FILES)], damaged));
        }
    };
    Target { good_inputs, check: Box::new(check) }
}
