//! The values that a person should decide on.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use siftload::{Audit, Pipeline, Summary};
use siftload_commit::Disk;
use siftload_core::{Location, flow, names};
use siftload_dimensions::{Compare, SimilarChoice, Value};
use siftload_matcher::{Matcher, MissReason, Query, Suggester, group_spellings};

use crate::draft::PendingFile;
use crate::sheet::{self, SUGGESTIONS};
use crate::{RowSubject, Sheet, Status, ToolError, reference};

/// A review sheet, before anybody has filled it in.
pub struct Review {
    /// The most frequent first, each followed by its other spellings.
    pub rows: Vec<ReviewRow>,
    /// The counts of the run that it comes from.
    pub summary: Summary,
    /// The names of the further columns.
    pub shown: Vec<String>,
    /// The dimensions that have rows, each by its name.
    pub(crate) choices: Vec<(String, Arc<Matcher>)>,
}

/// One value to decide on. Spellings that its dimension takes as the same share a row.
#[derive(Debug)]
pub struct ReviewRow {
    /// The text and the dimension that the row is about.
    pub subject: RowSubject,
    /// How often the input has the text.
    pub count: u64,
    /// The field in which it stood.
    pub field: String,
    /// A place where it stood.
    pub example: Option<Location>,
    /// Values that it may mean, the likeliest first, each named so that a decision can repeat it.
    pub suggestions: Vec<String>,
    /// For each of those its confidence in percent, unless it is there because the text matches it.
    pub confidences: Vec<Option<u8>>,
    /// The value of an earlier row that it is only another spelling of.
    pub same_as: Option<String>,
    /// One for each of the [further columns](Review::shown).
    pub samples: Vec<String>,
    dimension: usize,
    ancestor: Option<Value>,
    /// The value that it was generated as.
    own: Option<Value>,
}

impl ReviewRow {
    pub(crate) fn new(subject: RowSubject, dimension: usize) -> Self {
        let (count, field, example, suggestions, confidences, same_as, samples, ancestor, own) =
            Default::default();
        Self {
            subject,
            count,
            field,
            example,
            suggestions,
            confidences,
            same_as,
            samples,
            dimension,
            ancestor,
            own,
        }
    }
}

impl Review {
    /// Audits a pipeline, and makes the sheet of that.
    ///
    /// # Errors
    ///
    /// Fails as the audit does, or if no match has a field that is to be shown.
    pub fn of(pipeline: Pipeline) -> Result<Self, ToolError> {
        let audit = pipeline.audit()?;
        let all = || audit.matches.iter().flat_map(|step| &step.shown);
        match all().find(|(name, _)| !all().any(|(other, is_there)| other == name && *is_there)) {
            Some((name, _)) => Err(ToolError::Request(format!(
                "--show names {}, but no match has such a field",
                siftload::Quoted(name)
            ))),
            None => Ok(Self::new(audit)),
        }
    }

    /// Gathers the values of an audit, and finds suggestions for them.
    pub fn new(Audit { mut summary, matches, matchers, threads, .. }: Audit) -> Self {
        let shown = matches
            .first()
            .into_iter()
            .flat_map(|step| &step.shown)
            .map(|(name, _)| name.clone())
            .collect();
        let (mut rows, mut places): (Vec<ReviewRow>, _) = (Vec::new(), HashMap::new());
        for (step, counted) in matches.into_iter().zip(&mut summary.matches) {
            for value in std::mem::take(&mut counted.top_unmatched) {
                let status = match value.reason {
                    MissReason::NoMatch | MissReason::Ancestor => Status::Unmatched,
                    MissReason::Similar => Status::Similar,
                    MissReason::Ambiguous => Status::Ambiguous,
                    MissReason::Outside => Status::Outside,
                    MissReason::Generated => Status::Generated,
                    MissReason::Conflict => continue,
                };
                let generated_in = |&number: &usize| {
                    Some((number, Some(matchers[number].dimension().by_id(value.id?)?)))
                };
                let (number, own) = step
                    .dimensions
                    .iter()
                    .filter(|_| status == Status::Generated)
                    .find_map(generated_in)
                    .unwrap_or((step.dimensions[0], None));
                let dimension = matchers[number].dimension();
                // A generated value is the same value in every scope.
                let scope = value.scope.filter(|_| own.is_none());
                let ancestor = value.within.and_then(|id| dimension.by_id(id));
                let key = (
                    number,
                    ancestor,
                    dimension.compare().folded(&value.text),
                    scope.as_ref().map(|scope| Compare::Loose.folded(scope)),
                );
                let place = *places.entry(key).or_insert_with(|| {
                    let (text, path_separator) = (
                        dimension.compare().tidy(&value.text).into(),
                        step.options.path_separator.clone(),
                    );
                    let subject = RowSubject {
                        dimension: dimension.options().name.clone(),
                        text,
                        scope,
                        within: ancestor.map(|value| reference::label(&matchers[number], value)),
                        status,
                        path_separator,
                        sift_depth: step.options.sift_depth,
                    };
                    rows.push(ReviewRow {
                        field: counted.field.clone(),
                        example: Some(value.example),
                        samples: value.samples,
                        ancestor,
                        own,
                        ..ReviewRow::new(subject, number)
                    });
                    rows.len() - 1
                });
                rows[place].count += value.count;
            }
        }
        rows.sort_by_key(|row| Reverse(row.count));
        for (number, matcher) in matchers.iter().enumerate() {
            flow::on_threads(threads, || {
                suggest(matcher, rows.iter_mut().filter(|row| row.dimension == number).collect())
            });
        }
        let has_rows =
            |(number, _): &(usize, Arc<Matcher>)| rows.iter().any(|row| row.dimension == *number);
        let choices = matchers
            .into_iter()
            .enumerate()
            .filter(has_rows)
            .map(|(_, matcher)| (matcher.dimension().options().name.clone(), matcher))
            .collect();
        Self { rows: flow::on_threads(threads, || grouped(rows)), summary, shown, choices }
    }

