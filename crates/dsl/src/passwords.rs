//! Keeps passwords out of the lines that a diagnostic shows, even if those are not well-formed.

use std::sync::LazyLock;

use regex::Regex;

use crate::Span;

const VALUE: &str = r#"(?:"([^"\n]*)|'([^'\n]*)|([^\s"'&>]+))"#;

/// Between a user and an `@`, whatever is wrong with the rest of an address, and in an attribute or
/// a query whose name is anything like "password".
static PLACES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let start = r#"(?:://|(?i:postgres\w*):/*|(?:\b(?:to|default)\s*=\s*["']|['=])(?:\w+://)?)"#;
    [
        format!(r#"{start}[\w.%${{}}@+-]*:([^\n]*?)@[^@\s]*(?:\s|$)"#),
        format!(r"(?i)\bp(?:a+s+w\w*|wd)\s*=\s*{VALUE}"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("it is a constant"))
});
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([\w.-]+)\}").expect("it is a constant"));
static LOGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([\w.-]+)\}@").expect("it is a constant"));
static DEFAULT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"<param\b[^<]*?default\s*=\s*{VALUE}")).expect("it is a constant")
});

fn values<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = (usize, Span)> {
    pattern.captures_iter(text).filter_map(|found| {
        Some((found.get(0)?.start(), found.iter().skip(1).flatten().next()?.range()))
    })
}

/// The places of the passwords, and of the default of each parameter that gives one.
pub(crate) fn find(text: &str) -> Vec<Span> {
    let (mut found, mut parameters) = (Vec::new(), Vec::new());
    for (_, span) in PLACES.iter().flat_map(|pattern| values(pattern, text)) {
        let names = PARAMETER.captures_iter(&text[span.clone()]);
        parameters.extend(names.map(|name| name[1].to_lowercase()));
        let is_literal = !PARAMETER.replace_all(&text[span.clone()], "").is_empty();
        found.extend(is_literal.then_some(span));
    }
    parameters.extend(LOGIN.captures_iter(text).map(|name| name[1].to_lowercase()));
    for (start, span) in values(&DEFAULT, text).filter(|_| !parameters.is_empty()) {
        let tag = text[start + 1..].split('<').next().unwrap_or_default().to_lowercase();
        let is_named =
            tag.split(['"', '\'']).any(|value| parameters.iter().any(|name| name == value));
        found.extend(is_named.then_some(span));
    }
    found
}

/// Stars out the passwords of a text. Every byte keeps its place, so that spans still fit.
pub fn hide(text: &str) -> String {
    let mut hidden = text.to_owned();
    for span in find(text) {
        hidden.replace_range(span.clone(), &"*".repeat(span.len()));
    }
    hidden
}

/// Stars out of a message the words of these passwords, which a parser may have taken for names.
pub(crate) fn hide_repeated(message: &str, text: &str, passwords: &[Span]) -> String {
    let words = passwords
        .iter()
        .flat_map(|password| text[password.clone()].split(|c: char| !c.is_alphanumeric()));
    words
        .filter(|word| word.len() > 3)
        .fold(message.into(), |message, word| message.replace(word, "***"))
}

#[test]
fn no_form_of_a_password_is_shown() {
    let forms = [
        r#"<load to="postgres://etl:hunter2@host/db#t"/>"#,
        r#"<load to="postgres://host/db?password=hunter2&amp;x=1#t"/>"#,
        r#"<source Password = 'hunter2' pasword="hunter2" password=hunter2>"#,
        r#"<source password="${a}hunter2"/>"#,
        r#"<load to="postgres:/etl:hunter2@host/db#t"/>"#,
        r#"<load to="etl:hunter2@host/db#t" mode="append"/>"#,
        r#"<load to='postgres://etl:a"b <c@hunter2@host/db#t'/>"#,
        r#"<param name="login" default="etl:hunter2"/> <load to="postgres://${login}@host/db#t"/>"#,
        "invalid value 'postgres://etl:hunter2@host/db' for '--set'",
        r#"<param default="hunter2" name="Key"/><source password="${key}"/>"#,
        r#"<param name="key" default="hunter2"/><load to="postgres://etl:${key}@host/db#t"/>"#,
    ];
    for form in forms {
        assert!(!hide(form).contains("hunter2") && hide(form).len() == form.len(), "{form}");
    }
    let harmless =
        r#"<param name="file" default="a.pdf"/><source password="${env.KEY}" each="/a:b/@c"/>"#;
    assert_eq!(hide(harmless), harmless);
}
