//! Short text from users, such as an app's name, that many records share.

mod labels;

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

pub use labels::Labels;

use self::labels::RecentLabels;

/// Longer names are cut, so that what is kept for each record stays bounded.
pub const MAX_NAME: usize = 256;

/// One word wide, since every open record holds a few.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<String>);

impl Name {
    pub fn new(text: &str) -> Self {
        Self(Arc::new(cut(text).to_owned()))
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_NAME)]
}

impl std::ops::Deref for Name {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Hands out one allocation for each recent name.
#[derive(Default)]
pub struct Names {
    names: HashSet<Name, foldhash::fast::RandomState>,
    labels: RecentLabels,
}

impl Names {
    const CAPACITY: usize = 256;

    /// The pairs must be in order.
    pub fn labels(&mut self, pairs: &[(&Name, &str)]) -> Labels {
        self.labels.get(pairs)
    }

    pub fn get(&mut self, text: &str) -> Name {
        if let Some(name) = self.names.get(cut(text)) {
            return name.clone();
        }
        if self.names.len() >= Self::CAPACITY {
            self.names.clear();
        }
        let name = Name::new(text);
        self.names.insert(name.clone());
        name
    }
}
