//! The source of a PDF or a report: its largest table, and the values that have a label.

use siftload_core::{Quoted, names};
use siftload_extract::layout::Word;
use siftload_extract::{Format, Length, PageTables, TableChoice, find, find_tables};

use super::profile::Profile;
use super::sketch::{DraftTable, PipelineDraft};
use super::table;
use crate::ToolError;
use crate::written::{attribute, literal};

const SAMPLE_PAGES: usize = 20;
const MAX_LABEL_WORDS: usize = 4;
/// The last words of labels that number a document.
const NUMBER_WORDS: [&str; 8] =
    ["no", "nr", "n°", "number", "#", "id", "invoice", "rechnungsnummer"];
/// A table with more rows is what its file is about, whatever labels stand around it.
const MAX_LINES_OF_DOCUMENT: usize = 200;

/// As in `Invoice no: 7001`.
struct Labelled {
    label: String,
    value: String,
    /// Where other text starts on its line.
    right: Option<f32>,
}

impl Labelled {
    /// The attributes that find its value anywhere in a record.
    fn location(&self, is_pdf: bool) -> Vec<(&'static str, String)> {
        let escaped =
            |c: char| if r"\.+*?()|[]{}^$".contains(c) { format!(r"\{c}") } else { c.into() };
        let label: String = self.label.chars().map(escaped).collect();
        let end = if is_pdf { "$" } else { "(?:  |$)" };
        let right = self.right.filter(|_| is_pdf).map(|right| {
            ("right", format!("{:.0}mm", f64::from(right) / Length::MILLIMETRE - 1.0))
        });
        [("height", "0".into()), ("pattern", format!(r"(?m)(?:^| ){label} ?: *(\S.*?){end}"))]
            .into_iter()
            .chain(right)
            .collect()
    }
}

/// Those outside the tables, in the order of reading.
fn labelled(page: &PageTables) -> Vec<Labelled> {
    let is_in_table = |word: &Word| {
        let (x, y) = (word.bounds.centre(), word.bounds.middle());
        page.tables.iter().map(|part| part.table.bounds).any(|table| {
            (table.left..table.right).contains(&x) && (table.top..table.bottom).contains(&y)
        })
    };
    let mut words: Vec<_> = page.page.words.iter().filter(|word| !is_in_table(word)).collect();
    words.sort_by(|a, b| a.bounds.middle().total_cmp(&b.bounds.middle()));
    let text =
        |words: &[&Word]| words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
    let mut found = Vec::new();
    for line in
        words.chunk_by_mut(|a, b| b.bounds.middle() - a.bounds.middle() < a.bounds.height() / 3.0)
    {
        line.sort_by(|a, b| a.bounds.left.total_cmp(&b.bounds.left));
        let phrases: Vec<_> = line
            .chunk_by(|a, b| b.bounds.left - a.bounds.right < a.bounds.height() * 0.9)
            .collect();
        for (place, phrase) in phrases.iter().enumerate() {
            let Some(colon) =
                phrase.iter().take(MAX_LABEL_WORDS).position(|word| word.text.ends_with(':'))
            else {
                continue;
            };
            let (label, own) = phrase.split_at(colon + 1);
            let (value, next) = if own.is_empty() {
                (phrases.get(place + 1).copied().unwrap_or_default(), place + 2)
            } else {
                (own, place + 1)
            };
            let label = text(label).trim_end_matches([':', ' ']).to_owned();
            if label.starts_with(char::is_alphabetic)
                && (1..12).contains(&value.len())
                && value.iter().all(|word| !word.text.ends_with(':'))
            {
                found.push(Labelled {
                    label,
                    value: text(value),
                    right: phrases.get(next).map(|next| next[0].bounds.left),
                });
            }
        }
    }
    found
}

