//! Which exporters have had a span before its record is decided. A handover says so, and none gets it twice.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Had {
    #[default]
    ByNone,
    /// Those that need not wait for a decision.
    ByEager,
    /// All that keep everything.
    ByStores,
}

impl Had {
    pub const HEADER: &str = "evalsieve-had-by";

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ByNone => "none",
            Self::ByEager => "eager",
            Self::ByStores => "stores",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::ByNone, Self::ByEager, Self::ByStores].into_iter().find(|had| had.as_str().as_bytes() == name)
    }
}
