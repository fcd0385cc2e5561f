//! One entity's queues on RabbitMQ, as an operator sees them.

use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection, Queue};

use super::RUNTIME;

const CHANGES: &str = "onefold.changes";

pub struct Broker {
    pub url: String,
    pub entity: String,
}

impl Broker {
    fn with<T>(&self, work: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> lapin::Result<T> {
        RUNTIME.block_on(async {
            let connection = Connection::connect(&self.url, Default::default()).await?;
            let outcome = work(&connection.create_channel().await?).await?;
            connection.close(200, "done".into()).await?;
            Ok(outcome)
        })
    }

    fn changes_queue(&self) -> String {
        format!("{CHANGES}.{}", self.entity)
    }

    /// How many change messages wait for the transformer.
    pub fn waiting_changes(&self) -> u32 {
        self.look_at_changes().map_or(0, |queue| queue.message_count())
    }

    pub fn readers_of_changes(&self) -> u32 {
        self.look_at_changes().unwrap().consumer_count()
    }

    fn look_at_changes(&self) -> lapin::Result<Queue> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.changes_queue().into();
        self.with(async |channel| channel.queue_declare(queue, passive, Default::default()).await)
    }

    /// Takes the first change message and goes away without acknowledging it, as a reader that crashes
    /// does. Says whether there was one.
    pub fn abandon_a_change(&self) -> bool {
        let queue = self.changes_queue().into();
        self.with(async |channel| Ok(channel.basic_get(queue, Default::default()).await?.is_some())).unwrap()
    }

    /// Publishes as the bank's agent does, and says whether a queue took the message.
    pub fn publish_change(&self, body: &[u8]) -> bool {
        self.publish_change_with(body, BasicProperties::default())
    }

    pub fn publish_change_with(&self, body: &[u8], properties: BasicProperties) -> bool {
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let key = format!("{}.bank", self.entity).into();
        let confirmation = self.with(async |channel| {
            channel.confirm_select(Default::default()).await?;
            channel.basic_publish(CHANGES.into(), key, mandatory, body, properties).await?.await
        });
        confirmation.unwrap().take_message().is_none()
    }

    pub fn unbind_changes(&self) {
        let (queue, binding) = (self.changes_queue().into(), format!("{}.*", self.entity).into());
        self.with(async |channel| {
            channel.queue_unbind(queue, CHANGES.into(), binding, Default::default()).await
        })
        .unwrap();
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let golden = |source| format!("onefold.golden.{}.{source}", self.entity);
        for queue in
            [self.changes_queue(), format!("onefold.dead.{}", self.entity), golden("bank"), golden("lender")]
        {
            _ = self.with(async |channel| channel.queue_delete(queue.into(), Default::default()).await);
        }
    }
}
