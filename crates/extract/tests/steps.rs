//! The quick reading of text against the careful one, which a trace takes.

use arrow::array::ArrayRef;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use siftload_core::value::FieldType;
use siftload_extract::{
    Append, Branch, Chunks, CursorMove, ExtractStep, FieldInput, FieldOptions, Length,
    RelativePosition, Source, SourceOptions, StepAction, Test, ValueCheck, ValueLocation,
    ValueSource,
};

fn located(left: i64, width: i64, top: i64) -> ValueLocation {
    let [left, right, top] = [left, left + width, top].map(|count| Some(Length::Count(count)));
    ValueLocation {
        read: ValueSource::Input(RelativePosition {
            left,
            right,
            top,
            ..RelativePosition::default()
        }),
        ..ValueLocation::default()
    }
}

fn all(chunks: Chunks) -> Vec<Vec<ArrayRef>> {
    chunks.map(|chunk| chunk.unwrap().parse().unwrap().batch.columns().to_vec()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn quick_reading_equals_careful_reading(
        text in "(([a1!] {0,30}|é| {1,9}|\t){0,8}(\n|\r\n|\x0c)){1,12}",
        places in prop::collection::vec((1..40_i64, 0..80_i64, -1..3_i64), 2..5),
    ) {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("in.txt"), text)?;
        let mut locations = places.into_iter().map(|(left, width, top)| located(left, width, top));
        let after = locations.next().map(|location| Test::One(location.into(), ValueCheck::Equals("a".into())));
        let fields = locations.zip(0..).map(|(location, number)| FieldOptions {
            input: FieldInput::Located(location.into()),
            ..FieldOptions::new(&format!("f{number}"), FieldType::Text)
        });
        let extract = ExtractStep::Extract { detail: Some("rows".into()), append: Append::No, fields: fields.collect(), site: 0..0 };
        let more = FieldOptions { input: FieldInput::Located(ValueLocation { continues: true, ..located(3, 4, 1) }.into()), ..FieldOptions::new("f0", FieldType::Text) };
        let join = ExtractStep::Extract { detail: Some("rows".into()), append: Append::Current, fields: vec![more], site: 0..0 };
        let test = Some(Test::One(located(1, 0, 0).into(), ValueCheck::Equals("!".into())));
        let skip = ExtractStep::Condition(vec![Branch { test, steps: vec![ExtractStep::Action(StepAction::SkipRecord, 0..0)] }]);
        let steps = vec![extract, join, skip, ExtractStep::Goto(CursorMove::By(Length::Count(1)), 0..0)];
        let mut options = SourceOptions::new(folder.path(), "in.txt");
        options.may_be_empty = true;
        options.steps.steps = vec![ExtractStep::Repeat { before: None, after, each: None, steps, site: 0..0 }];
        let source = Source::open(options)?;
        prop_assert_eq!(all(source.chunks(3)), all(source.chunks(3).traced()));
    }
}
