//! Rules: which rate a record gets, from what is known about it.

use std::time::Duration;

use super::config::{Rates, SamplingConfig};
use super::draw::digest;

/// The scanner reports a span's matching attribute tests as bits of one word.
pub(crate) const MAX_ATTRIBUTE_TESTS: usize = 64;
/// The id of the test that a span passes when a model wrote an answer in it. It is stored, as other tests' ids are.
pub(crate) const GENERATION: u32 = 1;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Rule {
    pub name: String,
    pub matching: Match,
    pub rate: f64,
    pub paced: bool,
}

/// Every key that is set must hold, so the default matches everything.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Match {
    pub apps: Option<Vec<String>>,
    pub error: Option<bool>,
    pub llm: Option<bool>,
    pub generation: Option<bool>,
    pub min_duration: Option<Duration>,
    pub min_tokens: Option<u64>,
    pub attributes: Vec<AttributeTest>,
    pub span_name: Option<AttributeTest>,
    /// At least one of these holds, unless there are none.
    pub any: Vec<Match>,
    pub not: Option<Box<Match>>,
}

#[derive(Debug, Clone)]
pub(crate) struct AttributeTest {
    pub key: String,
    pub expected: Expected,
    /// Derived from the test itself, so it means the same after a reload and on every replica.
    pub id: u32,
}

#[derive(Debug, Clone)]
pub(crate) enum Expected {
    /// Scalars as written. `200` and `"200"` are the same, since producers differ in which they send.
    OneOf(Vec<String>),
    Regex(regex::Regex),
    Range {
        gte: Option<f64>,
        lte: Option<f64>,
    },
}

/// An attribute's value, or one element of an array.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Text(&'a str),
    Bool(bool),
    Int(i64),
    Double(f64),
}

impl Scalar<'_> {
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Text(text) => text.trim().parse().ok(),
            Self::Bool(_) => None,
            Self::Int(int) => Some(int as f64),
            Self::Double(double) => Some(double),
        }
    }
}

impl AttributeTest {
    pub fn new(key: String, expected: Expected) -> Self {
        let description = match &expected {
            Expected::OneOf(values) => format!("in\0{}", values.join("\0")),
            Expected::Regex(regex) => format!("regex\0{regex}"),
            Expected::Range { gte, lte } => {
                format!("range\0{}\0{}", gte.unwrap_or(f64::NEG_INFINITY), lte.unwrap_or(f64::INFINITY))
            }
        };
        let id = u32::from_be_bytes(digest(&[key.as_bytes(), b"\0", description.as_bytes()]));
        Self { key, expected, id }
    }

    /// Its key is one that no attribute test can have.
    pub fn of_span_name(expected: Expected) -> Self {
        Self::new(String::new(), expected)
    }

    pub fn accepts(&self, value: Scalar<'_>) -> bool {
        match &self.expected {
            Expected::OneOf(values) => values.iter().any(|expected| match value {
                Scalar::Text(text) => expected == text,
                Scalar::Bool(flag) => expected.parse() == Ok(flag),
                Scalar::Int(int) => expected.parse() == Ok(int),
                Scalar::Double(double) => expected.parse() == Ok(double),
            }),
            Expected::Regex(regex) => match value {
                Scalar::Text(text) => regex.is_match(text),
                Scalar::Bool(flag) => regex.is_match(&flag.to_string()),
                Scalar::Int(int) => regex.is_match(&int.to_string()),
                Scalar::Double(double) => regex.is_match(&double.to_string()),
            },
            Expected::Range { gte, lte } => value
                .number()
                .is_some_and(|number| gte.is_none_or(|low| number >= low) && lte.is_none_or(|high| number <= high)),
        }
    }
}

impl PartialEq for AttributeTest {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// What rules may ask about a whole record.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Facts<'a> {
    pub app: Option<&'a str>,
    pub error: bool,
    pub llm: bool,
    pub longest: Duration,
    pub tokens: u64,
    /// Ids of the tests that some span, event or resource passed.
    pub passed_tests: &'a [u32],
}

impl Match {
    pub fn holds(&self, facts: &Facts<'_>) -> bool {
        self.allows_app(facts.app)
            && self.error.is_none_or(|error| error == facts.error)
            && self.llm.is_none_or(|llm| llm == facts.llm)
            && self.min_duration.is_none_or(|least| facts.longest >= least)
            && self.min_tokens.is_none_or(|least| facts.tokens >= least)
            && self.generation.is_none_or(|wanted| wanted == facts.passed_tests.contains(&GENERATION))
            && self.tests().all(|test| facts.passed_tests.contains(&test.id))
            && (self.any.is_empty() || self.any.iter().any(|choice| choice.holds(facts)))
            && self.not.as_ref().is_none_or(|inner| !inner.holds(facts))
    }

