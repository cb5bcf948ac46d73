//! The values that a person should decide on.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use siftload::{Audit, Summary};
use siftload_commit::Disk;
use siftload_core::{Location, names};
use siftload_dimensions::{Compare, Value};
use siftload_matcher::{Matcher, MissReason, Query};

use crate::draft::PendingFile;
use crate::sheet::{self, SUGGESTIONS};
use crate::{RowSubject, Sheet, Status, Suggester, ToolError, reference};

/// About a minute's work for two cores. Past it, the rarest values get no suggestions.
const MAX_COMPARISONS: usize = 100_000_000_000;

/// A review sheet, before anybody has filled it in.
pub struct Review {
    /// The most frequent first.
    pub rows: Vec<ReviewRow>,
    /// The counts of the run that it comes from.
    pub summary: Summary,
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
    pub example: Location,
    /// Values that it may mean, the likeliest first, each named so that a decision can repeat it.
    pub suggestions: Vec<String>,
    dimension: usize,
    ancestor: Option<Value>,
    /// The value that it was generated as.
    own: Option<Value>,
}

impl Review {
    /// Gathers the values of an audit, and finds suggestions for them.
    pub fn new(Audit { mut summary, matches, matchers, pool, .. }: Audit) -> Self {
        let (mut rows, mut places): (Vec<ReviewRow>, _) = (Vec::new(), HashMap::new());
        for (step, counted) in matches.into_iter().zip(&mut summary.matches) {
            for value in std::mem::take(&mut counted.top_unmatched) {
                let status = match value.reason {
                    MissReason::NoMatch => Status::Unmatched,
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
                        subject,
                        count: 0,
                        field: counted.field.clone(),
                        example: value.example,
                        suggestions: Vec::new(),
                        dimension: number,
                        ancestor,
                        own,
                    });
                    rows.len() - 1
                });
                rows[place].count += value.count;
            }
        }
        rows.sort_by_key(|row| Reverse(row.count));
        for (number, matcher) in matchers.iter().enumerate() {
            pool.install(|| {
                suggest(matcher, rows.iter_mut().filter(|row| row.dimension == number).collect())
            });
        }
        Self { rows, summary }
    }

    /// Writes the sheet as CSV.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        sheet::write(&self.rows, out)
    }

    /// Writes the sheet to a file.
    ///
    /// # Errors
    ///
    /// Fails if it cannot, or if that would lose somebody's decisions.
    pub fn save(&self, path: &Path, disk: Disk) -> Result<(), ToolError> {
        let draft = PendingFile::begin(path, disk)?;
        if path.metadata().is_ok_and(|old| old.len() > 0)
            && !Sheet::read(path, None).is_ok_and(|old| self.supersedes(&old))
        {
            let remedy = "apply it, remove it, or name another file with --to";
            return Err(ToolError::Request(format!(
                "{} has decisions that are not applied yet, or is not a review sheet; {remedy}",
                path.display()
            )));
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
        old.decided().all(|subject| !open.contains(&key(subject)))
    }
}

fn suggest(matcher: &Matcher, mut rows: Vec<&mut ReviewRow>) {
    if rows.is_empty() {
        return;
    }
    let suggester = Suggester::new(matcher.dimension());
    rows.truncate(MAX_COMPARISONS / suggester.spellings().max(1));
    let names: Vec<&str> = rows.iter().map(|row| row.subject.name()).collect();
    let similar = suggester.suggest(&names, SUGGESTIONS + 1);
    for (row, similar) in rows.into_iter().zip(similar) {
        // What an ambiguous text does match comes first.
        let mut values = Vec::new();
        matcher.find(
            &Query {
                all: true,
                ..row.subject.query(row.ancestor.filter(|_| row.subject.status != Status::Outside))
            },
            &mut values,
        );
        values.truncate(SUGGESTIONS + 1);
        let others: Vec<Value> = similar
            .into_iter()
            .map(|(value, _)| value)
            .filter(|value| !values.contains(value))
            .collect();
        let wanted = values.into_iter().chain(others).filter(|&value| Some(value) != row.own);
        row.suggestions =
            wanted.take(SUGGESTIONS).map(|value| reference::label(matcher, value)).collect();
    }
}
