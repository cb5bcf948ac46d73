//! The review sheet, which goes through a spreadsheet and back.

#[cfg(feature = "workbook")]
pub(crate) mod workbook;
pub(crate) mod write;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;

use std::path::Path;

use arrow::array::{Array, AsArray};
use siftload_core::{Location, Quoted, names};
use siftload_dimensions::Value;
use siftload_extract::{Encoding, ExtractError, Format, NonRecordPolicy, Source, SourceOptions};
use siftload_matcher::Query;

use crate::ToolError;

pub(crate) const SUGGESTIONS: usize = 3;
const COLUMNS: [&str; 18] = [
    "dimension",
    "value",
    "scope",
    "within",
    "status",
    "count",
    "decision",
    "target",
    "suggestion_1",
    "confidence_1",
    "suggestion_2",
    "confidence_2",
    "suggestion_3",
    "confidence_3",
    "same_as",
    "field",
    "example",
    "key",
];
const GRAMMAR: &str = r#"a decision is "synonym of VALUE", "new value", "new value under VALUE", "keep", "ignore", or the number of a suggestion"#;

/// Why a value is in the sheet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// The text matches no value.
    Unmatched,
    /// It matches several values.
    Ambiguous,
    /// It matches nothing under its record's ancestor.
    Outside,
    /// It was made a value of, or will be by the next run.
    Generated,
    /// It was taken for a value that it is like, or will be by the next run.
    Similar,
    /// It has been decided on.
    Decided,
}

impl Status {
    /// Every status, in the order of a review.
    pub const ALL: [Self; 6] = [
        Self::Unmatched,
        Self::Ambiguous,
        Self::Outside,
        Self::Generated,
        Self::Similar,
        Self::Decided,
    ];

    /// The word in the sheet.
    pub fn word(self) -> &'static str {
        ["unmatched", "ambiguous", "outside", "generated", "similar", "decided"][self as usize]
    }
}

/// What a row is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowSubject {
    /// The name of the dimension that it was matched against.
    pub dimension: String,
    /// The value as the data spells it.
    pub text: String,
    /// The only scope that a decision holds for.
    pub scope: Option<String>,
    /// The ancestor of its records.
    pub within: Option<String>,
    /// Why it is listed.
    pub status: Status,
    /// What divides it, if it is a path.
    pub path_separator: Option<String>,
    /// The levels of first letters that it would be generated under.
    pub sift_depth: usize,
}

impl RowSubject {
    pub(crate) fn query(&self, within: Option<Value>) -> Query<'_> {
        Query {
            within,
            text: &self.text,
            scope: self.scope.as_deref(),
            path_separator: self.path_separator.as_deref(),
            ..Query::default()
        }
    }

    /// The names of its path; for anything else, just its text.
    pub(crate) fn names(&self) -> Vec<&str> {
        let names = self
            .path_separator
            .iter()
            .flat_map(|separator| self.text.split(separator))
            .map(str::trim);
        Some(names.filter(|name| !name.is_empty()).collect::<Vec<_>>())
            .filter(|names| !names.is_empty())
            .unwrap_or_else(|| vec![&self.text])
    }

    pub(crate) fn name(&self) -> &str {
        self.names().pop().unwrap_or_default()
    }

    /// The subject in letters and digits that no spreadsheet takes for anything else.
    fn key(&self) -> String {
        let (scope, separator) = (
            self.scope.as_deref().unwrap_or_default(),
            self.path_separator.as_deref().unwrap_or_default(),
        );
        let parts = [&self.text, scope, separator, &"+".repeat(self.sift_depth)];
        parts
            .iter()
            .map(|part| {
                part.bytes().fold(String::from("x"), |hex, byte| hex + &format!("{byte:02x}"))
            })
            .collect()
    }
}

fn read_key(key: &str) -> Option<[String; 4]> {
    let text = |hex: &str| {
        let bytes =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
        String::from_utf8(bytes.collect::<Option<_>>()?).ok()
    };
    key.strip_prefix('x')?.split('x').map(text).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// Whether a spreadsheet could take a cell for a formula, a number, a date or a truth value.
fn is_at_risk(text: &str) -> bool {
    let month = text.get(..3).is_some_and(|start| {
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
            .contains(&&*start.to_lowercase())
    });
    let plain_start = text.starts_with(char::is_alphabetic)
        && !(month && text.contains(|c: char| c.is_ascii_digit()));
    !(text.is_empty() || plain_start)
        || ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// An apostrophe in front keeps a cell text.
fn guard(text: &str) -> Cow<'_, str> {
    if is_at_risk(text) { format!("'{text}").into() } else { text.into() }
}

fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| is_at_risk(text)).unwrap_or(cell)
}

