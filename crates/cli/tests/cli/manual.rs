//! Every example of the manual runs. A block is taken by the word after its fence:
//!
//! - with a file's name too, it is saved under that name;
//! - `console` is played as a case is, in the page's own folder. `BLESS=1` rewrites what it prints;
//! - `xml` is made a whole pipeline, and run on `fixtures/manual`;
//! - of `sh`, the `siftload` commands are run there, and so are the examples in `--help`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::cases::{copy, files, transcript};
use crate::siftload;

/// What a fragment may use without declaring it.
const DIMENSIONS: [(&str, &str); 4] =
    [("Brand", r#"from="brands.csv""#), ("Place", ""), ("Tag", ""), ("Finish", r#"id="40""#)];
const RECORDS: &str = r#"<source from="feed.csv"/>"#;
const INVOICES: &str = r#"<source from="invoices.txt">
  <extract><field name="invoice" left="9"/></extract>
  <extract detail="items"><field name="text" top="2"/></extract>
</source>"#;
/// Files that commands name, and the fixtures that stand for them.
const BORROWED: [(&str, &str); 3] = [
    ("prices.xlsx", "init/sheets.xlsx"),
    ("orders.json", "init/orders.json"),
    ("invoices.pdf", "invoices/invoices.pdf"),
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn copy_fixture(name: &str, to: &Path) {
    let from = root().join("fixtures").join(name);
    let own = files(&from)
        .into_iter()
        .filter(|file| !file.starts_with("out") && !file.starts_with("state"));
    own.for_each(|file| copy(&from.join(&file), &to.join(&file)));
}

fn copy_workshop(to: &Path) {
    ["forge-project", "manual"].into_iter().for_each(|name| copy_fixture(name, to));
}

/// The manual's files, after a run and a review.
fn workshop() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    copy_workshop(folder.path());
    BORROWED.iter().for_each(|(name, from)| {
        copy(&root().join("fixtures").join(from), &folder.path().join(name))
    });
    shell("siftload run pipeline.xml; siftload dim review", folder.path());
    folder
}

fn shell(script: &str, folder: &Path) {
    let script = format!(r#"siftload() {{ "$0" "$@"; }}; {script}"#);
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script, env!("CARGO_BIN_EXE_siftload")]).env("FEED_ENCODING", "utf-8");
    let ran = shell.current_dir(folder).output().unwrap();
    assert!(ran.status.success(), "{script}\n{}", String::from_utf8_lossy(&ran.stderr));
}

fn run_commands(block: &str) {
    let commands: Vec<_> =
        block.lines().map(str::trim).filter(|line| line.starts_with("siftload ")).collect();
    if let [first, ..] = commands[..] {
        let folder = workshop();
        if first.starts_with("siftload init") {
            fs::remove_file(folder.path().join("pipeline.xml")).unwrap();
        }
        shell(&commands.join("\n"), folder.path());
    }
}

fn whole_pipeline(fragment: &str) -> String {
    if fragment.contains("<pipeline") {
        return fragment.into();
    }
    let missing = DIMENSIONS
        .iter()
        .filter(|(name, _)| !fragment.contains(&format!(r#"<dimension name="{name}""#)));
    let dimensions: String =
        missing.map(|(name, rest)| format!(r#"<dimension name="{name}" {rest}/>"#)).collect();
    let source = match () {
        () if fragment.contains("<source") => "",
        () if fragment.contains(r#"detail="items""#) => INVOICES,
        () => RECORDS,
    };
    format!("<pipeline>{dimensions}{source}\n{fragment}</pipeline>")
}

fn run_pipeline(fragment: &str) {
    let folder = tempfile::tempdir().unwrap();
    copy_workshop(folder.path());
    fs::write(folder.path().join("example.xml"), whole_pipeline(fragment)).unwrap();
    shell("siftload run example.xml", folder.path());
}

/// The page, with what its commands print.
fn play(page: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    copy_fixture("catalogue", &folder.path().join("fixtures/catalogue"));
    let parts = page.split("\n```").enumerate().map(|(place, part)| {
        let (fence, block) = part.split_once('\n').filter(|_| place % 2 == 1).unwrap_or_default();
        match fence.split_once(' ').unwrap_or((fence, "")) {
            ("console", _) => {
                let played = transcript(block, folder.path(), &[]).replace("\n\n$ ", "\n$ ");
                return format!("console\n{}", played.trim_end());
            }
            ("xml", "") => run_pipeline(block),
            ("sh", _) => run_commands(block),
            ("help", _) => run_commands(block.split_once("Examples:").unwrap_or_default().1),
            (_, "") => {}
            (_, name) => {
                let path = folder.path().join(name);
                fs::create_dir_all(path.parent().unwrap())
                    .and_then(|()| fs::write(path, format!("{block}\n")))
                    .unwrap();
            }
        }
        part.to_owned()
    });
    parts.collect::<Vec<_>>().join("\n```")
}

#[track_caller]
fn assert_is(path: &Path, text: &str) {
    if std::env::var_os("BLESS").is_some() {
        fs::write(path, text).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == text,
        "{} should be this, which BLESS=1 writes:\n{text}",
        path.display()
    );
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let docs = files(&root().join("docs")).into_iter().map(|page| Path::new("docs").join(page));
    docs.filter(|page| page.extension().is_some_and(|ending| ending == "md"))
        .chain(
            ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "crates/cli/README.md"]
                .map(PathBuf::from),
        )
        .map(|page| root().join(page))
}

#[test]
fn every_example_runs() {
    pages().for_each(|page| assert_is(&page, &play(&fs::read_to_string(&page).unwrap())));
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            assert!(
                target.exists() && (section.is_empty() || has_section()),
                "{}: {link}",
                page.display()
            );
        }
    }
}

#[test]
fn the_page_of_errors_has_every_code_of_a_row() {
    let page = fs::read_to_string(root().join("docs/reference/errors.md")).unwrap();
    let (_, table) = page.split_once("| `code` |").unwrap();
    let listed: Vec<&str> = table
        .lines()
        .filter_map(|line| line.split('|').nth(1))
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    assert_eq!(listed, siftload::ErrorKind::ALL.iter().map(|kind| kind.code()).collect::<Vec<_>>());
}

fn printed(args: &[&str]) -> String {
    String::from_utf8(siftload(&root()).env("COLUMNS", "100").args(args).output().unwrap().stdout)
        .unwrap()
}

fn describe(command: &[&str], page: &mut String) {
    let help = printed(&[command, &["--help"]].concat());
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    *page += &format!(
        "\n## {}\n\n```help\n{}\n```\n",
        [&["siftload"], command].concat().join(" "),
        lines.join("\n")
    );
    let listed = lines
        .iter()
        .skip_while(|line| **line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next());
    names
        .filter(|name| *name != "help" && command != ["generate"])
        .for_each(|name| describe(&[command, &[name]].concat(), page));
}

#[test]
fn the_page_of_commands_is_their_help() {
    let mut page = "# Commands\n\nThis page is generated from `--help`.\n".to_owned();
    describe(&[], &mut page);
    assert_is(&root().join("docs/reference/commands.md"), &page);
}

#[test]
fn the_schema_has_every_attribute_that_a_sound_pipeline_uses() {
    let (schema, mut checked) = (printed(&["generate", "xsd"]), 0);
    let fixtures = root().join("fixtures");
    for file in files(&fixtures)
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "xml"))
    {
        let text = fs::read_to_string(fixtures.join(&file)).unwrap_or_default();
        let mut diagnostics = siftload_dsl::Diagnostics::new("", &text);
        siftload_dsl::parse(&Default::default(), &mut diagnostics);
        let mut reader =
            quick_xml::Reader::from_str(if diagnostics.is_empty() { &text } else { "" });
        reader.config_mut().expand_empty_elements = true;
        let events = std::iter::from_fn(|| {
            reader.read_event().ok().filter(|event| *event != quick_xml::events::Event::Eof)
        });
        for event in events {
            let quick_xml::events::Event::Start(tag) = event else { continue };
            let Some(name) = Some(tag.name().0).filter(|name| name.starts_with(char::is_lowercase))
            else {
                continue;
            };
            let text = schema
                .split("<xs:complexType name=")
                .find(|part| part.starts_with(&format!("\"{name}\"")))
                .unwrap();
            let names = tag.attributes().map(|attribute| attribute.unwrap().key.0);
            for attribute in names.filter(|name| !name.starts_with("xmlns")) {
                assert!(
                    text.contains(&format!(r#"attribute name="{attribute}""#)),
                    "{name} {attribute}"
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 500);
}
