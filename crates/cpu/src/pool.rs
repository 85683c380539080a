//! The queues that feed the workers, and how workers sleep and wake.
//!
//! Each worker runs its own newest job first, so a launch tree is walked depth first and stays
//! small; an idle worker steals the oldest, which is usually the largest. Nothing here takes a lock
//! unless a worker is asleep.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::*, fence};
use std::time::{Duration, Instant};

use crossbeam_deque::{Injector, Steal, Stealer, Worker};
use parking_lot::{Condvar, Mutex};

/// How long a thread keeps looking before it sleeps: about what falling asleep and waking cost.
const PATIENCE: Duration = Duration::from_micros(100);

/// A worker that has work of its own still looks at the host's this often, in jobs.
const FAIRNESS: u32 = 1024;

/// Repeats `attempt` for a short while, giving way to other threads that want this core.
pub fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let mut started = None;
    loop {
        for _ in 0..16 {
            if let Some(found) = attempt() {
                return Some(found);
            }
            std::hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return None;
        }
        std::thread::yield_now();
    }
}

pub struct Pool<J> {
    submitted: Injector<J>,
    /// Jobs that gave way to others. They take turns with all other work.
    postponed: Injector<J>,
    stealers: Vec<Stealer<J>>,
    searching: AtomicUsize,
    sleeping: AtomicUsize,
    bed: Mutex<()>,
    alarm: Condvar,
}

/// One worker's end of the pool.
pub struct Queue<J> {
    pool: Arc<Pool<J>>,
    index: usize,
    local: Worker<J>,
    /// Runs next, and cannot be stolen: a chain of jobs stays on one core and wakes nobody.
    kept: Option<J>,
    turn: u32,
}

impl<J> Pool<J> {
    pub fn new(workers: usize) -> (Arc<Self>, Vec<Queue<J>>) {
        let locals: Vec<_> = (0..workers).map(|_| Worker::new_lifo()).collect();
        let pool = Arc::new(Self {
            submitted: Injector::new(),
            postponed: Injector::new(),
            stealers: locals.iter().map(Worker::stealer).collect(),
            searching: AtomicUsize::new(0),
            sleeping: AtomicUsize::new(0),
            bed: Mutex::new(()),
            alarm: Condvar::new(),
        });
        let queue =
            |(index, local)| Queue { pool: pool.clone(), index, local, kept: None, turn: 0 };
        let queues = locals.into_iter().enumerate().map(queue).collect();
        (pool, queues)
    }

    pub fn workers(&self) -> usize {
        self.stealers.len()
    }

    /// Adds a job from a thread that is not a worker.
    pub fn submit(&self, job: J) {
        self.submitted.push(job);
        self.announce();
    }

    fn announce(&self) {
        // Pairs with the fence in `sleep`: either we see the sleeper, or it sees the job.
        fence(SeqCst);
        if self.sleeping.load(Relaxed) > 0 && self.searching.load(Relaxed) == 0 {
            let _bed = self.bed.lock();
            self.alarm.notify_one();
        }
    }

    fn has_work(&self) -> bool {
        !(self.submitted.is_empty()
            && self.postponed.is_empty()
            && self.stealers.iter().all(Stealer::is_empty))
    }

    fn sleep(&self) {
        let mut bed = self.bed.lock();
        self.sleeping.fetch_add(1, Relaxed);
        self.searching.fetch_sub(1, Relaxed);
        fence(SeqCst);
        if !self.has_work() {
            self.alarm.wait(&mut bed);
        }
        self.searching.fetch_add(1, Relaxed);
        self.sleeping.fetch_sub(1, Relaxed);
    }
}

impl<J> Queue<J> {
    pub fn index(&self) -> usize {
        self.index
    }

    /// Adds a job that any worker may take.
    pub fn share(&self, job: J) {
        self.local.push(job);
        self.pool.announce();
    }

