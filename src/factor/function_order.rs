//! Putting the functions that ran together, the hottest first.

use std::fmt;

use super::kind::{Choice, Effect, Factor, FinalBuild, Offer, Program, Unfit};
use crate::error::{Result, failed};
use crate::profile::Counts;
use crate::recipe::Optimize;
use crate::store::{Key, files};

const KEY: &str = "function-order";

struct FunctionOrder;

pub(super) fn offer(optimize: &Optimize) -> Offer {
    Offer::of((KEY, "off"), "link options", [(FunctionOrder, optimize.function_order)])
}

impl fmt::Display for FunctionOrder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(KEY)
    }
}

impl Factor for FunctionOrder {
    fn precondition(&self, build: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        match build.profile {
            None => Unfit::unless(false, "it needs a profile"),
            Some(_) => {
                Unfit::unless(program.link.is_by_lld_or_mold(), "the project's linker is not lld or mold")
            }
        }
    }

    fn apply(
        &self,
        build: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        let profile = build.profile.ok_or_else(|| failed!("it needs a profile"))?;
        let step = build.store.quiet_step(Key::new(KEY).with(&profile.digest), |folder| {
            let counts = Counts::read(build.profiler, &profile.data, None)?;
            files::write(
                &folder.join("order"),
                counts.0.iter().flat_map(|own| [&own.symbol, "\n"]).collect::<String>(),
            )
        })?;
        let flag =
            format!("-Wl,--symbol-ordering-file={}/order,--no-warn-symbol-ordering", step.folder.display());
        effect.edit_each(programs, |edit| edit.flags.push(flag.clone()));
        Ok(())
    }
}
