//! Work on another thread, while the calling one lets go of the GIL and listens for Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pyo3::prelude::*;
use siftload::{Disk, Event, Fault, Settings};
use siftload_core::flow::lock;

use crate::errors::{Result, Stop, guarded};
use crate::reader::calling_out;

const POLL: Duration = Duration::from_millis(50);
/// That of a program's main thread, on which the command does the same work.
const STACK_BYTES: usize = 8 << 20;

/// What has happened since the calling thread last looked.
#[derive(Default)]
struct News {
    /// Each with the method of the monitor that hears it.
    messages: Vec<(&'static str, String)>,
    progress: Option<(u64, u64, u64)>,
}

impl News {
    fn note(&mut self, event: Event) {
        match event {
            Event::Warnings(warnings) => self.messages.push(("warn", warnings.to_string())),
            Event::Waiting(target) => self
                .messages
                .push(("log", format!("waiting for another run to finish with {target}"))),
            Event::Log(line) => self.messages.push(("log", line.into())),
            Event::Progress { records, bytes, total_bytes } => {
                self.progress = Some((records, bytes, total_bytes))
            }
            _ => {}
        }
    }

    fn tell(self, monitor: &Bound<PyAny>) -> PyResult<()> {
        self.messages
            .into_iter()
            .try_for_each(|(method, text)| monitor.call_method1(method, (text,)).map(drop))?;
        self.progress.map_or(Ok(()), |progress| monitor.call_method1("advance", progress).map(drop))
    }
}

/// Gives `work` settings that report to `monitor`. An exception of that, or of a signal handler, stops the
/// work and is raised once it has tidied up. A second one is raised at once, as is the first with no
/// monitor, which is for work that writes nothing.
pub fn run<T: Send + 'static>(
    py: Python,
    monitor: Option<&Bound<PyAny>>,
    work: impl FnOnce(Settings) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let (news, is_stopped) =
        (Arc::new(Mutex::new(News::default())), Arc::new(AtomicBool::new(false)));
    let (noted, disk) = (news.clone(), Disk::default().interrupted_by(is_stopped.clone()));
    let settings = Settings {
        observer: Arc::new(move |event| lock(&noted).note(event)),
        disk,
        ..Settings::default()
    };
    let (sender, mut outcome) = channel();
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(move || _ = sender.send(guarded(|| work(settings))))?;
    let mut raised = None;
    loop {
        let outcome = &mut outcome;
        let ended = match py.detach(move || outcome.recv_timeout(POLL)) {
            Err(RecvTimeoutError::Timeout) => None,
            other => Some(
                other.unwrap_or_else(|error| Err(Stop::new(Fault::Environment, "internal", error))),
            ),
        };
        let news = std::mem::take(&mut *lock(&news));
        let listener = monitor.filter(|_| raised.is_none());
        if let Err(error) = calling_out(|| {
            py.check_signals().and_then(|()| listener.map_or(Ok(()), |monitor| news.tell(monitor)))
        }) {
            is_stopped.store(true, Ordering::Relaxed);
            if let Some(first) =
                raised.replace(error).or_else(|| raised.take_if(|_| monitor.is_none()))
            {
                return Err(first);
            }
        }
        match (ended, raised.as_ref()) {
            (None, _) => {}
            (Some(ended), None) => return Ok(ended?),
            (Some(ended), Some(error)) => {
                let note = ended
                    .as_ref()
                    .map_or_else(Stop::message, |_| "it came too late: siftload had done its work");
                // Python has had notes since 3.11.
                _ = error.value(py).call_method1("add_note", (note,));
                return Err(error.clone_ref(py));
            }
        }
    }
}
