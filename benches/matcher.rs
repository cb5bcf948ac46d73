//! How the matcher's speed depends on its input: `cargo bench -p siftload-benches`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use siftload_matcher::dimensions::{Declaration, Declarations, DimensionOptions, Journal, Range};
use siftload_matcher::{Input, Label, Lookup, MatchOptions, Matcher, Query, Suggester};

/// Enough different batches that the cache does not learn them.
const BATCHES: usize = 64;
const BATCH_ROWS: usize = 4096;

fn words(count: usize, length: usize, rng: &mut Rng) -> Vec<String> {
    (0..count)
        .map(|_| {
            (0..length)
                .map(|place| if place == 0 { rng.uppercase() } else { rng.lowercase() })
                .collect()
        })
        .collect()
}

fn matcher(spellings: &[String]) -> Matcher {
    Matcher::from_spellings((0..).zip(spellings)).unwrap()
}

/// Batches of what `cell` makes, with a function that picks any of `spellings`.
fn texts(
    spellings: &[String],
    mut cell: impl FnMut(&mut dyn FnMut() -> String) -> String,
) -> Vec<ArrayRef> {
    let mut rng = Rng::with_seed(2);
    let mut pick = || spellings[rng.usize(..spellings.len())].clone();
    (0..BATCHES)
        .map(|_| {
            Arc::new(StringArray::from_iter_values((0..BATCH_ROWS).map(|_| cell(&mut pick)))) as _
        })
        .collect()
}

fn measure(
    criterion: &mut Criterion,
    (group, case): (&str, &dyn std::fmt::Display),
    matcher: &Matcher,
    options: &MatchOptions,
    batches: &[ArrayRef],
) {
    let mut batches = batches.chunks(1).cycle();
    criterion
        .benchmark_group(group)
        .throughput(Throughput::Elements(BATCH_ROWS as u64))
        .bench_function(BenchmarkId::from_parameter(case), |bencher| {
            bencher.iter(|| {
                let lookup =
                    Lookup::new(&[matcher], options, Input::new(batches.next().unwrap())).unwrap();
                lookup.finish(&[matcher]).assigned[0]
                    .column(matcher.dimension(), Label::Id)
                    .unwrap()
            });
        });
}

fn spellings(criterion: &mut Criterion) {
    let (mut rng, plain) = (Rng::with_seed(1), MatchOptions::default());
    for size in [100, 10_000, 1_000_000] {
        let known = words(size, 12, &mut rng);
        measure(
            criterion,
            ("dimension size", &size),
            &matcher(&known),
            &plain,
            &texts(&known, |pick| pick()),
        );
    }
    for length in [6, 23, 24, 64] {
        let known = words(10_000, length, &mut rng);
        measure(
            criterion,
            ("key length", &length),
            &matcher(&known),
            &plain,
            &texts(&known, |pick| pick()),
        );
    }
    let known = words(10_000, 12, &mut rng);
    let brands = matcher(&known);
    for percent in [0, 50, 99] {
        let batches =
            texts(&known, |pick| if rng.u32(..100) < percent { pick() } else { pick() + "x" });
        measure(criterion, ("hit rate", &percent), &brands, &plain, &batches);
    }
    let dictionary = DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8));
    for (name, data_type) in
        [("large", DataType::LargeUtf8), ("view", DataType::Utf8View), ("dictionary", dictionary)]
    {
        let batches: Vec<_> = texts(&known, |pick| pick())
            .iter()
            .map(|batch| cast(batch, &data_type).unwrap())
            .collect();
        measure(criterion, ("array type", &name), &brands, &plain, &batches);
    }
    measure(
        criterion,
        ("loose", &"upper case"),
        &brands,
        &plain,
        &texts(&known, |pick| pick().to_uppercase()),
    );
    measure(
        criterion,
        ("loose", &"outer spaces"),
        &brands,
        &plain,
        &texts(&known, |pick| format!(" {} ", pick())),
    );
    let accented: Vec<String> = known.iter().map(|word| format!("{word}é")).collect();
    measure(
        criterion,
        ("loose", &"accents as declared"),
        &matcher(&accented),
        &plain,
        &texts(&accented, |pick| pick()),
    );
    measure(
        criterion,
        ("loose", &"accents in upper case"),
        &matcher(&accented),
        &plain,
        &texts(&accented, |pick| pick().to_uppercase()),
    );

    let split = MatchOptions { split: Some("|".into()), ..plain.clone() };
    for pieces in [1, 2, 8] {
        let batches =
            texts(&known, |pick| (0..pieces).map(|_| pick()).collect::<Vec<_>>().join("|"));
        measure(criterion, ("lists", &pieces), &brands, &split, &batches);
    }
    let scan = MatchOptions { scan: true, ..plain };
    measure(
        criterion,
        ("scan", &"six words"),
        &brands,
        &scan,
        &texts(&known, |pick| format!("a blue {} shirt for men", pick())),
    );
}

fn ranges(criterion: &mut Criterion) {
    let mut rng = Rng::with_seed(1);
    for (count, overlap) in [(4, 1), (1000, 1), (1000, 3)] {
        let mut declared = Declarations::new(DimensionOptions::new("Band"));
        for band in 0..count {
            let [min, below] = [band, band + overlap].map(|bound| bound.to_string());
            let range =
                Range::from_ends([Some(&min), None, None, Some(&below)], Default::default())
                    .unwrap();
            declared.add(Declaration { id: Some(band), range, ..Declaration::named(&min) });
        }
        let bands = Matcher::new(declared.check().unwrap().open(Journal::new("Band")).unwrap().0);
        let mut prices = || {
            Decimal128Array::from_iter_values(
                (0..BATCH_ROWS).map(|_| rng.i64(0..count * 100).into()),
            )
        };
        let batches: Vec<ArrayRef> = (0..BATCHES)
            .map(|_| Arc::new(prices().with_precision_and_scale(12, 2).unwrap()) as _)
            .collect();
        let options = MatchOptions { multiple: overlap > 1, ..MatchOptions::default() };
        measure(
            criterion,
            ("ranges", &format_args!("{count}, {overlap} deep")),
            &bands,
            &options,
            &batches,
        );
    }
}

/// Slips of names that are made of few syllables, so that all look alike.
fn suggestions(criterion: &mut Criterion) {
    const SYLLABLES: [&str; 20] = [
        "ka", "lo", "mi", "ner", "vat", "sol", "tri", "ben", "dor", "ex", "ru", "pho", "ge", "wil",
        "zan", "cu", "qua", "na", "tor", "bri",
    ];
    let mut group = criterion.benchmark_group("suggestions");
    group.sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
    for (spellings, count) in [(10_000, 1_000), (1_000_000, 100_000)] {
        let mut rng = Rng::with_seed(1);
        let mut word = || {
            (0..rng.usize(2..5))
                .map(|_| SYLLABLES[rng.usize(..SYLLABLES.len())])
                .collect::<String>()
        };
        let names: Vec<String> = (0..spellings).map(|_| format!("{} {}", word(), word())).collect();
        let slips: Vec<String> =
            names[..count].iter().map(|name| format!("{}y{}", &name[..3], &name[4..])).collect();
        let queries: Vec<_> = slips.iter().map(|text| Query { text, ..Query::default() }).collect();
        let matcher = Matcher::from_spellings((0..).zip(&names)).unwrap();
        group.bench_function(format!("{count} in {spellings}"), |bencher| {
            bencher.iter(|| {
                Suggester::new(matcher.dimension()).suggest(matcher.dimension(), &queries, 3)
            })
        });
    }
}

criterion_group!(benches, spellings, ranges, suggestions);
criterion_main!(benches);
