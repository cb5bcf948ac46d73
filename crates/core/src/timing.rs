//! Where a process spends its CPU time, and how much of that more cores could not share.
//!
//! Each thread charges its time to the stage that it entered last. Until [`start`] is called, no
//! clock is read.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

use crate::flow::lock;

const OTHER: &str = "other";

static IS_ON: AtomicBool = AtomicBool::new(false);
static STAGES: Mutex<Vec<StageTime>> = Mutex::new(Vec::new());

thread_local! {
    /// What this thread is charging, and its clock when it started to.
    static OPEN: Cell<(Option<Account>, Duration)> = const { Cell::new((None, Duration::ZERO)) };
}

/// The CPU time of one stage, on all threads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StageTime {
    /// What the stage is called.
    pub name: &'static str,
    /// All of its time.
    pub total: Duration,
    /// The part that only one thread at a time could do.
    pub in_order: Duration,
}

#[derive(Debug, Clone, Copy)]
struct Account {
    name: &'static str,
    is_in_order: bool,
}

/// Goes back to the thread's earlier stage when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Timer {
    outer: Option<Account>,
    /// It belongs to its thread.
    thread: PhantomData<*const ()>,
}

impl Drop for Timer {
    fn drop(&mut self) {
        switch(self.outer);
    }
}

/// Starts to keep the accounts, for all threads of the process.
pub fn start() {
    IS_ON.store(true, Ordering::Relaxed);
}

/// Enters a stage that one thread at a time works on.
pub fn in_order(name: &'static str) -> Timer {
    Timer { outer: switch(Some(Account { name, is_in_order: true })), thread: PhantomData }
}

/// Enters a stage that any number of threads work on.
pub fn parallel(name: &'static str) -> Timer {
    Timer { outer: switch(Some(Account { name, is_in_order: false })), thread: PhantomData }
}

/// Returns the name of this thread's stage.
pub fn stage() -> &'static str {
    OPEN.get().0.map_or(OTHER, |account| account.name)
}

/// Returns the stages as they first came up, and last the time of the process that none has had.
pub fn stages() -> Vec<StageTime> {
    switch(OPEN.get().0);
    let (mut stages, others): (Vec<_>, Vec<_>) =
        lock(&STAGES).iter().cloned().partition(|stage| stage.name != OTHER);
    let named: Duration = stages.iter().map(|stage| stage.total).sum();
    let process = ProcessTime::try_now().map_or(named, |time| time.as_duration());
    let in_order = others.iter().map(|other| other.in_order).sum();
    stages.push(StageTime { name: OTHER, total: process.saturating_sub(named), in_order });
    stages
}

/// Charges the open account, and returns it.
#[inline]
fn switch(to: Option<Account>) -> Option<Account> {
    if !IS_ON.load(Ordering::Relaxed) {
        return None;
    }
    let now = ThreadTime::try_now().map_or(Duration::ZERO, |time| time.as_duration());
    let (open, since) = OPEN.replace((to, now));
    let (Account { name, is_in_order }, spent) = (open?, now.saturating_sub(since));
    let mut stages = lock(&STAGES);
    let stage = match stages.iter().position(|stage| stage.name == name) {
        Some(place) => &mut stages[place],
        None => {
            stages.push_mut(StageTime { name, total: Duration::ZERO, in_order: Duration::ZERO })
        }
    };
    stage.total += spent;
    stage.in_order += if is_in_order { spent } else { Duration::ZERO };
    open
}

#[test]
fn an_inner_stage_is_not_charged_to_the_outer_one() {
    let spin = |millis| {
        let start = ThreadTime::now();
        while start.elapsed() < Duration::from_millis(millis) {}
    };
    start();
    let outer = in_order("outer");
    spin(1);
    let inner = parallel("inner");
    spin(60);
    drop((inner, outer));
    let [outer, inner] = ["outer", "inner"]
        .map(|name| stages().into_iter().find(|stage| stage.name == name).unwrap());
    assert!(outer.total == outer.in_order && !outer.total.is_zero() && outer.total < inner.total);
    assert!(inner.in_order.is_zero() && inner.total >= Duration::from_millis(60));
}
