//! The review sheet as a workbook, with lists to pick from.

use rust_xlsxwriter::{
    Color, DataValidation, Format, Formula, Workbook, XlsxError, column_number_to_name,
};

use super::write::{SheetCell, cells, header};
use super::{COLUMNS, guard};
use crate::Review;

const DECISIONS: [&str; 7] = ["1", "2", "3", "synonym", "new value", "keep", "ignore"];
/// What a sheet and a cell hold.
const MOST_ROWS: usize = 1_048_575;
const MOST_LETTERS: usize = 32_767;

/// A cell of a workbook is text whatever it holds, so only an apostrophe of its own needs another.
fn as_cell(text: &str) -> String {
    let text = if text.starts_with('\'') { guard(text) } else { text.into() };
    text.chars().take(MOST_LETTERS).collect()
}

pub(crate) fn bytes(review: &Review) -> Result<Vec<u8>, XlsxError> {
    let (mut book, names) = (Workbook::new(), header(review));
    let place = |name: &str| COLUMNS.iter().position(|own| *own == name).unwrap_or(0) as u16;
    let (bold, percent) = (Format::new().set_bold(), Format::new().set_num_format("0%"));
    let to_fill = Format::new().set_num_format("@").set_background_color(Color::RGB(0xfff8dc));
    let (last_row, last_column) = (review.rows.len() as u32, names.len() as u16 - 1);
    let sheet = book.add_worksheet().set_name("Review")?.set_freeze_panes(1, 2)?.autofilter(
        0,
        0,
        last_row,
        last_column,
    )?;
    sheet.write_row_with_format(0, 0, names.iter().map(|name| as_cell(name)), &bold)?;
    for (line, row) in (1..).zip(&review.rows) {
        for (column, cell) in (0..).zip(cells(row)) {
            match cell {
                _ if column == place("decision") || column == place("target") => {
                    sheet.write_blank(line, column, &to_fill)
                }
                SheetCell::Text(text) => sheet.write_string(line, column, as_cell(&text)),
                SheetCell::Count(count) => sheet.write_number(line, column, count as f64),
                SheetCell::Percent(share) => {
                    sheet.write_number_with_format(line, column, f64::from(share) / 100.0, &percent)
                }
            }?;
        }
    }
    sheet.set_autofit_max_width(360).autofit().set_column_hidden(last_column)?;
    sheet.set_column_width(place("decision"), 16)?.set_column_width(place("target"), 32)?;
    // The lists only help: a decision may name a value that another row makes.
    let pick = || DataValidation::new().show_error_message(false);
    if last_row > 0 {
        sheet.add_data_validation(
            1,
            place("decision"),
            last_row,
            place("decision"),
            &pick().allow_list_strings(&DECISIONS)?,
        )?;
        // Each row looks up the column of its own dimension, so that the rows can be sorted.
        let all = format!(
            "Values!$A$1:${}$1",
            column_number_to_name(review.choices.len().max(1) as u16 - 1)
        );
        let column = format!("MATCH($A2,{all},0)-1");
        let list = format!(
            "=OFFSET(Values!$A$2,0,{column},MAX(1,COUNTA(OFFSET(Values!$A:$A,0,{column}))-1),1)"
        );
        sheet.add_data_validation(
            1,
            place("target"),
            last_row,
            place("target"),
            &pick().allow_list_formula(Formula::new(list)),
        )?;
    }
    let values = book.add_worksheet().set_name("Values")?.set_freeze_panes(1, 0)?;
    for (column, (dimension, matcher)) in (0..).zip(&review.choices) {
        values
            .write_string_with_format(0, column, as_cell(dimension), &bold)?
            .set_column_width(column, 50)?;
        let own = matcher.dimension();
        let live =
            own.values().filter(|&value| own.survivor(value) == value && !own.is_sift_node(value));
        let mut paths: Vec<_> = live
            .take(MOST_ROWS)
            .map(|value| as_cell(&crate::reference::label(matcher, value)))
            .collect();
        paths.sort_by_cached_key(|path| path.to_lowercase());
        values.write_column(1, column, paths)?;
    }
    book.save_to_buffer()
}
