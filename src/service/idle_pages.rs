//! When the allocator gives freed memory back to the system.

use mimalloc::sys::mi_option_purge_delay;

use crate::config::MIB;
use crate::memory::Shares;

/// The allocator keeps freed pages for a while, which is faster, and is counted nowhere. When memory is short
/// it must give them back at once, though that about triples the CPU for each span.
pub struct IdlePages {
    is_short: bool,
}

impl IdlePages {
    /// Longer than a record usually stays open, so that the next record finds its pages still there.
    const KEPT_MS: std::ffi::c_long = 10_000;
    /// More than resident memory grows by between two looks at it.
    const MARGIN: usize = 128 * MIB;

    pub fn new() -> Self {
        mimalloc::option_set(mi_option_purge_delay, Self::KEPT_MS);
        Self { is_short: false }
    }

    pub fn follow(&mut self, used: usize, shares: &Shares) {
        // The gap keeps a steady load from switching back and forth.
        let is_filling = used > shares.usable / if self.is_short { 3 } else { 2 };
        let is_short = is_filling && resident().is_none_or(|resident| resident + Self::MARGIN > shares.limit);
        if is_short != self.is_short {
            self.is_short = is_short;
            mimalloc::collect(is_short);
            mimalloc::option_set(mi_option_purge_delay, if is_short { 0 } else { Self::KEPT_MS });
        }
    }
}

/// `None` where the system has no `/proc`.
fn resident() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<usize>().ok()? * 1024)
}
