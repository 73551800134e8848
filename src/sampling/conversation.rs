//! What the turns of one conversation share.

use super::pacing::{Class, Pace};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Conversation {
    /// The pacing of its first turn.
    pub pace: Pace,
    /// The highest configured rate of any turn so far, among paced and among unpaced rules.
    pub highest: [f64; 2],
    /// The throttle's answer, once it has been asked.
    pub admitted: Option<bool>,
}

impl Conversation {
    pub fn new(pace: Pace) -> Self {
        Self { pace, highest: [0.0; 2], admitted: None }
    }

    pub fn raise(&mut self, class: Class, rate: f64) {
        self.highest[class as usize] = self.highest[class as usize].max(rate);
    }

    /// The class and configured rate behind the highest rate that any turn was given.
    pub fn leading(&self) -> (Class, f64) {
        let given = |class: Class| self.highest[class as usize] * self.pace.factor(class);
        let class = if given(Class::Unpaced) > given(Class::Paced) { Class::Unpaced } else { Class::Paced };
        (class, self.highest[class as usize])
    }

    /// Joins what another replica knows. The lower pacing wins, so that all replicas come to agree.
    pub fn merged(mut self, other: Self) -> Self {
        self.pace = self.pace.min(other.pace);
        self.raise(Class::Paced, other.highest[0]);
        self.raise(Class::Unpaced, other.highest[1]);
        self.admitted = self.admitted.or(other.admitted);
        self
    }
}
