//! The races of the extraction steps. Each ends with one row for each line of an invoice.

use std::process::Command;

use anyhow::Result;

use crate::invoices;
use crate::jobs::ratio;
use crate::rig::{Contestant, Rig, run};

/// There is one invoice for this many rows of the feed, and for the PDF one for that many.
const ROWS_PER_INVOICE: u64 = 50;
const ROWS_PER_PAGE: u64 = 5000;

fn ours(rig: &Rig, name: &str, extension: &str, count: u64) -> Result<(Contestant, String)> {
    let file = format!("invoices-{count}.{extension}");
    rig.input(&file, |path| invoices::write(path, extension, count))?;
    let pipeline = match extension {
        "txt" => "report.xml",
        "pdf" => "pdf.xml",
        _ => "tree.xml",
    };
    Ok((rig.siftload(name, &["run"], pipeline, &["--set", &format!("file={file}")]), file))
}

fn check(rig: &Rig, ours: &Contestant, theirs: &Contestant) -> Result<()> {
    run(rig.peers("same-lines").args([&ours.output, &theirs.output])).map(drop)
}

pub fn report(rig: &Rig) -> Result<()> {
    let (siftload, file) = ours(rig, "siftload", "txt", rig.rows / ROWS_PER_INVOICE)?;
    let (mut command, output) = (Command::new("mawk"), rig.data.join("report-mawk.csv"));
    command
        .current_dir(&rig.data)
        .args(["-v", "out=report-mawk.csv", "-f"])
        .arg(rig.script("report.awk"))
        .arg(file);
    let mut field = [siftload, Contestant { name: "mawk".into(), command, output, reset: None }];
    let [siftload, mawk] = rig.race("print report", &mut field)?;
    check(rig, &field[0], &field[1])?;
    ratio("as fast as mawk, with equal answers", mawk.seconds / siftload.seconds);
    Ok(())
}

pub fn pdf(rig: &Rig) -> Result<()> {
    let (siftload, file) = ours(rig, "siftload", "pdf", rig.rows.div_ceil(ROWS_PER_PAGE))?;
    let mut field = [siftload, rig.peer("pdfplumber", "pdf-pdfplumber", "csv")];
    field[1].command.arg(file);
    let [siftload, pdfplumber] = rig.race("PDF", &mut field)?;
    check(rig, &field[0], &field[1])?;
    ratio("as fast as pdfplumber, with equal answers", pdfplumber.seconds / siftload.seconds);
    Ok(())
}

pub fn streams(rig: &Rig) -> Result<()> {
    let (count, mut first) = (rig.rows / ROWS_PER_INVOICE, None);
    for extension in ["txt", "xml", "json"] {
        let mut field = [
            ours(rig, &format!("{extension}, the usual size"), extension, count)?.0,
            ours(rig, &format!("{extension}, ten times that"), extension, 10 * count)?.0,
        ];
        let [usual, larger] = rig.race("memory of extraction", &mut field)?;
        let [contestant, _] = field;
        first.as_ref().map_or(Ok(()), |first| check(rig, &contestant, first))?;
        first.get_or_insert(contestant);
        ratio("the peak memory", larger.mebibytes / usual.mebibytes);
    }
    Ok(())
}
