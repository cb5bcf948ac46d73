//! Holds the quick decoder equal to the `parquet` crate's, on files that the crate writes.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{cast, concat, take};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::parquet::guarded;

fn write(column: ArrayRef, is_nullable: bool, properties: WriterProperties) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter_with_nullable([("c", column, is_nullable)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn join(arrays: &[ArrayRef]) -> ArrayRef {
    concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

/// What the quick decoder gives, and what the library gives for the whole column.
fn read(
    file: Vec<u8>,
    rows: &RowChoice,
    batch: usize,
) -> (Option<Vec<ArrayRef>>, Option<ArrayRef>) {
    let file = Bytes::from(file);
    let reader = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
    let (chunk, field) = (reader.metadata().row_group(0).column(0), reader.schema().field(0));
    let quick =
        guarded(|| decode(file, chunk, field.data_type(), rows, batch).ok_or(()), drop).ok();
    let all = || {
        reader.build().unwrap().map(|batch| Ok(batch.map_err(drop)?.column(0).clone())).collect()
    };
    let all: Option<Vec<_>> = guarded(all, drop).ok();
    (quick, all.filter(|all| !all.is_empty()).map(|all| join(&all)))
}

fn column(kind: usize, numbers: Int64Array) -> ArrayRef {
    let text = |n: i64| format!("{}{n}", "é".repeat(n.rem_euclid(50) as usize));
    let types = [
        DataType::Int32,
        DataType::Date32,
        DataType::Int64,
        DataType::Timestamp(TimeUnit::Microsecond, Some("+01:00".into())),
        DataType::Float64,
        DataType::Decimal128(9, 0),
        DataType::Decimal128(12, 2),
    ];
    match types.get(kind) {
        Some(data_type) => cast(&numbers, data_type).unwrap(),
        None => Arc::new(numbers.iter().map(|number| number.map(text)).collect::<StringArray>()),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_rows_of_any_column_are_those_of_the_library(
        (seed, kind, spread) in (any::<u64>(), 0..10_usize, 0..29_u32),
        (count, page_rows, batch_rows) in (prop::sample::select(vec![1_usize, 9, 600, 3000]), prop::sample::select(vec![8, 100, 9999]), prop::sample::select(vec![7, 4096])),
        (null_every, run, one_in) in (prop::option::of(prop::sample::select(vec![1, 3, 700])), prop::sample::select(vec![1, 1, 40]), prop::option::of(prop::sample::select(vec![2, 10, 500]))),
        (is_v2, is_packed, dictionary) in (any::<bool>(), any::<bool>(), prop::sample::select(vec![0, 200, 1 << 20])),
        (ends, damage) in any::<(Option<[prop::sample::Index; 2]>, (prop::sample::Index, u8))>(),
    ) {
        let mixed = |row: u64| row.wrapping_add(seed).wrapping_mul(0x2545_f491_4f6c_dd1d);
        let number = |row| null_every.is_none_or(|every| (row / run + 1) % every != 0).then(|| mixed(row / run) as i64 >> (63 - spread));
        let column = column(kind, (0..count as u64).map(number).collect());
        let properties = WriterProperties::builder()
            .set_writer_version(if is_v2 { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 })
            .set_compression(if is_packed { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(dictionary > 0)
            .set_dictionary_page_size_limit(dictionary)
            .set_write_batch_size(page_rows)
            .set_data_page_row_count_limit(page_rows);
        let mut file = write(column.clone(), null_every.is_some(), properties.build());

        let [a, b] = ends.map_or([0, count - 1], |ends| ends.map(|end| end.index(count)));
        let within = a.min(b)..a.max(b) + 1;
        let is_wanted = |&row: &u32| one_in.is_none_or(|one_in| row == 0 || (mixed(row.into()) >> 40) % one_in == 0);
        let wanted: Vec<u32> = (0..within.len() as u32).filter(is_wanted).collect();
        let rows = RowChoice { within: within.clone(), only: one_in.map(|_| &wanted[..]) };
        let of = |all: &ArrayRef| take(&all.slice(within.start, within.len()), &UInt32Array::from(wanted.clone()), None).unwrap();

        let arrays = read(file.clone(), &rows, batch_rows).0.unwrap();
        prop_assert_eq!(&join(&arrays), &of(&column));
        prop_assert!(arrays.iter().map(|array| array.len()).eq(wanted.chunks(batch_rows).map(<[u32]>::len)));

        // It may pass over damage to other rows, but it must not read any row in another way.
        let end = file.len() - 8 - u32::from_le_bytes(*file[file.len() - 8..].first_chunk().unwrap()) as usize;
        *damage.0.get_mut(&mut file[4..end]) = damage.1;
        if let (Some(arrays), Some(all)) = read(file, &rows, batch_rows) && all.len() == count {
            prop_assert_eq!(join(&arrays).to_data(), of(&all).to_data());
        }
    }
}

#[test]
fn other_encodings_and_broken_text_are_left_to_the_library() {
    let rows = RowChoice { within: 0..2, only: None };
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["aé", "b"]));
    let plain = || WriterProperties::builder().set_dictionary_enabled(false);
    let by_deltas =
        write(texts.clone(), true, plain().set_encoding(Encoding::DELTA_BYTE_ARRAY).build());
    assert_eq!(read(by_deltas, &rows, 8), (None, Some(texts.clone())));

    let mut broken = write(texts, true, plain().build());
    let letter = broken.windows(5).position(|bytes| bytes == b"\0a\xc3\xa9\x01").unwrap();
    broken[letter + 3] = b'x';
    assert_eq!(read(broken, &rows, 8), (None, None));
}
