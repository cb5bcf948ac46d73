//! Moves items through parallel and ordered stages on rayon.
//!
//! No worker ever waits for its turn. One that brings an item to an ordered stage too early leaves
//! it there and finds other work; whoever brings the next item in order runs all that are ready.
//! Errors travel like items, so the one that ends a run is the earliest in the input.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::Scope;
use rayon::prelude::*;

use crate::timing;

/// A stage, with all that follow it.
pub type NextStage<'a, T, E> = Box<dyn Stage<T, E> + 'a>;

/// Takes items. [`parallel`], [`ordered`] and [`last`] make one.
pub trait Stage<T, E>: Send + Sync {
    /// Takes the item with this number.
    fn push<'s>(&'s self, cx: StageContext<'s, '_, E>, turn: u64, item: Result<T, E>);
}

/// What a stage needs of the run that it is in.
pub struct StageContext<'s, 'r, E> {
    scope: &'r Scope<'s>,
    feeder: &'s dyn Feeder<E>,
}

/// Runs `work` on any number of items at once.
pub fn parallel<'a, T: 'a, U: 'a, E: 'a>(
    work: impl Fn(T) -> Result<U, E> + Send + Sync + 'a,
    next: NextStage<'a, U, E>,
) -> NextStage<'a, T, E> {
    let stage = timing::stage();
    let work = move |item| {
        let _timer = timing::parallel(stage);
        work(item)
    };
    Box::new(Parallel { work: Box::new(work), next })
}

/// Runs `work` on one item at a time, in order. An item for which it gives `None` is finished.
pub fn ordered<'a, T: Send + 'a, U: Send + 'a, E: Send + 'a>(
    mut work: impl FnMut(T) -> Result<Option<U>, E> + Send + 'a,
    next: NextStage<'a, U, E>,
) -> NextStage<'a, T, E> {
    let stage = timing::stage();
    let work = move |item| {
        let _timer = timing::in_order(stage);
        work(item)
    };
    let worker = Worker { work: Box::new(work), passed_on: 0, failed: false };
    Box::new(Ordered {
        queue: Mutex::new(Queue { waiting: BTreeMap::new(), turn: 0, worker: Some(worker) }),
        next,
    })
}

/// The last stage: runs `work` on one item at a time, in order.
pub fn last<'a, T: Send + 'a, E: Send + 'a>(
    mut work: impl FnMut(T) -> Result<(), E> + Send + 'a,
) -> NextStage<'a, T, E> {
    ordered(move |item| work(item).map(|()| None), Box::new(FinalStage))
}

/// Feeds the items to the stages, with at most `window` of them under way.
///
/// # Errors
///
/// Returns the error of the earliest item that fails, for any number of threads.
pub fn run<T: Send, E: Send>(
    mut items: impl Iterator<Item = Result<T, E>> + Send,
    window: usize,
    first: NextStage<T, E>,
) -> Result<(), E> {
    let (stage, _waiting) = (timing::stage(), timing::parallel("other"));
    let items = std::iter::from_fn(move || {
        let _timer = timing::in_order(stage);
        items.next()
    });
    let feed = InputQueue {
        state: Mutex::new(FeedState {
            items: Some(items),
            turn: 0,
            room: window,
            stopped: false,
            error: None,
        }),
        first,
    };
    rayon::scope(|scope| feed.wake(scope, 0));
    lock(&feed.state).error.take().map_or(Ok(()), Err)
}

/// Does the work for all items side by side, and returns the results in their order.
pub fn each<T: Send, U: Send>(
    items: impl IntoParallelIterator<Item = T>,
    work: impl Fn(T) -> U + Send + Sync,
) -> Vec<U> {
    let (stage, _waiting) = (timing::stage(), timing::parallel("other"));
    let timed = |item| {
        let _timer = timing::parallel(stage);
        work(item)
    };
    items.into_par_iter().map(timed).collect()
}

/// Does some work on threads of its own, which end with it; 0 is one for each core. A process that
/// is forked afterwards would wait for ever for those of rayon's global pool.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}

/// Locks a mutex, poisoned or not: a panic ends the whole run anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Parallel<'a, T, U, E> {
    work: Box<dyn Fn(T) -> Result<U, E> + Send + Sync + 'a>,
    next: NextStage<'a, U, E>,
}

impl<T, U, E> Stage<T, E> for Parallel<'_, T, U, E> {
    fn push<'s>(&'s self, cx: StageContext<'s, '_, E>, turn: u64, item: Result<T, E>) {
        self.next.push(cx, turn, item.and_then(&self.work));
    }
}

struct Ordered<'a, T, U, E> {
    queue: Mutex<Queue<'a, T, U, E>>,
    next: NextStage<'a, U, E>,
}

struct Queue<'a, T, U, E> {
    waiting: BTreeMap<u64, Result<T, E>>,
    turn: u64,
    /// Taken by the thread that is running the stage.
    worker: Option<Worker<'a, T, U, E>>,
}

struct Worker<'a, T, U, E> {
    work: Box<dyn FnMut(T) -> Result<Option<U>, E> + Send + 'a>,
    passed_on: u64,
    failed: bool,
}

