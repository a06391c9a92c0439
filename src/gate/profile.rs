//! The gates on counts: that training wrote them, and that the final build applied them.

use super::finding::{Finding, judge, pass};
use crate::error::Result;
use crate::profile::Part;
use crate::recipe::Gates;
use crate::record::{Gate, ProfileFacts, Record};
use crate::report::percent;

/// Notes the counts that were lost, and fails if a workload lost most or has none.
pub fn training(parts: &[Part], limits: &Gates, record: &mut Record) -> Result<()> {
    const REMEDY: &str = "Mend the workload, or leave it out.";
    record.notes.extend(parts.iter().flat_map(|part| part.losses.notes(&part.name)));
    let fault = |part: &Part| part.losses.fault(&part.name, part.total);
    let empty: Vec<_> = parts.iter().filter(|part| part.total == 0).filter_map(fault).collect();
    let lossy =
        parts.iter().filter_map(|part| Some(Finding::about("lost-counts", &part.name, fault(part)?, REMEDY)));
    let ran = "every workload ran the instrumented program";
    // There is no waiving a workload that trained nothing.
    let gate = if empty.is_empty() {
        judge("training", lossy.collect(), limits, ran)
    } else {
        Gate::new("training", &empty, REMEDY, ran)
    };
    pass(record, gate)
}

pub fn applied(facts: &ProfileFacts, least: f64) -> Gate {
    const REMEDY: &str = "With a bundle, train again. Otherwise see that no wrapper drops the compiler's flags, and that \
        the project builds the same code each time.";
    let found = format!("the final build applied {} of the training counts", percent(facts.applied));
    let fault = (facts.applied < least).then(|| {
        let names: Vec<_> = facts.unapplied.iter().map(|hot| hot.name.as_str()).collect();
        let changes: String = facts
            .changes
            .iter()
            .map(|change| format!("\nChanged since the bundle was made: {change}"))
            .collect();
        format!(
            "{found}, and must apply {}\nThe hottest functions that it missed: {}{changes}",
            percent(least),
            names.join(", ")
        )
    });
    Gate::new("profile", fault.as_slice(), REMEDY, found)
}

pub fn stale_for_bolt(fault: String) -> Gate {
    Gate::new("BOLT profile", &[fault], "Train again, or leave BOLT out with --set optimize.bolt=off.", "")
}
