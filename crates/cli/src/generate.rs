//! `generate`: files that describe the command and its language to other programs.

use std::io::{self, Write};

use clap_mangen::Man;
use siftload_tools::ToolError;

use crate::console;

#[derive(clap::Subcommand)]
pub enum GenerateCommand {
    /// Print the completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man,
    /// Print an XML Schema of pipelines, with which an editor completes and checks them
    Xsd,
}

/// `program` is the whole command line, which the completions and the man page describe.
pub fn execute(command: GenerateCommand, mut program: clap::Command) -> Result<(), ToolError> {
    console::write(|out| match command {
        GenerateCommand::Completions { shell } => {
            // The library would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program, "siftload", &mut script);
            out.write_all(&script)
        }
        GenerateCommand::Man => manual(program, out),
        GenerateCommand::Xsd => out.write_all(siftload::xml_schema().as_bytes()),
    })
}

/// One page, with a section for each command.
fn manual(program: clap::Command, out: &mut dyn Write) -> io::Result<()> {
    let mut command = program.disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    describe(&mut command, out)
}

fn describe(command: &mut clap::Command, out: &mut dyn Write) -> io::Result<()> {
    use clap_mangen::roff::{Roff, roman};
    let title = command.get_bin_name().unwrap_or("description").to_uppercase();
    let mut section = Roff::new();
    section.control("SH", [title.as_str()]).control("nf", []);
    command
        .clone()
        .term_width(72)
        .render_help()
        .to_string()
        .lines()
        .for_each(|line| _ = section.text([roman(line)]));
    section.control("fi", []).to_writer(out)?;
    command.get_subcommands_mut().try_for_each(|command| describe(command, out))
}
