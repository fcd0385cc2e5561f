//! A change that has been accepted, on its way through a commit.

use onefold_bus::Bytes;
use onefold_calls::{Done, Reply, encode};
use onefold_model::{GoldenId, Result};
use onefold_resolve::{RecordId, Verdict};
use onefold_store::{Act, Session};
use tokio::sync::oneshot;

use crate::intake::Intake;
use crate::memory::Memory;

/// A source's position, and a key.
pub type Name = (usize, String);

pub struct NewRuling {
    pub verdict: Verdict,
    pub sides: [Vec<RecordId>; 2],
    pub values: Vec<(usize, Option<String>)>,
}

#[derive(Default)]
pub struct Plan {
    /// `None` if nothing has to change. With no ids, it gets those of `watched`.
    pub act: Option<Act>,
    pub put: Option<(Name, Vec<Option<String>>)>,
    pub remove: Vec<Name>,
    pub withdraw: Vec<i64>,
    pub rule: Option<NewRuling>,
    /// The records whose ids the caller is told.
    pub watched: Vec<Name>,
}

pub struct Accepted {
    plan: Plan,
    done: Done,
    reply: oneshot::Sender<Bytes>,
}

impl Accepted {
    pub fn new(plan: Plan, reply: oneshot::Sender<Bytes>) -> Self {
        Self { plan, done: Done { decision: None, ids: Vec::new() }, reply }
    }

    pub fn overlaps(&self, other: &Plan) -> bool {
        self.plan.watched.iter().any(|name| other.watched.contains(name))
    }

    /// Inside the commit, before it resolves.
    pub async fn stage(
        &mut self,
        memory: &mut Memory,
        session: &mut Session,
        intake: &mut Intake,
    ) -> Result<()> {
        let Plan { act: Some(act), put, remove, withdraw, rule, .. } = &mut self.plan else { return Ok(()) };
        let number = session.record_act(&memory.settings.entity.name, act).await?;
        self.done.decision = Some(number);
        withdraw.iter().for_each(|&number| memory.resolver.withdraw(number));
        if let Some(NewRuling { verdict, sides: [a, b], values }) = rule.take() {
            let source = memory.api_source();
            memory.resolver.rule((number, act.at), verdict, [&a, &b], (source, values));
        }
        if let Some(((source, key), values)) = put {
            let (values, before): (Vec<_>, _) =
                (values.iter().map(Option::as_deref).collect(), memory.resolver.len());
            intake.staged.put(memory, *source, key, &values, Some(act.at));
            if let Some(progress) = intake.progress.get_mut(&memory.sources[*source]) {
                progress.records += (memory.resolver.len() - before) as i64;
            }
        }
        remove.iter().for_each(|(source, key)| intake.staged.remove(memory, *source, key));
        Ok(())
    }

    /// Inside the commit, after it has resolved.
    pub async fn settle(&mut self, memory: &Memory, session: &mut Session) -> Result<()> {
        let resolver = &memory.resolver;
        let id = |(source, key): &Name| resolver.record(resolver.find(*source, key)?).id();
        let ids: &mut Vec<GoldenId> = &mut self.done.ids;
        for id in self.plan.watched.iter().filter_map(id) {
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        match (self.done.decision, &self.plan.act) {
            (Some(number), Some(act)) if act.ids.is_empty() => session.set_act_ids(number, ids).await,
            _ => Ok(()),
        }
    }

    /// After the commit.
    pub fn reply(self) {
        let _ = self.reply.send(encode(&Reply::Ok(self.done)).into());
    }
}
