//! Aligning the code for huge pages. The kernel can map a file with them only where its offsets and its
//! addresses line up on them.

use std::fmt;

use super::kind::{Choice, Effect, Factor, FinalBuild, Offer, PageUse, Program, Unfit};
use crate::error::Result;
use crate::recipe::Optimize;
use crate::toolchain::collector;

pub(super) const KEY: &str = "huge-pages";
const HUGE_PAGE: u64 = 2 << 20;

struct HugePages;

pub(super) fn offer(optimize: &Optimize) -> Offer {
    Offer::of((KEY, "off"), "link options", [(HugePages, optimize.huge_pages)])
}

impl fmt::Display for HugePages {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(KEY)
    }
}

impl Factor for HugePages {
    fn page_use(&self) -> PageUse {
        PageUse::Needs
    }

    fn precondition(&self, _: &FinalBuild<'_>, program: &Program<'_>) -> Result<Option<Unfit>> {
        let has_use = program.binary.text_size >= HUGE_PAGE || collector::is_used_by(&program.path);
        Unfit::unless(has_use, "its code would not fill one huge page")
    }

    fn apply(
        &self,
        _: &FinalBuild<'_>,
        programs: &[Program<'_>],
        _: &[Choice],
        effect: &mut Effect,
    ) -> Result<()> {
        effect.edit_each(programs, |edit| {
            edit.flags.push(format!("-Wl,-z,max-page-size={HUGE_PAGE},-z,separate-code"))
        });
        Ok(())
    }
}
