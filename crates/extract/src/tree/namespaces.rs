//! A prefix in a path stands for a namespace, which a file may write under any prefix. Its names
//! are given the path's prefix as they are read.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{BufReader, Read};
use std::sync::Arc;

use quick_xml::events::{BytesStart, Event};
use siftload_core::xml::XmlText;
use siftload_core::{Quoted, Reason, reason};

use crate::files::InputFile;

/// A namespace is looked for in this much of each file.
const TOP_BYTES: u64 = 256 << 10;

#[derive(Debug, Clone, Default)]
pub(crate) struct Namespaces {
    /// The prefixed names in the paths, each as its prefix and the rest.
    pub(super) names: BTreeSet<(String, String)>,
    /// Those of their prefixes whose namespace is known, with that.
    known: Vec<(String, String)>,
    /// How many of those, from the first, the pipeline declares.
    declared: usize,
    /// What the open elements bind, each with the depth of its element.
    scope: Vec<(usize, String, String)>,
}

fn bindings(tag: &BytesStart) -> Vec<(String, String)> {
    let attributes = tag.attributes().map_while(Result::ok);
    let prefix = |name: &str| {
        name.strip_prefix("xmlns:").or((name == "xmlns").then_some("")).map(String::from)
    };
    attributes
        .filter_map(|attribute| Some((prefix(attribute.key.0)?, attribute.value.into())))
        .collect()
}

fn bindings_at_top(input: &InputFile) -> Option<Vec<(String, String)>> {
    let text =
        XmlText::new(BufReader::new(input.open(&Arc::default()).ok()?.take(TOP_BYTES))).ok()?;
    let (mut reader, mut buffer, mut found) =
        (quick_xml::Reader::from_reader(text), Vec::new(), Vec::new());
    loop {
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(tag) | Event::Empty(tag)) => found.extend(bindings(&tag)),
            Ok(Event::Eof) | Err(_) => return Some(found),
            Ok(_) => {}
        }
    }
}

impl Namespaces {
    /// Takes each prefix's namespace from the pipeline, or else from the first file that binds it.
    pub fn resolve(&mut self, declared: &[(String, String)], files: &[InputFile]) {
        let mut open: BTreeSet<String> =
            self.names.iter().map(|(prefix, _)| prefix.clone()).collect();
        open.remove("xml");
        let mut all =
            declared.iter().cloned().chain(files.iter().filter_map(bindings_at_top).flatten());
        while !open.is_empty()
            && let Some(binding) = all.next()
        {
            self.known.extend(open.remove(&binding.0).then_some(binding));
        }
        self.declared = self.known.iter().filter(|known| declared.contains(known)).count();
    }

    /// Notes what an element at this depth binds.
    pub(super) fn enter(&mut self, depth: usize, tag: &BytesStart) {
        if !self.names.is_empty() {
            self.scope.truncate(self.scope.partition_point(|(own, ..)| *own < depth));
            self.scope
                .extend(bindings(tag).into_iter().map(|(prefix, name)| (depth, prefix, name)));
        }
    }

    /// Fails for a name that a path may or may not mean.
    #[inline]
    pub(super) fn spell<'a>(
        &self,
        name: &'a str,
        is_element: bool,
    ) -> Result<Cow<'a, str>, Reason> {
        if self.names.is_empty() {
            return Ok(name.into());
        }
        let (prefix, local) = name.split_once(':').unwrap_or(("", name));
        let bound = |prefix: &str| {
            self.scope.iter().rfind(|(_, own, _)| own == prefix).map(|(.., name)| name)
        };
        let paths =
            self.names.iter().filter(|(_, wanted)| wanted == local).map(|(wanted, _)| wanted);
        let Some(namespace) = bound(prefix).filter(|_| is_element || !prefix.is_empty()) else {
            return Ok(name.into());
        };
        let is_spelled_so = paths.clone().any(|wanted| wanted == prefix);
        // Where only a file says what a prefix is, a later file may have a later version of that.
        let is_other = |(number, (known, meant)): (usize, &(String, String))| {
            known == prefix
                && meant != namespace
                && (number < self.declared || self.scope.iter().any(|(.., other)| other == meant))
        };
        if is_spelled_so && !self.known.iter().enumerate().any(is_other) {
            return Ok(name.into());
        }
        for wanted in paths {
            match self
                .known
                .iter()
                .find(|(known, _)| known == wanted)
                .map(|(_, name)| name)
                .or(bound(wanted))
            {
                Some(meant) if meant == namespace => return Ok(format!("{wanted}:{local}").into()),
                None if wanted != "xml" => {
                    let reason = reason!(
                        "no file says what the prefix of {wanted}:{local} stands for, and this one has {}",
                        Quoted(name)
                    );
                    return Err(reason.advise(format!(
                        "declare it on the <source>, as in xmlns:{wanted}={}",
                        Quoted(namespace)
                    )));
                }
                _ => {}
            }
        }
        Ok(if is_spelled_so { format!("{prefix}_:{local}").into() } else { name.into() })
    }
}