    /// Of a match that does not hold: whether it would, were a model call still to come.
    pub fn lacks_only_llm(&self, facts: &Facts<'_>) -> bool {
        let passed_tests = &[facts.passed_tests, &[GENERATION]].concat();
        let with_call = Facts { llm: true, ..*facts };
        self.holds(&with_call) || self.holds(&Facts { passed_tests, ..with_call })
    }

    /// This level's tests of attributes and of span names.
    pub fn tests(&self) -> impl Iterator<Item = &AttributeTest> {
        self.attributes.iter().chain(&self.span_name)
    }

    fn allows_app(&self, app: Option<&str>) -> bool {
        self.apps.as_ref().is_none_or(|apps| apps.iter().any(|name| Some(name.as_str()) == app))
    }

    /// Whether some record of this app might match.
    pub(super) fn may_hold_for(&self, app: &str) -> bool {
        self.allows_app(Some(app)) && (self.any.is_empty() || self.any.iter().any(|choice| choice.may_hold_for(app)))
    }

    /// The matches directly under `any` and `not`.
    pub fn nested(&self) -> impl Iterator<Item = &Self> {
        self.any.iter().chain(self.not.as_deref())
    }

    /// This match and all that are nested in it.
    pub fn levels(&self) -> impl Iterator<Item = &Self> {
        let mut pending = smallvec::SmallVec::<[&Self; 8]>::from_slice(&[self]);
        std::iter::from_fn(move || pending.pop().inspect(|level| pending.extend(level.nested())))
    }

    /// Whether the app's name settles it, with no span seen.
    pub fn asks_app_alone(&self) -> bool {
        self.levels().all(|level| {
            level.error.is_none()
                && level.llm.is_none()
                && level.min_duration.is_none()
                && level.min_tokens.is_none()
                && level.generation.is_none()
                && level.tests().next().is_none()
        })
    }
}

/// The rate that the configuration gives a record, before pacing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Rating<'a> {
    pub rate: f64,
    pub rule: Option<&'a str>,
    pub paced: bool,
}

impl Rule {
    pub fn rating(&self) -> Rating<'_> {
        Rating { rate: self.rate, rule: Some(&self.name), paced: self.paced }
    }
}

impl SamplingConfig {
    /// `None` when the app is out of scope.
    pub(crate) fn rate(&self, facts: &Facts<'_>) -> Option<Rating<'_>> {
        self.rate_by(facts.app, |matching| matching.holds(facts))
    }

    /// For a record of which only the app is known: rules that ask more do not apply.
    pub(crate) fn rate_by_app(&self, app: Option<&str>) -> Option<Rating<'_>> {
        self.rate_by(app, |matching| matching.asks_app_alone() && matching.holds(&Facts { app, ..Facts::default() }))
    }

    fn rate_by(&self, app: Option<&str>, holds: impl Fn(&Match) -> bool) -> Option<Rating<'_>> {
        let rate = self.app_rate(app)?;
        Some(match self.rules.iter().find(|rule| holds(&rule.matching)) {
            Some(rule) => rule.rating(),
            None => Rating { rate, rule: None, paced: true },
        })
    }

    /// The highest rate that any record of this app could get.
    pub(crate) fn app_ceiling(&self, app: &str) -> f64 {
        let Some(app_rate) = self.app_rate(Some(app)) else { return 1.0 };
        let mut ceiling: f64 = 0.0;
        for rule in self.rules.iter().filter(|rule| rule.matching.may_hold_for(app)) {
            if !rule.matching.asks_app_alone() {
                ceiling = ceiling.max(rule.rate);
            } else if rule.matching.holds(&Facts { app: Some(app), ..Facts::default() }) {
                return ceiling.max(rule.rate);
            }
        }
        ceiling.max(app_rate)
    }

    /// The highest rate that any record could get.
    pub(crate) fn ceiling(&self) -> f64 {
        let highest_app = match &self.rates {
            Rates::Global(rate) => *rate,
            Rates::PerApp(rates) => rates.values().copied().fold(self.default_rate.unwrap_or(1.0), f64::max),
        };
        self.rules.iter().map(|rule| rule.rate).fold(highest_app, f64::max)
    }
}
