//! How text is read as values.

use arrow::array::StringArray;
use arrow::util::display::array_value_to_string;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use siftload_core::value::{CellSpan, Convention, DecimalMark, TextCells, ValueFormat};

fn format(field_type: &str) -> ValueFormat {
    ValueFormat::new(field_type.parse().unwrap())
}

#[track_caller]
fn reads(format: &ValueFormat, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let value = format.read_one(text).unwrap_or_else(|reason| panic!("{text}: {reason}"));
        assert_eq!(array_value_to_string(&value, 0).unwrap(), *expected, "{text}");
    }
}

#[track_caller]
fn refuses(format: &ValueFormat, cases: &[(&str, &str)]) {
    for (text, word) in cases {
        let reason = format.read_one(text).expect_err(text).to_string();
        assert!(reason.contains(word), "{text}: {reason}");
    }
}

#[test]
fn numbers_with_one_reading() {
    let cases = [
        ("1.234,50", "1234.50"),
        ("1,234.50", "1234.50"),
        ("1'234.5", "1234.50"),
        ("1\u{a0}234,5", "1234.50"),
        ("12,34,567.00", "1234567.00"),
        ("1.234.567", "1234567.00"),
        ("7.00-", "-7.00"),
        ("(7.00)", "-7.00"),
        ("($7)", "-7.00"),
        ("\u{2212}7", "-7.00"),
        ("-$ 42.00", "-42.00"),
        ("42,5 €", "42.50"),
        ("EUR 3", "3.00"),
        (" .5 ", "0.50"),
        ("0,120", "0.12"),
        ("1.5e2", "150.00"),
        ("2.500000", "2.50"),
        ("100,-", "100.00"),
        ("€ 1.250,--", "1250.00"),
        ("80.– CHF", "80.00"),
        ("-5,-", "-5.00"),
        ("Rs. 1,00,000", "100000.00"),
        ("１２．５", "12.50"),
    ];
    reads(&format("decimal(9,2)"), &cases);
    reads(&format("decimal(9,3)"), &[("1.200", "1.200")]);
    reads(
        &format("integer"),
        &[("007", "7"), ("12.0", "12"), ("-9223372036854775808", "-9223372036854775808")],
    );
    reads(
        &format("float"),
        &[("1.200", "1.2"), ("1e-3", "0.001"), ("-inf", "-inf"), ("2,5", "2.5")],
    );
}

#[test]
fn numbers_are_never_guessed_or_cut() {
    let cases = [
        ("1,234", "decimal="),
        ("1.200", "decimal="),
        ("1.005", "round="),
        ("0.005", "round="),
        ("10000000", "too large"),
        ("1e9999", "too large"),
        ("12%", "percent="),
        ("1,23,4", "not a number"),
        ("1 2", "not a number"),
        ("--1", "not a number"),
        ("(-1)", "not a number"),
        ("-", "not a number"),
        ("$", "not a number"),
        ("1.2.2026", "not a number"),
    ];
    refuses(&format("decimal(9,2)"), &cases);
    let cases = [
        ("1.000", "decimal="),
        ("9223372036854775808", "too large"),
        ("4.00638E+12", "spreadsheet"),
    ];
    refuses(&format("integer"), &cases);
    refuses(&format("float"), &[("1e999", "too large")]);
    refuses(&ValueFormat { point_may_group: true, ..format("float") }, &[("1.200", "decimal=")]);
}

