use serde::{Deserialize, Serialize};
use siftload_core::{Limit, names};

use siftload_parquet::Compression;

use crate::Address;

/// What a load does to its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// The table becomes the input.
    Replace,
    /// Rows are added, and stored ones never change.
    Append,
    /// A row whose key exists updates it, and any other is inserted.
    AutoCorrect,
    /// The same, but a change closes the old row and opens a new one.
    History,
}

impl Mode {
    /// Each with its spelling in a pipeline.
    pub const NAMED: [(&str, Self); 4] = [
        ("replace", Self::Replace),
        ("append", Self::Append),
        ("auto-correct", Self::AutoCorrect),
        ("history", Self::History),
    ];

    /// Its spelling in a pipeline.
    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    /// Whether a row whose key exists updates it.
    pub fn corrects(self) -> bool {
        matches!(self, Self::AutoCorrect | Self::History)
    }
}

/// The input values that leave the stored one alone in an update.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ignore {
    /// A null leaves the stored value alone.
    pub nulls: bool,
    /// This text, read in the column's type.
    pub value: Option<String>,
}

/// Deletes the stored rows that the input does not name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeleteMissing {
    /// Only rows that agree with some input row in these columns are deleted.
    pub scope: Vec<String>,
    /// More than this, of any one scope's rows, stops the load.
    pub max: Limit,
}

/// Where rows go, and how. Names are those of the input's columns, in any letter case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoadOptions {
    /// The table that the rows go to.
    pub to: Address,
    /// What happens to the rows that it has.
    pub mode: Mode,
    /// The columns that tell its rows apart. With none, a mode that corrects takes the table's own.
    pub key: Vec<String>,
    /// Other columns than the key to find a row by.
    pub input_key: Vec<String>,
    /// For each column of the key, one that holds its earlier value and is not stored.
    pub old_key: Vec<String>,
    /// A row that is found by another value than its key gets the input's key.
    pub update_key_columns: bool,
    /// A column, not stored, of `I`, `U` or `D`.
    pub operation: Option<String>,
    /// A row is not applied if the stored one has a greater value here.
    pub order_by: Option<String>,
    /// The columns by which each [parent](crate::ParentRows) removes its earlier rows.
    pub replace_by: Vec<String>,
    /// The rule for all columns that have none of their own.
    pub ignore: Ignore,
    /// For single columns, in place of that.
    pub columns: Vec<(String, Ignore)>,
    /// A second input row for one stored row is refused.
    pub reject_duplicates: bool,
    /// The table is emptied first.
    pub delete_first: bool,
    /// Set if the input is a snapshot, so that rows which it lacks are deleted.
    pub delete_missing: Option<DeleteMissing>,
    /// Columns that the table lacks are added to it.
    pub add_columns: bool,
    /// An input with no rows may empty the table.
    pub allow_empty: bool,
    /// How Parquet pages are packed.
    pub compression: Compression,
    /// A CSV file is for a spreadsheet, which must take none of its text for a formula.
    pub spreadsheet: bool,
    /// In CSV, even text that a spreadsheet would run gets no apostrophe.
    #[serde(default)]
    pub is_exact: bool,
    /// Foreign keys may delete or change rows of tables that the session does not load.
    #[serde(default = "allowed")]
    pub cascade: bool,
    /// A delivery that changes more than this of the table's rows, or of a scope's, stops the load.
    #[serde(default)]
    pub max_updated: Option<Limit>,
    /// In a history, the column that says when each version begins.
    #[serde(default)]
    pub valid_from: Option<String>,
    /// The columns whose change opens no version, and is no update to `max_updated`.
    #[serde(default)]
    pub untracked: Vec<String>,
    /// A column to add, with the time of the run that last changed the row.
    #[serde(default)]
    pub run_into: Option<String>,
    /// For rows that [follow](crate::Load::follow) those of another load, the columns that tell
    /// which row of that one they belong to. There may be none.
    #[serde(default)]
    pub parent_key: Option<Vec<String>>,
    /// The columns by which a Delta table is partitioned. With `None` it stays as it is.
    #[serde(default)]
    pub partition_by: Option<Vec<String>>,
    /// In a Delta table, rows that change are marked as deleted and added anew.
    #[serde(default)]
    pub deletion_vectors: bool,
    /// A file that gets each row which is inserted, updated or deleted. The session must hold it too.
    #[serde(skip)]
    pub changes_to: Option<Address>,
}

