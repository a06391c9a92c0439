//! Folding identical functions whose addresses are not taken.

use std::fmt;

use super::kind::{Choice, Effect, Factor, FinalBuild, Offer, Program, Unfit};
use crate::error::Result;
use crate::recipe::Optimize;

const KEY: &str = "fold-code";

struct FoldCode;

pub(super) fn offer(optimize: &Optimize) -> Offer {
    Offer::of((KEY, "off"), "link options", [(FoldCode, optimize.fold_code)])
}

impl fmt::Display for FoldCode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(KEY)
    }
}

impl Factor for FoldCode {
    fn precondition(&self, _: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        Unfit::unless(program.link.is_by_lld_or_mold(), "the project's linker is not lld or mold")
    }

    fn apply(
        &self,
        _: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        effect.edit_each(programs, |edit| edit.flags.push("-Wl,--icf=safe".into()));
        Ok(())
    }
}
