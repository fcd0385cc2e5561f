//! The names of exchanges, routing keys and queues.

pub(crate) const CHANGES: &str = "onefold.changes";
pub(crate) const GOLDEN: &str = "onefold.golden";
pub(crate) const DEAD: &str = "onefold.dead";
pub(crate) const EXCHANGES: [&str; 3] = [CHANGES, GOLDEN, DEAD];

/// Where a message goes.
#[derive(Debug, Clone)]
pub struct Route {
    pub(crate) exchange: &'static str,
    pub(crate) key: String,
    /// Onefold's own queue for it. Events have none: applications bind theirs.
    pub(crate) queue: Option<Queue>,
}

impl Route {
    pub fn changes(entity: &str, source: &str) -> Self {
        Self { exchange: CHANGES, key: format!("{entity}.{source}"), queue: Some(Queue::changes(entity)) }
    }

    pub fn events(entity: &str) -> Self {
        Self { exchange: GOLDEN, key: format!("{entity}.events"), queue: None }
    }

    pub fn json_events(entity: &str) -> Self {
        Self { key: format!("{entity}.events.json"), ..Self::events(entity) }
    }

    pub(crate) fn content_type(&self) -> &'static str {
        let is_json = self.queue.is_none() && self.key.ends_with(".json");
        if is_json { "application/json" } else { "application/x-protobuf" }
    }

    pub fn backrefs(entity: &str, source: &str) -> Self {
        let queue = Queue::backrefs(entity, source);
        Self { exchange: GOLDEN, key: queue.binding.clone(), queue: Some(queue) }
    }
}

#[derive(Debug, Clone)]
pub struct Queue {
    pub(crate) name: String,
    pub(crate) exchange: &'static str,
    pub(crate) binding: String,
}

impl Queue {
    /// All of an entity's sources, for its transformer.
    pub fn changes(entity: &str) -> Self {
        Self { name: format!("{CHANGES}.{entity}"), exchange: CHANGES, binding: format!("{entity}.*") }
    }

    /// The changes that the broker itself gives up on, as under an operator's policy of expiry.
    pub fn dead_letters(entity: &str) -> Self {
        Self { name: format!("{DEAD}.{entity}"), exchange: DEAD, binding: format!("{entity}.*") }
    }

    /// Where this queue's dead letters go. Only changes have such a queue: the outbox keeps the rest.
    pub(crate) fn its_dead_letters(&self) -> Option<Self> {
        Some(Self::dead_letters(self.name.strip_prefix(CHANGES)?.strip_prefix('.')?))
    }

    /// For one source's subscriber.
    pub fn backrefs(entity: &str, source: &str) -> Self {
        let binding = format!("{entity}.backrefs.{source}");
        Self { name: format!("{GOLDEN}.{entity}.{source}"), exchange: GOLDEN, binding }
    }
}
