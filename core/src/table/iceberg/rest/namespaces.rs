//! Lists a catalog's namespaces and the names of their tables, a page at a time. No table is loaded for that.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;

use super::client::{RestCatalog, parse};
use crate::error::{ErrorKind, Result};
use crate::runtime::checkpoint;
use crate::storage::store::Failure;
use crate::text::url_encoded;

const NAMESPACES_AT_ONCE: usize = 32;
const MAX_PAGES: usize = 10_000;
const MAX_NAMESPACES: usize = 100_000;
const MAX_LEVELS: usize = 32;

/// Its levels, from the outermost on.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Namespace(pub(super) Vec<String>);

impl Namespace {
    pub(super) fn of_schema(name: &str) -> Self {
        Self(name.split('.').map(str::to_owned).collect())
    }

    /// What SQL calls it.
    pub fn schema(&self) -> String {
        self.0.join(".")
    }

    pub(super) async fn encoded(&self, catalog: &Arc<RestCatalog>) -> Result<String> {
        Ok(self.0.iter().map(|level| url_encoded(level)).collect::<Vec<_>>().join(&catalog.routes().await?.separator))
    }
}

/// Of either list.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    namespaces: Option<Vec<Namespace>>,
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

/// A namespace may be closed to the server, or be dropped while it is listed.
fn unless_out_of_reach(pages: Result<Vec<Page>, Failure>) -> Result<Vec<Page>> {
    match pages {
        Err(Failure { status: Some(403 | 404), .. }) => Ok(Vec::new()),
        pages => pages.map_err(|failure| failure.error),
    }
}

impl RestCatalog {
    /// At all levels, in order.
    pub async fn namespaces(self: &Arc<Self>) -> Result<Vec<Namespace>> {
        self.search(None).await.map_err(|error| self.named_in(error))
    }

    /// The names in each of the `namespaces`.
    pub async fn tables_in(self: &Arc<Self>, namespaces: Vec<Namespace>) -> Result<Vec<Vec<String>>> {
        let names = stream::iter(namespaces).map(|namespace| async move { self.table_names(&namespace).await });
        names.buffered(NAMESPACES_AT_ONCE).try_collect().await.map_err(|error| self.named_in(error))
    }

    /// With a `goal`, it looks only into those that lead to that schema, in any case.
    pub(super) async fn search(self: &Arc<Self>, goal: Option<&str>) -> Result<Vec<Namespace>> {
        let leads_to_goal = |parent: &Namespace| {
            goal.is_none_or(|goal| goal.to_lowercase().starts_with(&(parent.schema().to_lowercase() + ".")))
        };
        let mut found = Vec::new();
        let mut parents = vec![Namespace::default()];
        for _ in 0..MAX_LEVELS {
            let children = stream::iter(parents).map(|parent| self.children(parent)).buffered(NAMESPACES_AT_ONCE);
            let children: Vec<Namespace> = children.try_concat().await?;
            parents = children.iter().filter(|child| leads_to_goal(child)).cloned().collect();
            found.extend(children);
            if found.len() > MAX_NAMESPACES {
                break;
            }
            if parents.is_empty() {
                found.sort();
                found.dedup();
                return Ok(found);
            }
        }
        let cause = format!("it is over the limit of {MAX_NAMESPACES} namespaces, or of {MAX_LEVELS} levels of them");
        Err(ErrorKind::Exhausted.because(cause))
    }

    async fn children(self: &Arc<Self>, parent: Namespace) -> Result<Vec<Namespace>> {
        let pages = if parent.0.is_empty() {
            self.pages("namespaces?").await.map_err(|failure| failure.error)?
        } else {
            match self.pages(&format!("namespaces?parent={}&", parent.encoded(self).await?)).await {
                // It has one level, as Glue and S3 Tables do.
                Err(Failure { status: Some(400 | 406 | 501), .. }) => Vec::new(),
                pages => unless_out_of_reach(pages)?,
            }
        };
        // A catalog of one level may also ignore the parent.
        let is_child = |child: &Namespace| child.0.len() > parent.0.len() && child.0.starts_with(&parent.0);
        Ok(pages.into_iter().filter_map(|page| page.namespaces).flatten().filter(is_child).collect())
    }

    pub(super) async fn table_names(self: &Arc<Self>, namespace: &Namespace) -> Result<Vec<String>> {
        let pages = self.pages(&format!("namespaces/{}/tables?", namespace.encoded(self).await?)).await;
        let tables = unless_out_of_reach(pages)?.into_iter().filter_map(|page| page.identifiers).flatten();
        Ok(tables.map(|table| table.name).collect())
    }

    /// The `path` ends where a parameter can be added.
    async fn pages(self: &Arc<Self>, path: &str) -> Result<Vec<Page>, Failure> {
        let mut pages = Vec::new();
        let mut tokens = HashSet::new();
        // An empty token asks for the first page.
        let mut token = String::new();
        while pages.len() < MAX_PAGES && tokens.insert(token.clone()) {
            checkpoint::pass().await;
            let mut page: Page = parse(&self.get(&format!("{path}pageToken={}", url_encoded(&token))).await?)?;
            token = page.next_page_token.take().unwrap_or_default();
            pages.push(page);
            if token.is_empty() {
                return Ok(pages);
            }
        }
        let cause = format!("a list does not end: it repeats a page token, or is over the limit of {MAX_PAGES} pages");
        Err(ErrorKind::Unavailable.because(cause).into())
    }
}
