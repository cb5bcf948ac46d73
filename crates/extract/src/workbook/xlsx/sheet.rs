//! The cells of a sheet as they are written. Nearly all have one of a few forms, which are read
//! straight from the bytes. The XML library reads the others.

use calamine::Dimensions;

use super::part::{
    Part, Result, Tag, attribute, leading_number, leading_place, plain_text, push_unescaped, range,
};
use crate::workbook::cells::CellPosition;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::workbook) enum CellType {
    /// A number, or else text.
    Unstated,
    Number,
    SharedString,
    Text,
    Boolean,
    Error,
    Date,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::workbook) struct WrittenCell<'a> {
    pub place: CellPosition,
    pub style: u32,
    pub kind: CellType,
    pub value: Option<&'a str>,
    /// The cells that its formula fills, if it has one.
    pub formula: Option<Dimensions>,
}

#[derive(Debug, PartialEq)]
pub(in crate::workbook) enum SheetItem<'a> {
    /// The cells that the sheet says it uses.
    Extent(Dimensions),
    Cell(WrittenCell<'a>),
    Merge(Dimensions),
}

#[inline]
fn cell_type(name: &[u8]) -> Option<CellType> {
    Some(match name {
        b"s" => CellType::SharedString,
        b"n" => CellType::Number,
        b"str" | b"inlineStr" | b"is" => CellType::Text,
        b"b" => CellType::Boolean,
        b"e" => CellType::Error,
        b"d" => CellType::Date,
        _ => return None,
    })
}

/// Gives `each` what the sheet holds, for as long as it returns true.
pub(super) fn walk(mut part: Part, mut each: impl FnMut(SheetItem) -> Result<bool>) -> Result<()> {
    // A row or a cell that does not say where it is follows the last.
    let (mut next_row, mut next, mut goes_on, mut value) = (0, (0, 0), true, String::new());
    while goes_on && let (depth, Some(tag)) = (part.depth(), part.next(None)?) {
        let Tag::Start(tag) = tag else { continue };
        let cells = |name| Result::Ok(attribute(&tag, name)?.and_then(|text| range(&text)));
        match (depth, tag.local_name().as_ref()) {
            (1, "dimension") => {
                goes_on = cells("ref")?.map_or(Ok(true), |all| each(SheetItem::Extent(all)))?
            }
            (2, "mergeCell") => {
                goes_on =
                    each(SheetItem::Merge(cells("ref")?.ok_or("merged cells have no place")?))?
            }
            (2, "row") => {
                let stated = attribute(&tag, "r")?
                    .map(|number| number.trim().parse::<std::num::NonZeroU32>())
                    .transpose()?;
                next = (stated.map_or(next_row, |number| number.get() - 1), 0);
                next_row = next.0.saturating_add(1);
            }
            (3, "c") => {
                let stated = attribute(&tag, "r")?
                    .map(|text| range(&text).ok_or("a cell has no place"))
                    .transpose()?;
                let style = attribute(&tag, "s")?
                    .and_then(|number| number.trim().parse().ok())
                    .unwrap_or(0);
                let kind = attribute(&tag, "t")?
                    .map_or(Some(CellType::Unstated), |name| cell_type(name.as_bytes()));
                let (place, kind) = (
                    stated.map_or(next, |cells| cells.start),
                    kind.ok_or("a cell has no known type")?,
                );
                let cell = any_cell(
                    &mut part,
                    WrittenCell { place, style, kind, value: None, formula: None },
                    &mut value,
                )?;
                (next, goes_on) =
                    ((place.0, place.1.saturating_add(1)), each(SheetItem::Cell(cell))?);
            }
            _ => continue,
        }
        part.quickly(|bytes| {
            let mut rest = bytes;
            while goes_on
                && depth > 1
                && let Some((cell, after)) = plain_cell(rest)
            {
                (rest, next) = (after, (cell.place.0, cell.place.1 + 1));
                goes_on = each(SheetItem::Cell(cell))?;
            }
            Ok(bytes.len() - rest.len())
        })?;
    }
    Ok(())
}