impl LoadOptions {
    /// A load with no further options.
    pub fn new(to: Address, mode: Mode) -> Self {
        Self {
            to,
            mode,
            key: Vec::new(),
            input_key: Vec::new(),
            old_key: Vec::new(),
            update_key_columns: false,
            operation: None,
            order_by: None,
            replace_by: Vec::new(),
            ignore: Ignore::default(),
            columns: Vec::new(),
            reject_duplicates: false,
            delete_first: false,
            delete_missing: None,
            add_columns: false,
            allow_empty: false,
            compression: Compression::default(),
            spreadsheet: false,
            is_exact: false,
            cascade: false,
            max_updated: None,
            valid_from: None,
            untracked: Vec::new(),
            run_into: None,
            parent_key: None,
            partition_by: None,
            deletion_vectors: false,
            changes_to: None,
        }
    }

    /// Returns what a session must hold for it: its table, and any file of changes.
    pub fn addresses(&self) -> impl Iterator<Item = &Address> {
        [&self.to].into_iter().chain(&self.changes_to)
    }

    /// Whether none of the table's rows stays.
    pub fn clears(&self) -> bool {
        self.mode == Mode::Replace || self.delete_first
    }

    /// Whether it removes the rows that its input lacks.
    pub fn needs_all_rows(&self) -> bool {
        self.clears() || self.delete_missing.is_some()
    }

    /// Whether a row may change a stored one.
    pub fn updates(&self) -> bool {
        self.mode.corrects() || (self.mode == Mode::Append && self.operation.is_some())
    }

    /// Whether a row that it is given again would be there twice, or be refused.
    pub fn accumulates(&self) -> bool {
        self.mode == Mode::Append && !self.delete_first && self.replace_by.is_empty()
    }

    /// Whether an older row takes the place of a newer one. It does not if each has its own date.
    pub(crate) fn overwrites(&self) -> bool {
        let is_ordered = self.order_by.is_some() || self.valid_from.is_some();
        !is_ordered && (self.updates() || !self.replace_by.is_empty())
    }

    /// A load with the same outcome that does not empty its table first, if there is one.
    pub(crate) fn by_difference(&self, key: &[String]) -> Option<Self> {
        let only_adds = !self.updates() && self.replace_by.is_empty();
        (self.clears() && only_adds && !(key.is_empty() && self.key.is_empty())).then(|| Self {
            mode: Mode::AutoCorrect,
            key: if self.key.is_empty() { key.into() } else { self.key.clone() },
            delete_first: false,
            delete_missing: Some(DeleteMissing { scope: Vec::new(), max: Limit::Percent(100.0) }),
            reject_duplicates: true,
            ..self.clone()
        })
    }

    siftload_core::setters!(
        names key, names input_key, names old_key, names replace_by, names untracked,
        name operation, name order_by, name valid_from, name run_into,
        update_key_columns: bool, reject_duplicates: bool, delete_first: bool, add_columns: bool,
        allow_empty: bool, cascade: bool, deletion_vectors: bool, compression: Compression, ignore: Ignore,
        into delete_missing: Option<DeleteMissing>, into max_updated: Option<Limit>,
        into changes_to: Option<Address>
    );

