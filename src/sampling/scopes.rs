//! One value for the whole service, and one for each app.

use std::collections::BTreeMap;

use crate::name::Name;

/// A scope is an app, or with `None` the whole service.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ByScope<T> {
    pub overall: T,
    pub apps: BTreeMap<Name, T>,
}

impl<T: Default> ByScope<T> {
    pub fn get(&self, scope: Option<&Name>) -> Option<&T> {
        scope.map_or(Some(&self.overall), |app| self.apps.get(app))
    }

    pub fn at(&self, scope: Option<&Name>) -> T
    where
        T: Copy,
    {
        self.get(scope).copied().unwrap_or_default()
    }

    pub fn entry(&mut self, scope: Option<&Name>) -> &mut T {
        scope.map_or(&mut self.overall, |app| self.apps.entry(app.clone()).or_default())
    }

    /// The whole service first, then the apps in order.
    pub fn iter(&self) -> impl Iterator<Item = (Option<&Name>, &T)> {
        [(None, &self.overall)].into_iter().chain(self.apps.iter().map(|(app, value)| (Some(app), value)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Option<&Name>, &mut T)> {
        [(None, &mut self.overall)].into_iter().chain(self.apps.iter_mut().map(|(app, value)| (Some(app), value)))
    }
}

impl<T: Default> FromIterator<(Option<Name>, T)> for ByScope<T> {
    fn from_iter<I: IntoIterator<Item = (Option<Name>, T)>>(values: I) -> Self {
        let mut all = Self::default();
        values.into_iter().for_each(|(scope, value)| *all.entry(scope.as_ref()) = value);
        all
    }
}

/// Drops whichever end lies further from `now`, so that a clock that is briefly years off costs nothing that is near.
pub(super) fn keep_nearest<T>(map: &mut BTreeMap<u32, T>, now: u32, count: usize) {
    while map.len() > count {
        let distance = |end: Option<(&u32, &T)>| end.map(|(key, _)| key.abs_diff(now));
        if distance(map.first_key_value()) >= distance(map.last_key_value()) {
            map.pop_first();
        } else {
            map.pop_last();
        }
    }
}
