//! The pipeline's text.

use siftload_core::Quoted;
use siftload_loader::{Address, TableRequest};

use super::profile::Profile;
use super::roles::{self, DimensionCandidate};
use super::sketch::{DraftTable, PipelineDraft};
use super::words::{capitalised, plain_name};
use super::{Starter, hints};
use crate::counted;
use crate::written::{attribute, comment, commented, literal};

/// Further candidates stand in comments, up to the second number.
const MATCHED: usize = 3;
const SUGGESTED: usize = 8;

pub(super) struct XmlWriter {
    text: String,
    /// The table's path, without its extension.
    table: String,
}

impl XmlWriter {
    pub fn start(sketch: &PipelineDraft, from: &str) -> Self {
        let name = match sketch.parsed().ok().and_then(|source| source.table) {
            Some(TableRequest::Table(Address::Table(_, name))) => name.into(),
            Some(TableRequest::Query(..)) => "query".into(),
            _ if from == "-" => "input".into(),
            _ => sketch.file.file_name().unwrap_or_default().to_string_lossy(),
        };
        let stem = [".gz", ".zst", ".zip"]
            .iter()
            .fold(&*name, |name, ending| name.trim_end_matches(ending));
        let table =
            format!("out/{}", plain_name(stem.rsplit_once('.').map_or(stem, |(stem, _)| stem)));
        let table = if from.trim_end_matches(".parquet").trim_end_matches('/').ends_with(&table) {
            table + "_loaded"
        } else {
            table
        };
        let top = comment(&format!(
            "`siftload init` wrote this from {name}. The comments say what it guessed. A run guesses no type: a value that does not fit is an error."
        ));
        let mut writer = Self { text: top.join("\n") + "\n<pipeline>", table };
        let param = format!(r#"<param name="file"{}/>"#, attribute("default", &literal(from)));
        writer.paragraph("A run can be given another file, or a glob.", [param]);
        writer
    }

    pub fn paragraph(&mut self, remark: &str, lines: impl IntoIterator<Item = String>) {
        self.text.push('\n');
        let remark = if remark.is_empty() { Vec::new() } else { comment(remark) };
        remark.into_iter().chain(lines).for_each(|line| self.text.extend(["  ", &line, "\n"]));
    }

    pub fn source(&mut self, sketch: &PipelineDraft) {
        let mut sketch = sketch.clone();
        for (_, password) in sketch
            .attributes
            .iter_mut()
            .filter(|(name, value)| name == "password" && !value.starts_with("${env."))
        {
            *password = "${env.PDF_PASSWORD}".into();
            sketch
                .reasons
                .push("The password is not kept here: set PDF_PASSWORD for a run.".into());
        }
        self.paragraph(&sketch.reasons.join(" "), sketch.lines("${file}"));
    }

    pub fn load(&self, attributes: &str) -> String {
        format!("<load{}{attributes}/>", attribute("to", &format!("{}.parquet", self.table)))
    }

    /// `names` has those of the fields.
    fn dimension(&mut self, candidate: &DimensionCandidate, names: &mut DraftTable, is_used: bool) {
        let DimensionCandidate { field, column, different } = candidate;
        let (name, into) = (
            attribute("dimension", &capitalised(&field.name)),
            names.free_name(&format!("{}_id", field.name)),
        );
        let into = if into == format!("{}_id", field.name) {
            String::new()
        } else {
            attribute("into", &into)
        };
        let split = if column.with_bar * 10 >= column.values { r#" split="|""# } else { "" };
        let lines = [
            format!("<dimension{}/>", attribute("name", &capitalised(&field.name))),
            format!(
                r#"<match{}{name}{into}{split} unmatched="generate"/>"#,
                attribute("field", &field.name)
            ),
            format!(
                "<load{name}{}/>",
                attribute("to", &format!("{}_{}.parquet", self.table, field.name))
            ),
        ];
        let examples = column
            .examples
            .iter()
            .map(|text| Quoted(text).to_string())
            .collect::<Vec<_>>()
            .join(", ");
        let what = format!("{} has {different} different values, such as {examples}.", field.name);
        if is_used {
            self.paragraph(&format!("{what} Each gets an id that never changes."), lines);
        } else {
            self.paragraph(
                &format!("{what} It could be a dimension too:"),
                lines.iter().map(|line| format!("<!-- {} -->", commented(line))),
            );
        }
    }

    pub fn end(self) -> String {
        self.text + "</pipeline>\n"
    }
}

pub(super) fn write(sketch: &PipelineDraft, profile: &Profile, from: &str) -> Starter {
    let (mut text, fields) = (XmlWriter::start(sketch, from), &sketch.tables[0].fields);
    let (key, mut names) = (roles::key(fields, profile), sketch.tables[0].clone());
    let mut delivered = sketch.clone();
    if !key.is_empty() && sketch.parsed().is_ok_and(|source| source.has_files()) {
        delivered.guess(
            "delivery",
            "file",
            "If it is given several files, each is loaded in turn.",
        );
    }
    if !sketch.extracts && hints::fills_down(profile) {
        delivered.tables[0].fields[0].remark = r#"each value stands once, above blanks. If it holds for those records too, add fill="down""#.into();
    }
    text.source(&delivered);
    let all = || sketch.tables.iter().flat_map(|table| &table.fields);
    let typed = all()
        .zip(&profile.columns)
        .filter(|(field, column)| field.get("type").is_some() || column.own_type.is_some());
    let mut discovered = vec![(
        "read",
        format!(
            "{} with {}, {} of them typed",
            counted(profile.records, "record"),
            counted(all().count() as u64, "field"),
            typed.count()
        ),
    )];

    let sheet = sketch.get("sheet").filter(|&sheet| sheet != "*");
    discovered.extend(sheet.map(|sheet| ("sheet", format!("only {}", Quoted(sheet)))));

    let rejects = |max: u64| {
        format!(
            r#"<rejects{} max="{max}%"/>"#,
            attribute("to", &format!("{}-rejects.csv", text.table))
        )
    };
    if let Some(fault) = profile.faults.first() {
        let (rejected, all) = (profile.rejected(), profile.rejected() + profile.records);
        let element = rejects((rejected * 200).div_ceil(all).min(100));
        text.paragraph(
            &format!(
                "Bad records are set aside. This file has {rejected}; the first is {}.",
                fault.first
            ),
            [element],
        );
        discovered.push((
            "rejects",
            format!("{}; the first: {}", counted(rejected, "record"), fault.first),
        ));
    } else {
        let element = format!("<!-- {} -->", rejects(1));
        text.paragraph(
            "The first bad record stops a run. To set such records aside instead:",
            [element],
        );
    }

    let mut candidates = roles::dimensions(fields, profile);
    let mut taken = std::collections::HashSet::new();
    candidates.retain(|candidate| {
        !key.contains(&candidate.field.name.as_str())
            && taken.insert(candidate.field.name.replace('_', ""))
    });
    for (rank, candidate) in candidates.iter().take(SUGGESTED).enumerate() {
        text.dimension(candidate, &mut names, rank < MATCHED);
    }
    let matched: Vec<_> =
        candidates.iter().take(MATCHED).map(|candidate| candidate.field.name.as_str()).collect();
    discovered.extend((!matched.is_empty()).then(|| ("match", matched.join(", "))));

    let nested = if sketch.tables.len() > 1 {
        r#" Details are lists in it, unless a <load detail="…"> gives one a table of its own."#
    } else {
        ""
    };
    if key.is_empty() {
        let empty = if profile.records == 0 { r#" allow-empty="true""# } else { "" };
        let why = format!(
            r#"Nothing looks like a key, so each run replaces the table. With one, use mode="auto-correct" and key="…".{nested}"#
        );
        text.paragraph(&why, [text.load(&format!(r#" mode="replace"{empty}"#))]);
    } else {
        let why = format!(
            "No two records have the same {}, so that is the likely key. Check it: a later file updates the rows with its keys, and inserts the others. A key that one file repeats is an error.{nested}",
            key.join(" and ")
        );
        let attributes = format!(
            r#" mode="auto-correct"{} duplicates="reject""#,
            attribute("key", &key.join(","))
        );
        text.paragraph(&why, [text.load(&attributes)]);
    }
    if let Some(lines) = hints::unpivot(fields, &text.table) {
        text.paragraph(
            "Several columns are periods. For a table with a row for each:",
            lines.map(|line| format!("<!-- {} -->", commented(&line))),
        );
    }
    discovered.push(("key", if key.is_empty() { "none found".into() } else { key.join(", ") }));
    Starter { text: text.end(), discovered }
}
