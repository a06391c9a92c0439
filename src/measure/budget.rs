//! How long timing may take.

use std::time::Duration;

use crate::recipe::Measure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// For a race, or for each workload of a benchmark.
    pub usual: Duration,
    /// For a whole race or benchmark that is then still open, which on a calm machine few are.
    pub overtime: Duration,
}

/// The budget that is in proportion to `builds`, with this much at most for its `usual` part.
fn following(builds: Duration, most: Duration) -> Budget {
    /// Builds that take this long earn all of the usual time.
    const WORTH_ALL: f64 = 120.0;
    Budget {
        usual: most.mul_f64((builds.as_secs_f64() / WORTH_ALL).clamp(0.25, 1.0)),
        overtime: (builds / 4).clamp(Duration::from_secs(10), Duration::from_mins(5)),
    }
}

impl Budget {
    /// `builds` is what the builds and their training took.
    pub fn race(settings: &Measure, builds: Duration) -> Self {
        let usual = settings.race_time();
        settings.race_time.map_or(following(builds, usual), |_| Self { usual, overtime: usual * 3 })
    }

    /// There are no `builds` where the binaries were given.
    pub fn benchmark(settings: &Measure, builds: Option<Duration>) -> Self {
        let usual = settings.time();
        match (settings.time, builds) {
            (Some(_), _) => Self { usual, overtime: Duration::ZERO },
            (None, None) => Self { usual, overtime: usual },
            (None, Some(builds)) => following(builds, usual),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toy_gets_seconds_and_an_hours_build_gets_minutes() {
        let seconds = |builds| {
            let budget = Budget::race(&Measure::default(), Duration::from_secs(builds));
            (budget.usual.as_secs(), budget.overtime.as_secs())
        };
        assert_eq!([2, 200, 3600].map(seconds), [(1, 10), (4, 50), (4, 300)]);
    }
}
