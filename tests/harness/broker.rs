//! One entity's queues on RabbitMQ, as an operator sees them.

use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::{Channel, Connection};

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
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        let queue = self.changes_queue().into();
        let declared =
            self.with(async |channel| channel.queue_declare(queue, passive, Default::default()).await);
        declared.map_or(0, |queue| queue.message_count())
    }

    /// Publishes as the bank's agent does, and says whether a queue took the message.
    pub fn publish_change(&self, body: &[u8]) -> bool {
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        let key = format!("{}.bank", self.entity).into();
        let confirmation = self.with(async |channel| {
            channel.confirm_select(Default::default()).await?;
            channel.basic_publish(CHANGES.into(), key, mandatory, body, Default::default()).await?.await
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
        for queue in [self.changes_queue(), golden("bank"), golden("lender")] {
            _ = self.with(async |channel| channel.queue_delete(queue.into(), Default::default()).await);
        }
    }
}
