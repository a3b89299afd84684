//! The source keeps to the layout that each crate's `lib.rs` declares.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

const UPPER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");
const CORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/core/src");

struct SourceFile {
    /// Relative to its crate's `src`.
    path: PathBuf,
    text: String,
}

impl SourceFile {
    /// The module of `lib.rs` that the file belongs to.
    fn top_module(&self) -> &str {
        self.path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
    }

    /// How many `super::` lead from the file to the crate's root.
    fn depth(&self) -> usize {
        self.path.iter().count() - usize::from(self.path.ends_with("mod.rs"))
    }

    /// The first name of each path that starts at the crate's root. It is `{` for a group, which could hide any name.
    fn used_modules(&self) -> Vec<&str> {
        let from_root =
            Regex::new(&format!(r"\b(?:crate::|alula_core::|(?:super::){{{}}})(\w+|\{{)", self.depth())).unwrap();
        let code = self.text.lines().filter(|line| !line.trim_start().starts_with("//"));
        code.flat_map(|line| from_root.captures_iter(line)).map(|found| found.get(1).unwrap().as_str()).collect()
    }
}

fn source_files() -> Vec<SourceFile> {
    [UPPER, CORE].into_iter().flat_map(|root| files_in(root, Path::new(root))).collect()
}

fn files_in(root: &str, folder: &Path) -> Vec<SourceFile> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(root, &path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            files.push(SourceFile { path: path.strip_prefix(root).unwrap().to_owned(), text });
        }
    }
    files
}

/// From the top down.
fn declared_modules() -> Vec<&'static str> {
    let lines = include_str!("../../src/lib.rs").lines().chain(include_str!("../../core/src/lib.rs").lines());
    lines.filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')).collect()
}

/// The modules that `file` uses and may not.
fn upward_uses(file: &SourceFile) -> Vec<&str> {
    let modules = declared_modules();
    // `lib.rs` and `main.rs` stand above all.
    let own = modules.iter().position(|module| *module == file.top_module()).unwrap_or(0);
    file.used_modules().into_iter().filter(|used| !modules[own..].contains(used)).collect()
}

#[test]
fn each_module_uses_only_those_below_it() {
    let files = source_files();
    assert!(files.iter().map(|file| file.used_modules().len()).sum::<usize>() > 500);
    let offenders = files.iter().map(|file| (&file.path, upward_uses(file)));
    let offenders: Vec<_> = offenders.filter(|(_, uses)| !uses.is_empty()).collect();
    assert!(offenders.is_empty(), "these use a module that is declared above their own: {offenders:?}");
}

#[test]
fn a_use_of_a_higher_module_is_found_however_it_is_written() {
    let text = "use crate::sql::A;\nuse super::super::query::B;\nuse crate::{cli, error};\nuse crate::error::C;";
    let file = SourceFile { path: "scan/queue.rs".into(), text: text.to_owned() };
    assert_eq!(upward_uses(&file), ["sql", "query", "{"]);
}

#[test]
fn no_two_public_types_share_a_name() {
    let declaration = Regex::new(r"(?m)^pub (?:struct|enum|trait) (\w+)").unwrap();
    let files = source_files();
    let mut homes: BTreeMap<String, Vec<&Path>> = BTreeMap::new();
    for file in &files {
        for found in declaration.captures_iter(&file.text) {
            homes.entry(found[1].to_owned()).or_default().push(&file.path);
        }
    }
    assert!(homes.len() > 100);
    homes.retain(|_, files| files.len() > 1);
    assert!(homes.is_empty(), "{homes:?}");
}

#[test]
fn each_folder_introduces_its_files() {
    let files = source_files();
    let child = Regex::new(r"(?m)^(?:pub(?:\(\w+\))? )?mod (\w+);").unwrap();
    let mut unmentioned = Vec::new();
    for file in files.iter().filter(|file| file.path.ends_with("mod.rs")) {
        let header: String = file.text.lines().take_while(|line| line.starts_with("//!")).collect();
        let children = child.captures_iter(&file.text).map(|found| found[1].to_owned());
        let missing = children.filter(|name| !header.contains(&format!("`{name}`")));
        unmentioned.extend(missing.map(|name| file.path.with_file_name(name)));
    }
    assert!(unmentioned.is_empty(), "the opening comment of their mod.rs does not name these: {unmentioned:?}");
}
