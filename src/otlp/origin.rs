//! Where a span came from: its resource, its scope, and the headers kept with it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::fast::RandomState;

use crate::memory::{Lease, Meter};

/// An origin's own allocation, or a resource's.
const OVERHEAD: usize = 128;
/// Most requests repeat a few origins, so this many bytes of them are kept for the next.
const RECENT_BYTES: usize = 256 * 1024;

/// Names and values of forwarded headers.
pub type Forwarded = Arc<Vec<(String, Vec<u8>)>>;

/// It has no `Debug`: headers hold secrets.
#[derive(Clone)]
pub struct Origin(Arc<(Parts, Option<Lease>)>);

#[derive(Clone, PartialEq, Eq)]
pub struct Parts {
    /// Every field of the `ResourceSpans` but its scopes. The origins of its scopes share these bytes.
    pub resource: Bytes,
    /// Every field of the `ScopeSpans` but its spans.
    pub scope: Bytes,
    pub headers: Forwarded,
}

impl Origin {
    pub fn with_scope(&self, scope: Bytes) -> Self {
        Parts { scope, ..Parts::clone(self) }.into()
    }

    /// The same for clones, for as long as one lives.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn has_resource_of(&self, other: &Self) -> bool {
        std::ptr::eq(&self.resource[..], &other.resource[..]) || self.resource == other.resource
    }

    /// At least as many bytes as it adds to a request in which it follows `previous`.
    pub fn size_after(&self, previous: Option<&Self>) -> usize {
        /// The tag and length of a `ResourceSpans` or a `ScopeSpans`.
        const ENVELOPE: usize = 6;
        match previous {
            Some(previous) if previous == self => 0,
            Some(previous) if previous.has_resource_of(self) => ENVELOPE + self.scope.len(),
            _ => 2 * ENVELOPE + self.resource.len() + self.scope.len(),
        }
    }

    /// The most memory that keeping the origins of one request can take.
    pub fn memory_of(request: &[Self]) -> usize {
        let resources = by_resource(request).map(|scopes| OVERHEAD + scopes[0].resource.len());
        let headers = request.first().map_or(0, |origin| header_bytes(&origin.headers));
        headers + resources.chain(request.iter().map(|origin| OVERHEAD + origin.scope.len())).sum::<usize>()
    }
}

fn by_resource(request: &[Origin]) -> impl Iterator<Item = &[Origin]> {
    request.chunk_by(Origin::has_resource_of)
}

fn header_bytes(headers: &Forwarded) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.len()).sum()
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.scope == other.scope && self.has_resource_of(other) && self.headers == other.headers
    }
}

/// Its memory is counted nowhere, so it must not outlive its request: [`Origins::keep`] gives one that may.
impl From<Parts> for Origin {
    fn from(parts: Parts) -> Self {
        Self(Arc::new((parts, None)))
    }
}

impl std::ops::Deref for Origin {
    type Target = Parts;
    fn deref(&self) -> &Parts {
        &self.0.0
    }
}

/// Hands out one allocation for each recent origin, and counts the memory of all that it has handed out.
pub struct Origins {
    meter: Meter,
    resources: HashSet<Bytes, RandomState>,
    /// By the address of a resource above, the scope and the headers.
    origins: HashMap<(usize, Bytes, Forwarded), Origin, RandomState>,
    recent_bytes: usize,
}

/// Counts for as long as any of its scopes lives.
struct Resource(Bytes, #[expect(dead_code, reason = "it is only dropped")] Lease);

impl AsRef<[u8]> for Resource {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Origins {
    pub fn new(meter: Meter) -> Self {
        Self { meter, resources: HashSet::default(), origins: HashMap::default(), recent_bytes: 0 }
    }

    /// The origins of one request, in the same order.
    pub fn keep(&mut self, request: &[Origin]) -> Vec<Origin> {
        let mut kept = Vec::with_capacity(request.len());
        for scopes in by_resource(request) {
            let resource = self.resource(&scopes[0].resource);
            for Parts { scope, headers, .. } in scopes.iter().map(|origin| &**origin) {
                let key = (resource.as_ptr().addr(), scope.clone(), headers.clone());
                let origin = self.origins.entry(key).or_insert_with(|| {
                    let bytes = OVERHEAD + scope.len() + header_bytes(headers) / request.len();
                    self.recent_bytes += bytes;
                    let parts = Parts { resource: resource.clone(), scope: scope.clone(), headers: headers.clone() };
                    Origin(Arc::new((parts, Some(self.meter.lease(bytes)))))
                });
                kept.push(origin.clone());
            }
        }
        if self.recent_bytes > RECENT_BYTES {
            *self = Self::new(self.meter.clone());
        }
        kept
    }

    fn resource(&mut self, bytes: &Bytes) -> Bytes {
        self.resources.get(bytes).cloned().unwrap_or_else(|| {
            self.recent_bytes += OVERHEAD + bytes.len();
            let counted = Bytes::from_owner(Resource(bytes.clone(), self.meter.lease(OVERHEAD + bytes.len())));
            self.resources.insert(counted.clone());
            counted
        })
    }
}
