//! Fair shares: half of what pacing allows goes by traffic, and half equally to each app and its versions.
//!
//! What one cannot use, since no rate goes above the configured one, goes to the others.

use super::versions::{Mix, VersionId};

/// What one app asks of a limit, in money or in slots.
#[derive(Debug, Clone, Copy)]
pub(super) struct Appetite {
    /// Over the whole time that the limit covers. It decides the app's share, so that its rate is steady.
    pub volume: f64,
    /// What is still to come of that.
    pub to_come: f64,
    /// The highest factor that its own limits allow.
    pub most: f64,
}

/// How one limit is divided among apps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Division {
    /// Infinite where everything fits.
    level: f64,
    volume: f64,
    apps: f64,
}

/// What an app gets of a limit.
#[derive(Debug, Clone, Copy)]
pub(super) struct Portion {
    pub factor: f64,
    /// How much of that it has for its traffic. The remainder is from the equal half.
    pub by_traffic: f64,
}

/// One factor for each of an app's busiest versions, and one for the rest.
#[derive(Debug, Clone)]
pub(super) struct Factors {
    busiest: Vec<(VersionId, f64)>,
    rest: f64,
}

/// One that takes `amount` × min(`most`, level × `boost`).
struct Taker {
    amount: f64,
    boost: f64,
    most: f64,
}

/// The level at which the takers together take `allowed`.
fn level(mut takers: Vec<Taker>, mut allowed: f64) -> f64 {
    takers.retain(|taker| taker.amount > 0.0 && taker.boost.is_finite());
    takers.sort_by(|a, b| (a.most / a.boost).total_cmp(&(b.most / b.boost)));
    let mut rising: f64 = takers.iter().map(|taker| taker.amount * taker.boost).sum();
    for Taker { amount, boost, most } in takers {
        let level = allowed.max(0.0) / rising;
        if rising > 0.0 && level * boost < most {
            return level;
        }
        allowed -= amount * most;
        rising -= amount * boost;
    }
    f64::INFINITY
}

impl Division {
    /// Spends what giving every app the factor `even` would.
    pub fn of(apps: &[Appetite], even: f64) -> Self {
        let present = apps.iter().filter(|app| app.volume > 0.0);
        let (volume, count) = (present.clone().map(|app| app.volume).sum(), present.clone().count() as f64);
        let mut division = Self { level: f64::INFINITY, volume, apps: count };
        if even < 1.0 {
            let allowed = present.clone().map(|app| app.to_come * even.min(app.most)).sum();
            let taker =
                |app: &Appetite| Taker { amount: app.to_come, boost: division.boost(app.volume), most: app.most };
            division.level = level(present.map(taker).collect(), allowed);
        }
        division
    }

    fn boost(&self, volume: f64) -> f64 {
        1.0 / self.volume + 1.0 / (self.apps * volume)
    }

    pub fn portion(&self, volume: f64) -> Portion {
        if volume <= 0.0 || self.volume <= 0.0 {
            return Portion { factor: 1.0, by_traffic: 0.5 };
        }
        let boost = self.boost(volume);
        Portion { factor: (self.level * boost).min(1.0), by_traffic: 1.0 / self.volume / boost }
    }
}

impl Factors {
    pub fn of(portion: Portion, mix: &Mix) -> Self {
        let Portion { factor, by_traffic } = portion;
        let parts = || mix.busiest.iter().map(|(_, part)| *part).chain([mix.rest]).filter(|part| *part > 0.0);
        let shares = parts().count() as f64;
        if factor >= 1.0 || shares <= 1.0 {
            return Self { busiest: Vec::new(), rest: factor };
        }
        let boost = |part: f64| by_traffic + (1.0 - by_traffic) / (shares * part);
        let level = level(parts().map(|part| Taker { amount: part, boost: boost(part), most: 1.0 }).collect(), factor);
        let factor_of = |part: f64| if part > 0.0 { (level * boost(part)).min(1.0) } else { factor };
        Self {
            busiest: mix.busiest.iter().map(|(id, part)| (*id, factor_of(*part))).collect(),
            rest: factor_of(mix.rest),
        }
    }

    pub fn get(&self, version: VersionId) -> f64 {
        self.busiest.iter().find(|(id, _)| *id == version).map_or(self.rest, |(_, factor)| *factor)
    }
}
