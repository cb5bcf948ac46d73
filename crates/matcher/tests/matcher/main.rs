//! Tests of the matcher through its public face.

mod arrays;
mod model;
mod modes;
mod ranges;
