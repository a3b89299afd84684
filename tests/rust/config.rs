//! Settings from flags, variables and the file.

use std::time::Duration;

use alula_core::config::{Config, Given};
use alula_core::error::Result;
use alula_core::storage::Location;

fn load(file: impl AsRef<[u8]>, variables: &[(&str, &str)], flags: &[(&'static str, &str)]) -> Result<Config> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("alula.toml"), file).unwrap();
    Config::load(&Given {
        flags: [("config", "alula.toml")].iter().chain(flags).map(|(name, value)| (*name, value.to_string())).collect(),
        variables: variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        working_dir: folder.path().to_owned(),
    })
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = "threads = 1\nquery_timeout = '1s'\nmemory-limit = '1GiB'";
    let variables = [("ALULA_THREADS", "2"), ("ALULA_QUERY_TIMEOUT", "2s"), ("ALULA_MEMORY_LIMIT", "")];
    let config = load(file, &variables, &[("threads", "3")]).unwrap();
    assert_eq!(config.threads, 3);
    assert_eq!(config.query_timeout, Some(Duration::from_secs(2)));
    assert_eq!(config.memory_limit, Some(1 << 30));
}

#[test]
fn a_table_keeps_its_globs_and_partition_folders_whole() {
    let config = load("", &[], &[("table", "t=s3://b/day=1/{a,b}.parquet,/c")]).unwrap();
    assert_eq!(config.tables[0].paths, ["s3://b/day=1/{a,b}.parquet", "/c"]);
}

#[test]
fn the_file_is_read_as_editors_save_it() {
    let text = "# réglages\r\nthreads = 7\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), text.replace('\n', "").into_bytes(), utf16] {
        assert_eq!(load(bytes, &[], &[]).unwrap().threads, 7);
    }
}

#[test]
fn mistakes_in_the_file_are_named() {
    for (file, message) in [
        ("thraeds = 2", "unknown key 'thraeds'; did you mean 'threads'?"),
        ("```toml\nthreads = 2\n```", "remove the Markdown fence"),
        ("threads = 0", "alula.toml: threads: '0' is not a whole number"),
        ("listen = 50051", "did you mean '127.0.0.1:50051'?"),
        ("listen = '0.0.0.0:1'", "--allow-anonymous"),
        ("query-timeout = 30", "did you mean '30s'?"),
        ("demo = 'ture'", "did you mean 'true'?"),
        ("[table.t]\npaths = ['a']", "did you mean 'tables'?"),
        ("[tables.t]\npath = 'a'", "[tables.t]: unknown key 'path'; did you mean 'paths'?"),
        ("[tables.t]\npaths = ['a']\nthreads = 2", "move it above"),
        ("[tables.t]\npaths = ['a']\nversion = 'seq'", "version needs sorted_by"),
        ("[tables.t]\npaths = ['a']\nsorted_by = ['k', 'k']", "'k' is given twice"),
        ("[tables.t]\npaths = ['a']\nmatch_by = 'names'", "'names' is neither"),
        ("[users.a]\npassword = 'hush'", "[users.a]: write password_hash"),
        ("[users.a]\npassword_hash = 'hush'", "from $argon2id$ on"),
        ("[users.a]\ntokens = ['hush']", "20 or more"),
        ("[users.a]\nadmin = true", "neither a password_hash nor tokens"),
        ("[users.a]\nadmin = 'false'", "true or false, unquoted"),
        ("[users.a]\nthreads = 2", "move it above the first [users.…] line"),
        ("[users.'a:b']", "no colon"),
        ("[user.a]", "did you mean 'users'?"),
        ("users.a.tokens = 'hushhushhushhushhush'\nusers.b.tokens = 'hushhushhushhushhush'", "the same token"),
        ("max-queries = 0", "from 1 to 10000"),
        ("\nlisten = “127.0.0.1:1”", "line 2, column 10"),
    ] {
        let error = load(file, &[], &[]).unwrap_err().message;
        assert!(error.contains(message) && !error.contains("hush"), "{file}: {error}");
    }
}

#[test]
fn data_is_served_beyond_loopback_only_with_a_user_or_the_flag() {
    let admin = [("ALULA_USER", "root"), ("ALULA_PASSWORD", "hush")];
    assert!(!format!("{:?}", load("listen = '0.0.0.0:1'", &admin, &[]).unwrap()).contains("hush"));
    load("listen = '0.0.0.0:1'\nallow-anonymous = true", &[], &[]).unwrap();
    let only_probes = load("http = '0.0.0.0:1'", &[], &[]).unwrap();
    assert!(!only_probes.may_serve(only_probes.http));
}

#[test]
fn only_a_likely_slip_among_the_variables_is_an_error() {
    assert!(load("", &[("ALULA_THREAD", "2")], &[]).unwrap_err().message.ends_with("did you mean ALULA_THREADS?"));
    assert!(!load("", &[("ALULA_PASSWORD", "hush")], &[]).unwrap_err().message.contains("hush"));
    load("", &[("ALULA_PORT", "tcp://10.0.0.1:1"), ("ALULA_WORKERS_PORT", "tcp://10.0.0.2:1")], &[]).unwrap();
    load("", &[("ALULA_SERVICE_HOST", "10.0.0.1")], &[]).unwrap();
}

#[test]
fn workers_are_named_as_people_write_them() {
    let named = |config: Config| Vec::from_iter(config.cluster.workers.into_iter().map(|it| (it.address, it.has_tls)));
    let both = [("a:1".to_owned(), false), ("[::1]:2".to_owned(), true)];
    assert_eq!(named(load("workers = ['a:1', 'grpc+tls://[::1]:2/']", &[], &[]).unwrap()), both);
    assert_eq!(named(load("", &[("ALULA_WORKERS", "grpc://a:1, grpc+tls://[::1]:2\n")], &[]).unwrap()), both);
    assert!(load("workers = 'a'", &[], &[]).unwrap_err().message.contains("'a' is not HOST:PORT"));
    assert!(!load("workers = 'me:hush@a:1'", &[], &[]).unwrap_err().message.contains("hush"));
}

#[test]
fn urls_are_resolved_and_never_repeat_a_secret() {
    let parse = |url| Location::parse(url, "/no/such".as_ref());
    for (url, meant) in [
        ("../x/./*.parquet", "/no/x/*.parquet"),
        ("file:///a%20b/c", "/a b/c"),
        ("S3://bucket/a b/", "s3://bucket/a b"),
        ("az://container", "az://container/"),
    ] {
        assert_eq!(parse(url).unwrap().to_string(), meant);
    }
    for url in ["s3://key:hush@bucket/a", "s3://key:hu/hush@bucket/a", "az://container/a?sv=1&sig=hush"] {
        assert!(!parse(url).unwrap_err().message.contains("hush"));
    }
}
