//! Figures over several runs, as Markdown.

use indicatif::HumanCount;

use crate::failure::Result;
use crate::trial::Measurement;

pub const MIB: f64 = (1 << 20) as f64;
const NOT_MEASURED: &str = "–";

/// Keeps the runs that count, and says which do not.
#[derive(Default)]
pub struct Referee {
    pub discarded: usize,
}

impl Referee {
    pub async fn run<T>(&mut self, label: &str, run: impl Future<Output = Result<T>>) -> Option<T> {
        eprintln!("running {label}");
        self.judge(label, run.await)
    }

    pub fn judge<T>(&mut self, label: &str, outcome: Result<T>) -> Option<T> {
        let discard = |failure: &_| {
            self.discarded += 1;
            println!("A run does not count ({label}): {failure}.\n");
        };
        outcome.inspect_err(discard).ok()
    }
}

/// One figure, from each run that counts.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of<T>(runs: &[T], figure: impl Fn(&T) -> f64) -> Self {
        let mut values: Vec<_> = runs.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn cpu(runs: &[Measurement]) -> Self {
        Self::of(runs, |run| run.cpu_per_span)
    }

    pub fn memory(runs: &[Measurement]) -> Self {
        Self::of(runs, |run| run.peak_memory / MIB)
    }

    pub fn p99(runs: &[Measurement]) -> Self {
        Self::of(runs, |run| run.p99)
    }

    pub fn rate(runs: &[Measurement]) -> String {
        cell(runs.first().and_then(|run| run.rate))
    }

    pub fn sustained(runs: &[Measurement]) -> Self {
        Self::of(&runs.iter().filter_map(|run| run.sustained).collect::<Vec<_>>(), |rate| *rate)
    }

    pub fn median(&self) -> Option<f64> {
        let last = self.0.len().checked_sub(1)?;
        Some(self.0[last / 2].midpoint(self.0[last.div_ceil(2)]))
    }

    pub fn over(&self, other: &Self) -> Option<f64> {
        Some(self.median()? / other.median()?)
    }

    pub fn cell(&self) -> String {
        match self.0[..] {
            [lowest, .., highest] => format!("{} ({}–{})", cell(self.median()), number(lowest), number(highest)),
            _ => cell(self.median()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Target {
    pub fn judge(self, value: Option<f64>) -> String {
        let Some(value) = value else { return NOT_MEASURED.into() };
        let (met, words, bound) = match self {
            Self::AtMost(bound) => (value <= bound, "at most", bound),
            Self::AtLeast(bound) => (value >= bound, "at least", bound),
        };
        format!("{} ({words} {}: {})", number(value), number(bound), if met { "met" } else { "**missed**" })
    }
}

pub fn cell(value: Option<f64>) -> String {
    value.map_or(NOT_MEASURED.into(), number)
}

pub fn number(value: f64) -> String {
    match value {
        100.0.. => HumanCount(value.round() as u64).to_string(),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

pub fn print_table<const N: usize>(title: &str, header: [&str; N], rows: &[[String; N]]) {
    println!("## {title}\n\n| {} |\n|{}", header.join(" | "), "---|".repeat(N));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
    println!();
}