/// `None` if there is nothing to go by.
pub(super) fn sketch(sketch: &mut PipelineDraft) -> Result<Option<Profile>, ToolError> {
    let (options, is_pdf) = (sketch.options()?, sketch.format()? == Some(Format::Pdf));
    if options.steps.is_set() {
        return Ok(None);
    }
    let input = &find(&options).map_err(ToolError::run)?[0];
    let pages: Vec<_> = find_tables(input, &options)
        .map_err(ToolError::run)?
        .take(SAMPLE_PAGES)
        .map_while(Result::ok)
        .collect();
    let parts = || pages.iter().flat_map(|page| &page.tables);
    let rows = |number: usize| {
        parts()
            .filter(|part| part.number == number)
            .map(|part| part.table.body().len())
            .sum::<usize>()
    };
    let largest = parts()
        .rev()
        .filter(|part| !part.continues)
        .max_by_key(|part| (part.table.header_rows > 0, rows(part.number) * part.table.width()));
    let labels: Vec<_> = pages.iter().map(labelled).collect();
    let mut first: Vec<_> = labels.iter().take(1).flatten().collect();
    first.retain(|own| {
        labels[0].iter().filter(|other| other.label.ends_with(&own.label)).count() == 1
            && !names::same(&own.label, "page")
    });
    // Of the labels whose values change from page to page, the one with most values tells the documents apart.
    let values = |own: &Labelled| {
        labels
            .iter()
            .flatten()
            .filter(|other| other.label == own.label)
            .map(|other| &other.value)
            .collect::<std::collections::HashSet<_>>()
            .len()
    };
    let key = first.iter().rev().max_by_key(|own| values(own)).filter(|own| values(own) > 1);
    let is_document = key.is_some()
        || (first.len() > usize::from(largest.is_none())
            && largest.is_none_or(|part| rows(part.number) <= MAX_LINES_OF_DOCUMENT));
    // Tomorrow's file may hold several, where this one has one.
    let is_number = |own: &&&Labelled| {
        own.value.contains(|c: char| c.is_ascii_digit())
            && NUMBER_WORDS.iter().any(|word| {
                own.label.to_lowercase().trim_end_matches('.').rsplit([' ', '-']).next()
                    == Some(word)
            })
    };
    let key = key.or(first.iter().find(is_number));
    let mut draft = sketch.clone();
    let profile = match largest {
        _ if is_document && options.pages.table.is_none() => {
            let names =
                largest.filter(|part| part.table.header_rows > 0).map(|part| part.table.names());
            document(&mut draft, &first, key.copied(), &names.unwrap_or_default(), is_pdf)
        }
        Some(part) => rows_of_table(&mut draft, options.pages.table, part.number),
        None => return Ok(None),
    };
    match profile {
        Ok(profile) if profile.records >= profile.rejected() => {
            *sketch = draft;
            Ok(Some(profile))
        }
        Err(error) if options.pages.table.is_some() => Err(error),
        _ => Ok(None),
    }
}

/// Each row of a table is a record.
fn rows_of_table(
    sketch: &mut PipelineDraft,
    given: Option<TableChoice>,
    largest: usize,
) -> Result<Profile, ToolError> {
    if matches!(given, Some(TableChoice::Number(_))) {
        return table::describe(sketch);
    }
    sketch.attributes.retain(|(name, _)| name != "table");
    let place = sketch.attributes.len();
    sketch.guess(
        "table",
        &largest.to_string(),
        "The largest table is read; `siftload tables` shows them all.",
    );
    let profile = table::describe(sketch)?;
    // By its columns it is still found when tomorrow's file has other tables before it.
    let mut by_columns = sketch.clone();
    by_columns.attributes[place].1 = "auto".into();
    if by_columns.open_exactly().is_ok() {
        *sketch = by_columns;
    }
    Ok(profile)
}

/// Each document is a record, with its table as a detail.
fn document(
    sketch: &mut PipelineDraft,
    labels: &[&Labelled],
    key: Option<&Labelled>,
    columns: &[String],
    is_pdf: bool,
) -> Result<Profile, ToolError> {
    sketch.extracts = true;
    match key {
        Some(key) => {
            sketch.reasons.push(format!(
                "A record starts on each page where {} changes.",
                Quoted(&key.label)
            ));
            let location = key
                .location(is_pdf)
                .into_iter()
                .map(|(name, value)| attribute(name, &literal(&value)));
            sketch
                .steps
                .push(format!(r#"<boundary on-change="true"{}/>"#, location.collect::<String>()));
        }
        None => _ = sketch.guess("unit", "file", "Each file is one record."),
    }
    sketch.reasons.push("Fields are found by their labels and columns. `siftload preview PIPELINE -o page.html` shows what is read.".into());
    for own in labels {
        let name = sketch.tables[0].free_name(&own.label);
        sketch.tables[0].add(name, own.location(is_pdf));
    }
    let mut items = DraftTable::default();
    for (column, place) in columns.iter().zip(1..) {
        let is_named = !column.is_empty()
            && columns.iter().filter(|other| names::same(other, column)).count() == 1;
        let name = items.free_name(&if column.is_empty() {
            format!("column{place}")
        } else {
            column.clone()
        });
        items
            .add(name, vec![("column", if is_named { column.clone() } else { place.to_string() })]);
    }
    if !columns.is_empty() {
        items.name = sketch.tables[0].free_name("items");
        sketch.tables.push(items);
    }
    Profile::read(&sketch.open()?, sketch)
}
