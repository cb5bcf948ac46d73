//! The cells of a review sheet, and the sheet as CSV.

use std::io::{self, Write};

use super::{COLUMNS, SUGGESTIONS, guard};
use crate::{Review, ReviewRow};

pub(super) enum SheetCell {
    Text(String),
    Count(u64),
    Percent(u8),
}

/// Further columns go before the key, which nobody reads.
pub(super) fn header(review: &Review) -> Vec<String> {
    let (usual, key) = COLUMNS.split_at(COLUMNS.len() - 1);
    let further = review.shown.iter().map(|name| {
        match COLUMNS.iter().any(|own| siftload_core::names::same(own, name)) {
            true => format!("{name} in the record"),
            false => name.clone(),
        }
    });
    usual.iter().map(|&name| name.into()).chain(further).chain([key[0].into()]).collect()
}

pub(super) fn cells(row: &ReviewRow) -> Vec<SheetCell> {
    let (subject, text) =
        (&row.subject, |text: Option<&str>| SheetCell::Text(text.unwrap_or_default().into()));
    let about = [
        Some(&*subject.dimension),
        Some(&subject.text),
        subject.scope.as_deref(),
        subject.within.as_deref(),
        Some(subject.status.word()),
    ];
    let mut cells: Vec<_> = about.map(text).into();
    cells.extend([
        if row.count > 0 { SheetCell::Count(row.count) } else { text(None) },
        text(None),
        text(None),
    ]);
    for place in 0..SUGGESTIONS {
        cells.push(text(row.suggestions.get(place).map(String::as_str)));
        cells.push(
            row.confidences.get(place).copied().flatten().map_or(text(None), SheetCell::Percent),
        );
    }
    let example = row.example.as_ref().map(ToString::to_string);
    cells.extend([row.same_as.as_deref(), Some(&row.field), example.as_deref()].map(text));
    cells.extend(row.samples.iter().cloned().chain([subject.key()]).map(SheetCell::Text));
    cells
}

pub(crate) fn csv(review: &Review, out: impl Write) -> io::Result<()> {
    // A spreadsheet that splits at semicolons would otherwise start a cell in the middle of ours.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let failed = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    writer
        .write_record(header(review).iter().map(|name| guard(name).into_owned()))
        .map_err(failed)?;
    for row in &review.rows {
        let texts = cells(row).into_iter().map(|cell| match cell {
            SheetCell::Text(text) => guard(&text).into_owned(),
            SheetCell::Count(count) => count.to_string(),
            SheetCell::Percent(percent) => format!("{percent}%"),
        });
        writer.write_record(texts).map_err(failed)?;
    }
    writer.flush()
}
