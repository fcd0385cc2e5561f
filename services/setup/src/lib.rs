//! `onefold init` writes a first config, and `onefold doctor` checks one. Neither changes a server.

mod doctor;
mod init;

pub use doctor::DoctorArgs;
pub use init::InitArgs;
