//! The resolver as its callers use it.

mod erasure;
mod fixture;
mod identity;
mod matching;
mod properties;
mod rulings;
mod survivorship;
mod training;
