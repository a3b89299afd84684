//! The part of a URL from its first wildcard on: which files it means, and which folders can hold one.

use globset::{GlobBuilder, GlobMatcher};

use crate::error::{Error, ErrorKind, Result};

pub(super) const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// A glob becomes a regular expression, and the library panics if that is too large or too deep.
const MAX_GLOB_BYTES: usize = 64 << 10;
const MAX_WILDCARDS: usize = 1024;
const MAX_BRACE_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Glob {
    whole: GlobMatcher,
    /// The pattern for each level of folders, down to the first that may span several.
    levels: Vec<GlobMatcher>,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self> {
        let depths = pattern.bytes().scan(0_usize, |depth, byte| {
            *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
            Some(*depth)
        });
        let wildcards = pattern.matches(['*', '?', '[', '{', '/']).count();
        if pattern.len() > MAX_GLOB_BYTES || wildcards > MAX_WILDCARDS || depths.max() > Some(MAX_BRACE_DEPTH) {
            return Err(ErrorKind::Exhausted.because(format!(
                "the glob is over the limit of {MAX_GLOB_BYTES} bytes, {MAX_WILDCARDS} wildcards and folders, or \
                 {MAX_BRACE_DEPTH} levels of braces"
            )));
        }
        let compile = |pattern: &str| {
            GlobBuilder::new(pattern).literal_separator(true).build().map(|glob| glob.compile_matcher())
        };
        let whole = compile(pattern).map_err(|error| Error::invalid(error.to_string()))?;
        // A level cut from between braces does not compile, and a class such as `[!a]` matches a slash too.
        let levels = pattern.split('/').take_while(|level| !level.contains("**") && !may_match_slash(level));
        Ok(Self { whole, levels: levels.map_while(|level| compile(level).ok()).collect() })
    }

    pub fn pattern(&self) -> &str {
        self.whole.glob().glob()
    }

    /// What every match starts with.
    pub fn stem(&self) -> &str {
        self.pattern().split(|c| GLOB_CHARACTERS.contains(&c) || c == '\\').next().unwrap_or_default()
    }

    /// Whether the glob matches a file, or a folder that holds it.
    pub fn selects(&self, name: &str) -> bool {
        self.whole.is_match(name) || name.match_indices('/').any(|(slash, _)| self.whole.is_match(&name[..slash]))
    }

    pub fn may_select_within(&self, folder: &str) -> bool {
        folder.split_terminator('/').zip(&self.levels).all(|(name, level)| level.is_match(name))
    }

    /// Whether the glob can rule out a folder at this depth.
    pub fn narrows(&self, depth: usize) -> bool {
        self.levels.get(depth).is_some_and(|level| level.glob().glob() != "*")
    }

    /// Whether the glob itself asks for this extension, as `*.dat` does.
    pub fn names_extension(&self, extension: &str) -> bool {
        self.pattern().rsplit_once('.').is_some_and(|(_, wanted)| wanted == extension)
    }
}

fn may_match_slash(level: &str) -> bool {
    level.contains("[!") || level.contains("[^")
}
