//! The paths that a document has, for a person who must choose among them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use encoding_rs::Encoding;

use super::document::{EventReader, SyntaxError, check_depth};
use super::{NodeKind, TreeEvent, local};
use crate::files::InputFile;
use crate::limits::MAX_COLUMNS;
use crate::{ExtractError, Format};

/// Maps are told from objects by this many nodes from the top.
const SAMPLE_NODES: usize = 200_000;
const MAX_PATH_BYTES: usize = 8 << 10;
const MAP_MEMBERS: usize = 30;

/// The nodes of a document that have one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathOutline {
    /// Their path from the top. That of an XML document is empty.
    pub path: String,
    /// The place in the outline of the path above.
    pub parent: Option<usize>,
    /// One parent has had several.
    pub repeats: bool,
    /// How many were seen.
    pub count: u64,
    /// The first value that was not empty.
    pub example: String,
}

/// Of at most `nodes` nodes. Also returns whether it is of the whole document.
pub(crate) fn outline(
    input: &InputFile,
    encoding: &'static Encoding,
    nodes: usize,
) -> Result<(Vec<PathOutline>, bool), ExtractError> {
    let (all, is_whole) = list_paths(input, encoding, &[], nodes.min(SAMPLE_NODES))?;
    // An object with many members that hold others is a map, whose keys are data.
    let mut holders = HashMap::<&str, HashSet<&str>>::new();
    for outline in all.iter().filter(|outline| outline.path.starts_with('$')) {
        let cut = |path: &str| path.rfind('.').max(path.rfind("['"));
        if let Some(holder) = cut(&outline.path).map(|at| &outline.path[..at])
            && let Some(at) = cut(holder)
        {
            holders.entry(&holder[..at]).or_default().insert(holder);
        }
    }
    let maps: Vec<_> = holders
        .into_iter()
        .filter(|(_, members)| members.len() >= MAP_MEMBERS)
        .map(|(path, _)| path.to_owned())
        .collect();
    if maps.is_empty() && (is_whole || nodes <= SAMPLE_NODES) {
        Ok((all, is_whole))
    } else {
        list_paths(input, encoding, &maps, nodes)
    }
}

fn list_paths(
    input: &InputFile,
    encoding: &'static Encoding,
    maps: &[String],
    nodes: usize,
) -> Result<(Vec<PathOutline>, bool), ExtractError> {
    let mut document = EventReader::open(input, encoding, Default::default(), &Arc::default())?;
    let (mut all, mut places) = (Vec::<PathOutline>::new(), HashMap::new());
    let mut open: Vec<(usize, NodeKind)> = Vec::new();
    // For each path, the count of its parent when it was last seen.
    let mut last_parents = Vec::new();
    let mut read = || {
        for _ in 0..nodes {
            if all.len() > MAX_COLUMNS
                || all.last().is_some_and(|last| last.path.len() > MAX_PATH_BYTES)
            {
                break;
            }
            document.parser.tape().forget();
            let (kind, name, value) = match document.parser.next() {
                Ok(Some((TreeEvent::Node(kind, name, value), _))) => (kind, name, value),
                Ok(Some((TreeEvent::Close, _))) => {
                    open.pop();
                    continue;
                }
                Ok(None) => return Ok(true),
                Err(SyntaxError::Syntax(_)) if input.format == Format::JsonLines => {
                    open.clear();
                    document.parser.skip_line()?;
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            let step = match (open.last().map(|(_, kind)| *kind), kind) {
                (_, NodeKind::Document | NodeKind::Text) => String::new(),
                (_, NodeKind::Element) => format!("/{}", local(name)),
                (_, NodeKind::Attribute) => format!("/@{}", local(name)),
                (None, _) => "$".into(),
                (Some(NodeKind::Array), _) => "[*]".into(),
                _ if open.last().is_some_and(|(parent, _)| maps.contains(&all[*parent].path)) => {
                    ".*".into()
                }
                _ if !name.is_empty()
                    && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) =>
                {
                    format!(".{name}")
                }
                _ if name.contains('\'') => format!(r#"["{name}"]"#),
                _ => format!("['{name}']"),
            };
            let parent = open.last().map(|(parent, _)| *parent);
            let place = match parent.filter(|_| kind == NodeKind::Text) {
                Some(element) => element,
                None => *places.entry((parent, step)).or_insert_with_key(|(_, step)| {
                    let path = parent.map_or("", |parent| &all[parent].path).to_owned() + step;
                    all.push(PathOutline {
                        path,
                        parent,
                        repeats: false,
                        count: 0,
                        example: String::new(),
                    });
                    last_parents.push(None);
                    all.len() - 1
                }),
            };
            if kind != NodeKind::Text {
                let visit = Some(parent.map_or(0, |parent| all[parent].count));
                all[place].repeats |= std::mem::replace(&mut last_parents[place], visit) == visit;
                all[place].count += 1;
            }
            if all[place].example.is_empty() {
                all[place].example = value.trim().chars().take(200).collect();
            }
            open.extend(kind.is_container().then_some((place, kind)));
            check_depth(open.len())?;
        }
        Ok::<_, SyntaxError>(false)
    };
    let is_whole = read().map_err(|failure| document.error(failure))?;
    Ok((all, is_whole))
}
