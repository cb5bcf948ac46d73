//! Spreads a run over a cluster, with the rows, ids, rejects and counts of one machine.
//!
//! The coordinator holds the locks and takes the tasks through rounds. They measure large text
//! files; they find the records that add values, which the coordinator gives ids in their order;
//! they take all records through the steps and write data files; and they merge keyed loads,
//! partition by partition. All that needs order is settled by the coordinator, in the same stages
//! as on one machine.

mod coordinator;
mod growth;
mod messages;
mod recall;
mod runner;
mod tasks;
mod wire;

use std::io;
use std::sync::Arc;

pub(crate) use self::coordinator::Coordinator;
pub(crate) use self::recall::Recall;
pub use self::runner::TaskRunner;

/// Something that runs tasks on other processes, and runs a task again if its process is lost.
///
/// A process opens a `siftload::Worker` once for each job, and gives it the tasks that it gets.
pub trait Cluster: Send + Sync {
    /// Returns how many tasks it can run at once.
    ///
    /// # Errors
    ///
    /// Any failure stops the run.
    fn slots(&self) -> io::Result<usize>;

    /// Returns the bytes of input for one task, unless that is left to the run.
    fn task_bytes(&self) -> Option<u64> {
        None
    }

    /// Runs tasks, and gives the first output of each in their order. Once the iterator is
    /// dropped, no further task is needed.
    fn run(&self, round: Round) -> TaskResults<'_>;
}

/// The results of the tasks of a round. An error ends the run.
pub type TaskResults<'a> = Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send + 'a>;

/// Tasks that do not depend on each other.
#[non_exhaustive]
pub struct Round<'a> {
    /// What a worker is opened with. It is the same in all rounds of a run.
    pub job: &'a [u8],
    /// The same for the values of the parameters, which are few and may be secret.
    pub parameters: &'a [u8],
    /// What all its tasks are given.
    pub briefing: Vec<u8>,
    /// What each of them is to do.
    pub tasks: Vec<Vec<u8>>,
    /// How many further outputs each task has. They stay in the cluster for the next round.
    pub kept: usize,
    /// The task with a number is given that further output of each task of the round before.
    pub takes_kept: bool,
}

/// A cluster, and the job that it has in one run.
pub struct Spread {
    /// It runs the tasks.
    pub cluster: Arc<dyn Cluster>,
    /// The [job](Round::job) of every round.
    pub job: Vec<u8>,
    /// Their [parameters](Round::parameters).
    pub parameters: Vec<u8>,
    /// The coordinator looks for new values itself, since the workers have overlooked one.
    pub surveys_alone: bool,
}
