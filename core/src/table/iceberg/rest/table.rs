//! One table of a catalog. Each statement loads it anew, and gets its metadata and perhaps credentials for its files.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Properties, RestCatalog, parse};
use super::credentials::vended;
use super::lease::{Lease, Renewed};
use super::namespaces::Namespace;
use crate::error::{Error, ErrorKind, Result, suggest};
use crate::messages;
use crate::runtime;
use crate::storage::store::{Failure, Grant, Service, Vendor};
use crate::table::Lake;
use crate::table::iceberg::metadata::Metadata;
use crate::table::versioned::MetadataCache;
use crate::text::url_encoded;

#[derive(Clone, Debug)]
pub struct RestTable {
    catalog: Arc<RestCatalog>,
    namespace: Namespace,
    name: String,
}

pub(in crate::table) struct LoadedTable {
    pub metadata: Arc<Metadata>,
    /// Present if the catalog gives credentials.
    pub vendor: Option<Arc<TableVendor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Reply<'a> {
    metadata_location: Option<String>,
    #[serde(borrow)]
    metadata: &'a RawValue,
    config: Option<Properties>,
    storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
struct StorageCredential {
    prefix: String,
    config: Properties,
}

impl RestTable {
    /// As a statement names it. It may not exist.
    pub fn new(catalog: &Arc<RestCatalog>, schema: &str, name: &str) -> Self {
        Self { catalog: Arc::clone(catalog), namespace: Namespace::of_schema(schema), name: name.to_owned() }
    }

    pub fn full_name(&self) -> String {
        format!("{}.{}.{}", self.catalog.name(), self.namespace.schema(), self.name)
    }

    pub(in crate::table) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.catalog, &other.catalog) && self.namespace == other.namespace && self.name == other.name
    }

    pub(in crate::table) async fn load(&self, cache: &MetadataCache) -> Result<LoadedTable> {
        let load = async {
            let (table, reply) = match self.fetch().await? {
                Some(reply) => (self.clone(), reply),
                None => {
                    let table = self.as_listed().await?;
                    let reply = table.fetch().await?.ok_or_else(is_gone)?;
                    (table, reply)
                }
            };
            let (metadata, lease) = table.read(reply, cache).await?;
            let vendor = lease.map(|lease| TableVendor::new(table, cache, Some(lease)));
            Ok(LoadedTable { metadata, vendor })
        };
        load.await.map_err(|error| self.catalog.named_in(error))
    }

    /// `None` if the catalog has no table of exactly this name.
    async fn fetch(&self) -> Result<Option<Bytes>> {
        let namespace = self.namespace.encoded(&self.catalog).await?;
        // In a URL, these would lead to another route.
        if [&namespace, &self.name].iter().any(|name| matches!(name.as_str(), "" | "." | "..")) {
            return Ok(None);
        }
        match self.catalog.get(&format!("namespaces/{namespace}/tables/{}", url_encoded(&self.name))).await {
            // A catalog of one level may call a second level a bad request.
            Err(Failure { status: Some(400), .. }) if self.namespace.0.len() > 1 => Ok(None),
            Err(Failure { status: Some(404), .. }) => Ok(None),
            reply => reply.map(Some).map_err(|failure| failure.error),
        }
    }

    /// The table whose name differs only in case, or in a dot within one level of its namespace.
    async fn as_listed(&self) -> Result<Self> {
        let schema = self.namespace.schema();
        let mut namespaces = self.catalog.search(Some(&schema)).await?;
        let schemas: Vec<_> = namespaces.iter().map(Namespace::schema).collect();
        let namespace = namespaces.swap_remove(position_of("namespace", &schema, &schemas)?);
        let mut names = self.catalog.table_names(&namespace).await?;
        let name = names.swap_remove(position_of("table", &self.name, &names)?);
        Ok(Self { catalog: Arc::clone(&self.catalog), namespace, name })
    }

    async fn read(&self, reply: Bytes, cache: &MetadataCache) -> Result<(Arc<Metadata>, Option<Lease<Grant>>)> {
        let mut properties = self.catalog.routes().await?.properties.clone();
        let wants_credentials = self.catalog.config.wants_vended_credentials;
        let cache = cache.clone();
        let table = self.full_name();
        runtime::spawn_blocking(move || {
            let Reply { metadata_location, metadata, config, storage_credentials } = parse(&reply)?;
            let text = metadata.get().as_bytes();
            // A catalog may name no file, or one name for changing contents.
            let key = format!("{table} {metadata_location:?} {} {}", text.len(), crc32fast::hash(text));
            let metadata = match cache.get::<Metadata>(key.clone()) {
                Some(known) => known,
                None => {
                    let (parsed, bytes) = Metadata::parse(text)?;
                    let parsed = Arc::new(parsed);
                    cache.insert(key, Arc::clone(&parsed), bytes);
                    parsed
                }
            };
            let folder = format!("{}/", metadata.location.trim_end_matches('/'));
            let fitting = storage_credentials.into_iter().flatten().filter(|it| folder.starts_with(&it.prefix));
            properties.extend(config.unwrap_or_default());
            properties.extend(fitting.max_by_key(|it| it.prefix.len()).map(|it| it.config).unwrap_or_default());
            let lease = if wants_credentials { vended(&folder, &properties)? } else { None };
            Ok((metadata, lease))
        })
        .await
    }
}

