//! Records the decisions of a review sheet.

use std::collections::HashMap;

use siftload::Store;
use siftload_core::{Location, Quoted};
use siftload_dimensions::{Compare, Dimension, Edit, Ledger, ReviewStatus, Value};
use siftload_matcher::{Matcher, Outcome};

use crate::reference::{self, describe};
use crate::sheet::{Decision, SheetRow};
use crate::{RowSubject, Sheet, Status, ToolError};

/// The rows of a sheet by what became of them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct AppliedSheet {
    /// Made synonyms, or merged into their target.
    pub synonyms: u64,
    /// Made or kept as values.
    pub values: u64,
    /// To be passed over.
    pub ignored: u64,
    /// The rows whose decision was saved already.
    pub unchanged: u64,
    /// The rows whose decision was left blank.
    pub undecided: u64,
}

/// Makes the changes in the store, which the caller then saves.
///
/// # Errors
///
/// Lists every row that is wrong. The store must then be dropped unsaved.
pub fn apply(sheet: &Sheet, store: &mut Store) -> Result<AppliedSheet, ToolError> {
    let (mut applied, mut errors) = (AppliedSheet::default(), sheet.errors.clone());
    let mut rows: Vec<Vec<&SheetRow>> = vec![Vec::new(); store.dimensions.len()];
    for row in &sheet.rows {
        applied.undecided += u64::from(row.decision.is_none());
        match reference::dimension(store, &row.subject.dimension) {
            Ok(number) => rows[number].push(row),
            Err(reason) => {
                errors.extend(row.decision.as_ref().map(|_| (row.location.clone(), reason)))
            }
        }
    }
    for ((dimension, ledger), rows) in
        store.dimensions.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty())
    {
        let matcher = Matcher::new(dimension.clone());
        let mut scoped = HashMap::<_, Vec<_>>::new();
        for decision in ledger
            .decisions(dimension)
            .map_err(ToolError::run)?
            .into_iter()
            .filter(|decision| decision.scope.is_some())
        {
            scoped
                .entry(dimension.compare().folded(&decision.text))
                .or_default()
                .extend(decision.scope);
        }
        Applier { dimension, ledger, matcher, scoped, applied: &mut applied, errors: &mut errors }
            .apply_all(&rows);
    }
    errors.sort_by_key(|(location, _)| location.line);
    if errors.is_empty() { Ok(applied) } else { Err(ToolError::Sheet(errors)) }
}

struct Applier<'a> {
    dimension: &'a mut Dimension,
    ledger: &'a mut Ledger,
    /// The dimension as it was at the start of the round.
    matcher: Matcher,
    /// For each folded text, the scopes that earlier sheets have decided it for.
    scoped: HashMap<String, Vec<String>>,
    applied: &'a mut AppliedSheet,
    errors: &'a mut Vec<(Location, String)>,
}

