//! Follows the path of the units through a stream of events, and holds only the nodes that it
//! needs whole.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::Encoding;
use siftload_core::{Quoted, Reason, names};

use super::document::{EventReader, SyntaxError, check_depth};
use super::flat;
use super::path::{Path, PathNames, Select};
use super::piece::{PIECE_BYTES, Piece};
use super::select::TreeView;
use super::skeleton::Skeleton;
use super::tape::{Tape, too_large};
use super::unit::NodeUnit;
use super::{EventPosition, NodeKind, Syntax, Tree, TreeEvent, is_named, local};
use crate::files::{InputFile, check_text};
use crate::limits::{MAX_DEPTH, MAX_RECORD_BYTES};
use crate::steps::{UnitList, Units};
use crate::{ExtractError, Format, SourceOptions};

const HELD_AT_ONCE: usize = 64;
const NAMES_NOTED: usize = 200;

/// An open container outside the units.
#[derive(Clone)]
struct Frame {
    kind: NodeKind,
    /// A bit for each step of the path that starts from it.
    states: u64,
    /// For a skeleton: whether a path names it or an ancestor, and whether anything in it stays.
    is_wanted: bool,
    is_kept: bool,
    /// Until a unit is found, its name.
    name: String,
    has_content: bool,
    /// What is left of it is too little for a piece.
    is_skimmed: bool,
}

pub(crate) struct TreeReader<'a> {
    document: EventReader,
    each: &'a Path,
    pub(super) names: &'a PathNames,
    pub(super) is_by_lines: bool,
    frames: Vec<Frame>,
    /// The nodes held so far, and the size of the last.
    held: u64,
    last_size: (usize, usize),
    /// The skeleton is built in a pass of its own, and then used.
    building: Option<Skeleton>,
    skeleton: Option<Arc<Skeleton>>,
    /// Whether the path has led anywhere. Until it has, what the file has in its place.
    is_found: bool,
    seen: BTreeSet<String>,
    may_be_empty: bool,
    /// If it cuts pieces, the most siblings in one, and the one that waits to be taken.
    pub(super) cuts: Option<usize>,
    pub(super) piece: Option<Box<Piece<'a>>>,
}

impl<'a> TreeReader<'a> {
    pub fn open(
        input: &InputFile,
        options: &SourceOptions,
        each: &'a Path,
        names: &'a PathNames,
        progress: &Arc<AtomicU64>,
    ) -> Result<Self, ExtractError> {
        let is_by_lines = input.format == Format::JsonLines;
        let start = |building, skeleton, progress: &Arc<AtomicU64>| {
            let (frames, held, last_size, is_found, seen) = Default::default();
            let document =
                EventReader::open(input, options.encoding, names.namespaces.clone(), progress)?;
            Ok::<_, ExtractError>(Self {
                document,
                each,
                names,
                is_by_lines,
                frames,
                held,
                last_size,
                building,
                skeleton,
                is_found,
                seen,
                may_be_empty: options.may_be_empty,
                cuts: None,
                piece: None,
            })
        };
        if !names.leaves_unit || is_by_lines {
            return start(None, None, progress);
        }
        let mut first = start(Some(Skeleton::default()), None, &Arc::default())?;
        while first.fill(&mut UnitList::default())? {}
        start(None, first.building.map(Arc::new), progress)
    }

    /// Returns whether there may be more.
    pub fn fill(&mut self, units: &mut UnitList<NodeUnit<'a>>) -> Result<bool, ExtractError> {
        let (enough, before) = (self.held + HELD_AT_ONCE as u64, units.bytes());
        while self.held < enough && units.bytes() - before < 1 << 20 {
            self.piece = self.cut();
            if self.piece.is_some() {
                break;
            } else if !self.step(units)? {
                return self.check_found().map(|()| false);
            }
        }
        Ok(true)
    }

