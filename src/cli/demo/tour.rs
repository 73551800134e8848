//! `evalsieve demo`: one burst of traffic, and what came of it.
//!
//! Pacing is off, since it would spread the budget over hours that this run does not last.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use super::apps::{App, Dice, Request};
use super::judge::{Judge, PRICE_USD};
use super::trace::Sdk;
use super::users::{FEEDBACK, complain};
use super::{DemoError, receiver, settings};
use crate::cli::figures::{count, percent, usd};
use crate::cli::scores::comparison;
use crate::cli::{Failure, print};
use crate::clock;
use crate::engine::Observer;
use crate::engine::status::{Reasons, Status};
use crate::name::Name;
use crate::quality::{Query, Row};
use crate::sampling::EvalDecisionReason::{Evaluated, OverBudget};
use crate::service::Service;
use crate::time::Wall;

const SHOP: App = App { name: "shop", failures: 0.04, quality: 0.87, version: "v1" };
/// It fails no more often, so only its scores can give it away.
const NEW_SHOP: App = App { quality: 0.72, version: "v2", ..SHOP };
const NEW_SHARE: f64 = 0.4;
const CRAWLER: App = App { name: "crawler", failures: 0.0, quality: 0.6, version: "v1" };
const REQUESTS_EACH: usize = 5000;
const RATE: f64 = 0.05;
const CRAWLER_BUDGET_USD: f64 = 1.0;
/// Users press thumbs-down on answers that are worse than this.
const BEARABLE: f64 = 0.61;
const SEED: u64 = 1;

const POLL: Duration = Duration::from_millis(50);
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn run() -> Result<(), Failure> {
    let mut dice = Dice::seed_from_u64(SEED);
    let pair =
        |_| [if dice.random_bool(NEW_SHARE) { NEW_SHOP } else { SHOP }, CRAWLER].map(|app| app.request(&mut dice));
    let requests: Vec<_> = (0..REQUESTS_EACH).flat_map(pair).collect();
    print(&format!(
        "Two made-up apps send {} requests through the OpenTelemetry SDK to evalsieve, which\n\
         passes every error and {} of the rest to a pretend judge. Each verdict costs {}.\n",
        count(requests.len() as u64),
        percent(RATE),
        usd(PRICE_USD),
    ))?;
    loop {
        if let Some(outcome) = play(&requests).await? {
            return print(&outcome);
        }
    }
}

/// `None` if midnight fell within the run, and took its spend and scores.
async fn play(requests: &[Request]) -> Result<Option<String>, Failure> {
    let sampling = format!(
        "
  sample_rate: {RATE}
  cost_estimate: {PRICE_USD}
  per_app: {{crawler: {{cost_budget: {CRAWLER_BUDGET_USD}}}}}
  rules:
    - {{name: errors, match: {{error: true}}, sample_rate: 1.0}}
    - {{name: complaints, match: {{app: shop, attributes: {{{FEEDBACK}: down}}}}, sample_rate: 1.0}}"
    );
    let mut judge = Judge::bind().await?;
    let mut settings = settings(&sampling, &judge)?;
    // So few fit in memory, and the demo leaves nothing on disk.
    settings.records.keep_skipped = Duration::from_secs(3600);
    let service = Service::start(settings).await?;
    judge.start(receiver(&service))?;
    let sdk = Sdk::new("apps", receiver(&service))?;
    requests.iter().for_each(|request| sdk.send(request.trace()));
    let (observer, sent) = (service.engine.observer(), requests.len() as u64);
    let status = once_judged(&observer, sent).await?;
    let mut lines = outcome(&status, &observer, requests);

    let is_poor = |request: &&Request| request.app == SHOP.name && !request.failed && request.quality < BEARABLE;
    let disliked = Vec::from_iter(requests.iter().filter(is_poor));
    let receiver = service.http_address().expect("the demo's configuration has an HTTP receiver");
    complain(receiver, &disliked).await.map_err(DemoError::Feedback)?;
    lines.extend(second_look(&once_judged(&observer, sent).await?, &observer, &disliked));
    lines.push("\nTo watch a day's spend and an alarm on the status page: evalsieve demo --serve".into());
    judge.stop().await;
    let is_one_day = Wall(status.started_ms).day() == clock::now().wall.day();
    Ok(is_one_day.then(|| lines.join("\n")))
}

