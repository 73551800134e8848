//! Makes a case's loads. Requests that were compressed for one serve the next too.

use std::fs;
use std::sync::Arc;

use crate::case::{Case, Workload};
use crate::failure::{Failure, Result};
use crate::load::{Extent, Load};
use crate::options::Options;
use crate::process::figure;
use crate::side::Side;
use crate::traffic::Traffic;
use crate::trial::Trial;

/// A sampler's first moments are its fastest, since it sends nothing yet. This is for the noise.
const SPARE: f64 = 1.2;

#[derive(Default)]
pub struct Supply(Option<(Workload, Arc<Traffic>)>);

impl Supply {
    pub fn fixed(&mut self, options: &Options, case: Case) -> Result<Load> {
        let rate = options.rate().unwrap_or(case.fixed_rate());
        let traffic = self.traffic(case, rate * options.length().as_secs_f64())?;
        Ok(Load::fixed(case, traffic, rate, options.length()))
    }

    /// Compressed requests are made ahead, so a first run of the `fastest` side shows how many it will take.
    pub async fn closed_loop(&mut self, options: &Options, case: Case, fastest: &Side) -> Result<Load> {
        let mut spans = 0.0;
        if case.gzip() {
            let probe = Load { rate: None, ..self.fixed(options, case)? };
            let trial = Trial::start(fastest, &probe).await?;
            let sent = probe.send(&[trial.servers[0].receiver], &trial.due).await?;
            spans = SPARE * sent.spans as f64 * options.length().div_duration_f64(sent.elapsed);
            let kibibytes = (probe.traffic.waves_for(spans) * probe.traffic.compressed_bytes_per_wave()) as u64 >> 10;
            if figure(&fs::read_to_string("/proc/meminfo")?, "MemAvailable").is_some_and(|free| kibibytes > free / 2) {
                return Err(Failure::TooMuchToCompress(kibibytes >> 10));
            }
        }
        Ok(Load::closed_loop(case, self.traffic(case, spans)?, Extent::Time(options.length())))
    }

    /// With this many spans compressed, if the case needs that.
    fn traffic(&mut self, case: Case, spans: f64) -> Result<&Arc<Traffic>> {
        self.0.take_if(|(workload, _)| *workload != case.workload);
        let (_, traffic) = self.0.get_or_insert_with(|| (case.workload, Arc::new(Traffic::new(case.workload))));
        if case.gzip() {
            let waves = traffic.waves_for(spans);
            Arc::get_mut(traffic).expect("the previous load was dropped").compress(waves)?;
        }
        Ok(traffic)
    }
}