impl<T: Send, U: Send, E: Send> Stage<T, E> for Ordered<'_, T, U, E> {
    fn push<'s>(&'s self, cx: StageContext<'s, '_, E>, turn: u64, item: Result<T, E>) {
        let mut queue = lock(&self.queue);
        queue.waiting.insert(turn, item);
        let Some(mut worker) = queue.worker.take() else { return };
        while let Some(item) = queue.take_next() {
            drop(queue);
            let result =
                if worker.failed { None } else { item.and_then(&mut worker.work).transpose() };
            match result {
                None => cx.feeder.wake(cx.scope, 1),
                Some(result) => {
                    worker.failed = result.is_err();
                    if worker.failed {
                        cx.feeder.stop(None);
                    }
                    let (turn, feeder) = (worker.passed_on, cx.feeder);
                    worker.passed_on += 1;
                    // Rayon runs a thread's newest job first, so the item stays in this core's cache.
                    cx.scope.spawn(move |scope| {
                        self.next.push(StageContext { scope, feeder }, turn, result)
                    });
                }
            }
            queue = lock(&self.queue);
        }
        queue.worker = Some(worker);
    }
}

impl<T, U, E> Queue<'_, T, U, E> {
    fn take_next(&mut self) -> Option<Result<T, E>> {
        let item = self.waiting.remove(&self.turn)?;
        self.turn += 1;
        Some(item)
    }
}

/// Only an error gets this far.
struct FinalStage;

impl<E> Stage<(), E> for FinalStage {
    fn push<'s>(&'s self, cx: StageContext<'s, '_, E>, _: u64, item: Result<(), E>) {
        cx.feeder.stop(item.err());
    }
}

trait Feeder<E>: Sync {
    /// Notes that some items are finished, and starts reading another if there is room.
    fn wake<'s>(&'s self, scope: &Scope<'s>, finished: usize);
    /// Ends the input, so that no further item is taken from it.
    fn stop(&self, error: Option<E>);
}

struct InputQueue<'a, T, I, E> {
    state: Mutex<FeedState<I, E>>,
    first: NextStage<'a, T, E>,
}

struct FeedState<I, E> {
    /// Taken by the job that is reading.
    items: Option<I>,
    turn: u64,
    room: usize,
    stopped: bool,
    error: Option<E>,
}

impl<T: Send, I: Iterator<Item = Result<T, E>> + Send, E: Send> Feeder<E>
    for InputQueue<'_, T, I, E>
{
    fn wake<'s>(&'s self, scope: &Scope<'s>, finished: usize) {
        let mut state = lock(&self.state);
        state.room += finished;
        let may_read = state.room > 0 && !state.stopped;
        let Some(mut items) = state.items.take_if(|_| may_read) else { return };
        let turn = state.turn;
        (state.turn, state.room) = (turn + 1, state.room - 1);
        scope.spawn(move |scope| {
            let Some(item) = items.next() else { return };
            if item.is_ok() {
                lock(&self.state).items = Some(items);
                self.wake(scope, 0);
            }
            self.first.push(StageContext { scope, feeder: self }, turn, item);
        });
    }

    fn stop(&self, error: Option<E>) {
        let mut state = lock(&self.state);
        state.stopped = true;
        state.error = state.error.take().or(error);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    fn jitter(number: u64) {
        (0..number * 7919 % 5).for_each(|_| std::thread::yield_now());
    }

    #[test]
    fn order_and_window_hold_on_any_number_of_threads() {
        for threads in [1, 2, 7] {
            let (under_way, most, mut seen) =
                (AtomicUsize::new(0), AtomicUsize::new(0), Vec::new());
            let finish = || under_way.fetch_sub(1, SeqCst);
            let items = (0..2000).map(|number| -> Result<u64, ()> {
                most.fetch_max(under_way.fetch_add(1, SeqCst) + 1, SeqCst);
                Ok(number)
            });
            let shake = |number| Ok(number).inspect(|&number| jitter(number));
            let collect = last(|number| {
                seen.push(number);
                finish();
                Ok(())
            });
            let thin = |number: u64| {
                if !number.is_multiple_of(3) {
                    finish();
                }
                Ok(number.is_multiple_of(3).then_some(number))
            };
            let stages = parallel(shake, ordered(thin, parallel(shake, collect)));
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| run(items, 5, stages)).unwrap();
            assert_eq!(seen, (0..2000).step_by(3).collect::<Vec<_>>());
            assert!(most.into_inner() <= 5);
        }
    }

    #[test]
    fn the_earliest_item_gives_the_error_whichever_stage_fails() {
        let fail_at = |bad: u64| {
            move |number: u64| {
                if number == bad {
                    Err(number)
                } else {
                    Ok(number).inspect(|&number| jitter(number))
                }
            }
        };
        for (early_stage, late_stage) in [(52, 50), (50, 52)] {
            let stages = parallel(
                fail_at(early_stage),
                ordered(|number| Ok(Some(number)), parallel(fail_at(late_stage), last(|_| Ok(())))),
            );
            let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
            assert!(matches!(pool.install(|| run((0..).map(Ok), 8, stages)), Err(50)));
        }
    }
}
