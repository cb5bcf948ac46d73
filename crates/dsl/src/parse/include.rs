//! `<include>`, which stands for the children of another file's root.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use siftload_commit::{place, resolve};
use siftload_core::xml::XmlText;

use crate::xml::{self, Element};
use crate::{Diagnostics, Spanned};

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 1000;
/// For the pipeline and all that it includes.
const MAX_BYTES: usize = 64 << 20;

struct Includer<'a> {
    diagnostics: &'a mut Diagnostics,
    /// The files that lead to the one in hand.
    open: Vec<PathBuf>,
    files: usize,
}

/// Returns whether all could be read. Without that, any further error may only follow from it.
pub(super) fn expand(root: &mut Element, folder: &Path, diagnostics: &mut Diagnostics) -> bool {
    let (errors, open) = (
        diagnostics.errors(),
        resolve(Path::new(diagnostics.first_error().0)).into_iter().collect(),
    );
    Includer { diagnostics, open, files: 0 }.expand(root, folder);
    diagnostics.errors() == errors
}

impl Includer<'_> {
    fn expand(&mut self, parent: &mut Element, folder: &Path) {
        for mut child in std::mem::take(&mut parent.children) {
            if *child.name != "include" {
                // Only there, so that the nesting of several files cannot add up.
                if ["source", "lookup"].contains(&child.name.as_str())
                    && *parent.name != "source"
                    && *parent.name != "lookup"
                {
                    self.expand(&mut child, folder);
                }
                parent.children.push(child);
                continue;
            }
            match self.read(&child, folder) {
                Ok(root) => parent.children.extend(root.children),
                Err(error) => _ = self.diagnostics.error(&error.span, error.value),
            }
        }
    }

    fn read(&mut self, include: &Element, folder: &Path) -> Result<Element, Spanned> {
        let from = match &include.attributes[..] {
            [(name, from)] if **name == "from" && include.children.is_empty() => from,
            _ => {
                return Err(Spanned {
                    value: r#"<include> has only from="…""#.into(),
                    span: include.name.span.clone(),
                });
            }
        };
        let (path, failed) = (place::join(folder, &from.value), |value: String| Spanned {
            value,
            span: from.span.clone(),
        });
        if from.contains("${") || place::check(from).is_err() {
            return Err(failed(
                "from must be a plain path, since it is read before any parameter".into(),
            ));
        }
        let unreadable = |error| failed(format!("cannot read {}: {error}", path.display()));
        let (own, mut text) = (resolve(&path).map_err(unreadable)?, String::new());
        self.files += 1;
        let left = MAX_BYTES.saturating_sub(self.diagnostics.text().len());
        if self.open.contains(&own) {
            return Err(failed(format!("{} would include itself", path.display())));
        } else if self.open.len() > MAX_DEPTH || self.files > MAX_FILES {
            return Err(failed(format!(
                "includes are past the limit of {MAX_DEPTH} deep, or of {MAX_FILES} in all"
            )));
        }
        let read = place::open(&own).and_then(|file| {
            XmlText::new(BufReader::new(file))?.take(left as u64).read_to_string(&mut text)
        });
        if read.map_err(unreadable)? == left {
            return Err(failed(
                "with this, the pipeline is larger than the limit of 64 MiB".into(),
            ));
        }
        let start = self.diagnostics.add_file(path.display().to_string(), &text);
        let mut root = xml::parse_at(&text, start, Default::default())?;
        if root.children.is_empty()
            && root.attributes.iter().any(|(name, _)| !name.contains("xmlns"))
        {
            let value = format!(
                "only the children of the root are included; put <{}> in another element, such as <steps>",
                *root.name
            );
            return Err(Spanned { value, span: root.name.span });
        }
        self.open.push(own);
        self.expand(&mut root, path.parent().unwrap_or(folder));
        self.open.pop();
        Ok(root)
    }
}
