//! The commands that are held back from the driver.
//!
//! A launch tree runs outside the stream that the host launched it in, so what follows it there
//! must not reach the driver until it is complete, and neither must what waits for that through an
//! event. Nothing else is held.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;
use warpnest_runtime::{Event, Stream, Target};

/// Counts the held items.
pub type Serial = u64;

#[derive(Debug, PartialEq, Eq)]
pub enum Item<Tree, Work> {
    Tree(Tree),
    Work(Work),
    Record(Event),
    Wait(Event),
    Destroy,
}

/// What must be done now, in order.
#[derive(Debug, PartialEq, Eq)]
pub enum Action<Tree, Work> {
    /// The stream stays held until [`Backlog::finish`].
    Start(Stream, Tree),
    Issue(Stream, Work),
    /// The waiters wait for this point. There is no event if it has been recorded anew or destroyed.
    Record {
        stream: Stream,
        event: Option<Event>,
        waiters: Vec<Stream>,
    },
    Wait(Stream, Event),
    Destroy(Stream),
}

enum Held<Tree, Work> {
    Item(Item<Tree, Work>),
    RunningTree,
    /// Until the record with this serial is issued.
    Behind(Serial),
}

type Queue<Tree, Work> = VecDeque<(Serial, Held<Tree, Work>)>;

pub struct Backlog<Tree, Work> {
    queues: FxHashMap<Stream, Queue<Tree, Work>>,
    /// The events whose latest record is held.
    latest: FxHashMap<Event, Serial>,
    waiters: FxHashMap<Serial, Vec<Stream>>,
    held: BTreeSet<Serial>,
    next: Serial,
}

/// A state of the backlog to wait for.
#[derive(Clone, Copy)]
pub enum Goal {
    AllBefore(Serial),
    Only(Serial),
}

impl<Tree, Work> Default for Backlog<Tree, Work> {
    fn default() -> Self {
        let (queues, latest, waiters, held, next) = Default::default();
        Self { queues, latest, waiters, held, next }
    }
}

impl<Tree, Work> Backlog<Tree, Work> {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn holds(&self, stream: Stream) -> bool {
        self.queues.contains_key(&stream)
    }

    pub fn push(&mut self, stream: Stream, item: Item<Tree, Work>) -> Vec<Action<Tree, Work>> {
        let serial = self.next;
        let held = match item {
            // The wait moves ahead of what is held. Its record has been issued, so it will end.
            Item::Wait(event) if !self.latest.contains_key(&event) => {
                return vec![Action::Wait(stream, event)];
            }
            Item::Wait(event) => {
                self.waiters.entry(self.latest[&event]).or_default().push(stream);
                Held::Behind(self.latest[&event])
            }
            Item::Record(event) => {
                self.latest.insert(event, serial);
                Held::Item(item)
            }
            _ => Held::Item(item),
        };
        self.next += 1;
        self.held.insert(serial);
        self.queues.entry(stream).or_default().push_back((serial, held));
        self.release(stream)
    }

    /// The stream's running tree is complete.
    pub fn finish(&mut self, stream: Stream) -> Vec<Action<Tree, Work>> {
        if let Some((serial, _)) = self.queues.get_mut(&stream).and_then(VecDeque::pop_front) {
            self.held.remove(&serial);
        }
        self.release(stream)
    }

    pub fn forget(&mut self, event: Event) {
        self.latest.remove(&event);
    }

    /// What must be issued before the driver can be asked about `target`.
    pub fn goal(&self, target: Target) -> Option<Goal> {
        match target {
            Target::Device => (!self.is_empty()).then_some(Goal::AllBefore(self.next)),
            Target::Stream(stream) => Some(Goal::Only(self.queues.get(&stream)?.back()?.0)),
            Target::Event(event) => self.latest.get(&event).copied().map(Goal::Only),
        }
    }

    pub fn has_reached(&self, goal: Goal) -> bool {
        match goal {
            Goal::AllBefore(serial) => self.held.range(..serial).next().is_none(),
            Goal::Only(serial) => !self.held.contains(&serial),
        }
    }

    /// Drops everything, after a fault. Serials go on counting, so every goal is reached.
    pub fn abandon(&mut self) -> Self {
        std::mem::replace(self, Self { next: self.next, ..Self::default() })
    }

