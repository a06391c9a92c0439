//! The factors that a recipe or a bundle names, and those that it leaves to a race.

use crate::factor::{self, Choice, Offer};
use crate::profile::bundle::Bundle;
use crate::recipe::{Recipe, Switch};

pub(super) fn is_open(choice: &Choice) -> bool {
    choice.is_asked() || choice.switch == Switch::Auto && choice.is_raced
}

/// The choices that a race may consider.
pub fn open(recipe: &Recipe) -> Vec<Choice> {
    factor::offers(&recipe.optimize).into_iter().flat_map(|offer| offer.choices).filter(is_open).collect()
}

/// Each race's name, and its open choices.
pub fn races(recipe: &Recipe) -> Vec<(&'static str, Vec<Choice>)> {
    let choices =
        |offers: &[Offer]| offers.iter().flat_map(|offer| offer.choices.clone()).filter(is_open).collect();
    let offers = factor::offers(&recipe.optimize);
    offers
        .chunk_by(|one, next| one.race == next.race)
        .map(|offers| (offers[0].race, choices(offers)))
        .collect()
}

/// The choices that the recipe asks for, and those of a bundle that it does not turn off.
pub fn named(recipe: &Recipe, bundle: Option<&Bundle>) -> Vec<Choice> {
    let is_bundled =
        |choice: &Choice| choice.switch == Switch::Auto && bundled(bundle).any(|name| *name == choice.name());
    let all = factor::offers(&recipe.optimize).into_iter().flat_map(|offer| offer.choices);
    all.filter(|choice| choice.is_asked() || is_bundled(choice)).collect()
}

pub(super) fn bundled(bundle: Option<&Bundle>) -> impl Iterator<Item = &String> {
    bundle.into_iter().flat_map(|bundle| bundle.manifest.factors.iter().flatten())
}
