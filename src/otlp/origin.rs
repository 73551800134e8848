//! Where a span came from: its resource, its scope, and the headers kept with it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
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
    static TABLE: RefCell<OriginTable> = RefCell::default();
}

/// Names and values of forwarded headers.
pub type Forwarded = Arc<Vec<(String, Vec<u8>)>>;

/// It has no `Debug`: headers hold secrets.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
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

    pub fn with_scope(&self, scope: Bytes) -> Self {
        Parts { scope, ..self.0.0.clone() }.into()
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

/// Lets a run of serialized values spell out each origin once. Serde passes no context, hence the thread-local.
#[derive(Default)]
pub struct OriginTable {
    origins: Vec<Origin>,
    places: HashMap<usize, u32, foldhash::fast::RandomState>,
}

impl OriginTable {
    pub fn during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        TABLE.with_borrow_mut(|table| std::mem::swap(table, self));
        let result = work();
        TABLE.with_borrow_mut(|table| std::mem::swap(table, self));
        result
    }
}

#[derive(Serialize, Deserialize)]
enum Stored {
    New(Parts),
    Again(u32),
}

impl From<Origin> for Stored {
    fn from(origin: Origin) -> Self {
        TABLE.with_borrow_mut(|table| {
            let next = table.origins.len() as u32;
            let place = *table.places.entry(Arc::as_ptr(&origin.0).addr()).or_insert(next);
            if place != next {
                return Self::Again(place);
            }
            table.origins.push(origin.clone());
            Self::New(origin.0.0.clone())
        })
    }
}

impl TryFrom<Stored> for Origin {
    type Error = &'static str;

    fn try_from(stored: Stored) -> Result<Self, Self::Error> {
        TABLE.with_borrow_mut(|table| match stored {
            Stored::New(parts) => Ok(table.origins.push_mut(parts.into()).clone()),
            Stored::Again(place) => table.origins.get(place as usize).cloned().ok_or("unknown origin"),
        })
    }
}
