//! The quick decoder of Parquet columns, beside the library.

#![no_main]

use arrow::array::{Int64Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Encoding;
use parquet::file::properties::{WriterProperties, WriterVersion};
use siftload_core::parquet::{RowChoice, decode, guarded};

const ROWS: usize = 96;

/// A small file with several pages, of a kind that the bits of a byte choose.
fn file(kind: u8) -> Vec<u8> {
    let bit = |place: u8| kind >> place & 1 == 1;
    let numbers: Int64Array = (0..ROWS as i64)
        .map(|row| (!bit(0) || row % 40 > 9).then_some(if row > 70 { 5 } else { row * 7 % 11 }))
        .collect();
    let data_type = if bit(1) { DataType::Utf8 } else { DataType::Int64 };
    let batch = RecordBatch::try_from_iter([("c", cast(&numbers, &data_type).unwrap())]).unwrap();
    let properties = WriterProperties::builder()
        .set_writer_version(if bit(2) {
            WriterVersion::PARQUET_2_0
        } else {
            WriterVersion::PARQUET_1_0
        })
        .set_encoding(Encoding::PLAIN)
        .set_dictionary_enabled(bit(3))
        .set_write_batch_size(32)
        .set_data_page_row_count_limit(32);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

libfuzzer_sys::fuzz_target!(
    // The library asserts on some damaged pages, and libFuzzer's hook would abort at that.
    init: std::panic::set_hook(Box::new(|_| {})),
    |input: (u8, u8, Vec<(u16, u8)>)| {
        let (mut file, step, changes) = (file(input.0), usize::from(input.1 % 40 + 1), input.2);
        let sound = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file.clone())).unwrap();
        let chunk = sound.metadata().row_group(0).column(0);
        let (start, length) = chunk.byte_range();
        for (place, byte) in changes {
            file[(start + u64::from(place) % length) as usize] = byte;
        }
        let (file, only) = (Bytes::from(file), Vec::from_iter((0..ROWS as u32).step_by(step)));
        let (rows, data_type) = (RowChoice { within: 0..ROWS, only: Some(&only) }, sound.schema().field(0).data_type());
        let Ok(quick) = guarded(|| decode(file.clone(), chunk, data_type, &rows, ROWS).ok_or(()), drop) else { return };
        quick[0].to_data().validate_full().unwrap();
        let by_library = || {
            let mut reader = ParquetRecordBatchReaderBuilder::try_new(file).ok()?.build().ok()?;
            take(reader.next()?.ok().filter(|all| all.num_rows() == ROWS)?.column(0), &UInt32Array::from(only.clone()), None).ok()
        };
        if let Ok(expected) = guarded(|| by_library().ok_or(()), drop) {
            assert_eq!(quick, [expected]);
        }
    }
);
