//! `siftload dim …`

use std::path::PathBuf;
use std::sync::Arc;

use clap::Subcommand;
use siftload::{Encoding, Pipeline, Settings, Store};
use siftload_tools::{
    AppliedSheet, Question, Review, Sheet, Status, ToolError, ValueChange, counted,
};

use crate::console::{self, Console};
use crate::interrupt;
use crate::options::PipelineOptions;
use crate::summary::breakdown;

const DEFAULT_PIPELINE: &str = "pipeline.xml";
const DEFAULT_SHEETS: [&str; 2] = ["review.csv", "review.xlsx"];

fn naming(example: &str) -> String {
    format!(
        "\
PIPELINE is pipeline.xml unless the first argument ends in .xml or .epx.
A value is named by its name, a synonym, its path (A > B), or # and its id.

Examples:
  siftload dim {example}"
    )
}

#[derive(Subcommand)]
pub enum DimCommand {
    /// Write a sheet of the unmatched, ambiguous and newly generated values, with suggestions
    #[command(
        override_usage = "siftload dim review [OPTIONS] [PIPELINE]",
        after_help = "\
Fill in the column `decision`, then run `siftload dim apply`:
  synonym of Acme          or 1, 2 or 3 for a suggestion
  new value under Tools    or just: new value
  keep                     a generated value is right as it is
  ignore                   it means nothing

Examples:
  siftload dim review pipeline.xml --to review.xlsx --show sku
  siftload dim review pipeline.xml --decided --to -"
    )]
    Review {
        /// The CSV or xlsx file to write, or - for standard output
        #[arg(long, short = 'o', value_name = "FILE", default_value = "review.csv")]
        to: PathBuf,
        /// Show this field of a record that has the value
        #[arg(long, value_name = "FIELD", value_delimiter = ',')]
        show: Vec<String>,
        /// List past decisions instead
        #[arg(long, conflicts_with = "show")]
        decided: bool,
        #[command(flatten)]
        words: DimArgs,
    },
    /// Record the decisions of a review sheet
    #[command(
        override_usage = "siftload dim apply [OPTIONS] [PIPELINE] [SHEET]",
        after_help = "SHEET is review.csv, or else review.xlsx, unless it is named.\n\nExamples:\n  siftload dim apply pipeline.xml review.csv --dry-run"
    )]
    Apply {
        /// The sheet's encoding, if the spreadsheet did not save it as UTF-8
        #[arg(long, value_name = "NAME", value_parser = encoding)]
        encoding: Option<&'static Encoding>,
        #[command(flatten)]
        edit: EditArgs,
    },
    /// Draw a dimension, or all of them
    #[command(
        override_usage = "siftload dim tree [OPTIONS] [PIPELINE] [DIMENSION]",
        after_help = "Examples:\n  siftload dim tree Category --depth 2"
    )]
    Tree {
        /// Stop after this many levels
        #[arg(long, value_name = "N")]
        depth: Option<usize>,
        #[command(flatten)]
        words: DimArgs,
    },
    /// Say which rule matches a text, or why none does
    #[command(override_usage = "siftload dim explain [OPTIONS] [PIPELINE] DIMENSION TEXT", after_help = naming("explain Category saws"))]
    Explain {
        /// The record's scope
        #[arg(long)]
        scope: Option<String>,
        /// The record's ancestor
        #[arg(long, value_name = "VALUE")]
        within: Option<String>,
        /// Read the text as a path
        #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        path_separator: Option<String>,
        /// Look for spellings inside the text
        #[arg(long)]
        scan: bool,
        #[command(flatten)]
        words: DimArgs,
    },
    /// Give a value another name; it keeps its id, and the old name still matches
    #[command(override_usage = "siftload dim rename [OPTIONS] [PIPELINE] DIMENSION VALUE NAME", after_help = naming("rename Category 'Tools > Saws' Sawing"))]
    Rename(EditArgs),
    /// Put a value under another, or with - at the top; it keeps its id
    #[command(override_usage = "siftload dim move [OPTIONS] [PIPELINE] DIMENSION VALUE PARENT", after_help = naming("move Category Hammers Garden"))]
    Move(EditArgs),
    /// Make a value part of another; its id then resolves to that one
    #[command(override_usage = "siftload dim merge [OPTIONS] [PIPELINE] DIMENSION VALUE SURVIVOR", after_help = naming("merge Brand 'Zeta Ltd' Zeta"))]
    Merge(EditArgs),
    /// Take back the latest decision on a text: a synonym, a merge, or any other
    #[command(
        override_usage = "siftload dim undo [OPTIONS] [PIPELINE] DIMENSION TEXT",
        after_help = "Examples:\n  siftload dim merge Brand 'Zeta Ltd' Zeta\n  siftload dim undo Brand 'Zeta Ltd'"
    )]
    Undo {
        /// Only a decision for this scope
        #[arg(long)]
        scope: Option<String>,
        #[command(flatten)]
        edit: EditArgs,
    },
}

