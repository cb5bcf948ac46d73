//! A cluster within one process, which is as awkward as a real one may be: it runs the tasks of a
//! round in any order on any worker, runs some twice, and loses workers.

use std::io;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use siftload::Settings;
use siftload::cluster::{Cluster, Round, TaskResults, Worker};

struct Awkward {
    task_bytes: u64,
    state: Mutex<State>,
}

struct State {
    rng: Rng,
    job: Vec<u8>,
    workers: [Option<Worker>; 2],
    kept: Vec<Vec<Vec<u8>>>,
}

pub fn cluster(seed: u64, task_bytes: u64) -> Option<Arc<dyn Cluster>> {
    let state = State {
        rng: Rng::with_seed(seed),
        job: Vec::new(),
        workers: [None, None],
        kept: Vec::new(),
    };
    Some(Arc::new(Awkward { task_bytes, state: state.into() }))
}

impl State {
    fn run(&mut self, round: &Round) -> Result<Vec<Vec<u8>>, siftload::Error> {
        if self.job != round.job {
            (self.job, self.workers) = (round.job.into(), [None, None]);
        }
        let count = round.tasks.len();
        let mut order: Vec<usize> =
            (0..count).chain((0..count).filter(|_| self.rng.u8(..4) == 0)).collect();
        order.sort_by_cached_key(|task| task + self.rng.usize(..3));
        let mut outputs = vec![Vec::new(); count];
        for task in order {
            let worker = &mut self.workers[self.rng.usize(..2)];
            worker.take_if(|_| self.rng.u8(..16) == 0);
            let worker = match worker {
                Some(worker) => worker,
                none => none.insert(Worker::open(
                    round.job,
                    round.parameters,
                    &Settings::default().threads(1),
                )?),
            };
            let taken = self.kept.iter().filter(|_| round.takes_kept).map(|kept| &kept[task][..]);
            outputs[task] =
                worker.run(&round.briefing, &round.tasks[task], &taken.collect::<Vec<_>>())?;
        }
        self.kept = outputs.iter_mut().map(|own| own.split_off(1)).collect();
        assert!(self.kept.iter().all(|kept| kept.len() == round.kept));
        Ok(outputs.concat())
    }
}

impl Cluster for Awkward {
    fn slots(&self) -> io::Result<usize> {
        Ok(2)
    }

    fn task_bytes(&self) -> Option<u64> {
        Some(self.task_bytes)
    }

    fn run(&self, round: Round) -> TaskResults<'_> {
        // A worker must not borrow the coordinator's threads.
        let results = std::thread::scope(|scope| {
            scope.spawn(|| self.state.lock().unwrap().run(&round)).join().unwrap()
        });
        match results {
            Ok(results) => Box::new(results.into_iter().map(Ok)),
            Err(error) => Box::new([Err(io::Error::other(error.to_string()))].into_iter()),
        }
    }
}
