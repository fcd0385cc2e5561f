//! What every service needs to keep going: retries and shutdown.
