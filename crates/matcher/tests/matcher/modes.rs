//! Holds the three phases equal to the model, in every mode, however old the frozen matcher is.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use siftload_matcher::dimensions::{
    Compare, Declaration, Declarations, DimensionOptions, Journal, ParentRef, Value,
};
use siftload_matcher::{
    GrowingMatcher, GrowingStep, Input, Label, Lookup, MatchCounts, MatchOptions, Unmatched, grow,
};

use crate::model::{Model, Node, Record, Synonym};

const WORDS: [&str; 12] = [
    "a",
    "A",
    "b",
    "ab",
    "a b",
    "A  B",
    "é",
    "É",
    "b-é",
    "c",
    "a name that does not fit a slot",
    "A NAME that does not fit a slot",
];
const SCOPES: [Option<&str>; 4] = [None, None, Some("x"), Some("y")];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn text(rng: &mut Rng) -> Option<String> {
    let mut text = pick(rng, &WORDS).to_owned();
    while rng.u8(..5) < 2 {
        text += pick(rng, &["|", "|", "/", "/", " > ", " ", " | "]);
        text += if rng.u8(..8) == 0 { "" } else { pick(rng, &WORDS) };
    }
    [None, Some(String::new()), Some(" ".into())]
        .into_iter()
        .nth(rng.usize(..20))
        .unwrap_or(Some(text))
}

fn dimension(rng: &mut Rng) -> (Model, GrowingMatcher) {
    let compare = pick(rng, &[Compare::Loose, Compare::Loose, Compare::Exact]);
    let mut model = Model { nodes: Vec::new(), synonyms: Vec::new(), compare, next_id: 100 };
    let mut declared = Declarations::new(DimensionOptions {
        compare,
        first_id: 100,
        ..DimensionOptions::new("D")
    });
    for (at, word) in WORDS.into_iter().enumerate().take(rng.usize(..8)) {
        let (name, parent) =
            (pick(rng, &WORDS), Some(rng.usize(..=at * 2)).filter(|&parent| parent < at));
        let code = (rng.u8(..4) == 0).then_some(word);
        let value = declared.add(Declaration {
            id: Some(at as i64),
            parent: parent.map(|at| ParentRef::Value(Value(at as u32))),
            code,
            ..Declaration::named(name)
        });
        model.nodes.push(Node {
            id: at as i64,
            name: name.into(),
            parent,
            declared: true,
            is_sift_node: false,
            code: code.map(Into::into),
        });
        while rng.u8(..3) == 0 {
            let (text, scope) = (pick(rng, &WORDS), pick(rng, &SCOPES));
            declared.add_synonym(value, text, scope);
            model.synonyms.push(Synonym {
                node: at,
                text: text.into(),
                scope: scope.map(Into::into),
                declared: true,
            });
        }
    }
    let (dimension, ledger) = declared.check().unwrap().open(Journal::new("D")).unwrap();
    (model, GrowingMatcher::new(dimension, ledger))
}

/// Any options that a pipeline may have.
fn options(rng: &mut Rng) -> MatchOptions {
    let unmatched = pick(
        rng,
        &[
            Unmatched::Log,
            Unmatched::Ignore,
            Unmatched::Reject,
            Unmatched::Generate,
            Unmatched::Generate,
            Unmatched::Synonym,
        ],
    );
    let style = rng.u8(..4);
    MatchOptions {
        split: pick(rng, &[None, None, Some("|"), Some(" | ")]).map(Into::into),
        multiple: rng.u8(..4) == 0,
        unmatched,
        match_empty: unmatched == Unmatched::Generate && rng.u8(..4) == 0,
        path_separator: (style == 0).then(|| "/".into()),
        sift_depth: if style == 1 && unmatched.grows() { rng.usize(1..4) } else { 0 },
        scan: style == 1 && !unmatched.grows(),
        audit: false,
        ..MatchOptions::default()
    }
}

