//! The list of settings. Flags, variables, keys and `--help` all come from it.

pub struct Setting {
    /// The flag without its dashes, which is also the key in the file.
    pub name: &'static str,
    /// What `--help` calls the value. A switch has none.
    pub value: Option<&'static str>,
    pub default: Option<&'static str>,
    pub help: &'static str,
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("ALULA_{}", self.name.to_uppercase().replace('-', "_"))
    }

    const fn new(name: &'static str, value: &'static str, help: &'static str) -> Self {
        Self { name, value: Some(value), default: None, help }
    }

    const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, value: None, default: Some("false"), help }
    }

    const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }
}

pub const SETTINGS: &[Setting] = &[
    Setting::new("config", "FILE", "Read settings and tables from this TOML file"),
    Setting::new("table", "NAME=URL[,URL…]", "Serve these files, folders or globs as a table; may be repeated"),
    Setting::new("allow", "URL", "Let SQL define and read tables within this folder or bucket; may be repeated"),
    Setting::new("catalog", "URL", "Keep the tables and views that SQL defines in this folder or bucket"),
    Setting::switch("demo", "Generate the TPC-H tables and serve them"),
    Setting::new("demo-scale", "FACTOR", "The demo's size; 1 has six million line items").or("0.1"),
    Setting::new("listen", "ADDR", "Where to serve Flight SQL; port 0 picks a free one").or("127.0.0.1:50051"),
    Setting::new("http", "ADDR", "Where to serve health checks and metrics").or("127.0.0.1:8080"),
    Setting::switch("allow-anonymous", "Serve Flight SQL beyond loopback although nobody has to log in"),
    Setting::new("threads", "N", "Threads that run queries [default: one for each core]"),
    Setting::new("memory-limit", "SIZE", "Memory for all queries' sorts, joins and aggregates, such as 4GiB"),
    Setting::new("spill-dir", "DIR", "Where queries spill to [default: the system's temporary folder]"),
    Setting::new("cache-size", "SIZE", "Memory for cached listings and footers, half for each").or("256MiB"),
    Setting::new("page-cache", "SIZE", "Memory for the pages that lookups read from local files; 0 for none")
        .or("256MiB"),
    Setting::new("listing-lifetime", "TIME", "How long queries share a bucket's listing; 0s for never").or("10s"),
    Setting::new("query-timeout", "TIME", "Stop any query that runs for longer, such as 30s"),
    Setting::new("idle-timeout", "TIME", "Stop a query whose client reads nothing for this long").or("5m"),
    Setting::new("session-timeout", "TIME", "Drop the temporary tables of a session unused for this long").or("24h"),
    Setting::new("keep-alive", "TIME", "Ping a silent client after this long, and drop it after as long again")
        .or("15s"),
];
