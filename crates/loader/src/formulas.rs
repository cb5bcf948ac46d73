//! Tells the text that a spreadsheet would run, if it opened a CSV file.

/// Whether a cell starts with `=`, or with a sign before a call or a reference.
pub(crate) fn is_formula(text: &str) -> bool {
    let text = text.trim_start();
    match text.as_bytes() {
        [b'=', _, ..] => true,
        [b'+' | b'-' | b'@', ..] => calls_or_refers(text),
        _ => false,
    }
}

/// Whether a spreadsheet would compute a cell at all, if only to a number or an error.
pub(crate) fn is_computed(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Reads operands and operators in turn. Two operands in a row are prose, such as `-20% off`.
fn calls_or_refers(mut rest: &str) -> bool {
    loop {
        rest =
            rest.trim_start_matches(|c: char| c.is_whitespace() || "+-*/^&=<>(,;:@{".contains(c));
        let is_in_word = |c: char| c.is_alphanumeric() || "_.$".contains(c);
        let (operand, after) = match rest.chars().next() {
            Some('"') => rest[1..].split_once('"').map_or(("", ""), |(_, after)| ("", after)),
            // These start the names of other sheets and files.
            Some('\'' | '[') => return rest.contains('!'),
            Some(first) if is_in_word(first) => {
                rest.split_at(rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()))
            }
            _ => return false,
        };
        let is_name = operand.starts_with(|c: char| c.is_alphabetic() || "_$".contains(c));
        let is_column = operand.len() <= 4
            && after.starts_with(':')
            && after[1..].starts_with(|c: char| c.is_ascii_alphabetic() || c == '$');
        if is_name
            && (is_cell(operand)
                || is_column
                || after.trim_start().starts_with(['(', '|', '!', '[']))
        {
            return true;
        }
        rest = after.trim_start_matches(|c: char| c.is_whitespace() || "%)}".contains(c));
        if !rest.starts_with(|c| "+-*/^&=<>,;:".contains(c)) {
            return false;
        }
    }
}

/// As in `A1` or `$AB$12`.
fn is_cell(word: &str) -> bool {
    let word = word.trim_start_matches('$');
    let row = word.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let digits = row.trim_start_matches('$');
    (1..=3).contains(&(word.len() - row.len()))
        && (1..=7).contains(&digits.len())
        && digits.bytes().all(|byte| byte.is_ascii_digit())
}

#[test]
fn calls_and_references_are_formulas_and_prose_is_not() {
    let formulas = [
        "=1+1",
        " =A1",
        "+SUM(1)",
        "-A1",
        "@sum (1)",
        "-2+3+cmd|' /C calc'!A0",
        "+\"a\"&$B$2",
        "-'x y'!A1",
        "-(1)*f(2)",
        "+A:A",
    ];
    formulas.iter().for_each(|text| assert!(is_formula(text), "{text}"));
    let prose = [
        "=",
        "-",
        "-20% off",
        "+44 20 7946 0000",
        "+1 (555) 010-0100",
        "-5 kg (net)",
        "@handle",
        "- red",
        "a=1",
        "-é",
    ];
    prose.iter().for_each(|text| assert!(!is_formula(text), "{text}"));
}
