//! The parts of an xlsx file: its list of sheets, its strings, its formats and its cells.

mod part;
mod sheet;

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;

use calamine::{Sheet, SheetType, SheetVisible};
use zip::ZipArchive;

use self::part::{BUFFER_BYTES, Part, Result, Tag, attribute, plain_text};
pub(super) use self::sheet::{CellType, SheetItem, WrittenCell};
use super::formats::CellFormat;

pub(super) struct Xlsx {
    archive: Archive,
    /// The worksheets, each with its part.
    pub sheets: Vec<(Sheet, String)>,
    pub shared: SharedParts,
}

/// What the cells of all sheets refer to.
#[derive(Default)]
pub(super) struct SharedParts {
    pub is_1904: bool,
    text: String,
    string_ends: Vec<usize>,
    pub formats: Vec<CellFormat>,
    /// For each style, its place among the formats.
    styles: Vec<Option<usize>>,
}

struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// By the [keys](key_of) of their names.
    numbers: HashMap<String, usize>,
}

/// A link from one part to another.
struct Relationship {
    /// The last word of its type, such as `worksheet`.
    kind: String,
    part: String,
}

/// Writers differ in letter case, in their slashes, and in the steps that they take to a part.
fn key_of(name: &str) -> String {
    let mut steps = Vec::new();
    for step in name.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop(),
            _ => steps.push(step),
        }
    }
    steps.join("/").to_lowercase()
}

impl Archive {
    fn part(&mut self, name: &str) -> Result<Option<Part<'_>>> {
        let Some(&number) = self.numbers.get(&key_of(name)) else { return Ok(None) };
        Ok(Some(Part::new(self.zip.by_index(number)?, BUFFER_BYTES)))
    }

    fn needed(&mut self, name: &str) -> Result<Part<'_>> {
        self.part(name)?
            .ok_or_else(|| format!("it lacks the part {}", siftload_core::Quoted(name)).into())
    }

    /// The links of a part by their ids. The package's own are those of no part.
    fn relationships(&mut self, of: &str) -> Result<HashMap<String, Relationship>> {
        let ((folder, name), mut all) = (of.rsplit_once('/').unwrap_or(("", of)), HashMap::new());
        let Some(part) = self.part(&format!("{folder}/_rels/{name}.rels"))? else { return Ok(all) };
        part.starts(|_, tag, _| {
            if let (Some(id), Some(target)) = (attribute(tag, "Id")?, attribute(tag, "Target")?) {
                let kind = attribute(tag, "Type")?
                    .unwrap_or_default()
                    .rsplit('/')
                    .next()
                    .unwrap_or_default()
                    .into();
                let part =
                    if target.starts_with('/') { target } else { format!("{folder}/{target}") };
                all.insert(id, Relationship { kind, part });
            }
            Ok(())
        })?;
        Ok(all)
    }
}

fn linked<'a>(links: &'a HashMap<String, Relationship>, kind: &str) -> Option<&'a str> {
    links.values().filter(|link| link.kind == kind).map(|link| link.part.as_str()).min()
}

impl Xlsx {
    pub fn open(file: BufReader<File>) -> Result<Self> {
        let mut zip = ZipArchive::new(file)?;
        let count = zip.len();
        let numbered = |number| {
            Ok((key_of(&String::from_utf8_lossy(zip.by_index_raw(number)?.name_raw())), number))
        };
        let numbers = (0..count).map(numbered).collect::<Result<_>>()?;
        let mut archive = Archive { zip, numbers };
        let workbook = key_of(
            linked(&archive.relationships("")?, "officeDocument").unwrap_or("xl/workbook.xml"),
        );
        let (links, mut sheets, mut shared) =
            (archive.relationships(&workbook)?, Vec::new(), SharedParts::default());
        archive.needed(&workbook)?.starts(|name, tag, depth| {
            if (depth, name) == (1, "workbookPr") {
                shared.is_1904 =
                    matches!(attribute(tag, "date1904")?.as_deref(), Some("1" | "true"));
            } else if (depth, name) == (2, "sheet") {
                let link = attribute(tag, "id")?
                    .and_then(|id| links.get(&id))
                    .ok_or("a sheet has no part")?;
                let is_visible = attribute(tag, "state")?.is_none_or(|state| state == "visible");
                let visible = if is_visible { SheetVisible::Visible } else { SheetVisible::Hidden };
                let sheet = Sheet {
                    name: attribute(tag, "name")?.unwrap_or_default(),
                    typ: SheetType::WorkSheet,
                    visible,
                };
                sheets.extend((link.kind == "worksheet").then(|| (sheet, link.part.clone())));
            }
            Ok(())
        })?;
        if let Some(part) = archive.part(linked(&links, "styles").unwrap_or("xl/styles.xml"))? {
            shared.read_styles(part)?;
        }
        if let Some(part) =
            archive.part(linked(&links, "sharedStrings").unwrap_or("xl/sharedStrings.xml"))?
        {
            shared.read_strings(part)?;
        }
        Ok(Self { archive, sheets, shared })
    }

