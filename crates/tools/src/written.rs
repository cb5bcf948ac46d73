//! Pipeline text that a tool writes, and reads back through the same parser as any other.

use siftload_dsl::{Diagnostics, Environment, syntax};

use crate::ToolError;

/// Text in which no parameter is looked for.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// With a space before it.
pub(crate) fn attribute(name: &str, value: &str) -> String {
    let escaped = quick_xml::escape::minimal_escape(value).replace('"', "&quot;");
    let spelled = escaped
        .chars()
        .map(|c| if c.is_control() { format!("&#{};", u32::from(c)) } else { c.into() });
    format!(r#" {name}="{}""#, spelled.collect::<String>())
}

/// `end` is `/` for a source that holds nothing.
pub(crate) fn source_tag(from: &str, attributes: &[(String, String)], end: &str) -> String {
    let others: String = attributes.iter().map(|(name, value)| attribute(name, value)).collect();
    format!("<source{}{others}{end}>", attribute("from", from))
}

/// Its lines, each no wider than the page if its words allow.
pub(crate) fn comment(text: &str) -> Vec<String> {
    const WIDTH: usize = 92;
    let mut lines = vec!["<!--".to_owned()];
    for word in commented(text).split(' ') {
        match lines
            .last_mut()
            .filter(|line| line.len() < 6 || line.chars().count() + word.len() < WIDTH)
        {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("     {word}")),
        }
    }
    lines.last_mut().into_iter().for_each(|last| last.push_str(" -->"));
    lines
}

/// Text that cannot end the comment which it stands in.
pub(crate) fn commented(text: &str) -> String {
    siftload_core::escape_controls(text).replace("--", "-\u{2010}")
}

/// A `<source>` element as it is parsed. Its paths start in the current folder.
pub(crate) fn parse_source(element: &str) -> Result<syntax::Source, ToolError> {
    let mut diagnostics = Diagnostics::new("--set", format!("<pipeline>\n{element}\n</pipeline>"));
    let environment = Environment { variables: siftload::variables(), ..Environment::default() };
    let source = siftload_dsl::parse(&environment, &mut diagnostics).flow.sources.pop();
    let source = source.filter(|_| diagnostics.errors() == 0);
    Ok(source.ok_or_else(|| siftload::Error::Pipeline(diagnostics.into()))?)
}
