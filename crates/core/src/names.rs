//! Names of fields and dimensions, which compare without letter case.

/// The form under which two spellings of one name are equal.
pub fn key(name: &str) -> String {
    name.to_lowercase()
}

/// Whether two names differ in letter case at most.
pub fn same(a: &str, b: &str) -> bool {
    if let ([first, ..], [other, ..]) = (a.as_bytes(), b.as_bytes())
        && (first | other).is_ascii()
        && !first.eq_ignore_ascii_case(other)
    {
        false
    } else if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        key(a) == key(b)
    }
}

/// The known name that `wrong` is most likely a slip for, if any is close.
pub fn closest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = key(wrong);
    let length = wrong.chars().count();
    let scored = known.into_iter().filter_map(|name| {
        let other = key(name);
        let edits = strsim::osa_distance(&wrong, &other);
        let shorter = length.min(other.chars().count());
        let part = shorter >= 3 && (other.contains(&wrong) || wrong.contains(&other));
        (edits <= (length + 1) / 3 || part).then_some((edits, name))
    });
    scored.min_by_key(|&(edits, _)| edits).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        let known = ["Maker", "ignore-nulls", "unit_price"];
        assert_eq!(closest("Makre", known), Some("Maker"));
        assert_eq!(closest("ignore-nul", known), Some("ignore-nulls"));
        assert_eq!(closest("price", known), Some("unit_price"));
        assert_eq!(closest("colour", known), None);
    }
}
