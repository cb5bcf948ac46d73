//! A `<source>` in the making.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use siftload::{Disk, OpenedInputs};
use siftload_dsl::syntax;
use siftload_extract::{ExtractError, Format, InputFile, Source, SourceOptions};

use super::words;
use crate::ToolError;
use crate::written::{attribute, comment, literal, parse_source, source_tag};

#[derive(Clone)]
pub(crate) struct PipelineDraft {
    pub file: PathBuf,
    opened: OpenedInputs,
    pub attributes: Vec<(String, String)>,
    /// What has been guessed of the file as a whole.
    pub reasons: Vec<String>,
    /// Lines that stand above the fields.
    pub steps: Vec<String>,
    /// The fields stand in `<extract>` steps.
    pub extracts: bool,
    /// The records, and then their details in the order in which they are written.
    pub tables: Vec<DraftTable>,
}

#[derive(Clone, Default)]
pub(crate) struct DraftTable {
    /// For a detail, its name after those above it, and the path of its nodes. A table on a page has none.
    pub name: String,
    pub each: String,
    pub fields: Vec<DraftField>,
    /// The names of its fields and details.
    taken: HashSet<String>,
}

#[derive(Clone)]
pub(crate) struct DraftField {
    pub name: String,
    pub attributes: Vec<(&'static str, String)>,
    pub remark: String,
    /// A column that cannot be declared passes through as it is.
    pub is_declared: bool,
}

impl DraftTable {
    /// A plain name like the written one, which nothing else in the table has.
    pub fn free_name(&mut self, written: &str) -> String {
        let wanted = words::plain_name(written);
        let mut names = (1..)
            .map(|number| if number == 1 { wanted.clone() } else { format!("{wanted}_{number}") });
        names.find(|name| self.taken.insert(name.clone())).unwrap_or_default()
    }

    /// Keeps a name for a column that has it already.
    pub fn reserve(&mut self, name: &str) {
        self.taken.insert(siftload_core::names::key(name));
    }

    pub fn add(
        &mut self,
        name: String,
        attributes: Vec<(&'static str, String)>,
    ) -> &mut DraftField {
        self.fields.push_mut(DraftField {
            name,
            attributes,
            remark: String::new(),
            is_declared: true,
        })
    }
}

impl DraftField {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(other, _)| *other == name).map(|(_, value)| value.as_str())
    }

    pub fn element(&self) -> String {
        let attributes =
            self.attributes.iter().map(|(name, value)| attribute(name, &literal(value)));
        format!("<field{}{}/>", attribute("name", &self.name), attributes.collect::<String>())
    }

    fn lines(&self) -> Vec<String> {
        let remark = if self.remark.is_empty() {
            Vec::new()
        } else {
            comment(&format!("{}: {}", self.name, self.remark))
        };
        remark.into_iter().chain(self.is_declared.then(|| self.element())).collect()
    }
}

impl PipelineDraft {
    pub fn new(file: &Path, attributes: &[(String, String)]) -> Self {
        let (file, attributes) = (file.into(), attributes.into());
        Self {
            file,
            opened: OpenedInputs::default(),
            attributes,
            reasons: Vec::new(),
            steps: Vec::new(),
            extracts: false,
            tables: vec![DraftTable::default()],
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    /// Sets an attribute and says why, unless it has been given. Returns whether it was free.
    pub fn guess(&mut self, name: &str, value: &str, reason: impl Into<String>) -> bool {
        let is_free = self.get(name).is_none();
        if is_free {
            self.attributes.push((name.into(), literal(value)));
            self.reasons.extend(Some(reason.into()).filter(|reason| !reason.is_empty()));
        }
        is_free
    }

    pub fn parsed(&self) -> Result<syntax::Source, ToolError> {
        parse_source(&self.lines(&literal(&self.file.to_string_lossy())).join("\n"))
    }

    pub fn options(&self) -> Result<SourceOptions, ToolError> {
        Ok(self.opened.options(&self.parsed()?))
    }

    /// Opens it as a run would.
    pub fn open_exactly(&self) -> Result<Source, ToolError> {
        Ok(self.opened.open(&self.parsed()?, &Disk::default())?)
    }

    pub fn format(&self) -> Result<Option<Format>, ToolError> {
        if self.parsed()?.table.is_some() {
            return Ok(Some(Format::Parquet));
        }
        match siftload_extract::find(&self.options()?) {
            Err(ExtractError::UnknownFormat { .. }) => Ok(None),
            found => Ok(found.map_err(ToolError::run)?.first().map(InputFile::format)),
        }
    }

    pub fn open(&self) -> Result<Source, ToolError> {
        let mut source = self.parsed()?;
        source.options.csv.guesses = self.get("header").or(self.get("header-rows")).is_none();
        Ok(self.opened.open(&source, &Disk::default())?)
    }

    /// The element, without the reasons.
    pub fn lines(&self, from: &str) -> Vec<String> {
        let mut lines = vec![source_tag(from, &self.attributes, "")];
        let mut add = |depth: usize, line: &str| lines.push("  ".repeat(depth + 1) + line);
        self.steps.iter().for_each(|line| add(0, line));
        let mut open = 0;
        for table in &self.tables {
            if table.each.is_empty() && !table.name.is_empty() {
                add(0, &format!("<table{}>", attribute("detail", &table.name)));
                table.fields.iter().flat_map(DraftField::lines).for_each(|line| add(1, &line));
                add(0, "</table>");
                continue;
            }
            let depth = table.name.split_terminator('.').count();
            (depth.saturating_sub(1)..open).rev().for_each(|depth| add(depth, "</repeat>"));
            open = depth;
            let detail = if depth > 0 { attribute("detail", &table.name) } else { String::new() };
            if depth > 0 {
                add(depth - 1, &format!("<repeat{}>", attribute("each", &literal(&table.each))));
            }
            if self.extracts {
                add(depth, &format!("<extract{detail}>"));
            }
            table
                .fields
                .iter()
                .flat_map(DraftField::lines)
                .for_each(|line| add(depth + usize::from(self.extracts), &line));
            if self.extracts {
                add(depth, "</extract>");
            }
        }
        (0..open).rev().for_each(|depth| add(depth, "</repeat>"));
        lines.push("</source>".into());
        lines
    }
}