/// What a person decided.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Decision {
    SynonymOf(String),
    /// Under this value or, with none, where it is or would be generated.
    NewValue(Option<String>),
    Ignore,
}

/// A review sheet that was filled in.
#[derive(Debug)]
pub struct Sheet {
    pub(crate) rows: Vec<SheetRow>,
    /// The rows that make no sense in themselves.
    pub(crate) errors: Vec<(Location, String)>,
}

#[derive(Debug)]
pub(crate) struct SheetRow {
    pub location: Location,
    pub subject: RowSubject,
    pub decision: Option<Decision>,
    /// The value of the row whose decision it takes, if it has none.
    same_as: Option<String>,
}

impl Sheet {
    /// Reads a sheet, however the spreadsheet has saved it. Of its columns it needs only
    /// `dimension`, `value`, and `decision` or `target`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or lacks one of those columns.
    pub fn read(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self, ToolError> {
        // A file's name does not always say what a spreadsheet has saved in it.
        let mut start = [0; 4];
        let is_workbook = siftload_commit::place::open(path)
            .and_then(|mut file| file.read_exact(&mut start))
            .is_ok()
            && matches!(&start, b"PK\x03\x04" | b"\xd0\xcf\x11\xe0");
        let mut options = SourceOptions {
            format: Some(if is_workbook { Format::Workbook } else { Format::Csv }),
            expected: COLUMNS.map(Into::into).into(),
            ..SourceOptions::new("", path.to_string_lossy())
        };
        (options.csv.pad_short_rows, options.encoding) =
            (true, encoding.unwrap_or(options.encoding));
        [options.csv.totals, options.csv.notes, options.csv.units] = [NonRecordPolicy::Keep; 3];
        let source = Source::open(options).map_err(ToolError::run)?;
        let slots = COLUMNS.map(|name| {
            source.schema().fields().iter().position(|field| names::same(field.name(), name))
        });
        let slot = |name: &str| slots[COLUMNS.iter().position(|known| *known == name)?];
        if let Some(name) =
            ["dimension", "value", if slot("target").is_some() { "target" } else { "decision" }]
                .into_iter()
                .find(|name| slot(name).is_none())
        {
            return Err(ToolError::run(ExtractError::File {
                file: path.display().to_string(),
                reason: format!("it has no column {name}").into(),
            }));
        }
        let (mut rows, mut errors) = (Vec::new(), Vec::new());
        for chunk in source.chunks(4096) {
            let batch = chunk.and_then(|chunk| chunk.parse()).map_err(ToolError::run)?.batch;
            errors.extend(
                batch
                    .errors()
                    .iter()
                    .map(|error| (batch.origins().location(error.row), error.reason.to_string())),
            );
            for row in batch.live().set_indices() {
                let cell = |name: &str| {
                    let column = batch.columns()[slot(name)?].as_string::<i32>();
                    Some(if column.is_null(row) { "" } else { unguard(column.value(row)) })
                };
                let location = batch.origins().location(row);
                match (subject(&cell), decision(&cell)) {
                    (Ok(subject), Ok(decision)) => {
                        let same_as =
                            cell("same_as").filter(|text| !text.is_empty()).map(Into::into);
                        rows.push(SheetRow { location, subject, decision, same_as })
                    }
                    (Err(_), Ok(None)) => {}
                    (Err(reason), _) | (_, Err(reason)) => errors.push((location, reason)),
                }
            }
        }
        let mut sheet = Self { rows, errors };
        sheet.settle_groups();
        Ok(sheet)
    }

    /// A row with no decision of its own takes that of the row which it is another spelling of.
    fn settle_groups(&mut self) {
        let key = |subject: &RowSubject, text: &str| {
            (
                subject.dimension.clone(),
                subject.within.clone(),
                subject.scope.clone(),
                text.to_owned(),
            )
        };
        let passed_on = |SheetRow { subject, decision, .. }: &SheetRow| {
            let decision = match decision.clone()? {
                Decision::NewValue(parent) => {
                    let names =
                        if parent.is_some() { vec![subject.name()] } else { subject.names() };
                    let above = subject
                        .within
                        .as_deref()
                        .filter(|within| parent.is_none() && !within.contains('#'));
                    Decision::SynonymOf(
                        above.into_iter().chain(names).collect::<Vec<_>>().join(" > "),
                    )
                }
                other => other,
            };
            Some((key(subject, &subject.text), decision))
        };
        let decided: HashMap<_, _> = self.rows.iter().filter_map(passed_on).collect();
        for row in self.rows.iter_mut().filter(|row| row.decision.is_none()) {
            let Some(first) = &row.same_as else { continue };
            let own = key(&row.subject, first);
            row.decision =
                decided.get(&own).or_else(|| decided.get(&(own.0, own.1, None, own.3))).cloned();
        }
    }

    pub(crate) fn decided(&self) -> impl Iterator<Item = &RowSubject> {
        self.rows.iter().filter(|row| row.decision.is_some()).map(|row| &row.subject)
    }
}

/// A row's cell by the name of its column, unless the sheet has no such column.
type SheetCells<'a> = dyn Fn(&str) -> Option<&'a str> + 'a;

fn subject(cell: &SheetCells) -> Result<RowSubject, String> {
    let text = |name| cell(name).unwrap_or_default();
    let [value, scope, path_separator, sift_levels] = match text("key").trim() {
        "" if text("value").is_empty() => return Err("the row has no value".into()),
        "" => [text("value"), text("scope").trim(), "", ""].map(String::from),
        key => read_key(key).ok_or("the key is damaged; empty it to go by the value")?,
    };
    // The key restores what a spreadsheet has changed, but must not undo what a person has.
    let letters = |text: &str| text.bytes().filter(u8::is_ascii_alphabetic).collect::<Vec<_>>();
    let is_same =
        |cell: &str, original: &str| is_at_risk(original) || letters(cell) == letters(original);
    if !is_same(text("value"), &value) {
        return Err(format!(
            "the value was {}; empty the key to decide on another",
            Quoted(&value)
        ));
    }
    let scope = match cell("scope").map(str::trim) {
        Some(changed) if changed.is_empty() || !is_same(changed, &scope) || scope.is_empty() => {
            changed.into()
        }
        _ => scope,
    };
    let status = Status::ALL
        .into_iter()
        .find(|status| status.word().eq_ignore_ascii_case(text("status").trim()));
    let filled = |text: String| Some(text).filter(|text| !text.is_empty());
    Ok(RowSubject {
        dimension: text("dimension").into(),
        text: value,
        scope: filled(scope),
        status: status.unwrap_or(Status::Unmatched),
        within: filled(text("within").trim().into()),
        path_separator: filled(path_separator),
        sift_depth: sift_levels.len(),
    })
}

fn decision(cell: &SheetCells) -> Result<Option<Decision>, String> {
    let text = |name: &str| cell(name).unwrap_or_default().trim();
    let (written, target) = (text("decision"), text("target"));
    let after = |words: &[&str]| {
        let strip = |words: &&str| {
            written.split_at_checked(words.len()).filter(|(start, rest)| {
                start.eq_ignore_ascii_case(words) && !rest.starts_with(char::is_alphanumeric)
            })
        };
        words.iter().find_map(strip).map(|(_, rest)| unguard(rest.trim_start_matches(':').trim()))
    };
    let named = |rest: &str| match (rest, target) {
        ("", name) | (name, "") => Ok(Some(name.to_owned()).filter(|name| !name.is_empty())),
        _ => Err("the decision names a value, and so does the column target".to_owned()),
    };
    let needed = |rest: &str| {
        named(rest)?.ok_or_else(|| {
            format!("{} needs a value after it, or in the column target", Quoted(written))
        })
    };
    Ok(Some(match written.parse::<usize>() {
        _ if written.is_empty() && target.is_empty() => return Ok(None),
        _ if written.is_empty() => Decision::SynonymOf(target.into()),
        _ if text("status").eq_ignore_ascii_case(Status::Similar.word())
            && after(&["keep"]) == Some("") =>
        {
            Decision::SynonymOf(needed(text("suggestion_1"))?)
        }
        Ok(number @ 1..=SUGGESTIONS) => match text(&format!("suggestion_{number}")) {
            "" => return Err(format!("the row has no suggestion {number}")),
            suggestion => Decision::SynonymOf(needed(suggestion)?),
        },
        _ if let Some(rest) = after(&["synonym of", "synonym"]) => {
            Decision::SynonymOf(needed(rest)?)
        }
        _ if let Some(rest) = after(&["new value under", "new under"]) => {
            Decision::NewValue(Some(needed(rest)?))
        }
        _ if after(&["new value", "new", "keep"]) == Some("") => Decision::NewValue(named("")?),
        _ if after(&["ignore"]) == Some("") && target.is_empty() => Decision::Ignore,
        _ => return Err(format!("{} is not a decision: {GRAMMAR}", Quoted(written))),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_that_a_spreadsheet_would_act_on_are_guarded_and_come_back() {
        for text in [
            "=1+1", "+1", "-x", "@a", "\t=1", " =1", "007", "1-2", "1E5", "MAR1", "TRUE", "'007",
            "'a", "＝1", "$5", "(7)",
        ] {
            assert_eq!(guard(text), format!("'{text}"));
            assert_eq!(unguard(&guard(text)), text);
        }
        for text in ["Acme", "Mars", "Éclair 5", ""] {
            assert_eq!(guard(text), text);
        }
    }
}
