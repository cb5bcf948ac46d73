//! Keeps passwords out of the lines that a diagnostic shows, even if those are not well-formed.

use std::sync::LazyLock;

use regex::Regex;

use crate::Span;

const VALUE: &str = r#"(?:"([^"\n]*)|'([^'\n]*)|([^\s"'&>]+))"#;

/// In a URL, and in an attribute or a query whose name is anything like "password".
static PLACES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r#"://[^:"\n<]*:([^"\n<]*)@"#.to_owned(), format!(r"(?i)\bp(?:a+s+w\w*|wd)\s*=\s*{VALUE}")]
        .map(|pattern| Regex::new(&pattern).expect("it is a constant"))
});
static PARAMETER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$\{([\w.-]+)\}$").expect("it is a constant"));
static DEFAULT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"<param\b[^<]*?default\s*=\s*{VALUE}")).expect("it is a constant")
});

fn values<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = (usize, Span)> {
    pattern.captures_iter(text).filter_map(|found| {
        Some((found.get(0)?.start(), found.iter().skip(1).flatten().next()?.range()))
    })
}

/// Stars out each password, and the default of each parameter that gives one. Every byte keeps its
/// place, so that spans still fit.
pub(crate) fn hide(text: &str) -> String {
    let (mut hidden, mut parameters) = (text.to_owned(), Vec::new());
    let mut star = |span: Span| hidden.replace_range(span.clone(), &"*".repeat(span.len()));
    for (_, span) in PLACES.iter().flat_map(|pattern| values(pattern, text)) {
        match PARAMETER.captures(&text[span.clone()]) {
            Some(name) => parameters.push(name[1].to_lowercase()),
            None => star(span),
        }
    }
    for (start, span) in values(&DEFAULT, text).filter(|_| !parameters.is_empty()) {
        let tag = text[start + 1..].split('<').next().unwrap_or_default().to_lowercase();
        if tag.split(['"', '\'']).any(|value| parameters.iter().any(|name| name == value)) {
            star(span);
        }
    }
    hidden
}

#[test]
fn no_form_of_a_password_is_shown() {
    let forms = [
        r#"<load to="postgres://etl:hunter2@host/db#t"/>"#,
        r#"<load to="postgres://host/db?password=hunter2&amp;x=1#t"/>"#,
        r#"<source Password = 'hunter2' pasword="hunter2" password=hunter2>"#,
        r#"<source password="${a}hunter2"/>"#,
        r#"<param default="hunter2" name="Key"/><source password="${key}"/>"#,
        r#"<param name="key" default="hunter2"/><load to="postgres://etl:${key}@host/db#t"/>"#,
    ];
    for form in forms {
        assert!(!hide(form).contains("hunter2") && hide(form).len() == form.len(), "{form}");
    }
    let harmless = r#"<param name="file" default="a.pdf"/><source password="${env.KEY}"/>"#;
    assert_eq!(hide(harmless), harmless);
}