/// Reads on from a cell's start tag.
fn any_cell<'a>(
    part: &mut Part,
    mut cell: WrittenCell<'a>,
    value: &'a mut String,
) -> Result<WrittenCell<'a>> {
    let (mut has_value, mut is_inline, mut text) = (false, false, String::new());
    value.clear();
    while let Some(Tag::Start(tag)) = part.next(None)? {
        text.clear();
        match tag.local_name().as_ref() {
            "is" => {
                value.clear();
                part.string(value)?;
                (has_value, is_inline, cell.kind) = (true, true, CellType::Text);
            }
            "v" if !is_inline => {
                part.content(&mut text)?;
                push_unescaped(value, &text);
                has_value = true;
            }
            name => {
                let is_array = attribute(&tag, "t")?.is_some_and(|kind| kind == "array");
                let filled =
                    attribute(&tag, "ref")?.filter(|_| is_array).and_then(|text| range(&text));
                cell.formula = (name == "f")
                    .then(|| filled.unwrap_or(Dimensions::new(cell.place, cell.place)))
                    .or(cell.formula);
                part.content(&mut text)?;
            }
        }
    }
    Ok(WrittenCell { value: has_value.then_some(value), ..cell })
}

/// A cell in one of the usual forms, and the bytes after it.
#[inline]
fn plain_cell(bytes: &[u8]) -> Option<(WrittenCell<'_>, &[u8])> {
    let (place, mut rest) = leading_place(bytes.strip_prefix(b"<c r=\"")?)?;
    let mut cell =
        WrittenCell { place, style: 0, kind: CellType::Unstated, value: None, formula: None };
    if let Some(number) = rest.strip_prefix(b"\" s=\"") {
        (cell.style, rest) = leading_number(number)?;
    }
    if let Some(name) = rest.strip_prefix(b"\" t=\"") {
        let length = name.iter().position(|&byte| byte == b'"')?;
        (cell.kind, rest) = (cell_type(&name[..length])?, &name[length..]);
    }
    let Some(mut rest) = rest.strip_prefix(b"\">") else {
        return Some((cell, rest.strip_prefix(b"\"/>").or_else(|| rest.strip_prefix(b"\" />"))?));
    };
    if rest.starts_with(b"<f") {
        (cell.formula, rest) = (Some(Dimensions::new(place, place)), after_formula(rest)?);
    }
    let (value, rest) = match rest.strip_prefix(b"<v>") {
        Some(text) => plain_text(text, b"</v></c>")?,
        None => {
            cell.kind = CellType::Text;
            plain_text(rest.strip_prefix(b"<is><t>")?, b"</t></is></c>")?
        }
    };
    Some((WrittenCell { value: Some(value), ..cell }, rest))
}

/// The bytes after a formula of its own, or one that it takes from another cell.
fn after_formula(bytes: &[u8]) -> Option<&[u8]> {
    match bytes.strip_prefix(b"<f>") {
        Some(text) => text[memchr::memchr(b'<', text)?..].strip_prefix(b"</f>"),
        None => {
            leading_number(bytes.strip_prefix(b"<f t=\"shared\" si=\"")?)?.1.strip_prefix(b"\"/>")
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::part::BUFFER_BYTES;
    use super::*;

    /// With a buffer of one byte, no cell is ever whole in it.
    fn items(xml: &str, buffer_bytes: usize) -> Option<Vec<String>> {
        let mut items = Vec::new();
        let outcome = walk(Part::new(xml.as_bytes(), buffer_bytes), |item| {
            items.push(format!("{item:?}"));
            Ok(true)
        });
        outcome.ok().map(|()| items)
    }

    const TEXT: &str = r"(1|2\.5|a| |é|_|_x000D_|_x|&amp;|\r\n|\n|<!\[CDATA\[<\]\]>){0,3}";

    proptest! {
        #![proptest_config(ProptestConfig { cases: 400, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_usual_forms_are_read_as_the_library_reads_them(rows in prop::string::string_regex(&format!(
            r#"(<row( r="[1-9]")?>(<c( r="[A-C]{{1,2}}[1-9]"){{0,1}}( s="[0-9]")?( t="(s|n|str|inlineStr|b|e)")?( ?/>|>(<f>A1&gt;2</f>|<f t="shared" si="0"/>|<f t="array" ref="A1:B2">1</f>)?(<v>{TEXT}</v>|<is><t>{TEXT}</t></is>)?</c>)){{0,6}}</row>|<row/>){{1,4}}"#
        )).unwrap()) {
            let xml = format!("<worksheet><sheetData>{rows}</sheetData></worksheet>");
            let by_library = items(&xml, 1);
            prop_assert_eq!(by_library.as_ref().map(Vec::len), Some(rows.matches("<c").count()));
            prop_assert_eq!(items(&xml, BUFFER_BYTES), by_library);
            prop_assert_eq!(items(&xml[..xml.len() - "</worksheet>".len()], BUFFER_BYTES), None);
        }
    }
}
