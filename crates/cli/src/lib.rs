//! The `siftload` command: arguments and presentation.

mod args;
mod console;
mod dim;
mod generate;
mod init;
mod interrupt;
mod json;
mod options;
mod preview;
mod rematch;
mod run;
mod show;
mod summary;
mod tables;
#[cfg(feature = "delta")]
mod versions;

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};

use clap::{CommandFactory, Parser};
use siftload::cluster::Cluster;
use siftload::{Fault, Pipeline, Settings};
use siftload_tools::ToolError;

use crate::args::{Args, Command};
use crate::console::Console;
pub use crate::run::{memory_size, report_path};

/// Does what a command line says, whose first word is the program's name, and returns the exit code.
/// It takes over the process's signals and panics, and may end it.
pub fn main(words: Vec<OsString>) -> u8 {
    main_on(words, None)
}

/// Does the same, but `run` and `check` are for a cluster if one is given.
pub fn main_on(words: Vec<OsString>, cluster: Option<Arc<dyn Cluster>>) -> u8 {
    let args = Args::try_parse_from(&words).unwrap_or_else(|error| {
        if error.use_stderr() {
            let message = siftload_dsl::hide_passwords(&error.to_string());
            json::print_if_asked(&words, "usage", message.clone());
            if message != error.to_string() {
                eprint!("{message}");
                std::process::exit(error.exit_code());
            }
        }
        error.exit()
    });
    // A reader turns a panic in a library into an error about the file, so none is shown until it
    // is known to have got this far.
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    panic::set_hook(Box::new(|panic| {
        LAST_PANIC.lock().into_iter().for_each(|mut last| *last = panic.to_string())
    }));

    let console = Arc::new(Console::new());
    let outcome =
        panic::catch_unwind(AssertUnwindSafe(|| execute(args.command, &console, cluster)));
    console.end_progress();
    let fault = match outcome {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => {
            console.failure(&error);
            error.fault()
        }
        Err(_) => {
            let panic = LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default();
            let message = format!("this is a bug in siftload: {panic}");
            console.error(&message);
            json::print_if_asked(&words, "internal", message);
            Fault::Environment
        }
    };
    interrupt::obey();
    fault as u8
}

/// Returns what a signal to the command sets.
pub fn interruption() -> siftload::CancelToken {
    interrupt::disk().cancel
}

fn execute(
    command: Command,
    console: &Arc<Console>,
    cluster: Option<Arc<dyn Cluster>>,
) -> Result<(), ToolError> {
    match command {
        Command::Init(init) => init.execute(console)?,
        Command::Run(run) => run.execute(console, cluster)?,
        Command::Rematch(rematch) => rematch.execute(console)?,
        Command::Generate(command) => generate::execute(command, Args::command())?,
        Command::Preview(preview) => preview.execute(console)?,
        Command::Tables(tables) => tables.execute(console)?,
        Command::Show(show) => show.execute(console)?,
        #[cfg(feature = "delta")]
        Command::Versions(command) => versions::execute(command, console)?,
        Command::Dim(command) => dim::execute(command, console)?,
        Command::Check(pipeline) => {
            let notes = Pipeline::open(
                &pipeline.path,
                Settings { cluster, ..pipeline.common.settings(console) },
            )?
            .check()?;
            notes.iter().for_each(|note| console.say(&format!("note: {note}")));
            console.say(&format!("{} is ready to run", pipeline.path.display()));
        }
    }
    Ok(())
}
