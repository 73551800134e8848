//! What the core puts aside for a driver: entries for storage, and notes for a fleet.

/// The default is switched off, and makes nothing: a process without the driver pays nothing for it.
#[derive(Debug)]
pub struct Tray<T>(Option<Vec<T>>);

impl<T> Default for Tray<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Tray<T> {
    pub fn on() -> Self {
        Self(Some(Vec::new()))
    }

    #[inline]
    pub fn add(&mut self, make: impl FnOnce() -> T) {
        if let Some(things) = &mut self.0 {
            things.push(make());
        }
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::len)
    }

    /// Leaves it empty, and switched as it was.
    pub fn take(&mut self) -> Vec<T> {
        self.0.as_mut().map(std::mem::take).unwrap_or_default()
    }
}
