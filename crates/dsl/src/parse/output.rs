//! `<load>`, `<rejects>` and `<log>`.

use std::path::{Path, PathBuf};

use siftload_loader::{Compression, LoadOptions, Mode};

use super::tag::Tag;
use crate::Spanned;
use crate::plan::{Log, Rejects};
use crate::syntax::Load;

pub(super) fn load(tag: Tag) -> Option<Load> {
    let dimension = tag.name_in("dimension");
    let is_export = tag.raw("dimension").is_some();
    if !is_export {
        tag.require("mode");
    }
    let mode =
        tag.choice("mode", &[("replace", Mode::Replace)]).map_or(Mode::Replace, |mode| mode.value);
    let codecs =
        [("snappy", Compression::Snappy), ("zstd", Compression::Zstd), ("none", Compression::None)];
    let compression =
        tag.choice("compression", &codecs).map(|codec| codec.value).unwrap_or_default();
    let allow_empty = tag.flag("allow-empty") || is_export;
    let (with, position) = (tag.names("with").unwrap_or_default(), tag.name_in("position"));
    if tag.raw("detail").is_none() {
        ["with", "position"].into_iter().for_each(|attribute| {
            tag.refuse(attribute, r#"is for the load of a detail table, which detail="…" names"#)
        });
    } else if is_export {
        tag.refuse("detail", "cannot stand beside dimension");
    }
    let to = target(&tag, if is_export { &["parquet", "xml"] } else { &["parquet"] })?;
    let options = Spanned {
        value: LoadOptions { to: to.value, mode, allow_empty, compression },
        span: to.span,
    };
    (dimension.is_some() == is_export).then_some(Load { options, dimension, with, position })
}

pub(super) fn rejects(tag: Tag) -> Option<Spanned<Rejects>> {
    let max = tag.convert("max", str::parse).map(|max| max.value);
    target(&tag, &["parquet"])
        .map(|to| Spanned { value: Rejects { to: to.value, max }, span: to.span })
}

pub(super) fn log(tag: Tag) -> Option<Spanned<Log>> {
    let unique =
        tag.choice("type", &[("simple", false), ("unique", true)]).is_some_and(|choice| *choice);
    let to = tag.path("to").map(|to| to.value);
    tag.required_name("name")
        .map(|name| Spanned { value: Log { name: name.value, to, unique }, span: name.span })
}

fn target(tag: &Tag, extensions: &[&str]) -> Option<Spanned<PathBuf>> {
    let to = tag.require("to").path("to")?;
    if !extensions.iter().any(|extension| has_extension(&to, extension)) {
        tag.cx.error(
            &to.span,
            format!("to must name a file that ends in .{}", extensions.join(" or .")),
        );
    }
    Some(to)
}

pub(crate) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}
