//! One workload's training so far, kept where a killed run leaves it for the next.
//!
//! A killed process may have added half of its counts, and nothing can take those out again. So runs
//! that overlap write to separate folders, the lanes, and between two of its runs a lane is copied to
//! a checkpoint, with the cases that it holds. Only checkpoints are trusted after a kill.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::error::{At, Result};
use crate::process::check_interrupt;
use crate::store::files;
use crate::toolchain::tally::{OURS, Tally};

/// A lane trains for this many times as long as its checkpoint takes, before the next.
const TRAINING_PER_CHECKPOINT: u32 = 40;
const FIRST_GUESS: Duration = Duration::from_micros(400);
/// In a checkpoint, after the counts: one that was cut short lacks it.
const CASES: &str = "@cases.json";

pub(super) struct Progress {
    raw: PathBuf,
    checkpoints: PathBuf,
    /// The cases that an earlier run finished.
    done: BTreeSet<usize>,
    idle: Mutex<Vec<Lane>>,
    next_lane: AtomicUsize,
    /// The folder of each case that has one to itself.
    apart: Mutex<Vec<(usize, PathBuf)>>,
}

struct Lane {
    number: usize,
    cases: Vec<usize>,
    checkpoint: Option<PathBuf>,
    kept_at: Instant,
    cost: Duration,
}

impl Progress {
    /// Fills the empty folder `raw` from the `checkpoints` that an earlier run left.
    pub fn resume(raw: &Path, checkpoints: &Path) -> Result<Self> {
        files::create_folder(raw)?;
        files::create_folder(checkpoints)?;
        let mut found: Vec<_> =
            files::list(checkpoints)?.into_iter().map(|file| (numbers_of(&file), file)).collect();
        // A lane has two if the kill came before its older one was removed.
        found.sort_by(|a, b| b.cmp(a));
        let (mut done, mut lanes, mut apart) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (numbers, file) in found {
            let lane = numbers.map(|(lane, _)| lane).filter(|lane| !lanes.contains(lane));
            let cases = lane.map(|lane| restore(&file, &lane_folder(raw, lane))).transpose()?.flatten();
            match cases {
                Some(cases) => {
                    if let (&[case], Some(lane)) = (&cases[..], lane) {
                        apart.push((case, lane_folder(raw, lane)));
                    }
                    done.extend(cases);
                    lanes.extend(lane);
                }
                None => files::remove(&file)?,
            }
        }
        let next_lane = lanes.last().map_or(0, |last| last + 1).into();
        Ok(Self {
            raw: raw.into(),
            checkpoints: checkpoints.into(),
            done,
            idle: Mutex::default(),
            next_lane,
            apart: apart.into(),
        })
    }

    /// Unless `case` is done, has `run` add its counts to a folder that no other run is using.
    /// If it `is_apart`, no other run ever does.
    pub fn run(&self, case: usize, is_apart: bool, run: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        if self.done.contains(&case) {
            return Ok(());
        }
        let idle = self.idle.lock().expect("no holder panics").pop_if(|_| !is_apart);
        let mut lane = idle.map_or_else(|| self.open_lane(), Ok)?;
        run(&lane_folder(&self.raw, lane.number))?;
        // A program that is told to stop may exit with 0, with its work half done.
        check_interrupt()?;
        lane.cases.push(case);
        if is_apart || lane.kept_at.elapsed() >= lane.cost * TRAINING_PER_CHECKPOINT {
            self.keep(&mut lane)?;
        }
        match is_apart {
            true => {
                self.apart.lock().expect("no holder panics").push((case, lane_folder(&self.raw, lane.number)))
            }
            false => self.idle.lock().expect("no holder panics").push(lane),
        }
        Ok(())
    }

    /// Each case whose counts are alone in a folder, with that folder.
    pub fn apart(self) -> Vec<(usize, PathBuf)> {
        self.apart.into_inner().expect("no holder panics")
    }

    fn open_lane(&self) -> Result<Lane> {
        let number = self.next_lane.fetch_add(1, Ordering::Relaxed);
        Tally::start(&lane_folder(&self.raw, number))?;
        Ok(Lane { number, cases: Vec::new(), checkpoint: None, kept_at: Instant::now(), cost: FIRST_GUESS })
    }

