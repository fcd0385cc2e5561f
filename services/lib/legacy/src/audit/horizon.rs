//! How far back a poll must look.
//!
//! A row is stamped when it is written, but is seen only when its transaction commits. So each
//! transaction that is open at one poll is remembered with a time before it began, and the first poll
//! after its end looks back that far. A long transaction thus costs one long look, and no more.

use onefold_model::Micros;

use crate::server::OpenWork;

pub struct Horizon {
    /// Nothing unseen is older than this, but for the work in `open`.
    last_poll: Option<Micros>,
    /// With a time before it began, if one is known.
    open: Vec<(OpenWork, Option<Micros>)>,
}

impl Horizon {
    pub fn new(resume_from: Option<Micros>) -> Self {
        Self { last_poll: resume_from, open: Vec::new() }
    }

    /// Notes what is open at `now`, and gives the time from which to poll. `None` if that is unknown.
    pub fn advance(&mut self, now: Micros, open: Vec<OpenWork>) -> Option<Micros> {
        let mut earlier = std::mem::take(&mut self.open);
        for work in open {
            let goes_on = |(before, _): &(OpenWork, _)| {
                before.session == work.session
                    && match &before.transaction {
                        Some(_) => before.transaction == work.transaction,
                        None => {
                            work.transaction.is_some()
                                || before.started.zip(work.started).is_some_and(|(a, b)| b - a < SAME_START)
                        }
                    }
            };
            let since = match earlier.iter().position(goes_on) {
                Some(at) => earlier.swap_remove(at).1,
                None => work.started.into_iter().chain(self.last_poll).min(),
            };
            self.open.push((work, since));
        }
        // `None` sorts first, so one unknown start makes the whole unknown.
        let since = earlier.iter().map(|(_, since)| *since).chain([self.last_poll]).min().flatten();
        self.last_poll = Some(now);
        since
    }

    /// Like `advance`, when it is not known what is open. Whatever was open may have ended.
    pub fn hold(&mut self, now: Micros) -> Option<Micros> {
        let Some(last_poll) = self.last_poll else {
            let unknown =
                OpenWork { session: String::new(), transaction: Some(String::new()), started: None };
            return self.advance(now, vec![unknown]);
        };
        self.open.iter().filter_map(|(_, since)| *since).chain([last_poll]).min()
    }

    /// Where a successor must start, since it will not know what is open now.
    pub fn resume_from(&self) -> Option<Micros> {
        self.open.iter().map(|(_, since)| *since).chain([self.last_poll]).min().flatten()
    }
}

/// Servers give a statement's age in whole seconds, so its start seems to move.
const SAME_START: Micros = 2_000_000;

#[cfg(test)]
mod tests {
    use super::*;

    fn work(transaction: Option<&str>, started: Option<Micros>) -> Vec<OpenWork> {
        vec![OpenWork { session: "7".into(), transaction: transaction.map(Into::into), started }]
    }

    #[test]
    fn a_long_transaction_costs_one_long_look() {
        let mut horizon = Horizon::new(Some(10));
        assert_eq!(horizon.advance(20, work(Some("a"), None)), Some(10));
        assert_eq!(horizon.advance(30, work(Some("a"), None)), Some(20));
        assert_eq!(horizon.resume_from(), Some(10));
        assert_eq!(horizon.advance(40, work(Some("b"), None)), Some(10));
        assert_eq!(horizon.advance(50, Vec::new()), Some(30));
        assert_eq!(horizon.advance(60, Vec::new()), Some(50));
    }

    #[test]
    fn a_transaction_inherits_the_start_of_the_statement_that_opened_it() {
        let mut horizon = Horizon::new(Some(10));
        horizon.advance(20, work(None, Some(15)));
        assert_eq!(horizon.advance(30, work(Some("a"), Some(25))), Some(20));
        assert_eq!(horizon.advance(40, Vec::new()), Some(10));
    }

    #[test]
    fn work_of_unknown_age_leaves_the_look_back_unknown() {
        let mut horizon = Horizon::new(None);
        assert_eq!(horizon.advance(20, work(Some("a"), None)), None);
        assert_eq!(horizon.advance(30, work(Some("a"), None)), Some(20));
        assert_eq!(horizon.resume_from(), None);
        assert_eq!(horizon.advance(40, Vec::new()), None);
        assert_eq!(horizon.resume_from(), Some(40));
    }
}
