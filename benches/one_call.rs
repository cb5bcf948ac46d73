//! The crates' side of `cargo xtask bench wide`: `one-call write|load FILE OUT`.

use anyhow::{Result, bail};
use siftload_core::value::FieldType;
use siftload_extract::{FieldOptions, SourceOptions};
use siftload_loader::{Address, Compression, LoadOptions, Mode};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let [_, job, file, out] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: one-call write|load FILE OUT")
    };
    let fee = FieldType::Decimal { precision: 10, scale: 2 };
    let types = [
        ("id", FieldType::Integer),
        ("shipped", FieldType::Date),
        ("pieces", FieldType::Integer),
        ("fee", fee),
    ];
    let fields = types.into_iter().map(|(name, field_type)| FieldOptions::new(name, field_type));
    let rows =
        siftload_extract::read(fields.fold(SourceOptions::new("", file), SourceOptions::field))?;
    if job == "write" {
        siftload_parquet::write(rows, std::fs::File::create(out)?, Compression::Snappy)?;
    } else {
        siftload_loader::load(
            rows,
            &LoadOptions::new(Address::Parquet(out.into()), Mode::AutoCorrect).key(["id"]),
        )?;
    }
    Ok(())
}
