//! The names of the months in the main European languages, from the locales of the GNU C Library.

use std::collections::HashMap;
use std::sync::LazyLock;

macro_rules! names_in {
    ($($locale:ident),*) => {
        [$({
            use pure_rust_locales::$locale::LC_TIME as time;
            [Some(time::MON), Some(time::ABMON), time::ALT_MON, time::AB_ALT_MON]
        }),*]
    };
}

/// A name that stands for different months in two languages has none.
static MONTHS: LazyLock<HashMap<String, Option<u32>>> = LazyLock::new(|| {
    let lists = names_in!(
        en_US, de_DE, de_AT, fr_FR, es_ES, it_IT, pt_PT, nl_NL, sv_SE, da_DK, nb_NO, fi_FI, pl_PL,
        cs_CZ, ro_RO, hu_HU, el_GR, ru_RU, uk_UA, tr_TR
    );
    let names =
        lists.into_iter().flatten().flatten().flat_map(|names| names.iter().copied().zip(1..));
    let mut months = HashMap::new();
    // Windows has two abbreviations of its own.
    for (name, month) in names.chain([("sept", 9), ("mrz", 3)]) {
        let name = name.trim().trim_end_matches('.').to_lowercase();
        months.entry(name).or_insert(Some(month)).take_if(|known| *known != month);
    }
    months
});

/// Returns the month, from 1, that a word names in full or in short.
pub fn month_named(word: &str) -> Option<u32> {
    if !word.starts_with(char::is_alphabetic) {
        return None;
    }
    let english = word.parse().ok().map(|month: chrono::Month| month.number_from_month());
    english.or_else(|| *MONTHS.get(&word.to_lowercase())?)
}