    /// Writes the sheet as CSV.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        sheet::write::csv(self, out)
    }

    /// Writes the sheet to a file, as a workbook if its name ends in `.xlsx`.
    ///
    /// # Errors
    ///
    /// Fails if it cannot, or if that would lose somebody's decisions.
    pub fn save(&self, path: &Path, disk: Disk) -> Result<(), ToolError> {
        let draft = PendingFile::begin(path, disk)?;
        if matches!(
            Disk::default().stat(path),
            Ok(Some(siftload_commit::Metadata::Object { size: 1.., .. }))
        ) && !Sheet::read(path, None).is_ok_and(|old| self.supersedes(&old))
        {
            let remedy = "apply it, remove it, or name another file with --to";
            return Err(ToolError::Request(format!(
                "{} has decisions that are not applied yet, or is not a review sheet; {remedy}",
                path.display()
            )));
        }
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xlsx")) {
            #[cfg(feature = "workbook")]
            return draft.publish(|file| {
                file.write_all(&sheet::workbook::bytes(self).map_err(io::Error::other)?)
            });
            #[cfg(not(feature = "workbook"))]
            return Err(ToolError::Request(
                "this build writes no workbook; name a CSV file".into(),
            ));
        }
        // Without the mark, Excel does not read UTF-8.
        draft.publish(|file| file.write_all("\u{feff}".as_bytes()).and_then(|()| self.write(file)))
    }

    /// Whether every value that the old sheet decides on has stopped coming up.
    fn supersedes(&self, old: &Sheet) -> bool {
        let key = |subject: &RowSubject| {
            (
                names::key(&subject.dimension),
                Compare::Loose.folded(&subject.text),
                subject.scope.clone(),
                subject.within.clone(),
            )
        };
        let open: std::collections::HashSet<_> =
            self.rows.iter().map(|row| key(&row.subject)).collect();
        old.errors.is_empty() && old.decided().all(|subject| !open.contains(&key(subject)))
    }
}

fn suggest(matcher: &Matcher, rows: Vec<&mut ReviewRow>) {
    if rows.is_empty() {
        return;
    }
    let dimension = matcher.dimension();
    let queries: Vec<_> = rows.iter().map(|row| row.subject.query(row.ancestor)).collect();
    let similar = Suggester::new(dimension).suggest(dimension, &queries, SUGGESTIONS + 1);
    for (row, similar) in rows.into_iter().zip(similar) {
        // What the text does match, or was taken for, comes first.
        let (mut matched, within) =
            (Vec::new(), row.ancestor.filter(|_| row.subject.status != Status::Outside));
        matcher.find(&Query { all: true, ..row.subject.query(within) }, &mut matched);
        let mut found: Vec<_> =
            matched.into_iter().take(SUGGESTIONS + 1).map(|value| (value, None)).collect();
        if row.subject.status == Status::Similar
            && let Some(SimilarChoice::Taken(value, percent)) = dimension
                .similar_choice(&row.subject.text, row.ancestor.map(|value| dimension.id(value)))
        {
            found.push((value, Some(percent)));
        }
        let others =
            similar.into_iter().filter(|one| found.iter().all(|(value, _)| *value != one.value));
        let others: Vec<_> = others.map(|one| (one.value, Some(one.confidence))).collect();
        let wanted = found
            .into_iter()
            .chain(others)
            .filter(|&(value, _)| Some(value) != row.own)
            .take(SUGGESTIONS);
        (row.suggestions, row.confidences) = wanted
            .map(|(value, confidence)| (reference::label(matcher, value), confidence))
            .unzip();
    }
}

/// Puts the other spellings of an unknown value below its most frequent one.
fn grouped(mut rows: Vec<ReviewRow>) -> Vec<ReviewRow> {
    let (mut firsts, mut kinds) =
        ((0..rows.len()).collect::<Vec<_>>(), HashMap::<_, Vec<usize>>::new());
    for (place, row) in rows
        .iter()
        .enumerate()
        .filter(|(_, row)| matches!(row.subject.status, Status::Unmatched | Status::Generated))
    {
        kinds.entry((row.dimension, row.ancestor, &row.subject.scope)).or_default().push(place);
    }
    for places in kinds.into_values().filter(|places| places.len() > 1) {
        let texts: Vec<_> = places.iter().map(|&place| rows[place].subject.text.as_str()).collect();
        places
            .iter()
            .zip(group_spellings(&texts))
            .for_each(|(&place, first)| firsts[place] = places[first]);
    }
    for place in 0..rows.len() {
        // One that is surely some known value is not a spelling of another's.
        let (own, first) = (&rows[place], &rows[firsts[place]]);
        let is_apart = own.subject.status == Status::Unmatched
            && own.confidences.first() >= Some(&Some(90))
            && own.suggestions.first() != first.suggestions.first();
        firsts[place] = if is_apart { place } else { firsts[place] };
        rows[place].same_as =
            (firsts[place] != place).then(|| rows[firsts[place]].subject.text.clone());
    }
    let mut rows: Vec<_> = firsts.into_iter().zip(rows).collect();
    rows.sort_by_key(|(first, _)| *first);
    rows.into_iter().map(|(_, row)| row).collect()
}