    /// Gives `each` what a sheet holds, for as long as it returns true.
    pub fn walk(
        &mut self,
        sheet: &str,
        mut each: impl FnMut(SheetItem, &SharedParts) -> Result<bool>,
    ) -> Result<()> {
        let (_, part) =
            self.sheets.iter().find(|(own, _)| own.name == sheet).ok_or("a sheet has gone")?;
        sheet::walk(self.archive.needed(part)?, |item| each(item, &self.shared))
    }
}

impl SharedParts {
    pub fn string(&self, number: usize) -> Option<&str> {
        let end = *self.string_ends.get(number)?;
        Some(&self.text[number.checked_sub(1).map_or(0, |before| self.string_ends[before])..end])
    }

    pub fn format(&self, style: u32) -> Option<&CellFormat> {
        Some(&self.formats[(*self.styles.get(style as usize)?)?])
    }

    fn read_styles(&mut self, part: Part) -> Result<()> {
        let (mut codes, mut ids, mut list) = (HashMap::new(), Vec::new(), String::new());
        part.starts(|name, tag, depth| {
            let id = || {
                Result::Ok(
                    attribute(tag, "numFmtId")?
                        .and_then(|id| id.trim().parse::<u32>().ok())
                        .unwrap_or(0),
                )
            };
            match (depth, list.as_str(), name) {
                (1, ..) => name.clone_into(&mut list),
                (2, "numFmts", "numFmt") => {
                    _ = codes.insert(id()?, attribute(tag, "formatCode")?.unwrap_or_default())
                }
                (2, "cellXfs", "xf") => ids.push(id()?),
                _ => {}
            }
            Ok(())
        })?;
        let mut places = HashMap::new();
        for id in ids {
            self.styles.push(*places.entry(id).or_insert_with(|| {
                self.formats.push(
                    codes
                        .get(&id)
                        .map_or_else(|| CellFormat::built_in(id), |code| CellFormat::parse(code))?,
                );
                Some(self.formats.len() - 1)
            }));
        }
        Ok(())
    }

    fn read_strings(&mut self, mut part: Part) -> Result<()> {
        while let (depth, Some(tag)) = (part.depth(), part.next(None)?) {
            if !matches!(tag, Tag::Start(tag) if depth == 1 && tag.local_name().as_ref() == "si") {
                continue;
            }
            part.string(&mut self.text)?;
            self.string_ends.push(self.text.len());
            part.quickly(|bytes| {
                let mut rest = bytes;
                while let Some(start) = rest
                    .strip_prefix(b"<si><t>")
                    .or_else(|| rest.strip_prefix(br#"<si><t xml:space="preserve">"#))
                    && let Some((text, after)) = plain_text(start, b"</t></si>")
                {
                    self.text.push_str(text);
                    self.string_ends.push(self.text.len());
                    rest = after;
                }
                Ok(bytes.len() - rest.len())
            })?;
        }
        Ok(())
    }
}

#[test]
fn strings_are_joined_from_their_runs_and_unescaped() {
    let xml = r#"<sst><si><t> a </t></si><si><t>b_c</t></si><si/><si><t xml:space="preserve"> d&amp;_x000D__x005F_x0041_</t></si>
        <si><r><rPr><b/></rPr><t>東</t></r><r><t>京</t></r><rPh><t>トウキョウ</t></rPh></si><si><t>_xD83D__xDE00_</t></si></sst>"#;
    for buffer_bytes in [1, BUFFER_BYTES] {
        let mut shared = SharedParts::default();
        shared.read_strings(Part::new(xml.as_bytes(), buffer_bytes)).unwrap();
        let strings: Vec<_> = (0..).map_while(|number| shared.string(number)).collect();
        assert_eq!(strings, ["a", "b_c", "", " d&\r_x0041_", "東京", "😀"]);
    }
}