async fn once_judged(observer: &Observer, sent: u64) -> Result<Status, DemoError> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let status = observer.status(clock::now());
        let decided = status.decisions.values().sum();
        let chosen = status.decisions[&Evaluated] + status.late.decisions[&Evaluated];
        if decided == sent && status.budget.cost_reports["counted"] == chosen {
            return Ok(status);
        }
        if Instant::now() > deadline {
            return Err(DemoError::Stalled { decided, sent });
        }
        sleep(POLL).await;
    }
}

fn outcome(status: &Status, observer: &Observer, requests: &[Request]) -> Vec<String> {
    let judged =
        |decisions: &Reasons| format!("{} of {}", count(decisions[&Evaluated]), count(decisions.values().sum()));
    let mut lines = vec![format!(
        "Judged        {} requests, for {} in place of {}",
        judged(&status.decisions),
        usd(status.budget.limits.spent_usd),
        usd(requests.len() as f64 * PRICE_USD)
    )];
    if let Some(errors) = status.rules.iter().find(|rule| rule.rule.is_some()) {
        lines.push(format!("Errors first  {} failed requests were judged", judged(&errors.decisions)));
    }
    if let Some(crawler) = status.apps.iter().find(|app| app.app == CRAWLER.name) {
        lines.push(format!(
            "Budget held   crawler spent {} of its {} a day; {} more were turned away",
            usd(crawler.limits.spent_usd),
            usd(CRAWLER_BUDGET_USD),
            count(crawler.decisions[&OverBudget])
        ));
    }

    let explain = |request: &Request| observer.explain(&request.id, None, clock::now());
    let reason = |request: &Request| explain(request).stamp.map(|stamp| stamp.eval_decision_reason);
    let shop = || requests.iter().filter(|request| request.app == SHOP.name);
    if let Some(score) = status.scores.iter().find(|score| score.app == SHOP.name) {
        let plain = mean_quality(shop().filter(|request| reason(request) == Some(Evaluated)));
        lines.extend([
            "\nHow good are shop's answers?".into(),
            format!(
                "  {:.3}  the truth, over all its requests, which only a made-up app can know",
                mean_quality(shop())
            ),
            format!(
                "  {:.3}  evalsieve's weighted mean (95% interval {:.3} to {:.3})",
                score.mean, score.low, score.high
            ),
            format!("  {plain:.3}  the plain mean of the judge's scores, which the errors drag down"),
        ]);
    }
    lines.push("\nIs shop's new version as good as the old one?".into());
    lines.extend(versions(observer));
    if let Some(skipped) = requests.iter().rfind(|request| reason(request) == Some(OverBudget)) {
        lines.push(format!("\nWhy was {} not judged?\n  {}", skipped.id, explain(skipped).explanation));
    }
    lines
}

fn second_look(status: &Status, observer: &Observer, disliked: &[&Request]) -> Vec<String> {
    let explained = disliked.iter().map(|request| observer.explain(&request.id, None, clock::now()));
    let scores = Vec::from_iter(explained.filter(|it| it.first.is_some()).flat_map(|it| it.scores.into_values()));
    let mut lines = vec![
        format!("\nLater, users press thumbs-down on {} of shop's answers.", count(disliked.len() as u64)),
        format!(
            "  {:.3}  the mean score of the {} that had been skipped, and were judged late",
            scores.iter().sum::<f64>() / scores.len() as f64,
            count(status.late.decisions[&Evaluated])
        ),
    ];
    let shop = status.scores.iter().filter(|score| score.app == SHOP.name);
    lines.extend(shop.map(|score| format!("  {:.3}  shop's mean, which complaints cannot move", score.mean)));
    lines
}

fn versions(observer: &Observer) -> Vec<String> {
    let now = clock::now();
    let query = Query {
        app: Some(Name::new(SHOP.name)),
        labels: vec![Name::new("version")],
        ..Query::between(0..now.wall.0 + 1)
    };
    let line = |row: Row| {
        let verdict =
            row.comparison.as_ref().and_then(comparison).map(|verdict| format!(", {verdict}")).unwrap_or_default();
        format!(
            "  {:.3}  {} ({:.3} to {:.3}){verdict}",
            row.mean,
            row.by["version"].as_deref().unwrap_or_default(),
            row.low,
            row.high
        )
    };
    observer.historian().rows(&query, now).flatten().map(line).collect()
}

fn mean_quality<'a>(requests: impl Iterator<Item = &'a Request>) -> f64 {
    let (sum, count) = requests.fold((0.0, 0.0), |(sum, count), request| (sum + request.quality, count + 1.0));
    sum / count
}
