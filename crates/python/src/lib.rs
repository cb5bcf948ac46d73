//! `siftload._native`, the compiled part of the Python package.
//!
//! The package writes its keywords as a pipeline, and hands that to these functions.

#![cfg(feature = "extension")]

mod cluster;
mod dimension;
mod errors;
mod inputs;
mod job;
mod outputs;
mod pipeline;
mod reader;
mod request;
mod review;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::cluster::Worker;
    #[pymodule_export]
    use crate::dimension::{MatchRule, Values};
    #[pymodule_export]
    use crate::inputs::{collect, table_of};
    #[pymodule_export]
    use crate::outputs::{Column, Table};
    #[pymodule_export]
    use crate::pipeline::{Run, check, rematch, run};
    #[pymodule_export]
    use crate::reader::{Batches, Records};
    #[pymodule_export]
    use crate::review::{apply, review, undo};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `siftload` command, and returns its exit code.
    #[pyfunction]
    #[pyo3(signature = (words, cluster=None))]
    fn main(py: Python, words: Vec<std::ffi::OsString>, cluster: Option<Py<PyAny>>) -> u8 {
        let cluster = cluster.map(|own| crate::cluster::of(own, siftload_cli::interruption()));
        py.detach(|| siftload_cli::main_on(words, cluster))
    }

    #[pymodule_init]
    fn init(_module: &Bound<PyModule>) -> PyResult<()> {
        crate::errors::keep_panics_quiet();
        Ok(())
    }
}
