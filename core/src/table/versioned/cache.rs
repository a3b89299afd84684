//! Parsed metadata, kept for later queries. All of it comes from files that are never rewritten.

use std::any::{Any, TypeId};
use std::sync::Arc;

use moka::sync::Cache;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::runtime;

/// A value, and about how many bytes it takes.
type Slot = Arc<OnceCell<(Arc<dyn Any + Send + Sync>, usize)>>;

#[derive(Clone, Debug)]
pub struct MetadataCache(Cache<(TypeId, String), Slot>);

impl MetadataCache {
    pub fn new(bytes: u64) -> Self {
        let weigh = |(_, key): &(TypeId, String), slot: &Slot| {
            let bytes = size_of::<Slot>() + key.len() + slot.get().map_or(0, |(_, bytes)| *bytes);
            u32::try_from(bytes).unwrap_or(u32::MAX)
        };
        Self(Cache::builder().max_capacity(bytes).weigher(weigh).build())
    }

    pub fn bytes(&self) -> u64 {
        self.0.weighted_size()
    }

    pub fn get<T: Any + Send + Sync>(&self, key: String) -> Option<Arc<T>> {
        let slot = self.0.get(&(TypeId::of::<T>(), key))?;
        Arc::clone(&slot.get()?.0).downcast().ok()
    }

    pub fn insert<T: Any + Send + Sync>(&self, key: String, value: Arc<T>, bytes: usize) {
        self.0.insert((TypeId::of::<T>(), key), Arc::new(OnceCell::from((value as _, bytes))));
        // Otherwise a value that does not fit would stay until the cache is next used.
        self.0.run_pending_tasks();
    }

    /// Of all who want one value at once, only one runs its `load`, which also gives the value's size. If that one fails
    /// or is stopped, the next takes over.
    pub async fn get_or_load<T: Any + Send + Sync>(
        &self,
        key: String,
        load: impl Future<Output = Result<(T, usize)>> + Send + 'static,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), key);
        let slot = self.0.get_with_by_ref(&key, Slot::default);
        if !slot.initialized() {
            let (cache, slot) = (self.0.clone(), Arc::clone(&slot));
            // A task of its own, or other queries would wait for as long as this one's reader does.
            let fill = async move {
                slot.get_or_try_init(async || load.await.map(|(value, bytes)| (Arc::new(value) as _, bytes))).await?;
                // Only now can it be weighed.
                cache.insert(key, slot);
                Ok(())
            };
            runtime::spawn(fill).await?;
        }
        let value = slot.get().and_then(|(value, _)| Arc::clone(value).downcast().ok());
        value.ok_or_else(|| Error::internal("cached metadata has another type"))
    }
}
