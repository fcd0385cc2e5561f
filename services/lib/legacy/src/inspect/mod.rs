//! Looks at a database for `init` and `doctor`. Nothing here changes it.

mod capture;
mod catalog;
mod review;

pub use catalog::{Catalog, ForeignKey};
pub use review::{Review, review, review_capture};

pub use crate::shape::{Class, Column, Shape};
