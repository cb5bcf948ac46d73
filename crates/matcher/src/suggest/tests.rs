use siftload_dimensions::{Declaration, Declarations, DimensionOptions, Journal, ParentRef};

use super::*;
use crate::Matcher;

fn first(dimension: &Dimension, texts: &[&str]) -> Vec<Option<(String, u8)>> {
    let queries: Vec<_> = texts.iter().map(|text| Query { text, ..Query::default() }).collect();
    let found = Suggester::new(dimension).suggest(dimension, &queries, 1);
    found
        .iter()
        .map(|found| found.first().map(|one| (dimension.path(one.value), one.confidence)))
        .collect()
}

#[test]
fn slips_extra_words_accents_and_word_order_are_seen_through() {
    let names = ["Acme Tools", "Bolt & Nut Works", "Coca-Cola", "Société Générale", "Series 200"];
    let matcher = Matcher::from_spellings((0..).zip(names)).unwrap();
    let texts = [
        "Amce Tools",
        "nut bolt works ltd",
        "cocacola",
        "societe generale",
        "Series 300",
        "Zzyzx",
        "",
        "?",
    ];
    let found = first(matcher.dimension(), &texts);
    for (found, name) in found.iter().zip(names).take(4) {
        assert!(
            found.as_ref().is_some_and(|(own, confidence)| own == name && *confidence >= 80),
            "{found:?}"
        );
    }
    assert!(found[4].as_ref().is_some_and(|(_, confidence)| *confidence < 80), "{found:?}");
    assert_eq!(found[5..], [None, None, None]);
}

#[test]
fn a_path_is_known_by_all_its_names_whatever_divides_them() {
    let mut declared = Declarations::new(DimensionOptions::new("Category"));
    for top in ["Garden", "Kitchen"] {
        let parent = Some(ParentRef::Value(declared.add(Declaration::named(top))));
        for name in ["Knives", "Gloves"] {
            declared.add(Declaration { parent, ..Declaration::named(name) });
        }
    }
    let (dimension, _) = declared.check().unwrap().open(Journal::new("Category")).unwrap();
    let found = first(&dimension, &["Kitchen/Knivs", "Gardn | Knives", "Kitchen > Gloves > Oven"]);
    let paths: Vec<_> = found.into_iter().flatten().map(|(path, _)| path).collect();
    assert_eq!(paths, ["Kitchen > Knives", "Garden > Knives", "Kitchen > Gloves"]);
}

#[test]
fn the_index_finds_what_a_look_at_every_spelling_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    let syllables = ["ka", "lo", "mi", "ner", "vat", "sol", "tri", "ben"];
    let forms: Vec<String> = (0..1200)
        .map(|_| (0..rng.usize(4..7)).map(|_| syllables[rng.usize(..8)]).collect())
        .collect();
    let (index, mut scratch) = (FormIndex::new(forms.clone()), SearchScratch::default());
    for form in forms.iter().step_by(40) {
        let at = rng.usize(..form.len());
        let text = format!("{}x{}", &form[..at], &form[at + 1..]);
        let best = |forms: Vec<&str>| {
            forms.into_iter().map(|form| evidence::closeness(&text, form)).fold(0.0, f32::max)
        };
        let found = index
            .search(&text, CANDIDATES, |_| true, &mut scratch)
            .into_iter()
            .map(|found| index.form(found));
        assert_eq!(
            best(found.collect()),
            best(forms.iter().map(String::as_str).collect()),
            "{text}"
        );
    }
}

#[test]
fn only_respellings_are_grouped() {
    let texts = [
        "Oakhaft",
        "Oak-Haft GmbH",
        "Model 10",
        "Model 11",
        "Oakhfat",
        "Cable A",
        "Cable B",
        "Wren",
        "Tern",
    ];
    assert_eq!(group_spellings(&texts), [0, 0, 2, 3, 0, 5, 6, 7, 8]);
}
