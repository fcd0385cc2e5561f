//! The message bus: RabbitMQ, or in-process.
