//! What a backend's answer says, whatever the transport.

use crate::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Taken,
    /// The items are finished, though the backend took none. It says nothing about the backend.
    Dropped,
    /// OTLP calls it retryable. `after` is the wait that the backend asked for.
    Retry {
        outage: Outage,
        after: Option<Millis>,
    },
    Refused(About),
    TooLarge,
}

/// Why a backend cannot take a request just now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    Down,
    RateLimit,
    /// It may have done the work all the same.
    Timeout,
    /// It was never asked, because storage could not give the items.
    Unreadable,
}

/// What a refusal is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum About {
    /// Its address, credentials or state.
    Endpoint,
    /// A crash in the backend, which one record may have caused.
    Either,
    Content,
    /// Something in the request cannot even be sent.
    Unsendable,
}

impl About {
    /// How many refusals in a row are met by trying another record at once, before the endpoint is blamed.
    pub(super) fn benefit_of_doubt(self) -> u32 {
        match self {
            Self::Endpoint => 0,
            Self::Either => 2,
            Self::Content | Self::Unsendable => 16,
        }
    }

    /// How often a record must be refused alone, while others pass, before it is given up.
    pub(super) fn strikes(self, is_erratic: bool) -> u32 {
        match self {
            Self::Unsendable => 0,
            Self::Endpoint => u32::MAX,
            // Even if half of all requests are refused at random, hardly any record draws that many.
            _ if is_erratic => 16,
            Self::Content => 3,
            Self::Either => 6,
        }
    }
}