    /// Takes one event, node or bad line. Returns whether there was any.
    pub(super) fn step(
        &mut self,
        units: &mut UnitList<NodeUnit<'a>>,
    ) -> Result<bool, ExtractError> {
        let outcome = match self.advance(units) {
            Err(SyntaxError::Syntax(reason)) if self.is_by_lines => {
                self.reject_line(reason, units).map(|()| true)
            }
            outcome => outcome,
        };
        outcome.map_err(|failure| self.document.error(failure))
    }

    pub(super) fn tape(&mut self) -> &mut Tape {
        self.document.parser.tape()
    }

    pub(super) fn encoding(&self) -> &'static Encoding {
        self.document.encoding
    }

    /// Whether it has taken every event of its piece.
    pub(super) fn is_drained(&mut self) -> bool {
        self.document.parser.is_between_tokens() && self.tape().rest().is_empty()
    }

    /// The siblings that follow. Units that see what is outside them are numbered, and so stay here.
    fn cut(&mut self) -> Option<Box<Piece<'a>>> {
        let (most, parser, parent) =
            (self.cuts?, &mut self.document.parser, self.frames.last_mut());
        if !self.is_found
            || self.skeleton.is_some()
            || !parser.is_between_tokens()
            || parent.as_ref().is_some_and(|parent| parent.is_skimmed)
        {
            return None;
        }
        let run = parser.skim(PIECE_BYTES.0, most);
        if let Some(parent) = parent.filter(|_| run.is_last && run.bytes <= PIECE_BYTES.1) {
            parent.is_skimmed = true;
            return None;
        } else if run.bytes == 0 {
            return None;
        }
        let (fork, (bytes, line)) = (parser.fork(), parser.tape().cut(run.bytes));
        let document =
            EventReader { parser: fork, file: self.document.file.clone(), ..self.document };
        let (building, skeleton, seen, cuts, piece) = Default::default();
        let reader = Self {
            document,
            frames: self.frames.clone(),
            building,
            skeleton,
            seen,
            cuts,
            piece,
            ..*self
        };
        Some(Box::new(Piece {
            reader,
            bytes,
            line,
            flat: self.are_objects_units().then_some(!self.frames.is_empty()),
        }))
    }

    /// Whether each JSON object that comes next is one unit, and holds no other.
    fn are_objects_units(&self) -> bool {
        let parent = self.frames.last();
        let states = self.each.states(parent, NodeKind::Object, "", Syntax::Json);
        self.document.syntax == Syntax::Json
            && self.frames.len() + flat::DEEPEST + 2 < MAX_DEPTH
            && parent.is_none_or(|parent| parent.kind == NodeKind::Array)
            && states.is_power_of_two()
            && self.each.steps[states.ilog2() as usize..]
                .iter()
                .all(|step| step.select == Select::Unwrap && step.filters.is_empty())
    }

    /// A feed may be empty, but one that has other content than the path's is in doubt.
    fn check_found(&self) -> Result<(), ExtractError> {
        let is_bare = self.seen.is_empty() && self.held == 0;
        let mut named = self.each.steps.iter().filter_map(|step| {
            if let Select::Named(name) = &step.select { Some(name) } else { None }
        });
        let reason = match named.next_back() {
            _ if self.is_found || self.may_be_empty => return Ok(()),
            _ if is_bare && (self.is_by_lines || self.document.syntax == Syntax::Xml) => {
                return Ok(());
            }
            None if is_bare => "it is empty".into(),
            None => "each finds no record".into(),
            Some(last) => {
                let hint = match names::closest(local(last), self.seen.iter().map(String::as_str)) {
                    Some(name) if name == local(last) => {
                        "the name is there, but not on that path".into()
                    }
                    Some(name) => format!("did you mean {}?", Quoted(name)),
                    None => {
                        r#"if a file may have none, set allow-empty="true" on the source"#.into()
                    }
                };
                format!("each finds no {}; {hint}", Quoted(last))
            }
        };
        Err(ExtractError::file(&self.document.file, reason))
    }

    fn reject_line(
        &mut self,
        reason: Reason,
        units: &mut UnitList<NodeUnit<'a>>,
    ) -> Result<(), SyntaxError> {
        self.document.parser.skip_line()?;
        let (tape, mut tree) = (self.document.parser.tape(), Tree::default());
        tree.raw = String::from_utf8_lossy(tape.kept()).trim().into();
        tree.add(
            TreeEvent::Node(NodeKind::Null, "", ""),
            EventPosition { line: tape.line(), raw: 0..tree.raw.len() as u32 },
        );
        units.push(NodeUnit { flaw: Some(reason), ..self.unit(&tree.into(), 0) });
        (self.held, self.is_found) = (self.held + 1, true);
        Ok(())
    }

    /// Takes one event, or one whole node that is held. Returns whether there was any.
    fn advance(&mut self, units: &mut UnitList<NodeUnit<'a>>) -> Result<bool, SyntaxError> {
        let (parser, syntax) = (&mut self.document.parser, self.document.syntax);
        if parser.is_between_tokens() {
            parser.tape().forget();
        }
        let Some((event, mark)) = parser.next()? else { return Ok(false) };
        let TreeEvent::Node(kind, name, value) = event else {
            self.close(mark);
            return Ok(true);
        };
        let states = self.each.states(self.frames.last(), kind, name, syntax);
        if self.is_by_lines || self.each.must_hold(states, kind) {
            let mut tree = Tree::default();
            tree.nodes.reserve(self.last_size.0);
            tree.text.reserve(self.last_size.1);
            tree.add(event, mark);
            return self.hold(tree, states, units).map(|()| true);
        }
        let ends_in_items =
            self.each.steps.last().is_some_and(|last| {
                syntax == Syntax::Json && !matches!(last.select, Select::Named(_))
            });
        let last_open =
            self.each.steps.iter().rposition(|step| step.select != Select::Itself).unwrap_or(0);
        let has_items = |step: usize| {
            states >> step & 1 == 1
                && matches!(
                    self.each.steps[step].select,
                    Select::Items | Select::Unwrap | Select::Any
                )
        };
        self.is_found |= ends_in_items
            && (0..=last_open)
                .any(|step| has_items(step) && (step == last_open || kind == NodeKind::Array));
        let (mut is_wanted, depth) = (false, self.frames.len());
        if let Some(skeleton) = &mut self.building {
            is_wanted = self.names.takes_any
                || self.frames.last().is_some_and(|parent| parent.is_wanted)
                || self.names.reads_outside(name);
            if is_wanted || kind.is_container() {
                skeleton.tree.add(event, mark);
                skeleton.longest_value = skeleton.longest_value.max(value.len());
            }
            if skeleton.tree.is_too_large() {
                return Err(SyntaxError::Syntax("what the paths read outside the records is larger than the limit for a record; choose larger records with each".into()));
            }
        }
        if let Some(parent) = self.frames.last_mut() {
            parent.is_kept |= is_wanted;
            parent.has_content = true;
        }
        if kind.is_container() {
            let name = if self.is_found { String::new() } else { local(name).into() };
            self.frames.push(Frame {
                kind,
                states,
                is_wanted,
                is_kept: is_wanted,
                name,
                has_content: false,
                is_skimmed: false,
            });
        }
        check_depth(depth).map(|()| true)
    }

    fn close(&mut self, mark: EventPosition) {
        let Some(frame) = self.frames.pop() else { return };
        if let Some(Skeleton { tree, .. }) = &mut self.building {
            let own = tree.open.unwrap_or(0);
            tree.add(TreeEvent::Close, mark);
            if !frame.is_kept {
                tree.truncate(own as usize);
            }
        }
        let is_xml_root = self.document.syntax == Syntax::Xml && self.frames.len() < 2;
        let is_noted = !self.is_found && frame.has_content && !is_xml_root;
        if is_noted && self.seen.len() < NAMES_NOTED {
            self.seen.insert(frame.name);
        }
        if let Some(parent) = self.frames.last_mut() {
            parent.is_kept |= frame.is_kept;
        }
    }

    fn hold(
        &mut self,
        mut tree: Tree,
        states: u64,
        units: &mut UnitList<NodeUnit<'a>>,
    ) -> Result<(), SyntaxError> {
        let (parser, mut depth) = (&mut self.document.parser, self.frames.len() + 1);
        while tree.open.is_some() {
            let Some((event, mark)) = parser.next()? else { break };
            match event {
                TreeEvent::Node(kind, ..) => depth += usize::from(kind.is_container()),
                TreeEvent::Close => depth -= 1,
            }
            check_depth(depth)?;
            tree.add(event, mark);
            if tree.is_too_large() || parser.tape().kept().len() > MAX_RECORD_BYTES {
                return Err(SyntaxError::Syntax(too_large()));
            }
        }
        if self.is_by_lines {
            parser.end_line()?;
        }
        tree.raw = check_text(parser.tape().kept(), self.document.encoding)
            .map_err(|_| SyntaxError::Undecodable)?
            .into();
        self.last_size = (tree.nodes.len().min(1000), tree.text.len().min(1 << 16));
        self.is_found |= !self.is_by_lines;
        match &mut self.building {
            Some(skeleton) => {
                skeleton.stand_in(&tree, self.held, self.names);
                self.frames.last_mut().into_iter().for_each(|parent| parent.is_kept = true);
            }
            None => self.release(&tree.into(), if self.is_by_lines { 1 } else { states }, units),
        }
        self.held += 1;
        Ok(())
    }

    /// Follows the rest of the path in memory.
    fn release(&mut self, tree: &Arc<Tree>, states: u64, units: &mut UnitList<NodeUnit<'a>>) {
        let view = TreeView {
            tree,
            outer: None,
            syntax: self.document.syntax,
            names: self.names,
            found: None,
        };
        let steps = &self.each.steps;
        let started = (0..=steps.len()).filter(|step| states >> step & 1 == 1);
        let mut found: Vec<_> = started
            .flat_map(|step| view.walk(0, &steps[step..], false).unwrap_or_default())
            .collect();
        found.sort_unstable();
        found.dedup();
        self.is_found |= !found.is_empty();
        for root in found.into_iter().filter(|&root| view.kind(root) != NodeKind::Null) {
            units.push(self.unit(tree, root));
        }
    }

    fn unit(&self, tree: &Arc<Tree>, root: u32) -> NodeUnit<'a> {
        let outer = self.skeleton.as_ref().and_then(|skeleton| {
            let after = skeleton.anchors.partition_point(|(first, _)| *first <= self.held);
            Some((skeleton.clone(), skeleton.anchors.get(after.checked_sub(1)?)?.1))
        });
        NodeUnit {
            found: Default::default(),
            tree: tree.clone(),
            root,
            outer,
            syntax: self.document.syntax,
            names: self.names,
            flaw: None,
        }
    }
}

