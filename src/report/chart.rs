//! The geometry of charts. Every position is a percentage of the plot's width or height.

use serde::Serialize;

use crate::record::{Interval, Stage};

#[derive(Clone, Debug, Serialize)]
pub(super) struct Tick {
    at: f64,
    label: String,
}

/// Rows of bars along one axis.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Bars {
    pub rows: Vec<Bar>,
    ticks: Vec<Tick>,
    /// Where "no change" is.
    datum: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Bar {
    label: String,
    is_part: bool,
    from: f64,
    width: f64,
    mark: Option<f64>,
    text: String,
    /// `faster`, `slower` or something neutral.
    tone: String,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Plot {
    title: String,
    x: Vec<Tick>,
    y: Vec<Tick>,
    lines: Vec<Line>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) struct Line {
    pub name: String,
    pub points: Vec<[f64; 2]>,
    /// Vertical strokes: an interval at a point.
    pub spans: Vec<[f64; 3]>,
    /// A point that is only a lower bound.
    pub stop: Option<[f64; 2]>,
    pub is_guide: bool,
}

/// A logarithmic axis with a little room at each end.
struct Axis(f64, f64);

impl Axis {
    fn over(values: impl Iterator<Item = f64>) -> Self {
        let logs: Vec<_> = values.filter(|value| *value > 0.0 && value.is_finite()).map(f64::ln).collect();
        let (low, high) = (
            logs.iter().copied().reduce(f64::min).unwrap_or(0.0),
            logs.iter().copied().reduce(f64::max).unwrap_or(0.0),
        );
        let room = ((high - low) * 0.05).max(0.01);
        Self(low - room, high + room)
    }

    fn at(&self, value: f64) -> f64 {
        rounded(((value.max(f64::MIN_POSITIVE).ln() - self.0) / (self.1 - self.0) * 100.0).clamp(0.0, 100.0))
    }

    /// Those of `values` that lie on the axis, each at least `apart` from the ones before it.
    fn ticks(&self, values: impl Iterator<Item = (f64, String)>, apart: f64) -> Vec<Tick> {
        let mut ticks: Vec<Tick> = Vec::new();
        for (value, label) in values.filter(|(value, _)| (self.0..=self.1).contains(&value.ln())) {
            let at = self.at(value);
            if ticks.iter().all(|tick| (tick.at - at).abs() >= apart) {
                ticks.push(Tick { at, label });
            }
        }
        ticks
    }

    fn ratios(&self) -> Vec<Tick> {
        let round =
            [1.0, 2.0, 0.5, 4.0, 0.25, 10.0, 0.1, 1.5, 0.75, 1.2, 0.9, 1.1, 1.3, 1.4, 0.95, 1.05, 0.98, 1.02];
        self.ticks(round.into_iter().map(|ratio| (ratio, format!("{ratio}x"))), 17.0)
    }
}

fn rounded(share: f64) -> f64 {
    (share * 100.0).round() / 100.0
}

/// Each row is a label, whether it is a part of the row above, and its interval.
pub(super) fn intervals(rows: Vec<(String, bool, Interval)>) -> Bars {
    // A very wide interval runs off the axis, so that it does not squeeze all the others.
    let ends = rows
        .iter()
        .flat_map(|(.., found)| [found.low.max(found.estimate / 1.3), found.high.min(found.estimate * 1.3)]);
    let axis = Axis::over(ends.chain([0.97, 1.03]));
    let bar = |(label, is_part, found): (String, bool, Interval)| Bar {
        label,
        is_part,
        from: axis.at(found.low),
        width: rounded(axis.at(found.high) - axis.at(found.low)),
        mark: Some(axis.at(found.estimate)),
        text: format!("{:.2}x", found.estimate),
        tone: found.verdict().to_string(),
    };
    Bars { rows: rows.into_iter().map(bar).collect(), ticks: axis.ratios(), datum: Some(axis.at(1.0)) }
}

pub(super) fn timeline(stages: &[&Stage]) -> Bars {
    let end = stages.iter().map(|stage| stage.start + stage.seconds).fold(1e-3, f64::max);
    let bar = |stage: &&Stage| Bar {
        label: stage.name.clone(),
        is_part: false,
        from: rounded(stage.start / end * 100.0),
        width: rounded(stage.seconds / end * 100.0),
        mark: None,
        text: super::seconds(stage.seconds),
        tone: "stage".into(),
    };
    let ticks = [50.0, 100.0].map(|at| Tick { at, label: super::seconds(end * at / 100.0) }).into();
    Bars { rows: stages.iter().map(bar).collect(), ticks, datum: None }
}

/// Both axes are logarithmic. `x` has the ticks to choose from, and `y` those for the values that are plotted.
pub(super) fn plot(
    title: &str,
    mut lines: Vec<Line>,
    x: Vec<(f64, String)>,
    y: Option<Vec<(f64, String)>>,
) -> Plot {
    lines.iter_mut().for_each(|line| line.points.retain(|[_, value]| *value > 0.0));
    let all: Vec<[f64; 2]> = lines
        .iter()
        .flat_map(|line| {
            let spans = line.spans.iter().flat_map(|[x, low, high]| [[*x, *low], [*x, *high]]);
            line.points.iter().copied().chain(line.stop).chain(spans)
        })
        .collect();
    let [across, up] = [0, 1].map(|which| Axis::over(all.iter().map(|point| point[which])));
    let place = |point: &mut [f64; 2]| *point = [across.at(point[0]), rounded(100.0 - up.at(point[1]))];
    for line in &mut lines {
        line.points.iter_mut().chain(&mut line.stop).for_each(place);
        line.spans.iter_mut().for_each(|[x, low, high]| {
            (*x, *low, *high) = (across.at(*x), 100.0 - up.at(*low), 100.0 - up.at(*high))
        });
    }
    let y = y.map_or_else(|| up.ratios(), |values| up.ticks(values.into_iter(), 12.0));
    Plot { title: title.into(), x: across.ticks(x.into_iter(), 14.0), y, lines }
}
