//! Follows an entity's golden events, and prints a line for each. It needs `json_events = true`.
//!
//!     cargo run --example events -- amqp://localhost/%2f client

use anyhow::{Context, Result};
use futures::StreamExt;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Batch {
    sequence: i64,
    records: Vec<Value>,
    links: Vec<Value>,
    retirements: Vec<Value>,
    erased: Vec<Value>,
}

/// A queue of this program's own keeps the events while it is stopped.
async fn declare(channel: &Channel, queue: &str, entity: &str) -> lapin::Result<()> {
    let mut arguments = FieldTable::default();
    arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
    // It holds personal data, so an example's goes after an hour without a reader. Yours should stay.
    arguments.insert("x-expires".into(), AMQPValue::LongInt(3_600_000));
    channel
        .queue_declare(queue.into(), QueueDeclareOptions { durable: true, ..Default::default() }, arguments)
        .await?;
    let key = format!("{entity}.events.json");
    channel
        .queue_bind(
            queue.into(),
            "onefold.golden".into(),
            key.into(),
            Default::default(),
            FieldTable::default(),
        )
        .await
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, entity) = args.next().zip(args.next()).context("usage: events AMQP_URL ENTITY")?;
    let connection = Connection::connect(&url, Default::default()).await?;
    let (channel, queue) = (connection.create_channel().await?, format!("example.{entity}"));
    declare(&channel, &queue, &entity).await?;
    channel.basic_qos(16, Default::default()).await?;
    let mut deliveries =
        channel.basic_consume(queue.into(), "".into(), Default::default(), FieldTable::default()).await?;
    eprintln!("following {entity}");

    // An application saves this in the transaction that applies the batch.
    let mut handled = 0;
    while let Some(delivery) = deliveries.next().await.transpose()? {
        let Batch { sequence, records, links, retirements, erased } = serde_json::from_slice(&delivery.data)?;
        if sequence > handled {
            for (kind, events) in
                [("record", records), ("link", links), ("retired", retirements), ("erased", erased)]
            {
                events.iter().for_each(|event| println!("{kind} {event}"));
            }
            handled = sequence;
        }
        delivery.ack(Default::default()).await?;
    }
    Ok(())
}
