//! How a run and its caller talk while it goes on.

use std::time::{Duration, Instant};

use super::Ending;

/// The fits that a call has to make.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Those that it has made.
    pub done: u64,
    /// Those that it knows of so far.
    pub total: u64,
    /// Those that it has made and that do not count in a summary.
    pub unusable: u64,
}

/// Follows a run, and may stop it. It is called only on the thread that started the run.
pub trait Watcher {
    /// Called several times a second while fits are made.
    fn progress(&mut self, _progress: Progress) {}

    /// Whether to save and stop. Asked as often as [`progress`](Self::progress) is told.
    fn is_interrupted(&mut self) -> bool {
        false
    }

    /// A warning, or something that the user may want to know.
    fn note(&mut self, _text: &str) {}

    /// Says when fitting starts and ends. At other times, ending the process loses no fit.
    fn set_fitting(&mut self, _is_fitting: bool) {}
}

/// Lets a run go on unwatched.
impl Watcher for () {}

/// A run's link to its caller.
pub(super) struct Control<'a> {
    pub watcher: &'a mut dyn Watcher,
    pub deadline: Option<Instant>,
    pub progress: Progress,
    /// Why the run stops early, once that is known.
    pub stop: Option<Ending>,
}

impl Control<'_> {
    pub fn is_interrupted(&mut self) -> bool {
        if self.watcher.is_interrupted() {
            self.stop = Some(Ending::Interrupted);
        }
        self.stop == Some(Ending::Interrupted)
    }

    pub fn time_left(&self) -> Duration {
        let until = |end: Instant| end.saturating_duration_since(Instant::now());
        self.deadline.map_or(Duration::MAX, until)
    }

    pub fn is_due(&mut self) -> bool {
        if !self.is_interrupted() && self.deadline.is_some_and(|end| Instant::now() >= end) {
            self.stop = Some(Ending::OutOfTime);
        }
        self.stop.is_some()
    }
}
