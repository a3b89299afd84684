//! What a URL's first page says about its folders, from which a walk chooses how to list the rest.

use crate::storage::names::split_folder;
use crate::storage::store::Entries;

/// Folders smaller than this take nearly as many requests to name as their files do.
const FEW_KEYS: usize = 8;
/// So few folders are opened even with nothing to prune, to find points to cut among their subfolders.
const FEW_FOLDERS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Level {
    folders: usize,
    keys: usize,
    /// The query can rule out folders of this level.
    prunes: bool,
}

pub(super) struct Shape {
    levels: Vec<Level>,
    page_keys: usize,
}

impl Shape {
    /// `prunes` takes a folder's depth and its own name.
    pub fn of(head: &Entries, page_keys: usize, prunes: impl Fn(usize, &str) -> bool) -> Self {
        let (mut levels, mut previous) = (Vec::<Level>::new(), "");
        for entry in head.iter() {
            let folder = split_folder(entry.name).0;
            let mut start = 0;
            for (depth, (slash, _)) in folder.match_indices('/').enumerate() {
                levels.resize(levels.len().max(depth + 1), Level::default());
                let level = &mut levels[depth];
                level.keys += 1;
                if !previous.starts_with(&folder[..=slash]) {
                    level.folders += 1;
                    level.prunes = level.prunes || prunes(depth, &folder[start..slash]);
                }
                start = slash + 1;
            }
            previous = folder;
        }
        Self { levels, page_keys: page_keys.max(1) }
    }

    fn keys_per_folder(&self, depth: usize) -> usize {
        self.levels.get(depth).map_or(1, |level| level.keys / level.folders)
    }

    pub fn folders_per_page(&self, depth: usize) -> usize {
        self.page_keys / self.keys_per_folder(depth)
    }

    fn prunes_from(&self, depth: usize) -> bool {
        self.levels.iter().skip(depth).any(|level| level.prunes)
    }

    /// Whether naming the top folders first pays: it lets some be skipped, or all be listed side by side.
    pub fn is_worth_naming_folders(&self, has_offsets: bool) -> bool {
        let are_large = if has_offsets { self.keys_per_folder(0) >= FEW_KEYS } else { self.folders_per_page(0) <= 2 };
        self.prunes_from(0) || are_large
    }

    /// Whether the `kept` folders at this depth are worth a request each, to name their own folders.
    pub fn is_worth_opening(&self, depth: usize, kept: usize) -> bool {
        let has_landmarks = kept <= FEW_FOLDERS && self.keys_per_folder(depth + 1) >= FEW_KEYS;
        self.folders_per_page(depth) <= 2 && (self.prunes_from(depth + 1) || has_landmarks)
    }
}
