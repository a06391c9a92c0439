//! What a report says, and in which order.

mod build;
mod lab;
mod parts;
mod profile;
mod speed;

use super::{bytes, chart, seconds};
use crate::record::Record;
use crate::report::block::Block;
use parts::table;

pub(super) use build::releases;

pub(super) fn title(record: &Record) -> String {
    let subject = record
        .subject
        .as_ref()
        .map(|subject| format!(": {} {}", subject.name, subject.version.as_deref().unwrap_or("")));
    format!("pgoforge {}{}", record.command, subject.unwrap_or_default().trim_end())
}

pub(super) fn summary(record: &Record) -> Vec<Block> {
    let mut blocks = vec![Block::Paragraph(headline(record).join("\n"))];
    blocks.extend(speed::summary(record).into_iter().chain(lab::summary(record)));
    let mut lines = build::summary(record);
    lines.extend(notes(record));
    blocks.push(Block::List(lines));
    let result = record.variants.get(1).filter(|_| record.has_result() && record.passed());
    let programs = result.iter().flat_map(|variant| &variant.programs);
    let mut last: Vec<_> =
        programs.map(|program| format!("Published {}", record.folder.join(program).display())).collect();
    last.extend(
        record
            .archives
            .iter()
            .map(|archive| format!("Wrote {} ({})", archive.path.display(), bytes(archive.size))),
    );
    last.push(format!("Report: {}", record.folder.join("report.html").display()));
    blocks.push(Block::Paragraph(last.join("\n")));
    blocks.retain(|block| !block.is_empty());
    blocks
}

pub(super) fn whole(record: &Record) -> Vec<Block> {
    let mut blocks: Vec<_> = headline(record).into_iter().map(Block::Paragraph).collect();
    blocks.extend(record.failure.clone().map(Block::Code));
    let gates = record.gates.iter().map(|gate| {
        [gate.name.clone(), if gate.passed { "passed" } else { "FAILED" }.into(), gate.detail.clone()]
    });
    let archives = record.archives.iter().map(|archive| {
        [crate::store::files::name_of(&archive.path), bytes(archive.size), archive.sha256.clone()]
    });
    let first = [("Notes".into(), vec![Block::List(notes(record))])];
    let last = [
        ("Archives".into(), vec![table(["File", "Size", "SHA-256"], archives)]),
        ("Gates".into(), vec![table(["Gate", "Result", "Detail"], gates)]),
        ("Timeline".into(), timeline(record)),
        ("Provenance".into(), provenance(record)),
    ];
    let middle = [speed::sections(record), lab::sections(record), build::sections(record)].concat();
    for (heading, mut content) in first.into_iter().chain(middle).chain(last) {
        content.retain(|block| !block.is_empty());
        blocks.extend((!content.is_empty()).then_some(Block::Heading(heading)).into_iter().chain(content));
    }
    blocks
}

fn notes(record: &Record) -> Vec<String> {
    let waived =
        record.gates.iter().flat_map(|gate| &gate.waived).map(|finding| format!("Waived: {finding}"));
    waived.chain(record.notes.iter().cloned()).collect()
}

fn headline(record: &Record) -> Vec<String> {
    let mut lines = Vec::new();
    let mut failed: Vec<_> = record.failed_gates().map(|gate| gate.name.as_str()).collect();
    failed.dedup();
    if !record.passed() {
        let cause = if failed.is_empty() {
            "an error ended it".into()
        } else {
            format!("failed gate: {}", failed.join(", "))
        };
        lines.push(format!("{}: {cause}.", if record.has_result() { "Not published" } else { "Failed" }));
    }
    lines.extend(speed::headline(record).into_iter().chain(lab::headline(record)));
    if lines.is_empty() {
        let names: Vec<_> = record.gates.iter().map(|gate| gate.name.as_str()).collect();
        lines.push(if names.is_empty() {
            "Done.".into()
        } else {
            format!("Done. Gates passed: {}.", names.join(", "))
        });
    }
    lines
}

/// The stages that took the most time, in their order.
fn timeline(record: &Record) -> Vec<Block> {
    const MOST: usize = 30;
    let mut stages: Vec<_> = record.stages.iter().filter(|stage| !stage.reused).collect();
    let reused = record.stages.len() - stages.len();
    stages.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let left_out = stages.split_off(stages.len().min(MOST)).len();
    stages.sort_by(|a, b| a.start.total_cmp(&b.start));
    let rows = stages.iter().map(|stage| [stage.name.clone(), seconds(stage.start), seconds(stage.seconds)]);
    let others = [(reused, "were reused"), (left_out, "were shorter than these")];
    let others = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, why)| format!("{count} other step(s) {why}."));
    vec![
        Block::Bars(chart::timeline(&stages)),
        Block::Plain(table(["Stage", "Start", "Time"], rows).into()),
        Block::Paragraph(others.collect::<Vec<_>>().join(" ")),
    ]
}

fn provenance(record: &Record) -> Vec<Block> {
    let machine = &record.machine;
    let mut facts = vec![
        ["started".into(), record.started.clone()],
        ["machine".into(), format!("{}, {} cores, {}", machine.cpu, machine.cores, machine.system)],
        ["pgoforge".into(), record.pgoforge.clone()],
    ];
    facts.extend(record.tools.iter().map(|(tool, version)| [tool.clone(), version.clone()]));
    if let Some(subject) = &record.subject {
        facts.push(["source".into(), format!("{} (digest {})", subject.source, subject.source_digest)]);
        facts.extend(subject.revision.clone().map(|commit| ["revision".into(), commit]));
        facts.push(["build".into(), format!("{}, for {}", subject.system, subject.target)]);
    }
    let variants = record
        .variants
        .iter()
        .map(|variant| [variant.name.clone(), bytes(variant.size), variant.sha256.clone()]);
    vec![
        table(["Fact", "Value"], facts),
        table(["Variant", "Size", "SHA-256 of its first program"], variants),
    ]
}
