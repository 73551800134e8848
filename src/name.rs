//! Short text from users, such as an app's name, that many records share.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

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
pub struct Names(HashSet<Name, foldhash::fast::RandomState>);

impl Names {
    const CAPACITY: usize = 256;

    pub fn get(&mut self, text: &str) -> Name {
        if let Some(name) = self.0.get(cut(text)) {
            return name.clone();
        }
        if self.0.len() >= Self::CAPACITY {
            self.0.clear();
        }
        let name = Name::new(text);
        self.0.insert(name.clone());
        name
    }
}