    fn release(&mut self, first: Stream) -> Vec<Action<Tree, Work>> {
        let (mut actions, mut streams) = (Vec::new(), vec![first]);
        while let Some(stream) = streams.pop() {
            let Some(queue) = self.queues.get_mut(&stream) else { continue };
            while let Some((serial, held)) = queue.pop_front() {
                let blocker = match held {
                    Held::Item(Item::Tree(tree)) => {
                        actions.push(Action::Start(stream, tree));
                        Some(Held::RunningTree)
                    }
                    Held::RunningTree => Some(held),
                    Held::Behind(record) => self.held.contains(&record).then_some(held),
                    Held::Item(Item::Record(event)) => {
                        let is_latest = self.latest.get(&event) == Some(&serial);
                        let event = is_latest.then(|| self.latest.remove(&event)).map(|_| event);
                        let waiters = self.waiters.remove(&serial).unwrap_or_default();
                        streams.extend(&waiters);
                        actions.push(Action::Record { stream, event, waiters });
                        None
                    }
                    Held::Item(item) => {
                        actions.push(match item {
                            Item::Work(work) => Action::Issue(stream, work),
                            _ => Action::Destroy(stream),
                        });
                        None
                    }
                };
                if let Some(blocker) = blocker {
                    queue.push_front((serial, blocker));
                    break;
                }
                self.held.remove(&serial);
            }
            if queue.is_empty() {
                self.queues.remove(&stream);
            }
        }
        actions
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const STREAMS: u64 = 4;

    /// What has come before the end of each stream and before each event's latest record.
    #[derive(Default)]
    struct History {
        streams: FxHashMap<Stream, BTreeSet<usize>>,
        events: FxHashMap<Event, BTreeSet<usize>>,
    }

    impl History {
        /// Gives what the command follows.
        fn add(&mut self, stream: Stream, command: usize) -> BTreeSet<usize> {
            let past = self.streams.entry(stream).or_default();
            let before = past.clone();
            past.insert(command);
            before
        }

        fn record(&mut self, stream: Stream, event: Event) {
            self.events.insert(event, self.streams.entry(stream).or_default().clone());
        }

        fn wait(&mut self, stream: Stream, event: Event) {
            self.streams
                .entry(stream)
                .or_default()
                .extend(self.events.entry(event).or_default().iter());
        }
    }

    /// Plays the program's calls, and the driver that gets the actions.
    #[derive(Default)]
    struct Run {
        backlog: Backlog<usize, usize>,
        program: History,
        driver: History,
        /// By command, what the program put before it.
        required: FxHashMap<usize, BTreeSet<usize>>,
        running: Vec<(Stream, usize)>,
    }

    impl Run {
        fn call(&mut self, command: usize, kind: u8, stream: Stream, event: Event) {
            let item = match kind {
                0 | 1 => {
                    self.required.insert(command, self.program.add(stream, command));
                    if kind == 0 { Item::Tree(command) } else { Item::Work(command) }
                }
                2 => {
                    self.program.record(stream, event);
                    Item::Record(event)
                }
                3 => {
                    self.program.wait(stream, event);
                    Item::Wait(event)
                }
                _ => return self.finish_a_tree(command),
            };
            let actions = self.backlog.push(stream, item);
            self.perform(actions);
        }

        fn finish_a_tree(&mut self, choice: usize) {
            let Some(index) = choice.checked_rem(self.running.len()) else { return };
            let (stream, _) = self.running.swap_remove(index);
            let actions = self.backlog.finish(stream);
            self.perform(actions);
        }

        fn perform(&mut self, actions: Vec<Action<usize, usize>>) {
            for action in actions {
                match action {
                    Action::Start(stream, command) | Action::Issue(stream, command) => {
                        let required = self.required.remove(&command).expect("it is issued once");
                        assert!(self.driver.add(stream, command).is_superset(&required));
                        assert!(self.running.iter().all(|(_, tree)| !required.contains(tree)));
                        self.running.extend(
                            matches!(action, Action::Start(..)).then_some((stream, command)),
                        );
                    }
                    Action::Record { stream, event, waiters } => {
                        let point = event.unwrap_or(Event(u64::MAX));
                        self.driver.record(stream, point);
                        waiters.into_iter().for_each(|waiter| self.driver.wait(waiter, point));
                    }
                    Action::Wait(stream, event) => self.driver.wait(stream, event),
                    Action::Destroy(_) => unreachable!("no stream is destroyed"),
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn everything_is_issued_after_all_that_the_program_put_before_it(
            calls in prop::collection::vec((0..5u8, 0..STREAMS, 0..2u64), 0..80),
        ) {
            let mut run = Run::default();
            for (command, (kind, stream, event)) in calls.into_iter().enumerate() {
                run.call(command, kind, Stream(stream), Event(event));
                prop_assert_eq!(run.backlog.is_empty(), run.running.is_empty());
            }
            while !run.running.is_empty() {
                run.finish_a_tree(0);
            }
            prop_assert!(run.required.is_empty() && run.backlog.is_empty());
        }
    }

    #[test]
    fn a_tree_holds_up_only_its_own_stream() {
        let mut backlog = Backlog::default();
        let (held, free) = (Stream(1), Stream(2));
        assert_eq!(backlog.push(held, Item::Tree('t')), [Action::Start(held, 't')]);
        assert_eq!(backlog.push(held, Item::Work('a')), []);
        assert_eq!(backlog.push(held, Item::Destroy), []);
        assert_eq!(backlog.push(free, Item::Work('b')), [Action::Issue(free, 'b')]);
        assert!(backlog.goal(Target::Stream(free)).is_none());

        let goal = backlog.goal(Target::Device).expect("work is held");
        assert!(!backlog.has_reached(goal));
        assert_eq!(backlog.finish(held), [Action::Issue(held, 'a'), Action::Destroy(held)]);
        assert!(backlog.has_reached(goal));
    }
}
