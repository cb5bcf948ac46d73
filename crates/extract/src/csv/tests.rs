//! Holds the vector kernels equal to a byte-at-a-time reader, and to the `csv` crate.

use std::io::{Cursor, Write};
use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rayon::{ThreadPool, ThreadPoolBuilder};
use siftload_core::{Location, SourceFile, Unit};

use super::CsvDialect;
use super::cut::{CutRule, RowChunker};
use super::split::Grid;
use super::stretch::{STRETCH_BYTES, Stretches};

const DIALECT: CsvDialect = CsvDialect { delimiter: b',', quote: Some(b'"') };

/// With this many threads, a file is read at several places at once.
static POOL: LazyLock<ThreadPool> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(6).build().unwrap());

/// Each row's line and raw cells, and whether the text ends inside quotes.
type Rows = (Vec<(u64, Vec<Vec<u8>>)>, bool);

fn one_byte_at_a_time(text: &[u8]) -> Rows {
    let (mut rows, mut cells, mut cell) = (Vec::new(), Vec::new(), Vec::new());
    let (mut line, mut row_line, mut inside, mut just_closed) = (1, 1, false, false);
    for (at, &byte) in text.iter().enumerate() {
        let starts_crlf = text[at..].starts_with(b"\r\n");
        let ends_line = byte == b'\n' || (byte == b'\r' && !starts_crlf);
        line += u64::from(ends_line);
        let may_open = cell.is_empty() || std::mem::take(&mut just_closed);
        if inside || (byte == b'"' && may_open) {
            just_closed = inside && byte == b'"';
            inside = !just_closed;
            cell.push(byte);
        } else if byte == b',' || ends_line {
            cells.push(std::mem::take(&mut cell));
            if ends_line {
                rows.push((std::mem::replace(&mut row_line, line), std::mem::take(&mut cells)));
            }
        } else if !starts_crlf {
            cell.push(byte);
        }
    }
    let row_is_begun = !cell.is_empty() || !cells.is_empty();
    if row_is_begun && !inside {
        cells.push(cell);
        rows.push((row_line, cells));
    }
    (rows, inside)
}

fn cut_and_split(text: &[u8], max_rows: usize, stretch_bytes: usize, is_file: bool) -> Rows {
    let file = Arc::new(SourceFile { name: "test".into(), unit: Unit::Line });
    let stretches = if is_file {
        let mut saved = tempfile::tempfile().unwrap();
        saved.write_all(&[b"header\n", text].concat()).unwrap();
        Stretches::of_file(saved.try_into().unwrap(), 7, Arc::default())
    } else {
        Stretches::InOrder { reader: Box::new(Cursor::new(text.to_vec())), room: text.len() / 2 }
    };
    let pieces = RowChunker::new(
        stretches,
        stretch_bytes,
        Location { file, line: 1 },
        CutRule { dialect: DIALECT, max_rows },
    );
    let mut rows = Vec::new();
    for piece in POOL.install(|| pieces.collect::<Vec<_>>()) {
        let Ok(piece) = piece else { return (rows, true) };
        let grid = Grid::new(&piece.bytes, DIALECT);
        assert!(grid.rows.len() <= max_rows);
        for row in &grid.rows {
            let bounds = (0..row.cells as usize).map(|column| grid.bounds(row, column));
            let cells = bounds.map(|(start, end)| piece.bytes[start..end].to_vec());
            rows.push((piece.first_line + u64::from(row.line), cells.collect()));
        }
    }
    (rows, false)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_splits_as_it_does_byte_by_byte(text in "[aaab ,,\"\"\r\n]{0,900}", max_rows in 1..40_usize, stretch in 1..200_usize, is_file: bool) {
        prop_assert_eq!(cut_and_split(text.as_bytes(), max_rows, stretch, is_file), one_byte_at_a_time(text.as_bytes()));
    }

    #[test]
    fn escapes_and_comments_leave_the_cells_and_their_lines(
        table in prop::collection::vec((prop::collection::vec((r#"[a #,"\\\né]{0,12}"#, any::<bool>()), 2), any::<bool>()), 0..8),
    ) {
        let (mut text, mut lines) = (String::new(), Vec::new());
        for (row, has_comment) in &table {
            text.extend(has_comment.then_some("#a,\"b\\\n"));
            lines.push(text.matches('\n').count() as u32);
            let cells = row.iter().map(|(cell, is_quoted)| {
                let cell = cell.replace('\\', r"\\").replace('"', r#"\""#);
                match *is_quoted || cell.starts_with('#') {
                    true => format!(r#""{cell}""#),
                    false => cell.replace(',', r"\,").replace('\n', "\\\n"),
                }
            });
            text += &(cells.collect::<Vec<_>>().join(",") + "\n");
        }
        let options = crate::CsvOptions { escape: Some(b'\\'), comment: Some("#".into()), ..Default::default() };
        let text = std::io::read_to_string(super::standard::standardised(Box::new(Cursor::new(text)), &options)).unwrap();
        let grid = Grid::new(text.as_bytes(), DIALECT);
        let rows: Vec<_> = grid.rows.iter().filter(|row| row.cells > 1).collect();
        prop_assert_eq!(rows.iter().map(|row| row.line).collect::<Vec<_>>(), lines);
        for (row, (expected, _)) in rows.into_iter().zip(&table) {
            for (column, (expected, _)) in expected.iter().enumerate() {
                prop_assert_eq!(&*grid.cell(row, column).unwrap(), expected.as_bytes());
            }
        }
    }

    #[test]
    fn what_the_csv_crate_writes_reads_back(
        table in prop::collection::vec(prop::collection::vec("[a ,\"\r\né]{0,30}", 3), 0..8),
        crlf: bool,
    ) {
        let terminator = if crlf { csv::Terminator::CRLF } else { csv::Terminator::Any(b'\n') };
        let mut writer = csv::WriterBuilder::new().terminator(terminator).from_writer(Vec::new());
        table.iter().for_each(|row| writer.write_record(row).unwrap());
        let text = writer.into_inner().unwrap();
        let grid = Grid::new(&text, DIALECT);
        prop_assert_eq!(grid.rows.len(), table.len());
        for (row, expected) in grid.rows.iter().zip(&table) {
            for (column, expected) in expected.iter().enumerate() {
                prop_assert_eq!(&*grid.cell(row, column).unwrap(), expected.as_bytes());
                let listed = grid.escaped.contains(&(row.first_cell + column as u32));
                prop_assert_eq!(listed, expected.contains('"'));
            }
        }
    }
}

#[test]
fn rows_that_straddle_reads_and_pieces_stay_whole() {
    let row = "7,12\" saw,\"looks\r\n1,like,rows\r\n\"\"\"\r\n";
    let text = row.repeat(70_000);
    for is_file in [false, true] {
        assert_eq!(
            cut_and_split(text.as_bytes(), usize::MAX, STRETCH_BYTES, is_file),
            one_byte_at_a_time(text.as_bytes())
        );
    }
}
