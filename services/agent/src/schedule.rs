//! When to sweep, and which requests that settles.

use std::time::{Duration, Instant};

use onefold_store::{Request, RequestKind};

/// Unless the config says otherwise, sweeps take about a hundredth of the time, within these bounds.
const SPACING: u32 = 100;
const SHORTEST_GAP: Duration = Duration::from_secs(2);
const LONGEST_GAP: Duration = Duration::from_secs(3600);

/// A detector that keeps calling for sweeps gets a fifth of the time.
const OWED_SPACING: u32 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Only the timer asked for it.
    Gentle,
    Full,
}

pub struct Schedule {
    every: Option<Duration>,
    sees_everything: bool,
    /// Sweeps are numbered as they start.
    started: u64,
    ended: u64,
    /// The sweep that must end before the store can be trusted.
    debt: u64,
    running: Option<Pace>,
    last_end: Instant,
    last_cost: Duration,
    /// The open requests that have been noted, answered or not.
    noted: Vec<i64>,
    /// Each with the sweep that it needs, once the detector has caught up with it.
    requests: Vec<(i64, Option<u64>)>,
}

impl Schedule {
    pub fn new(every: Option<Duration>, sees_everything: bool) -> Self {
        Self {
            every,
            sees_everything,
            started: 0,
            ended: 0,
            debt: 0,
            running: None,
            last_end: Instant::now(),
            last_cost: Duration::ZERO,
            noted: Vec::new(),
            requests: Vec::new(),
        }
    }

    pub fn owes_sweep(&self) -> bool {
        self.ended < self.debt
    }

    pub fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    /// A sweep that is under way may have passed the rows in question, so only a later one counts.
    pub fn owe_sweep(&mut self) {
        self.debt = self.started + 1;
    }

    /// Takes the source's open requests, and gives whether any is new.
    pub fn note(&mut self, open: &[Request]) -> bool {
        let noted = std::mem::replace(&mut self.noted, open.iter().map(|request| request.id).collect());
        let before = self.requests.len();
        for request in open.iter().filter(|request| !noted.contains(&request.id)) {
            self.requests.push((request.id, None));
            if request.kind == RequestKind::Sweep
                || request.kind == RequestKind::CatchUp && !self.sees_everything
            {
                self.owe_sweep();
            }
        }
        self.requests.len() > before
    }

    pub fn detector_caught_up(&mut self) {
        for (_, needs) in &mut self.requests {
            needs.get_or_insert(self.debt);
        }
    }

    pub fn take_answers(&mut self) -> Vec<i64> {
        let is_met = |(_, needs): &mut (i64, Option<u64>)| needs.is_some_and(|sweep| sweep <= self.ended);
        self.requests.extract_if(.., is_met).map(|(id, _)| id).collect()
    }

    /// The sweep to start now, if any. It replaces a gentle one that is running.
    pub fn due(&self) -> Option<Pace> {
        let rest = self.last_end.elapsed();
        let is_owed =
            self.started < self.debt && (self.has_requests() || rest >= self.last_cost * OWED_SPACING);
        let gap = match self.every {
            Some(every) => every,
            None if self.sees_everything => LONGEST_GAP.max(self.last_cost * SPACING),
            None => (self.last_cost * SPACING).clamp(SHORTEST_GAP, LONGEST_GAP),
        };
        match self.running {
            None | Some(Pace::Gentle) if is_owed => Some(Pace::Full),
            None if rest >= gap => Some(Pace::Gentle),
            _ => None,
        }
    }

    pub fn start(&mut self, pace: Pace) {
        self.started += 1;
        self.running = Some(pace);
    }

    pub fn end(&mut self, cost: Duration) {
        (self.ended, self.running) = (self.started, None);
        (self.last_end, self.last_cost) = (Instant::now(), cost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catch_up(id: i64) -> Request {
        Request { id, source: "bank".into(), kind: RequestKind::CatchUp }
    }

    #[test]
    fn a_complete_detector_answers_without_a_sweep() {
        let mut schedule = Schedule::new(None, true);
        schedule.note(&[catch_up(1)]);
        assert_eq!(schedule.take_answers(), [0; 0]);
        schedule.detector_caught_up();
        assert_eq!((schedule.due(), schedule.take_answers()), (None, vec![1]));
    }

    #[test]
    fn a_sweep_that_began_before_the_request_does_not_answer_it() {
        let mut schedule = Schedule::new(None, false);
        schedule.start(Pace::Full);
        schedule.note(&[catch_up(1)]);
        schedule.detector_caught_up();
        schedule.end(Duration::from_secs(60));
        assert_eq!((schedule.take_answers(), schedule.due()), (vec![], Some(Pace::Full)));
        schedule.start(Pace::Full);
        schedule.owe_sweep();
        schedule.end(Duration::from_secs(60));
        assert_eq!((schedule.take_answers(), schedule.owes_sweep(), schedule.due()), (vec![1], true, None));
    }
}