#[derive(clap::Args)]
pub struct DimArgs {
    #[arg(hide = true, allow_negative_numbers = true)]
    words: Vec<String>,
    #[command(flatten)]
    common: PipelineOptions,
}

#[derive(clap::Args)]
pub struct EditArgs {
    /// Say what would change, and save nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    words: DimArgs,
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("try windows-1252 or utf-16le")
}

impl DimArgs {
    /// The pipeline, and the words after it, of which the last `optional` may be missing.
    fn split<const N: usize>(
        &self,
        names: [&str; N],
        optional: usize,
    ) -> Result<(PathBuf, [Option<&str>; N]), ToolError> {
        let (pipeline, rest) = match self.words.split_first() {
            Some((first, rest))
                if rest.len() == N
                    || [".xml", ".epx"]
                        .iter()
                        .any(|ending| first.to_lowercase().ends_with(ending)) =>
            {
                (first.as_str(), rest)
            }
            _ => (DEFAULT_PIPELINE, &self.words[..]),
        };
        if !(N - optional..=N).contains(&rest.len()) {
            return Err(ToolError::Request(format!(
                "the arguments are [PIPELINE] {}; see --help",
                names.join(" ")
            )));
        }
        Ok((pipeline.into(), std::array::from_fn(|place| rest.get(place).map(String::as_str))))
    }

    fn open(
        &self,
        pipeline: &std::path::Path,
        dry_run: bool,
        console: &Arc<Console>,
    ) -> Result<Store, ToolError> {
        if !dry_run {
            interrupt::defer();
        }
        Ok(Store::open(pipeline, Settings { dry_run, ..self.common.settings(console) })?)
    }
}

impl EditArgs {
    fn change(
        &self,
        third: &str,
        change: impl FnOnce(&str) -> ValueChange,
        console: &Arc<Console>,
    ) -> Result<(), ToolError> {
        let (pipeline, words) = self.words.split(["DIMENSION", "VALUE", third], 0)?;
        let [dimension, value, third] = words.map(Option::unwrap_or_default);
        let mut store = self.words.open(&pipeline, self.dry_run, console)?;
        let done = siftload_tools::edit(&mut store, dimension, value, change(third))?;
        self.save(store, &done, console)
    }

    fn save(&self, store: Store, done: &str, console: &Console) -> Result<(), ToolError> {
        store.save()?;
        console.say(&format!(
            "{done}{}",
            if self.dry_run { " (dry run: nothing was saved)" } else { "" }
        ));
        Ok(())
    }
}

