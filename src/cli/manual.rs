//! The manual page: the program, and then each command with its own options.

use std::io::{Result, Write};

use clap::Command;
use clap_mangen::Man;

pub fn write(mut program: Command, out: &mut dyn Write) -> Result<()> {
    program.build();
    Man::new(program.clone()).render(out)?;
    for command in program.get_subcommands().filter(|command| command.get_name() != "help") {
        let mut part = Vec::new();
        let own = command.clone().mut_args(|arg| {
            if arg.is_global_set() && arg.get_help_heading().is_some() { arg.hide(true) } else { arg }
        });
        let page = Man::new(own);
        page.render_synopsis_section(&mut part)?;
        page.render_options_section(&mut part)?;
        writeln!(out, ".SH \"PGOFORGE {}\"", command.get_name().to_uppercase())?;
        let part = String::from_utf8_lossy(&part);
        part.lines()
            .try_for_each(|line| writeln!(out, "{}", if line.starts_with(".SH") { ".PP" } else { line }))?;
    }
    Ok(())
}
