//! Tests of the built command.

mod cases;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod pdf_tables;
#[cfg(unix)]
mod pipes;
#[cfg(unix)]
mod postgres;
mod processes;
mod report;
#[cfg(unix)]
mod signals;

use std::fs::File;
use std::path::Path;
use std::process::Command;

use arrow::array::RecordBatch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

fn siftload(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_siftload"));
    command.current_dir(folder).env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE");
    command
}

fn read_table(path: &Path) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let schema = reader.schema().clone();
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    arrow::compute::concat_batches(&schema, &batches).unwrap()
}