fn records(rng: &mut Rng, count: usize, declared: usize) -> Vec<Record> {
    let (columns, scoped, nested, masked) =
        (pick(rng, &[1, 1, 1, 2]), rng.bool(), rng.u8(..4) == 0, rng.u8(..4) == 0);
    let record = |_| Record {
        texts: (0..columns).map(|_| text(rng)).collect(),
        scope: pick(rng, &SCOPES).filter(|_| scoped).map(Into::into),
        within: Some(rng.usize(..=declared)).filter(|&node| nested && node < declared),
        live: !masked || rng.bool(),
        single: false,
    };
    (0..count).map(record).collect()
}

fn look_up<'a>(
    frozen: &siftload_matcher::Matcher,
    options: &'a MatchOptions,
    records: &[Record],
) -> Lookup<'a> {
    let texts = |text: &dyn Fn(&Record) -> Option<String>| {
        Arc::new(records.iter().map(text).collect::<StringArray>()) as ArrayRef
    };
    let columns: Vec<_> = (0..records[0].texts.len())
        .map(|column| texts(&|record| record.texts[column].clone()))
        .collect();
    let (scope, live) = (
        texts(&|record| record.scope.clone()),
        BooleanBuffer::from_iter(records.iter().map(|record| record.live)),
    );
    let within: Int64Array =
        records.iter().map(|record| record.within.map(|node| node as i64)).collect();
    let input = Input {
        columns: &columns,
        live: Some(&live),
        scope: Some(&scope),
        within: Some(&within).filter(|ids| ids.null_count() < ids.len()),
    };
    Lookup::new(&[frozen], options, input).unwrap()
}

fn rows(ids: &ArrayRef) -> Vec<Option<Vec<i64>>> {
    match ids.as_list_opt::<i32>() {
        Some(lists) => lists
            .iter()
            .map(|list| Some(list?.as_primitive::<Int64Type>().values().to_vec()))
            .collect(),
        None => ids.as_primitive::<Int64Type>().iter().map(|id| Some(vec![id?])).collect(),
    }
}

#[test]
fn every_mode_gives_what_one_record_at_a_time_does() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let ((mut model, mut growing), count) = (dimension(rng), rng.usize(1..30));
        let steps: Vec<_> = (0..rng.usize(1..4))
            .map(|_| (options(rng), records(rng, count, model.nodes.len())))
            .collect();

        let mut expected = vec![(Vec::new(), MatchCounts::default()); steps.len()];
        for row in 0..count {
            for ((options, records), (ids, counts)) in steps.iter().zip(&mut expected) {
                let is_list =
                    options.multiple || options.split.is_some() || records[row].texts.len() > 1;
                ids.push(model.apply(options, &records[row], is_list, counts));
            }
        }

        let mut actual = vec![(Vec::new(), MatchCounts::default()); steps.len()];
        let (mut frozen, mut start) = (growing.matcher().clone(), 0);
        while start < count {
            let batch = start..count.min(start + rng.usize(1..12));
            let mut lookups: Vec<_> = steps
                .iter()
                .map(|(options, records)| look_up(&frozen, options, &records[batch.clone()]))
                .collect();
            let mut gated: Vec<_> = lookups
                .iter_mut()
                .map(|lookup| GrowingStep { lookup, dimensions: &[0], record_starts: None })
                .collect();
            grow(&mut [&mut growing], &mut gated).unwrap();
            for (lookup, (ids, counts)) in lookups.into_iter().zip(&mut actual) {
                let matches = lookup.finish(&[growing.matcher()]);
                ids.extend(rows(
                    &matches.assigned[0].column(growing.matcher().dimension(), Label::Id).unwrap(),
                ));
                *counts += matches.counts;
            }
            frozen = if rng.bool() { growing.matcher().clone() } else { frozen };
            start = batch.end;
        }
        assert_eq!(actual, expected, "seed {seed}\n{steps:?}\n{model:?}");
        let grown = growing.matcher().dimension();
        let described = grown.values().map(|value| {
            (grown.id(value), grown.name(value), grown.parent(value).map(Value::index))
        });
        assert!(
            described.eq(model.nodes.iter().map(|node| (node.id, node.name.as_str(), node.parent))),
            "seed {seed}"
        );
    }
}
