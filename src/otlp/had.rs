//! Which exporters have had a span before its record is decided. A handover says so, and none gets it twice.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HadBy {
    #[default]
    Nobody,
    /// Those that need not wait for a decision.
    Eager,
    /// All that keep everything.
    Stores,
}

impl HadBy {
    pub const HEADER: &str = "evalsieve-had-by";

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Nobody => "none",
            Self::Eager => "eager",
            Self::Stores => "stores",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        [Self::Nobody, Self::Eager, Self::Stores].into_iter().find(|had| had.as_str().as_bytes() == name)
    }
}
