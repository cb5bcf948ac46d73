//! Plain names, and what a name suggests.

pub(super) const KEYS: &str =
    "id key sku code no nr number ref reference ean gtin upc isbn uuid guid artnr";
pub(super) const CODES: &str = "sku code barcode zip zipcode postcode postal plz phone telephone tel mobile fax ean gtin upc isbn iban account artnr version section chapter";
pub(super) const LINKS: &str = "image images img thumbnail url link website file path email";
pub(super) const POSITIONS: &str = "line position pos item seq no nr id sku";
pub(super) const MONEY: &str = "price cost amount amt total tax fee balance preis betrag prix";
pub(super) const DATES: &str = "date day dt datum created updated modified";
pub(super) const CATEGORIES: &str = "brand manufacturer maker make category categories type group class colour color material country region state city supplier vendor department tags";

const MAX_NAME_BYTES: usize = 60;

/// Lower case with `_` between the words, which every table and every expression takes.
pub(super) fn plain_name(written: &str) -> String {
    let (mut name, mut last) = (String::new(), ' ');
    for c in written.replace('%', " pct ").replace('#', " no ").chars() {
        let starts_word = !last.is_alphanumeric() || (last.is_lowercase() && c.is_uppercase());
        // An accent may be a character of its own.
        if matches!(c, '\u{300}'..='\u{36f}') {
            name.push(c);
            continue;
        }
        if c.is_alphanumeric() {
            name.extend(
                (starts_word && !name.is_empty())
                    .then_some('_')
                    .into_iter()
                    .chain(c.to_lowercase()),
            );
        }
        last = c;
    }
    // It may become part of the name of a file.
    if name.len() > MAX_NAME_BYTES {
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES + 1));
        name.truncate(name.rfind('_').unwrap_or(name.len()));
    }
    if name.is_empty() { "value".into() } else { name }
}

/// Whether a name has one of some words.
pub(super) fn suggests(name: &str, words: &str) -> bool {
    name.split('_').any(|part| words.split(' ').any(|word| word == part))
}

/// Turns `product_line` into `ProductLine`.
pub(super) fn capitalised(name: &str) -> String {
    let letters = name.split('_').flat_map(|word| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters)
    });
    letters.collect()
}

/// A line or a row, without the file.
pub(super) fn place(location: &siftload_core::Location) -> String {
    location.to_string().rsplit(", ").next().unwrap_or_default().into()
}

#[test]
fn names_become_plain() {
    let names = ["Unit Price (€)", "WineID", "Tax 5%", "Größe", "Item #", "?"].map(plain_name);
    assert_eq!(names, ["unit_price", "wine_id", "tax_5_pct", "größe", "item_no", "value"]);
}
