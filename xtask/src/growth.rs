//! Runs each feature at its usual size and at ten times that, and lists what grows faster than its job.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::write::GzEncoder;

use crate::invoices;
use crate::rig::{Contestant, Figures, Rig};

/// Quadratic work grows a hundredfold. A hash table that outgrows the caches accounts for this much.
const MOST_GROWTH: f64 = 25.0;
/// Below this, starting the process would hide how the work grows.
const LEAST_SECONDS: f64 = 0.02;

/// One case of `bench/growth.txt`, whose head describes the notation.
struct Case<'a> {
    name: &'a str,
    size: u64,
    files: Vec<(&'a str, &'a str)>,
    commands: Vec<&'a str>,
}

impl<'a> Case<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (head, rest) = text.split_once('\n')?;
        let (size, name) = head.split_once(' ')?;
        let mut parts = rest.split("\n$ ");
        let files = parts.next()?.strip_prefix('@')?.split("\n@");
        let files = files.map(|file| file.split_once('\n').unwrap_or((file, ""))).collect();
        Some(Self {
            name,
            size: size.parse().ok()?,
            files,
            commands: parts.map(str::trim).collect(),
        })
    }

    fn measure(&self, rig: &Rig, size: u64) -> Result<Figures> {
        let folder = rig.data.join("growth");
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        for (name, template) in &self.files {
            for number in 0..if name.contains('§') { size } else { 1 } {
                let template = match name.contains('§') {
                    true => numbered(template, number),
                    false => template.to_string(),
                };
                write(&folder.join(numbered(name, number)), &template, size)?;
            }
        }
        let mut commands: Vec<_> = self
            .commands
            .iter()
            .map(|words| {
                let mut command = rig.binary("siftload");
                command.args(words.split(' ')).current_dir(&folder);
                command
            })
            .collect();
        let command = commands.pop().context("a case has a command")?;
        for mut command in commands {
            let output = command.output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        Contestant { name: self.name.into(), command, output: folder.join("timed"), reset: None }
            .time()
    }
}

/// Puts the number for each `§`, or for `§100` its remainder by 100, with five digits or more.
fn numbered(template: &str, number: u64) -> String {
    let mut parts = template.split('§');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let divisor = part[..part.len() - rest.len()].parse().unwrap_or(u64::MAX);
        text += &format!("{:05}{rest}", number % divisor);
    }
    text
}

fn expand(template: &str, size: u64, out: &mut impl Write) -> Result<()> {
    let mut parts = template.split('«');
    out.write_all(parts.next().unwrap_or_default().as_bytes())?;
    for part in parts {
        let (repeated, rest) = part.split_once('»').context("a « lacks its »")?;
        let fixed =
            repeated.split_once('×').and_then(|(count, text)| Some((count.parse().ok()?, text)));
        let (count, repeated) = fixed.unwrap_or((size, repeated));
        (0..count).try_for_each(|number| out.write_all(numbered(repeated, number).as_bytes()))?;
        out.write_all(rest.as_bytes())?;
    }
    Ok(out.flush()?)
}

fn write(path: &Path, template: &str, size: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("pdf") => Ok(invoices::write(path, "pdf", size)?),
        Some("gz") => {
            let mut packed = BufWriter::new(GzEncoder::new(file, flate2::Compression::fast()));
            expand(template, size, &mut packed)
        }
        Some("xlsx") => {
            let mut book = zip::ZipWriter::new(file);
            let sheet = format!("<worksheet><sheetData>{template}</sheetData></worksheet>");
            for (name, part) in [
                (
                    "_rels/.rels",
                    r#"<Relationships><Relationship Id="r" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/officeDocument" Target="xl/workbook.xml"/></Relationships>"#,
                ),
                (
                    "xl/workbook.xml",
                    r#"<workbook><sheets><sheet name="S" r:id="s"/></sheets></workbook>"#,
                ),
                (
                    "xl/_rels/workbook.xml.rels",
                    r#"<Relationships><Relationship Id="s" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/worksheet" Target="worksheets/s.xml"/></Relationships>"#,
                ),
                ("xl/worksheets/s.xml", &sheet),
            ] {
                book.start_file(name, zip::write::SimpleFileOptions::default())?;
                expand(part, size, &mut BufWriter::new(&mut book))?;
            }
            Ok(book.finish()?.flush()?)
        }
        _ => expand(template, size, &mut file),
    }
}

/// Fails if any case grows too fast.
pub fn all(rig: &Rig) -> Result<()> {
    let text = fs::read_to_string(rig.script("growth.txt"))?;
    let mut too_fast = Vec::new();
    println!(
        "\n{:<44}{:>9}{:>9}{:>7}{:>9}{:>9}",
        "growth", "seconds", "at ten", "times", "MiB", "at ten"
    );
    for text in text.split("\n== ").skip(1) {
        let case = Case::parse(text).with_context(|| format!("this is no case: {text}"))?;
        let (usual, large) = (case.measure(rig, case.size)?, case.measure(rig, case.size * 10)?);
        let growth = large.seconds / usual.seconds.max(LEAST_SECONDS);
        println!(
            "  {:<42}{:>9.2}{:>9.2}{growth:>7.1}{:>9.0}{:>9.0}",
            case.name, usual.seconds, large.seconds, usual.mebibytes, large.mebibytes
        );
        if growth.max(large.mebibytes / usual.mebibytes) > MOST_GROWTH {
            too_fast.push(case.name);
        }
    }
    ensure!(too_fast.is_empty(), "these grow faster than their job: {}", too_fast.join("; "));
    Ok(())
}