pub fn execute(command: DimCommand, console: &Arc<Console>) -> Result<(), ToolError> {
    match command {
        DimCommand::Review { to, show, decided, words } => {
            let (pipeline, []) = words.split([], 0)?;
            let review = match decided {
                true => Review::decided(&words.open(&pipeline, true, console)?)?,
                false => {
                    let settings =
                        Settings { reload: true, shown: show, ..words.common.settings(console) };
                    Review::of(Pipeline::open(&pipeline, settings)?)?
                }
            };
            publish(&review, &to, decided, console)
        }
        DimCommand::Undo { scope, edit } => {
            let (pipeline, words) = edit.words.split(["DIMENSION", "TEXT"], 0)?;
            let ([dimension, text], mut store) = (
                words.map(Option::unwrap_or_default),
                edit.words.open(&pipeline, edit.dry_run, console)?,
            );
            let done = siftload_tools::undo(&mut store, dimension, text, scope.as_deref())?;
            edit.save(store, &done, console)
        }
        DimCommand::Apply { encoding, edit } => {
            let (pipeline, [sheet]) = edit.words.split(["[SHEET]"], 1)?;
            let sheet = Sheet::read(
                sheet
                    .or_else(|| {
                        DEFAULT_SHEETS.into_iter().find(|name| std::path::Path::new(name).exists())
                    })
                    .unwrap_or(DEFAULT_SHEETS[0])
                    .as_ref(),
                encoding,
            )?;
            let mut store = edit.words.open(&pipeline, edit.dry_run, console)?;
            let AppliedSheet { synonyms, values, ignored, unchanged, undecided } =
                siftload_tools::apply(&sheet, &mut store)?;
            let shares = [
                (synonyms, "made synonyms"),
                (values, "made or kept as values"),
                (ignored, "ignored"),
                (unchanged, "decided before"),
                (undecided, "undecided"),
            ];
            edit.save(
                store,
                &(counted(shares.iter().map(|share| share.0).sum(), "row") + &breakdown(&shares)),
                console,
            )
        }
        DimCommand::Tree { depth, words } => {
            let (pipeline, [dimension]) = words.split(["[DIMENSION]"], 1)?;
            let (store, mut found) = (words.open(&pipeline, true, console)?, Ok(()));
            console::write(|out| {
                let mut written = Ok(());
                found = siftload_tools::tree(
                    &store,
                    dimension,
                    depth.unwrap_or(usize::MAX),
                    &mut |line| {
                        if written.is_ok() {
                            written = writeln!(out, "{line}");
                        }
                    },
                );
                written
            })?;
            found
        }
        DimCommand::Explain { scope, within, path_separator, scan, words } => {
            let (pipeline, [dimension, text]) = words.split(["DIMENSION", "TEXT"], 0)?;
            let (scope, within, path_separator) =
                (scope.as_deref(), within.as_deref(), path_separator.as_deref());
            let question =
                Question { text: text.unwrap_or_default(), scope, within, path_separator, scan };
            let lines = siftload_tools::explain(
                &words.open(&pipeline, true, console)?,
                dimension.unwrap_or_default(),
                question,
            )?;
            console::print(&lines.join("\n"))
        }
        DimCommand::Rename(edit) => edit.change("NAME", |name| ValueChange::Rename(name), console),
        DimCommand::Move(edit) => edit.change(
            "PARENT",
            |parent| ValueChange::Move(Some(parent).filter(|parent| !matches!(*parent, "-" | ""))),
            console,
        ),
        DimCommand::Merge(edit) => {
            edit.change("SURVIVOR", |survivor| ValueChange::Merge(survivor), console)
        }
    }
}

fn publish(
    review: &Review,
    to: &std::path::Path,
    is_decided: bool,
    console: &Arc<Console>,
) -> Result<(), ToolError> {
    console.end_progress();
    if to.as_os_str() != "-" {
        interrupt::defer();
        review.save(to, interrupt::disk())?;
    } else {
        console::write(|out| review.write(out))?;
    }
    let share = |status: Status| {
        (
            review.rows.iter().filter(|row| row.subject.status == status).count() as u64,
            status.word(),
        )
    };
    let (file, rows) = (
        if to.as_os_str() == "-" { String::new() } else { format!("{}: ", to.display()) },
        review.rows.len() as u64,
    );
    console.say(&match is_decided {
        true => format!("{file}{}", counted(rows, "decision")),
        false => format!(
            "{file}{} to review{}",
            counted(rows, "value"),
            breakdown(&Status::ALL.map(share))
        ),
    });
    if let Some(first) = &review.summary.first_reject {
        console.say(&format!(
            "note: {} would be rejected, and not reach the later steps; the first:\n{first}",
            counted(review.summary.rejected, "record")
        ));
    }
    Ok(())
}
