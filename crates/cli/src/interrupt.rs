//! Ctrl-C and SIGTERM. They end the process at once until a command has something to take back.

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::sync::{Arc, LazyLock};

use siftload::Disk;

static IS_INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// The file system, for work that is to stop at a signal.
pub fn disk() -> Disk {
    Disk::default().interrupted_by(IS_INTERRUPTED.clone())
}

/// From now on a signal only asks the work to stop. A second ends the process, and leaves the
/// tidying to the next run.
pub fn defer() {
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([
        signal_hook::consts::SIGINT,
        signal_hook::consts::SIGTERM,
    ]) {
        // `timeout` sends its signal twice.
        const ECHO: std::time::Duration = std::time::Duration::from_millis(300);
        std::thread::spawn(move || {
            let mut first = None;
            for signal in signals.forever() {
                SIGNAL.store(signal, Ordering::SeqCst);
                IS_INTERRUPTED.store(true, Ordering::SeqCst);
                if first.get_or_insert_with(std::time::Instant::now).elapsed() > ECHO {
                    obey();
                }
            }
        });
    }
}

/// Ends the process by the signal that it has had, if any, so that a shell script stops too.
pub fn obey() {
    if let signal @ 1.. = SIGNAL.load(Ordering::SeqCst) {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
}
