//! Forge's XML: its expressions, which native pipelines have too, and its own pipelines.

mod adapter;
mod assembler;
mod expression;
mod graph;
mod mapper;
mod matching;
mod node;
mod statement;

pub(crate) use graph::pipeline;
pub(crate) use statement::parse;
