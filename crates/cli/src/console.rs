//! Messages and progress, which go to standard error. A closed pipe is nobody's fault.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use siftload::{Error, Event};
use siftload_tools::ToolError;

/// A run that is over sooner needs no bar.
const QUIET_START: Duration = Duration::from_millis(500);

pub struct Console {
    /// Draws only on a terminal.
    bar: ProgressBar,
}

impl Console {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(
            "{wide_bar} {percent:>3}%  {msg}  {binary_bytes_per_sec}  {eta} left",
        );
        Self {
            bar: ProgressBar::no_length()
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
        }
    }

    pub fn observe(&self, event: Event) {
        match event {
            Event::Warnings(warnings) => self.say(&format!("{}\n", warnings.render(true))),
            Event::Waiting(target) => {
                self.say(&format!("waiting for another run to finish with {target}"))
            }
            Event::Log(line) => self.say(line),
            Event::Progress { .. } if self.bar.is_hidden() || self.bar.elapsed() < QUIET_START => {}
            Event::Progress { records, bytes, total_bytes } => {
                self.bar.update(|bar| {
                    bar.set_len(total_bytes);
                    bar.set_pos(bytes);
                });
                self.bar.set_message(format!("{} records", HumanCount(records)));
            }
            _ => {}
        }
    }

    pub fn end_progress(&self) {
        if self.bar.length().is_some() {
            self.bar.finish_and_clear();
        }
    }

    pub fn say(&self, text: &str) {
        let write = || drop(writeln!(anstream::stderr(), "{text}"));
        if self.bar.length().is_some() { self.bar.suspend(write) } else { write() }
    }

    pub fn error(&self, text: &str) {
        self.say(&format!("\x1b[1;91merror\x1b[0m: {text}"));
    }

    pub fn failure(&self, error: &ToolError) {
        match error {
            ToolError::Run(Error::Pipeline(diagnostics)) => self.say(&diagnostics.render(true)),
            other => self.error(&other.to_string()),
        }
    }
}

/// A line of the result, on standard output.
pub fn print(text: &str) -> Result<(), ToolError> {
    write(|out| writeln!(out, "{text}"))
}

/// The result, on standard output. Its reader may leave early, but a full disk is an error.
pub fn write(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), ToolError> {
    let mut out = BufWriter::new(io::stdout().lock());
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(source) if source.kind() != ErrorKind::BrokenPipe => {
            Err(ToolError::Write { path: "standard output".into(), source })
        }
        _ => Ok(()),
    }
}