#[test]
fn attributes_settle_numbers() {
    let comma = ValueFormat { decimal: Some(DecimalMark::Comma), ..format("decimal(9,3)") };
    reads(&comma, &[("1,234", "1.234"), ("1.234", "1234.000")]);
    refuses(&comma, &[("1.5", r#"decimal=",""#)]);
    let round = ValueFormat { round: true, ..format("decimal(4,2)") };
    reads(&round, &[("1.005", "1.01"), ("-1.005", "-1.01"), ("1.0049", "1.00"), ("5e-4", "0.00")]);
    refuses(&round, &[("99.995", "too large")]);
    let implied = ValueFormat { implied: 2, ..format("decimal(9,2)") };
    reads(&implied, &[("004250", "42.50"), ("42.5", "42.50"), ("5-", "-0.05")]);
}

#[test]
fn dates_and_times() {
    let spellings = [
        "2026-12-31",
        "2026/12/31",
        "20261231",
        "31/12/2026",
        "12/31/2026",
        "31.12.2026",
        "31 Dec 2026",
        "31-DEC-2026",
        "December 31st, 2026",
        "Thu, 31 Dec 2026",
        "2026-12-31 00:00:00",
    ];
    reads(&format("date"), &spellings.map(|text| (text, "2026-12-31")));
    reads(&format("date"), &[("01/1/2026", "2026-01-01")]);
    let cases = [
        ("02/01/2026", r#"format="%d/%m/%Y""#),
        ("31/12/26", "format="),
        ("2026-02-30", "no such day"),
        ("2026-01-01 10:30", "timestamp"),
        ("Mon 31 Dec 2026", "day of the week"),
        ("46387", "not a date"),
    ];
    refuses(&format("date"), &cases);
    let cases = [
        ("2026-12-31T23:30:00.25+01:00", "2026-12-31T22:30:00.250"),
        ("12/31/2026 12:05 AM", "2026-12-31T00:05:00"),
        ("2026-12-31", "2026-12-31T00:00:00"),
    ];
    reads(&format("timestamp"), &cases);
    refuses(
        &format("timestamp"),
        &[("2026-12-31 10:00:00.1234567", "round="), ("2026-12-31 10:00 CET", "not a time")],
    );
    reads(&format("time"), &[("5:30 pm", "17:30:00"), ("00:00:01,5", "00:00:01.500")]);
    refuses(&format("time"), &[("24:00", "not a time"), ("10:00+02:00", "zone")]);

    let day_first = ValueFormat { pattern: "%d/%m/%Y".parse().ok(), ..format("date") };
    reads(&day_first, &[("02/01/2026", "2026-01-02")]);
    refuses(&day_first, &[("02/01/26", "%d/%m/%Y"), ("12/31/2026", "%d/%m/%Y")]);
}

#[test]
fn lists_booleans_and_nulls() {
    let cases = [
        (r#"["a, b", "\u00e9\ud83d\ude00"]"#, "[a, b, é😀]"),
        (r#"['it\'s', "Nero d'Avola"]"#, "[it's, Nero d'Avola]"),
        ("[]", "[]"),
    ];
    reads(&format("list(text)"), &cases);
    reads(&format("list(integer)"), &[("[2020, null, '7']", "[2020, , 7]")]);
    refuses(
        &format("list(integer)"),
        &[("[1, x]", r#"item "x""#), ("1|2", "not a list"), ("[[1]]", "cannot hold")],
    );
    reads(&format("boolean"), &[("YES", "true"), (" 0", "false")]);
    refuses(&format("boolean"), &[("2", "not a boolean")]);
    let with_null = ValueFormat { nulls: vec!["NA".into(), "-1".into()], ..format("integer") };
    assert_eq!(
        with_null.read_strings(&StringArray::from(vec![" NA", "-1", " ", "3"])).values.null_count(),
        3
    );
}

#[test]
fn a_percentage_needs_its_sign() {
    let percent = ValueFormat { percent: true, ..format("decimal(5,3)") };
    reads(&percent, &[("47.5%", "0.475"), ("-5 %", "-0.050"), ("0", "0.000")]);
    refuses(&percent, &[("47.5", "no % sign"), ("0.05%", "round=")]);
}

#[test]
fn months_are_named_in_any_main_language_and_fractions_are_fractions() {
    let cases = [
        ("9. Mai 2026", "2026-05-09"),
        ("1er août 2026", "2026-08-01"),
        ("3 de enero de 2026", "2026-01-03"),
        ("5 févr. 2026", "2026-02-05"),
        ("7 października 2026", "2026-10-07"),
        ("2 МАРТА 2026", "2026-03-02"),
    ];
    reads(&format("date"), &cases);
    let laid_out = |field_type, layout: &str| ValueFormat {
        pattern: layout.parse().ok(),
        ..format(field_type)
    };
    reads(&laid_out("date", "%d-%b-%y"), &[("02-Okt-26", "2026-10-02")]);
    reads(
        &laid_out("time", "%H:%M:%S,%f"),
        &[("12:00:00,5", "12:00:00.500"), ("12:00:00,000500", "12:00:00.000500")],
    );
}

#[test]
fn a_number_without_quotes_in_a_list_has_a_decimal_point() {
    let format = ValueFormat { decimal: Some(DecimalMark::Comma), ..format("list(float)") };
    reads(&format, &[(r#"[1.250, "1.250", "2,5"]"#, "[1.25, 1250.0, 2.5]")]);
}

#[test]
fn a_column_reports_the_conventions_it_shows() {
    let column =
        format("float").read_strings(&StringArray::from(vec!["1", "2,5", "1,000,000", "3,5"]));
    let seen: Vec<_> = column.evidence.iter().collect();
    assert_eq!(seen, [(Convention::DecimalComma, 1), (Convention::DecimalPoint, 2)]);
}

fn formats() -> impl Strategy<Value = ValueFormat> {
    let types = [
        "integer",
        "float",
        "decimal(6,2)",
        "decimal(38,20)",
        "decimal(18,3)",
        "date",
        "timestamp",
    ];
    let marks = [None, Some(DecimalMark::Point), Some(DecimalMark::Comma)];
    (prop::sample::select(types.to_vec()), prop::sample::select(marks.to_vec()), any::<[bool; 3]>())
        .prop_map(|(name, decimal, [point_may_group, round, implied])| ValueFormat {
            decimal,
            point_may_group,
            round,
            implied: u8::from(implied) * 2,
            ..format(name)
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// A leading space sends a cell past the quick readers to the full grammar.
    #[test]
    fn quick_readers_agree_with_the_full_grammar(
        format in formats(),
        cell in prop_oneof![
            "-?[0-9]{0,4}[.,]?[0-9]{0,4}",
            "-?[0-9]{0,12}[.,]?[0-9]{0,9}",
            "-?[0-9]{0,4}([.,][0-9]{3}){0,3}[.,x][0-9]{0,3}",
            "[-0-9.,/:eé ]{0,9}",
            "[0-9]{4}-[01][0-9]-[0-3][0-9]([ T][0-2][0-9]:[0-6][0-9]:[0-6][0-9]([.,][0-9]{0,7})?Z?)?",
            "-?[0-9]{0,4}\\.[0-9]{0,20}([eE][+-]?[0-9]{0,5})?",
        ],
    ) {
        let text = format!(" {cell}1234567890123456789");
        let read = |start| format.read(TextCells { text: &text, rewritten: "", spans: &[CellSpan::new(start, cell.len() + 1)] });
        let (quick, full) = (read(1), read(0));
        prop_assert_eq!(&quick.values, &full.values);
        prop_assert_eq!(quick.faults, full.faults);
        prop_assert_eq!(quick.evidence, full.evidence);
    }

    #[test]
    fn text_cells_are_copied_whole(cells in prop::collection::vec("[a-cé]{0,40}", 0..8)) {
        let expected: StringArray = cells.iter().map(|cell| Some(cell).filter(|cell| !cell.is_empty())).collect();
        let column = format("text").read_strings(&StringArray::from(cells));
        prop_assert_eq!(column.values.as_ref(), &expected as &dyn arrow::array::Array);
    }
}