fn position_of(kind: &str, wanted: &str, names: &[String]) -> Result<usize> {
    if let Some(exact) = names.iter().position(|name| name == wanted) {
        return Ok(exact);
    }
    let lower_case = wanted.to_lowercase();
    let mut similar = (0..names.len()).filter(|position| names[*position].to_lowercase() == lower_case);
    match (similar.next(), similar.next()) {
        (Some(only), None) => Ok(only),
        (Some(one), Some(other)) => Err(Error::invalid(format!(
            "it has both '{}' and '{}'; write the {kind}'s name in double quotes",
            names[one], names[other]
        ))),
        _ => Err(ErrorKind::NotFound.because(format!("there is no {kind} '{wanted}'{}", suggest(wanted, names)))),
    }
}

fn is_gone() -> Error {
    ErrorKind::NotFound.because("the table has been dropped, or is no Iceberg table")
}

/// Keeps one statement supplied with credentials for one table, by loading the table again.
pub(in crate::table) struct TableVendor {
    table: RestTable,
    cache: MetadataCache,
    grant: Renewed<Grant>,
}

impl TableVendor {
    fn new(table: RestTable, cache: &MetadataCache, first: Option<Lease<Grant>>) -> Arc<Self> {
        Arc::new(Self { table, cache: cache.clone(), grant: Renewed::new(first) })
    }

    /// It names the table, and a worker asks for credentials of its own. So none passes between the two.
    pub fn to_message(&self) -> messages::CatalogTable {
        let RestTable { catalog, namespace, name } = &self.table;
        messages::CatalogTable {
            catalog: catalog.name().to_owned(),
            namespace: namespace.0.clone(),
            name: name.clone(),
        }
    }

    pub fn from_message(message: messages::CatalogTable, lake: &Lake) -> Result<Arc<Self>> {
        let messages::CatalogTable { catalog, namespace, name } = message;
        let lacks = || Error::invalid(format!("a worker lacks [catalogs.{catalog}]; give it the server's --config"));
        let catalog = Arc::clone(lake.catalog(&catalog).ok_or_else(lacks)?);
        Ok(Self::new(RestTable { catalog, namespace: Namespace(namespace), name }, &lake.metadata, None))
    }
}

#[async_trait]
impl Vendor for TableVendor {
    async fn grant(&self) -> Result<Grant> {
        let renew = async {
            let reply = self.table.fetch().await?.ok_or_else(is_gone)?;
            let (_, lease) = self.table.read(reply, &self.cache).await?;
            lease.ok_or_else(|| ErrorKind::Denied.because("it gives no credentials for the table's files"))
        };
        self.grant.get(renew).await.map_err(|error| self.table.catalog.named_in(error))
    }

    fn service(&self) -> &Service {
        &self.table.catalog.service
    }
}
