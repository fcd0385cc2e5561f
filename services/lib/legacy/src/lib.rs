//! Reading, watching and writing to legacy databases.
