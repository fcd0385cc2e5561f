//! Answers the calls of the API and of the stewards' commands, between commits.
//!
//! So a question never sees what is not committed, and a change is judged against exactly the state
//! that it then alters. New records share a commit, and any other change has one to itself.

mod changes;
mod plan;
mod questions;
pub mod stored;

use std::convert::Infallible;
use std::sync::Arc;

use onefold_bus::{Bus, Incoming};
use onefold_calls::{Call, Change, Ground, Refusal, Reply, decode, encode};
use onefold_model::Result;
use onefold_runtime::Retry;
use onefold_store::Session;
pub use plan::Accepted;
use tokio::sync::{mpsc, oneshot};

use crate::{Transformer, Work};

/// How many calls may wait. Any more are dropped, and their callers told so.
pub const WAITING: usize = 1_024;

pub async fn listen(entity: String, bus: Arc<dyn Bus>, calls: mpsc::Sender<Incoming>) -> Result<Infallible> {
    let retry = Retry::running();
    retry.forever(|| bus.answer(&entity, &calls, &retry)).await
}

fn refuse(reply: oneshot::Sender<onefold_bus::Bytes>, refusal: Refusal) {
    let _ = reply.send(encode(&Reply::<()>::Err(refusal)).into());
}

impl Transformer {
    pub(crate) async fn attend(&mut self, mut session: Session, calls: Vec<Incoming>) -> Result<Session> {
        let mut accepted: Vec<Accepted> = Vec::new();
        for Incoming { body, reply } in calls.into_iter().filter(|call| !call.reply.is_closed()) {
            let loading = || {
                Ground::Unavailable
                    .because("the first load has not ended. `onefold wait` returns when it has")
            };
            match decode(&body)
                .and_then(|call| if self.memory.is_resolved { Ok(call) } else { Err(loading()) })
            {
                Err(refusal) => refuse(reply, refusal),
                Ok(Call::Ask(question)) => {
                    _ = reply.send(questions::answer(&mut self.memory, question).into())
                }
                Ok(Call::Change { actor, change }) => {
                    let shares = matches!(change, Change::Create { .. });
                    let mut plan = changes::plan(&self.memory, &actor, &change);
                    let is_repeat = |plan: &plan::Plan| accepted.iter().any(|other| other.overlaps(plan));
                    if !accepted.is_empty() && (!shares || plan.as_ref().is_ok_and(is_repeat)) {
                        session = self.carry_out(session, &mut accepted).await?;
                        plan = changes::plan(&self.memory, &actor, &change);
                    }
                    match plan {
                        Ok(plan) => accepted.push(Accepted::new(plan, reply)),
                        Err(refusal) => refuse(reply, refusal),
                    }
                    if !shares {
                        session = self.carry_out(session, &mut accepted).await?;
                    }
                }
            }
        }
        self.carry_out(session, &mut accepted).await
    }

    async fn carry_out(&mut self, session: Session, accepted: &mut Vec<Accepted>) -> Result<Session> {
        if accepted.is_empty() {
            return Ok(session);
        }
        self.commit(session, Work { accepted: std::mem::take(accepted), ..Work::default() }).await
    }

    /// Answers the calls that were left in the store.
    pub(crate) async fn attend_stored(&mut self, mut session: Session) -> Result<Session> {
        for (id, body) in session.waiting_calls(&self.memory.settings.entity.name).await? {
            let (reply, mut replied) = oneshot::channel();
            session = self.attend(session, vec![Incoming { body: body.into(), reply }]).await?;
            session.answer_call(id, &replied.try_recv().unwrap_or_default()).await?;
        }
        Ok(session)
    }
}
