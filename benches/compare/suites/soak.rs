//! Whether memory and disk stay level over a long run of the shipped policy, with scores and `keep_skipped`.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::time::interval;

use crate::case::Case;
use crate::client;
use crate::failure::Result;
use crate::load::Load;
use crate::options::Options;
use crate::report::{MIB, Referee, Spread, Target, number, print_table};
use crate::side::Server;
use crate::tally::Tally;
use crate::traffic::Traffic;
use crate::trial::{Measurement, Trial};

const CASE: Case = Case::SHIPPED;
/// Remembered decisions and the budget's accounts each grow to a tenth of this at first, and must then stay level.
const MEMORY_LIMIT_MIB: u64 = 512;
/// Seconds from a record's spans to its score or its feedback.
const JUDGED_AFTER: usize = 20;
/// Spans a second. At the case's usual rate, that memory keeps too few skipped records for their feedback to find them.
const RATE: f64 = 10_000.0;

/// In MiB.
struct Reading {
    resident: f64,
    disk: f64,
}

pub async fn run(options: &Options, referee: &mut Referee) {
    let rate = options.rate().unwrap_or(RATE);
    let traffic = Arc::new(Traffic::new(CASE.workload));
    let load = Load::fixed(CASE, &traffic, rate, Duration::from_secs(60 * options.minutes));
    let title = format!("{} minutes of {CASE} at {} spans a second", options.minutes, number(rate));
    let mut readings = Vec::new();
    let outcome = referee.run(&title, soak(options, &load, rate, &mut readings)).await;

    let levels = |seconds: &[Reading]| [Spread::of(seconds, |it| it.resident), Spread::of(seconds, |it| it.disk)];
    let row = |(minute, seconds): (u32, _)| {
        let [resident, disk] = levels(seconds).map(|level| level.cell());
        [minute.to_string(), resident, disk]
    };
    let rows = Vec::from_iter((1..).zip(readings.chunks_exact(60)).map(row));
    print_table(&title, ["minute", "resident MiB", "on disk MiB"], &rows);
    let quarter = readings.len() / 4;
    let (second, last) = (levels(&readings[quarter..2 * quarter]), levels(&readings[3 * quarter..]));
    for (name, (last, second)) in ["Memory", "Disk"].into_iter().zip(last.iter().zip(&second)) {
        println!("{name} in the last quarter ÷ in the second: {}.", Target::AtMost(1.05).judge(last.over(second)));
    }
    if let Some((run, scores)) = outcome {
        let [spans, cpu, peak] = [run.spans as f64, run.cpu_per_span, run.peak_memory / MIB].map(number);
        println!("{spans} spans at {cpu} ns of CPU each, and {} scores counted.", number(scores as f64));
        println!("The peak is {peak} MiB, under a limit of {MEMORY_LIMIT_MIB}.\n");
    }
}

/// Adds a reading each second. Returns also how many scores were counted.
async fn soak(options: &Options, load: &Load, rate: f64, readings: &mut Vec<Reading>) -> Result<(Measurement, u64)> {
    let mut rules = crate::policy::policy(load)?["sampling"]["rules"].take();
    let disliked = json!({"name": "disliked", "match": {"attributes": {"user.feedback": "bad"}}, "sample_rate": 1.0});
    rules.as_array_mut().into_iter().for_each(|rules| rules.push(disliked.clone()));
    let settings =
        json!({"memory_limit_mib": MEMORY_LIMIT_MIB, "records": {"keep_skipped": "1m"}, "sampling": {"rules": rules}});
    let mut trial = Trial::start(&options.evalsieve().with(settings), load).await?;
    let (due, mut seconds) = (trial.due.clone(), interval(Duration::from_secs(1)));
    let mut watch = async |server: &Server| -> Result<()> {
        seconds.tick().await;
        if let Some(second) = readings.len().checked_sub(JUDGED_AFTER) {
            judge(server, &load.traffic, load.traffic.waves_for(rate * second as f64), &due).await?;
        }
        let Reading { resident, disk } = *readings.push_mut(read(server)?);
        if readings.len().is_multiple_of(60) {
            eprintln!("minute {}: {} MiB resident, {} on disk", readings.len() / 60, number(resident), number(disk));
        }
        Ok(())
    };
    let sending = trial.send_while(load, async |servers| {
        loop {
            if let Err(failure) = watch(&servers[0]).await {
                return failure;
            }
        }
    });
    sending.await?;
    let scores = trial.servers[0].status("/score_reports/counted").await?;
    Ok((trial.finish().await?, scores))
}

fn read(server: &Server) -> Result<Reading> {
    let mut disk = 0;
    if let Some(directory) = &server.directory {
        // A file may be deleted meanwhile.
        disk = fs::read_dir(directory)?.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
    }
    Ok(Reading { resident: server.process.resident_memory()? as f64 / MIB, disk: disk as f64 / MIB })
}

/// Scores a wave's sampled records, and gives one of the others a thumbs-down, which makes it due.
async fn judge(server: &Server, traffic: &Traffic, wave: usize, due: &Mutex<Tally>) -> Result<()> {
    let mut records = traffic.records(wave);
    for ids in records.iter().filter(|ids| ids.sampled) {
        let score = json!({"record_id": hex::encode(ids.trace), "metric": "relevance", "score": ids.trace[0] % 2});
        client::post(server.receiver, "/v1/scores", &score).await?;
    }
    let Some(disliked) = records.iter_mut().find(|ids| !ids.sampled) else { return Ok(()) };
    let feedback = json!({"record_id": hex::encode(disliked.trace), "attributes": {"user.feedback": "bad"}});
    disliked.sampled = true;
    (0..traffic.requests_per_wave()).for_each(|request| traffic.note_due(request, &records, &mut due.lock()));
    client::post(server.receiver, "/v1/feedback", &feedback).await.map(drop)
}