impl Applier<'_> {
    /// A target may be a value that another row makes, so rows wait until theirs exists.
    fn apply_all<'r>(&mut self, rows: &[&'r SheetRow]) {
        let mut waiting = self.without_repeats(rows);
        // A run would generate these, and a decision may count on that.
        let unsaved = rows
            .iter()
            .filter(|row| row.subject.status == Status::Generated && row.decision.is_none());
        let mut unsaved: HashMap<String, &SheetRow> = unsaved
            .map(|row| (Compare::Loose.folded(&row.subject.names().join(" > ")), *row))
            .collect();
        while !waiting.is_empty() {
            let missing = |&(row, decision): &(&'r SheetRow, &'r Decision)| {
                let mut named = row.subject.within.as_deref().into_iter().chain(target(decision));
                named.find(|name| reference::candidates(&self.matcher, name).is_empty())
            };
            let (mut ready, rest): (Vec<_>, Vec<_>) =
                waiting.into_iter().partition(|row| missing(row).is_none());
            let needed: Vec<_> = rest
                .iter()
                .filter_map(|row| unsaved.remove(&Compare::Loose.folded(missing(row)?)))
                .collect();
            waiting = rest;
            if ready.is_empty() && needed.is_empty() {
                ready = std::mem::take(&mut waiting);
            }
            // Merges go last, since each makes the next search for a child start afresh.
            ready.sort_by_key(|(_, decision)| matches!(decision, Decision::SynonymOf(_)));
            for row in needed {
                let outcome = self
                    .named(row.subject.within.as_deref())
                    .and_then(|within| self.place(&row.subject, within, None));
                self.errors.extend(outcome.err().map(|reason| (row.location.clone(), reason)));
            }
            for (row, decision) in ready {
                let outcome = self.decide(&row.subject, decision);
                self.errors.extend(outcome.err().map(|reason| (row.location.clone(), reason)));
            }
            if !waiting.is_empty() {
                self.matcher = Matcher::new(self.dimension.clone());
            }
        }
    }

    fn without_repeats<'r>(&mut self, rows: &[&'r SheetRow]) -> Vec<(&'r SheetRow, &'r Decision)> {
        let (mut firsts, mut decided) = (HashMap::new(), Vec::new());
        for &row in rows {
            let Some(decision) = &row.decision else { continue };
            let key = (
                &row.subject.within,
                self.dimension.compare().folded(&row.subject.text),
                row.subject.scope.as_ref().map(|scope| Compare::Loose.folded(scope)),
            );
            match *firsts.entry(key).or_insert(row) {
                first if std::ptr::eq(first, row) => decided.push((row, decision)),
                first if first.decision == row.decision => self.applied.unchanged += 1,
                first => self.errors.push((
                    row.location.clone(),
                    format!(
                        "line {} decides otherwise on {}",
                        first.location.line,
                        Quoted(&row.subject.text)
                    ),
                )),
            }
        }
        decided
    }

    fn decide(&mut self, subject: &RowSubject, decision: &Decision) -> Result<(), String> {
        let (target, within) =
            (self.named(target(decision))?, self.named(subject.within.as_deref())?);
        if let (Some(target), Some(within)) = (target, within)
            && self.dimension.lineage(target).all(|above| above != within)
        {
            let [target, within] = [target, within].map(|value| describe(self.dimension, value));
            return Err(format!("{target} is not under {within}, where this value is looked for"));
        }
        let (text, scope, entries) =
            (subject.text.as_str(), subject.scope.as_deref(), self.ledger.journal().entries());
        let (outcome, now) = self.current(subject, within);
        let generated = now.filter(|&value| {
            self.dimension.is_generated(value) && self.is_named_by(subject, value)
        });
        // Only a narrower decision can stand against what the dimension itself says.
        let overruled = now.filter(|&value| {
            Some(value) != target && scope.is_none() && self.is_declared(subject, value)
        });
        if scope.is_none()
            && (now != target || target.is_none())
            && (outcome, decision) != (Outcome::Ignored, &Decision::Ignore)
        {
            self.check_scopes(
                subject,
                within,
                (*decision == Decision::Ignore, target.or(generated)),
            )?;
        }
        let count = match (decision, target) {
            _ if let Some(value) = overruled => {
                return Err(format!(
                    "{} is declared to mean {}; change that where it is declared",
                    Quoted(text),
                    describe(self.dimension, value)
                ));
            }
            (Decision::Ignore, _) => {
                (outcome != Outcome::Ignored)
                    .then(|| self.edit(Edit::Ignore(text, scope)))
                    .transpose()?;
                &mut self.applied.ignored
            }
            (Decision::SynonymOf(_), Some(target)) => {
                match generated.filter(|_| scope.is_none()) {
                    Some(value) if value != target => self.edit(Edit::Merge(value, target))?,
                    Some(value) if self.dimension.awaits_review(value) => {
                        self.edit(Edit::Keep(value))?
                    }
                    _ if now == Some(target) => {}
                    _ => self.edit(Edit::Synonym { value: target, text, scope, within })?,
                }
                // Or it would come back in this value's place.
                self.dimension
                    .awaits_review(target)
                    .then(|| self.edit(Edit::Keep(target)))
                    .transpose()?;
                &mut self.applied.synonyms
            }
            (_, parent) => {
                let value = generated.map_or_else(|| self.place(subject, within, parent), Ok)?;
                if !self.is_named_by(subject, value) {
                    let (text, value) = (Quoted(subject.name()), describe(self.dimension, value));
                    return Err(format!(
                        "{text} has become {value} by a merge or a new name; take that back with `siftload dim undo`"
                    ));
                }
                if parent.is_some() && self.dimension.parent(value) != parent {
                    self.edit(Edit::Move(value, parent))?;
                }
                self.dimension
                    .awaits_review(value)
                    .then(|| self.edit(Edit::Keep(value)))
                    .transpose()?;
                // Where the text would still lead elsewhere, it is tied to its value.
                let elsewhere = !matches!(outcome, Outcome::NoMatch | Outcome::Outside)
                    || (parent.is_some() && subject.path_separator.is_some());
                if elsewhere && now != Some(value) {
                    self.edit(Edit::Synonym { value, text, scope, within })?;
                }
                &mut self.applied.values
            }
        };
        let changed = self.ledger.journal().entries() > entries;
        *count += u64::from(changed);
        self.applied.unchanged += u64::from(!changed);
        Ok(())
    }

    /// A decision for one scope beats a later one for all, so that one must not pass for a correction.
    fn check_scopes(
        &self,
        subject: &RowSubject,
        within: Option<Value>,
        (ignores, meant): (bool, Option<Value>),
    ) -> Result<(), String> {
        for scope in
            self.scoped.get(&self.dimension.compare().folded(&subject.text)).into_iter().flatten()
        {
            let (outcome, now) =
                self.current(&RowSubject { scope: Some(scope.clone()), ..subject.clone() }, within);
            if (outcome == Outcome::Ignored, now) != (ignores, meant) {
                let (text, scope) = (Quoted(&subject.text), Quoted(scope));
                let meaning = now.map_or("is ignored".into(), |value| {
                    format!("means {}", describe(self.dimension, value))
                });
                return Err(format!(
                    "for the scope {scope}, {text} {meaning}, and that would still hold; give the row a scope, or take that back with `siftload dim undo --scope`"
                ));
            }
        }
        Ok(())
    }

    fn named(&self, name: Option<&str>) -> Result<Option<Value>, String> {
        name.map(|name| Ok(self.dimension.survivor(reference::value(&self.matcher, name)?)))
            .transpose()
    }

    /// How a text fares now, and its value if it has just one.
    fn current(&self, subject: &RowSubject, within: Option<Value>) -> (Outcome, Option<Value>) {
        let mut found = Vec::new();
        let outcome = self.matcher.find(&subject.query(within), &mut found);
        (
            outcome,
            found.first().filter(|_| found.len() == 1).map(|&value| self.dimension.survivor(value)),
        )
    }

    fn is_named_by(&self, subject: &RowSubject, value: Value) -> bool {
        self.dimension.compare().same(self.dimension.name(value), subject.name())
    }

    fn is_declared(&self, subject: &RowSubject, value: Value) -> bool {
        self.matcher
            .spellings_like(&subject.text)
            .any(|spelling| spelling.standing == ReviewStatus::Declared && spelling.value == value)
    }

    /// The value of this name under `parent` or else where a run would generate it, made if it is not there.
    fn place(
        &mut self,
        subject: &RowSubject,
        within: Option<Value>,
        parent: Option<Value>,
    ) -> Result<Value, String> {
        let names = if parent.is_some() { vec![subject.name()] } else { subject.names() };
        let mut reached = parent.or(within);
        if parent.is_none() && subject.path_separator.is_none() {
            reached = self
                .ledger
                .sift(self.dimension, within, &subject.text, subject.sift_depth)
                .map_err(|error| error.to_string())?;
        }
        for name in names {
            let mut found = Vec::new();
            self.dimension.children_named(reached, name, &mut found);
            found.retain(|&child| !self.dimension.is_sift_node(child));
            reached = Some(match found[..] {
                [] => self
                    .ledger
                    .generate(self.dimension, reached, name)
                    .map_err(|error| error.to_string())?,
                [child] => child,
                _ => {
                    return Err(format!("several values named {} are already there", Quoted(name)));
                }
            });
        }
        reached.ok_or_else(|| "the value has no name".into())
    }

    fn edit(&mut self, edit: Edit) -> Result<(), String> {
        self.ledger.edit(self.dimension, edit).map_err(|error| error.to_string())
    }
}

fn target(decision: &Decision) -> Option<&str> {
    match decision {
        Decision::SynonymOf(name) | Decision::NewValue(Some(name)) => Some(name),
        _ => None,
    }
}
