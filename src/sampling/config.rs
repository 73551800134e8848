//! What the controller is asked to do.

use std::collections::BTreeMap;
use std::time::Duration;

use super::money::Money;
use super::rules::Rule;
use crate::calendar::{Calendar, Month};
use crate::time::Day;

/// The key in `per_app` that stands for each app without limits of its own.
pub(crate) const EACH_OTHER_APP: &str = "*";

/// Validated, immutable settings for a [`SamplingController`](super::SamplingController).
///
/// The default evaluates everything, without limits.
#[derive(Debug, Clone, PartialEq)]
pub struct SamplingConfig {
    pub(crate) rates: Rates,
    pub(crate) default_rate: Option<f64>,
    pub(crate) limits: Limits,
    pub(crate) per_app: BTreeMap<String, Limits>,
    pub(crate) cost_estimate: Option<Money>,
    pub(crate) cost_settle: Duration,
    pub(crate) pacing: bool,
    /// Whether pacing gives apps and their versions fair shares.
    pub(crate) fair: bool,
    pub(crate) calendar: Calendar,
    pub(crate) rules: Vec<Rule>,
    pub(crate) by_conversation: bool,
    pub(crate) conversation_idle: Duration,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Rates {
    Global(f64),
    PerApp(BTreeMap<String, f64>),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Limits {
    pub throttle: Option<u32>,
    /// For a day.
    pub budget: Option<Money>,
    pub monthly: Option<Money>,
}

impl Limits {
    /// What no day can pass, whatever the others have left.
    pub fn most_in_a_day(self) -> Option<Money> {
        self.budget.into_iter().chain(self.monthly).min()
    }

    /// What a day may spend if each spends the same.
    pub fn even_day(self, day: Day) -> Option<Money> {
        let even = self.monthly.map(|monthly| Money(monthly.0 / Month::of(day).days().len() as u64));
        self.budget.into_iter().chain(even).min()
    }
}

impl Default for SamplingConfig {
    fn default() -> Self {
        Self {
            rates: Rates::Global(1.0),
            default_rate: None,
            limits: Limits::default(),
            per_app: BTreeMap::new(),
            cost_estimate: None,
            cost_settle: Duration::from_secs(600),
            pacing: false,
            fair: false,
            calendar: Calendar::default(),
            rules: Vec::new(),
            by_conversation: false,
            conversation_idle: Duration::from_secs(1800),
        }
    }
}

impl SamplingConfig {
    /// Starts from the default: every record evaluated, no limits.
    pub fn builder() -> SamplingConfigBuilder {
        SamplingConfigBuilder::default()
    }

    /// The app's rate before rules, or `None` when it is out of scope.
    pub(crate) fn app_rate(&self, app: Option<&str>) -> Option<f64> {
        match &self.rates {
            Rates::Global(rate) => Some(*rate),
            Rates::PerApp(rates) => app.and_then(|app| rates.get(app)).copied().or(self.default_rate),
        }
    }

    pub(crate) fn app_limits(&self, app: &str) -> Option<Limits> {
        self.per_app.get(app).or_else(|| self.per_app.get(EACH_OTHER_APP)).copied()
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.per_app.values().chain([&self.limits]).any(|limits| limits.most_in_a_day().is_some())
    }
}

/// Collects settings for a [`SamplingConfig`]; [`build`](Self::build) checks them.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct SamplingConfigBuilder {
    config: SamplingConfig,
    cost_budget: Option<f64>,
}

impl SamplingConfigBuilder {
    /// One rate, in [0, 1], for every app. Replaces [`app_rates`](Self::app_rates).
    pub fn sample_rate(mut self, rate: f64) -> Self {
        self.config.rates = Rates::Global(rate);
        self
    }

    /// A rate for each app. Any other app is evaluated in full, outside the throttle and the
    /// budget, unless [`default_rate`](Self::default_rate) is set.
    pub fn app_rates<S: Into<String>>(mut self, rates: impl IntoIterator<Item = (S, f64)>) -> Self {
        self.config.rates = Rates::PerApp(rates.into_iter().map(|(app, rate)| (app.into(), rate)).collect());
        self
    }

    /// The rate of apps missing from [`app_rates`](Self::app_rates), which puts them inside the limits.
    pub fn default_rate(mut self, rate: f64) -> Self {
        self.config.default_rate = Some(rate);
        self
    }

    /// At most this many evaluations in any 60 seconds.
    pub fn throttle(mut self, per_minute: u32) -> Self {
        self.config.limits.throttle = Some(per_minute);
        self
    }

    /// Stops evaluating once this many USD have been recorded in a UTC day.
    pub fn cost_budget(mut self, usd: f64) -> Self {
        self.cost_budget = Some(usd);
        self
    }

    /// # Errors
    /// Names the first setting that is out of range.
    pub fn build(self) -> Result<SamplingConfig, SamplingConfigError> {
        let mut config = self.config;
        let rates = match &config.rates {
            Rates::Global(rate) => vec![*rate],
            Rates::PerApp(rates) => rates.values().copied().collect(),
        };
        if let Some(rate) = rates.into_iter().chain(config.default_rate).find(|rate| !(0.0..=1.0).contains(rate)) {
            return Err(SamplingConfigError::Rate(rate));
        }
        if config.limits.throttle == Some(0) {
            return Err(SamplingConfigError::Throttle);
        }
        if let Some(usd) = self.cost_budget {
            config.limits.budget = Some(Money::positive(usd).ok_or(SamplingConfigError::CostBudget(usd))?);
        }
        Ok(config)
    }
}

/// A setting that is out of range.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SamplingConfigError {
    /// A rate outside [0, 1].
    #[error("a sample rate must be between 0 and 1, not {0}")]
    Rate(f64),
    /// A throttle of zero.
    #[error("the throttle must be at least 1; leave it unset for no limit")]
    Throttle,
    /// A budget that is not a finite amount above zero.
    #[error("the cost budget must be a finite number of USD above 0, not {0}")]
    CostBudget(f64),
}