impl Path {
    /// The steps that start from a node, given those that start from its parent.
    fn states(&self, parent: Option<&Frame>, kind: NodeKind, name: &str, syntax: Syntax) -> u64 {
        let mut states = u64::from(parent.is_none());
        for (number, step) in self.steps.iter().enumerate() {
            if let Some(parent) = parent.filter(|parent| parent.states >> number & 1 == 1) {
                states |= match &step.select {
                    _ if matches!(kind, NodeKind::Attribute | NodeKind::Text) => 0,
                    Select::Below => 1,
                    Select::Named(_) if parent.kind == NodeKind::Array => 1,
                    Select::Named(wanted) => u64::from(is_named(syntax, name, wanted)) << 1,
                    _ => 2,
                } << number;
            }
            if step.select == Select::Below {
                states |= (states >> number & 1) << (number + 1);
            }
        }
        states
    }

    /// Whether the path ends at a node, or cannot go on from it without seeing all of it.
    fn must_hold(&self, states: u64, kind: NodeKind) -> bool {
        let mut started =
            self.steps.iter().enumerate().filter(|(number, _)| states >> number & 1 == 1);
        states >> self.steps.len() & 1 == 1
            || started.any(|(_, step)| match step.select {
                _ if !step.filters.is_empty() => true,
                Select::Below | Select::Named(_) | Select::Any => false,
                Select::Unwrap | Select::Items => kind != NodeKind::Array,
                _ => true,
            })
    }
}
