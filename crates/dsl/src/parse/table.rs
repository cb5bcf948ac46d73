//! A `from` that names a table or a database, with `version` and `query`.

use siftload_commit::place;
use siftload_core::template::{self, TemplateError};
use siftload_extract::is_delta_table;
use siftload_loader::{Address, Query, TableRequest};

use super::output::has_extension;
use super::tag::Tag;
use crate::Spanned;

/// What a `from` names.
pub(super) enum Origin {
    Files,
    Table(TableRequest),
}

/// It is `None` after an error. A wrong address is not repeated: it may hold a password.
pub(super) fn origin(tag: &Tag, from: &Spanned) -> Option<Origin> {
    let (folder, version) = (&tag.cx.environment.folder, tag.whole("version", 0..=u64::MAX >> 1));
    let is_database = ["postgres:", "postgresql:"]
        .iter()
        .any(|scheme| from.trim_start().to_lowercase().starts_with(scheme))
        || tag.raw("format").is_none()
            && ["sqlite", "sqlite3", "db", "db3"]
                .iter()
                .any(|end| has_extension(from.as_ref(), end));
    let wrong = |message: &str, help: String| _ = tag.cx.error(&from.span, message).help(help);
    let request = match (Address::parse(from, folder), tag.raw("query")) {
        (Ok(Address::Table(..)), Some(_)) => {
            tag.refuse("query", "names its tables itself, so from is only the database, with no #");
            return None;
        }
        (_, Some(text)) => match Address::parse(&format!("{}#query", **from), folder) {
            Ok(Address::Table(database, _)) => TableRequest::Query(database, query(tag, text)?),
            Err(reason) if is_database => {
                wrong("from does not name a database", reason);
                return None;
            }
            _ => {
                tag.refuse("query", "is for a SQLite file or a PostgreSQL server");
                return None;
            }
        },
        (Ok(table @ Address::Table(..)), None) => TableRequest::Table(table),
        (Err(reason), None) if is_database => {
            wrong("from does not name a table", reason + "; or give a query");
            return None;
        }
        (Ok(Address::Delta(path)), None) if let Some(version) = &version => {
            TableRequest::Version(path, version.value)
        }
        _ if let path = place::join(folder, &**from)
            && is_delta_table(&path) =>
        {
            match &version {
                Some(version) => TableRequest::Version(path, version.value),
                None => TableRequest::Table(Address::Delta(path)),
            }
        }
        _ => {
            tag.refuse("version", "is for a Delta table");
            return tag.place("from").map(|_| Origin::Files);
        }
    };
    if !matches!(request, TableRequest::Version(..)) && version.is_some() {
        tag.refuse("version", "is for a Delta table");
    }
    tag.refuse("format", "has no meaning for a table");
    Some(Origin::Table(request))
}

fn query(tag: &Tag, raw: &Spanned) -> Option<Query> {
    // No statement can hold this character.
    const VALUE: &str = "\0";
    let mut values = Vec::new();
    let marked = template::fill(&raw.replace(VALUE, " "), |name| {
        values.push(tag.cx.params.value(name, &raw.span, &mut tag.cx.diagnostics.borrow_mut())?);
        Some(VALUE.into())
    });
    if let Err(error @ (TemplateError::Unclosed | TemplateError::TooLong)) = marked {
        tag.cx.error(&raw.span, error.to_string());
    }
    let mut texts = marked.as_ref().ok()?.split(VALUE).map(String::from);
    Some(Query { start: texts.next()?, values: values.into_iter().zip(texts).collect() })
}
