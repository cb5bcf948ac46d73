//! Holds the quick encoder equal to the `parquet` crate's: the same rows and the same statistics.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{Compression, Encoder, ParquetFile, RowGroups};

/// The rows, and the least value, greatest value and null count of the column.
fn read(file: Vec<u8>) -> (RecordBatch, [Option<Vec<u8>>; 2], Option<u64>) {
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file)).unwrap();
    let (schema, statistics) = (
        reader.schema().clone(),
        reader.metadata().row_group(0).column(0).statistics().unwrap().clone(),
    );
    let batches: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    let (min, max) =
        (statistics.min_bytes_opt().map(Vec::from), statistics.max_bytes_opt().map(Vec::from));
    (concat_batches(&schema, &batches).unwrap(), [min, max], statistics.null_count_opt())
}

fn compare(column: ArrayRef, batch_rows: usize, compression: Compression) {
    let schema = Arc::new(Schema::new(vec![Field::new("c", column.data_type().clone(), true)]));
    let all = RecordBatch::try_new(schema.clone(), vec![column]).unwrap();
    let mut library = ArrowWriter::try_new(Vec::new(), schema.clone(), None).unwrap();
    library.write(&all).unwrap();

    let (encoder, mut groups) = (Encoder::new(schema, compression).unwrap(), RowGroups::default());
    for start in (0..all.num_rows()).step_by(batch_rows) {
        assert!(
            groups
                .push(all.slice(start, batch_rows.min(all.num_rows() - start)))
                .unwrap()
                .is_none()
        );
    }
    let mut file = ParquetFile::new(Vec::new(), &encoder).unwrap();
    file.append(encoder.encode(groups.finish().unwrap()).unwrap()).unwrap();
    assert_eq!(read(file.finish([]).unwrap()), read(library.into_inner().unwrap()));
}

/// The values in lists of these lengths, of which `None` is a null list.
fn in_lists(values: ArrayRef, lengths: &[Option<usize>]) -> ArrayRef {
    let mut left = values.len();
    let mut use_up = |wanted: usize| {
        let length = wanted.min(left);
        left -= length;
        length
    };
    let lengths: Vec<_> =
        lengths.iter().cycle().take(values.len()).map(|length| length.map(&mut use_up)).collect();
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Arc::new(ListArray::new(
        field,
        offsets,
        values,
        Some(lengths.iter().map(Option::is_some).collect()),
    ))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_column_reads_back(
        seed: u64,
        (rows, batch_rows) in (prop::sample::select(vec![1, 9, 600, 5000]), prop::sample::select(vec![7, 4096])),
        (spread, null_every, run) in (0..31_u32, prop::sample::select(vec![1, 3, 9999]), prop::sample::select(vec![1, 1, 1100])),
        kind in 0..5_usize,
        lists in prop::option::of(prop::collection::vec(prop::option::of(0..4_usize), 1..5)),
        compression in prop::sample::select(vec![Compression::Snappy, Compression::Zstd, Compression::None]),
    ) {
        let number = |row: u64| ((row / run).wrapping_add(seed).wrapping_mul(0x2545_f491_4f6c_dd1d) as i64) >> (63 - spread);
        let numbers: Int64Array = (0..rows).map(|row| ((row + 1) % null_every != 0).then(|| number(row))).collect();
        let column = match kind {
            0 => Arc::new(numbers),
            1 => cast(&cast(&numbers, &DataType::Int32).unwrap(), &DataType::Date32).unwrap(),
            2 => cast(&numbers, &DataType::Decimal128(12, 2)).unwrap(),
            3 => cast(&numbers, &DataType::Decimal128(9, 0)).unwrap(),
            _ => Arc::new(numbers.iter().map(|number| number.map(|n| format!("{}{n}", "é".repeat(n.rem_euclid(50) as usize)))).collect::<StringArray>()),
        };
        compare(lists.map_or(column.clone(), |lengths| in_lists(column, &lengths)), batch_rows, compression);
    }
}

#[test]
fn a_dictionary_that_overflows_gives_way_to_plain_pages() {
    for distinct in [65_535, 65_536] {
        let values = (0..4096).map(|_| 0).chain(0..distinct);
        let numbers = Int64Array::from_iter_values(values);
        compare(cast(&numbers, &DataType::Utf8).unwrap(), 4096, Compression::Snappy);
        let far_apart: Int64Array = numbers.unary(|number| number * 1000);
        compare(Arc::new(far_apart), 4096, Compression::Snappy);
        compare(Arc::new(numbers), 4096, Compression::Snappy);
    }
}

#[test]
fn the_least_and_greatest_numbers_read_back() {
    for pair in [[i64::MIN, i64::MAX], [i64::MIN, i64::MIN + 2], [i64::MAX - 2, i64::MAX]] {
        compare(Arc::new(Int64Array::from(pair.repeat(9))), 7, Compression::None);
    }
}
