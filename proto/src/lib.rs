//! The messages that travel on Onefold's bus.
