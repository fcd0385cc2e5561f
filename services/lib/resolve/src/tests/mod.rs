//! The resolver as its callers use it.

mod fixture;
mod identity;
mod matching;
mod properties;
mod survivorship;
mod training;