    /// Adds the job that this worker runs next. The caller must return to [`Self::next`] promptly.
    pub fn keep(&mut self, job: J) {
        if let Some(older) = self.kept.replace(job) {
            self.share(older);
        }
    }

    /// Adds a job that waits for something that other jobs do.
    pub fn postpone(&self, job: J) {
        self.pool.postponed.push(job);
    }

    /// Whether a thief would find nothing here.
    pub fn is_empty(&self) -> bool {
        self.local.is_empty()
    }

    /// Waits for a job.
    pub fn next(&mut self) -> J {
        self.turn = self.turn.wrapping_add(1);
        if let Some(job) = self.out_of_turn() {
            if let Some(kept) = self.kept.take() {
                self.share(kept);
            }
            return job;
        }
        self.kept.take().or_else(|| self.local.pop()).unwrap_or_else(|| self.search())
    }

    fn out_of_turn(&self) -> Option<J> {
        if self.turn % FAIRNESS == 1 {
            take(&self.pool.submitted)
        } else if self.turn.is_multiple_of(2) {
            take(&self.pool.postponed)
        } else {
            None
        }
    }

    fn search(&self) -> J {
        let pool = &*self.pool;
        pool.searching.fetch_add(1, Relaxed);
        let job = loop {
            // One core is left to the host, whose next launch is what the others are waiting for.
            let may_spin = pool.searching.load(Relaxed) < pool.workers().max(2);
            match if may_spin { spin(|| self.steal()) } else { self.steal() } {
                Some(job) => break job,
                None => pool.sleep(),
            }
        };
        // Jobs that came while this worker searched woke nobody.
        pool.searching.fetch_sub(1, SeqCst);
        if pool.has_work() {
            pool.announce();
        }
        job
    }

    fn steal(&self) -> Option<J> {
        let (before, after) = self.pool.stealers.split_at(self.index);
        let others = after[1..].iter().chain(before);
        (others.filter(|other| !other.is_empty()).find_map(|other| other.steal().success()))
            .or_else(|| take(&self.pool.submitted))
            .or_else(|| take(&self.pool.postponed))
    }
}

fn take<J>(jobs: &Injector<J>) -> Option<J> {
    if jobs.is_empty() {
        return None;
    }
    std::iter::repeat_with(|| jobs.steal()).find(|steal| !steal.is_retry()).and_then(Steal::success)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_runs_its_newest_job_first() {
        let (_, mut queues) = Pool::new(1);
        let queue = &mut queues[0];
        queue.share(1);
        queue.keep(2);
        queue.keep(3);
        assert_eq!([(); 3].map(|()| queue.next()), [3, 2, 1]);
    }

    #[test]
    fn an_endless_chain_starves_neither_the_host_nor_postponed_jobs() {
        let (pool, mut queues) = Pool::new(1);
        let queue = &mut queues[0];
        queue.keep("chain");
        queue.postpone("postponed");
        pool.submit("host");
        let mut others = Vec::new();
        for _ in 0..2 * FAIRNESS {
            match queue.next() {
                "chain" => queue.keep("chain"),
                other => others.push(other),
            }
        }
        others.sort_unstable();
        assert_eq!(others, ["host", "postponed"]);
    }

    #[test]
    fn every_job_runs_once_although_workers_fall_asleep() {
        let (pool, queues) = Pool::<u32>::new(3);
        let (leaves, counted) = std::sync::mpsc::channel();
        for mut queue in queues {
            let leaves = leaves.clone();
            std::thread::spawn(move || {
                loop {
                    match queue.next().checked_sub(1) {
                        Some(lower) => (0..2).for_each(|_| queue.keep(lower)),
                        None => leaves.send(()).unwrap(),
                    }
                }
            });
        }
        for round in 0..40 {
            pool.submit(round % 8);
            counted.iter().take(1 << (round % 8)).for_each(drop);
            std::thread::sleep(PATIENCE * (round % 3));
        }
        assert!(counted.try_recv().is_err());
    }
}
