//! Where a span came from: its resource, its scope, and the headers kept with it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Origins are shared through a cache on each thread, since most requests repeat a few of them.
const CACHED_ORIGINS: usize = 128;
const LARGEST_CACHED: usize = 4096;

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static RECENT: RefCell<HashSet<Origin, foldhash::fast::RandomState>> = RefCell::default();
}

/// Names and values of forwarded headers.
pub type Forwarded = Arc<Vec<(String, Vec<u8>)>>;

/// It has no `Debug`: headers hold secrets.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Parts", into = "Parts")]
pub struct Origin(Arc<Counted>);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parts {
    /// Every field of the `ResourceSpans` but its scopes.
    pub resource: Bytes,
    /// Every field of the `ScopeSpans` but its spans.
    pub scope: Bytes,
    pub headers: Forwarded,
}

#[derive(PartialEq, Eq, Hash)]
struct Counted(Parts);

impl Parts {
    pub fn size(&self) -> usize {
        const OVERHEAD: usize = 160;
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        OVERHEAD + self.resource.len() + self.scope.len() + headers
    }
}

impl Origin {
    /// The memory of all origins alive in the process.
    pub fn held_bytes() -> usize {
        HELD_BYTES.load(Relaxed)
    }

    pub fn without_scope(&self) -> Self {
        Parts { scope: Bytes::new(), ..self.0.0.clone() }.into()
    }
}

impl From<Parts> for Origin {
    fn from(parts: Parts) -> Self {
        let size = parts.size();
        HELD_BYTES.fetch_add(size, Relaxed);
        let origin = Self(Arc::new(Counted(parts)));
        if size > LARGEST_CACHED {
            return origin;
        }
        RECENT.with_borrow_mut(|recent| {
            if let Some(known) = recent.get(&origin) {
                return known.clone();
            }
            if recent.len() >= CACHED_ORIGINS {
                recent.clear();
            }
            recent.insert(origin.clone());
            origin
        })
    }
}

impl From<Origin> for Parts {
    fn from(origin: Origin) -> Self {
        origin.0.0.clone()
    }
}

impl std::ops::Deref for Origin {
    type Target = Parts;
    fn deref(&self) -> &Parts {
        &self.0.0
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        HELD_BYTES.fetch_sub(self.0.size(), Relaxed);
    }
}