    fn keep(&self, lane: &mut Lane) -> Result<()> {
        let (began, file) =
            (Instant::now(), self.checkpoints.join(format!("{}-{}", lane.number, lane.cases.len())));
        let folder = lane_folder(&self.raw, lane.number);
        pack(&folder, &files::walk(&folder)?, &lane.cases, &file).at("write", &file)?;
        lane.checkpoint.replace(file).iter().try_for_each(|older| files::remove(older))?;
        // One stall of a busy machine must not put the next checkpoint far off.
        (lane.cost, lane.kept_at) = (began.elapsed().min(lane.cost * 2), Instant::now());
        Ok(())
    }
}

fn lane_folder(raw: &Path, number: usize) -> PathBuf {
    raw.join(format!("{OURS}lane-{number}"))
}

/// A checkpoint's lane, and how many cases it holds.
fn numbers_of(checkpoint: &Path) -> Option<(usize, usize)> {
    let (lane, cases) = checkpoint.file_name()?.to_str()?.split_once('-')?;
    Some((lane.parse().ok()?, cases.parse().ok()?))
}

/// One file costs far less to make and remove than a copy of each of gcc's.
fn pack(folder: &Path, names: &[PathBuf], cases: &[usize], file: &Path) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 16, File::create(file)?));
    let mut add = |name: &Path, bytes: Vec<u8>| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, &*bytes)
    };
    names.iter().try_for_each(|name| add(name, std::fs::read(folder.join(name))?))?;
    add(CASES.as_ref(), serde_json::to_vec(cases)?)?;
    archive.into_inner()?.flush()
}

/// The cases whose counts are now in `folder`. None, and no folder, for a checkpoint that is not whole.
fn restore(checkpoint: &Path, folder: &Path) -> Result<Option<Vec<usize>>> {
    let unpacked =
        File::open(checkpoint).and_then(|file| tar::Archive::new(BufReader::new(file)).unpack(folder));
    let cases = unpacked.ok().and_then(|()| files::read_json(&folder.join(CASES)));
    files::remove(&if cases.is_some() { folder.join(CASES) } else { folder.into() })?;
    Ok(cases)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::failed;

    /// Runs ten cases, of which each adds its number to its lane's file. `fatal` fails after adding it.
    fn train(work: &Path, fatal: Option<usize>) -> (Vec<usize>, Vec<u8>) {
        let raw = work.join("raw");
        files::remove(&raw).unwrap();
        let (progress, mut ran) = (Progress::resume(&raw, &work.join("checkpoints")).unwrap(), Vec::new());
        let _ = (0..10).try_for_each(|case| {
            progress.run(case, case == 5, |lane| {
                ran.push(case);
                let before = std::fs::read(lane.join("counts")).unwrap_or_default();
                files::write(&lane.join("counts"), [before, vec![case as u8]].concat())?;
                std::thread::sleep(FIRST_GUESS * TRAINING_PER_CHECKPOINT);
                if Some(case) == fatal { Err(failed!("killed")) } else { Ok(()) }
            })
        });
        let lanes = files::list(&raw).unwrap().into_iter();
        let mut counted: Vec<_> = lanes.flat_map(|lane| files::read(&lane.join("counts")).unwrap()).collect();
        counted.sort();
        (ran, counted)
    }

    #[test]
    fn each_case_is_counted_once_however_often_training_is_broken_off() {
        let work = tempfile::tempdir().unwrap();
        train(work.path(), Some(3));
        train(work.path(), Some(7));
        let (ran, counted) = train(work.path(), None);
        assert!(!ran.contains(&0) && !ran.contains(&1), "{ran:?}");
        assert_eq!(counted, Vec::from_iter(0..10));
    }

    #[test]
    fn a_checkpoint_that_was_cut_short_is_not_trusted() {
        let work = tempfile::tempdir().unwrap();
        train(work.path(), Some(3));
        let checkpoint = files::list(&work.path().join("checkpoints")).unwrap().remove(0);
        files::write(&checkpoint, &files::read(&checkpoint).unwrap()[..2048]).unwrap();
        assert_eq!(train(work.path(), None), (Vec::from_iter(0..10), Vec::from_iter(0..10)));
    }
}
