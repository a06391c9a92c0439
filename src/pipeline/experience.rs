//! What a subject's earlier runs have shown: what its builds cost, and what each factor gave.

use std::collections::BTreeMap;
use std::time::Duration;

use super::subject::Subject;
use crate::builder::Variant;
use crate::error::Result;
use crate::measure::{Belief, Budget};
use crate::record::Interval;
use crate::store::{Key, Store};

/// Each factor's expected speedup, by its name.
pub type Gains = BTreeMap<String, Interval>;

pub struct Experience<'a> {
    pub for_race: Budget,
    pub for_benchmark: Budget,
    store: &'a Store,
    /// It holds no digest of the source, since a factor does much the same for the next version.
    key: Key,
    stored: Gains,
    bundled: &'a Gains,
}

impl<'a> Experience<'a> {
    /// For a subject whose final build has just been made.
    pub fn recall(subject: &'a Subject<'_>, built: &Variant) -> Result<Self> {
        let (store, settings) = (subject.store, &subject.recipe.measure);
        let key = |what| Key::new(what).with(&built.programs).with(&subject.builder.project().target);
        // A run that finds its builds in the store still has their cost at stake.
        let longest =
            store.finished::<Duration>(key("build time")).map(|step| step.facts).unwrap_or_default();
        let builds = longest.max(store.events.elapsed());
        if builds > longest {
            store.remember(key("build time"), builds)?;
        }
        Ok(Self {
            for_race: Budget::race(settings, builds),
            for_benchmark: Budget::benchmark(settings, Some(builds)),
            stored: store.finished(key("gains")).map(|step| step.facts).unwrap_or_default(),
            bundled: &subject.earlier_races,
            key: key("gains"),
            store,
        })
    }

    /// The store's figure already holds what any bundle had said.
    pub fn of(&self, factor: &str) -> Belief {
        self.stored
            .get(factor)
            .or(self.bundled.get(factor))
            .map_or(Belief::UNKNOWN, |earlier| Belief::after(*earlier))
    }

    pub fn add(&self, gains: Gains) -> Result<()> {
        let all: Gains = self.stored.clone().into_iter().chain(gains).collect();
        if all == self.stored { Ok(()) } else { self.store.remember(self.key.clone(), all) }
    }
}
