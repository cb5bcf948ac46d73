//! siftload's side of the matcher race in `cargo xtask bench`: `matcher-core DIR VALUES`.
//! Prints the time for each value and the sum of the ids, as the peers do.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::{cast, concat, sum};
use arrow::datatypes::{DataType, Int64Type};
use siftload_extract::{Source, SourceOptions};
use siftload_matcher::Matcher;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn read_column(folder: &str, file: &str, name: &str, rows: usize) -> Result<ArrayRef> {
    let source = Source::open(SourceOptions::new(folder, file))?;
    let slot = source.schema().index_of(name)?;
    let (mut parts, mut read) = (Vec::new(), 0);
    for chunk in source.chunks(8192) {
        read += parts.push_mut(chunk?.parse()?.batch.columns()[slot].clone()).len();
        if read >= rows {
            break;
        }
    }
    Ok(concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?.slice(0, rows.min(read)))
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (folder, count) = args.next().zip(args.next()).context("usage: matcher-core DIR VALUES")?;
    let values = read_column(&folder, "feed.csv", "brand", count.parse()?)?;
    let brand = |name| read_column(&folder, "brand.csv", name, usize::MAX);
    let (ids, names, synonyms) =
        (cast(&brand("id")?, &DataType::Int64)?, brand("name")?, brand("synonyms")?);
    let ids = ids.as_primitive::<Int64Type>().values();
    let spellings = [&names, &synonyms].map(|texts| ids.iter().zip(texts.as_string::<i32>()));
    let spellings: Vec<_> =
        spellings.into_iter().flatten().filter_map(|(&id, text)| Some((id, text?))).collect();

    let ready = Matcher::from_spellings(spellings.iter().copied())?;
    report("siftload", &values, || Ok(ready.ids(&values)?))?;
    let (texts, known): (StringArray, Vec<_>) = (
        values.as_string::<i32>().iter().map(|text| text.map(cyrillic)).collect(),
        spellings.iter().map(|(id, text)| (*id, cyrillic(text))).collect(),
    );
    let (texts, in_cyrillic) = (Arc::new(texts) as ArrayRef, Matcher::from_spellings(known)?);
    report("siftload, in Cyrillic", &texts, || Ok(in_cyrillic.ids(&texts)?))?;
    // The peers' joins build their hash table within the timed call.
    report("siftload, indexing included", &values, || {
        Ok(Matcher::from_spellings(spellings.iter().copied())?.ids(&values)?)
    })
}

/// Each letter as one of two bytes, in the same case.
fn cyrillic(text: &str) -> String {
    let moved = |c: char| char::from_u32(c as u32 + 0x3cf).filter(|_| c.is_ascii_alphabetic());
    text.chars().map(|c| moved(c).unwrap_or(c)).collect()
}

fn report(name: &str, values: &ArrayRef, job: impl Fn() -> Result<ArrayRef>) -> Result<()> {
    let (mut times, mut total) = (Vec::new(), None);
    for _ in 0..5 {
        let start = Instant::now();
        let ids = job()?;
        times.push(start.elapsed());
        total = sum(ids.as_primitive::<Int64Type>());
    }
    times.sort();
    let nanoseconds = times[2].as_secs_f64() * 1e9 / values.len() as f64;
    println!("{name}\t{nanoseconds}\t{}", total.unwrap_or(0));
    Ok(())
}