    /// Sets [`partition_by`](Self::partition_by).
    pub fn partition_by(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { partition_by: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Makes a null in an update leave the stored value alone.
    pub fn ignore_nulls(mut self, nulls: bool) -> Self {
        self.ignore.nulls = nulls;
        self
    }

    /// Whether the rows of a parent go, or are closed, when that is deleted.
    pub fn goes_with_parent(&self) -> bool {
        !self.replace_by.is_empty() || self.mode == Mode::History
    }

    /// The rule that one column has of its own.
    pub fn own_ignore(&self, column: &str) -> Option<&Ignore> {
        self.columns.iter().find(|(name, _)| names::same(name, column)).map(|(_, ignore)| ignore)
    }

    /// The options that contradict others: each one's attribute, and why.
    pub fn conflicts(&self) -> Vec<(&'static str, &'static str)> {
        const CORRECTS: &str = r#"needs mode="auto-correct" or "history""#;
        const UPDATES: &str = r#"works on updates, so it needs mode="auto-correct" or "history""#;
        const LINES: &str = "cannot find rows in a CSV or JSON Lines file; load a Parquet file, a Delta table or a database";
        const DELTA: &str = "is for a Delta table";
        let is_delta = matches!(self.to, Address::Delta(_));
        let (corrects, appends) = (self.mode.corrects(), self.mode == Mode::Append);
        let updates = self.updates();
        let finds_otherwise = !self.input_key.is_empty() || !self.old_key.is_empty();
        let (is_lines, replaces_by) =
            (matches!(self.to, Address::Lines(..)), !self.replace_by.is_empty());
        let rules = [
            (
                "mode",
                matches!(self.to, Address::Sheet(..)) && self.mode != Mode::Replace,
                r#"must be "replace" for a sheet"#,
            ),
            (
                "mode",
                matches!(self.to, Address::Pipe(..)) && corrects,
                r#"must be "replace" or "append" for a pipe, which keeps no rows"#,
            ),
            (
                "changes-to",
                self.changes_to.is_some() && self.clears(),
                r#"would list every row in every run; use mode="auto-correct" with delete-missing="true""#,
            ),
            (
                "changes-to",
                self.changes_to.is_some() && appends && self.key.is_empty() && !replaces_by,
                "needs a key",
            ),
            ("mode", is_lines && corrects, LINES),
            ("key", is_lines && appends && !self.key.is_empty(), LINES),
            ("replace-by", is_lines && replaces_by, LINES),
            ("input-key", !self.input_key.is_empty() && !corrects, CORRECTS),
            ("old-key", !self.old_key.is_empty() && !corrects, CORRECTS),
            (
                "duplicates",
                self.reject_duplicates && !corrects && self.key.is_empty(),
                "needs a key",
            ),
            ("delete-missing", self.delete_missing.is_some() && !corrects, CORRECTS),
            ("order-by", self.order_by.is_some() && !updates, UPDATES),
            ("max-updated", self.max_updated.is_some() && !updates, UPDATES),
            (
                "valid-from",
                self.valid_from.is_some() && self.mode != Mode::History,
                r#"needs mode="history""#,
            ),
            ("ignore-nulls", self.ignore.nulls && !updates, UPDATES),
            ("ignore-value", self.ignore.value.is_some() && !updates, UPDATES),
            (
                "mode",
                !self.columns.is_empty() && !updates,
                "makes no updates, which a <column> is for",
            ),
            (
                "operation",
                self.operation.is_some() && !updates,
                r#"cannot stand beside mode="replace""#,
            ),
            (
                "operation",
                self.operation.is_some() && appends && self.key.is_empty(),
                "needs a key",
            ),
            (
                "old-key",
                !self.old_key.is_empty() && !self.input_key.is_empty(),
                "cannot stand beside input-key, since a row is found by one or the other",
            ),
            (
                "replace-by",
                replaces_by && self.mode == Mode::Replace,
                r#"cannot stand beside mode="replace""#,
            ),
            (
                "replace-by",
                replaces_by && finds_otherwise,
                "cannot stand beside input-key or old-key",
            ),
            (
                "delete-missing",
                self.delete_missing.is_some() && self.delete_first,
                "has nothing left to delete after delete-first",
            ),
            (
                "cascade",
                self.cascade && !matches!(self.to, Address::Table(..)),
                "is for a table of a database",
            ),
            ("partition-by", self.partition_by.is_some() && !is_delta, DELTA),
            ("deletion-vectors", self.deletion_vectors && !is_delta, DELTA),
            (
                "spreadsheet",
                self.spreadsheet && self.to.line_format() != Some(crate::LineFormat::Csv),
                "is for a CSV file",
            ),
        ];
        rules
            .into_iter()
            .filter(|rule| rule.1)
            .map(|(attribute, _, why)| (attribute, why))
            .collect()
    }
}

/// A load that was recorded without the option has been committed without it too.
fn allowed() -> bool {
    true
}
