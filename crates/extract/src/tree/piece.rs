//! Cuts a document into pieces that any thread can parse.
//!
//! Between two nodes, the stream skims the siblings that follow, and hands their bytes to a copy
//! of itself. So a piece is read by the same code, and in the same state, as the whole would be.

use std::sync::Arc;

use siftload_core::SourceFile;
use siftload_core::value::CellSpan;

use super::flat::{FlatRecord, FlatScanner};
use super::flat_unit::{FlatText, FlatUnit, node_unit};
use super::tape::Tape;
use super::{NodeUnit, TreeReader};
use crate::files::check_text;
use crate::steps::{Program, RecordChunk, RecordChunker, UnitList, run_each};
use crate::{ExtractError, ParsedChunk};

/// A piece has at most this many bytes. A shorter run than the second is not worth a batch of its own.
pub(super) const PIECE_BYTES: (usize, usize) =
    if cfg!(test) { (256, 0) } else { (512 << 10, 32 << 10) };
/// Whoever asks for fewer records at a time wants the first of them soon.
const FEWEST_RECORDS: usize = 1024;

/// Some whole nodes that have not been parsed.
pub(super) struct Piece<'a> {
    /// It stands where they start, and has no text yet.
    pub reader: TreeReader<'a>,
    pub bytes: Vec<u8>,
    pub line: u64,
    /// If each object among them is one unit, whether commas stand before them.
    pub flat: Option<bool>,
}

pub(super) enum TreePart<'a> {
    Units(UnitList<NodeUnit<'a>>),
    Piece(Box<Piece<'a>>),
}

enum Scanned<'a> {
    Flat(FlatRecord),
    Node(Box<NodeUnit<'a>>),
}

impl<'a> TreeReader<'a> {
    /// The document in order, with at most `most` siblings in a piece.
    pub(super) fn parts(
        mut self,
        most: usize,
    ) -> impl Iterator<Item = Result<TreePart<'a>, ExtractError>> + Send {
        self.cuts = Some(most);
        let mut outcome = Ok(true);
        std::iter::from_fn(move || {
            let mut units = UnitList::default();
            while matches!(outcome, Ok(true)) && self.piece.is_none() && units.is_short() {
                outcome = self.fill(&mut units);
            }
            match units.items.is_empty() {
                false => Some(Ok(TreePart::Units(units))),
                true => self
                    .piece
                    .take()
                    .map(TreePart::Piece)
                    .map(Ok)
                    .or_else(|| std::mem::replace(&mut outcome, Ok(false)).err().map(Err)),
            }
        })
    }

    /// Its records, in chunks of about `most`.
    pub fn records(
        mut self,
        program: &'a Program,
        file: &'a Arc<SourceFile>,
        most: usize,
    ) -> Box<dyn Iterator<Item = Result<Box<dyn RecordChunk + 'a>, ExtractError>> + Send + 'a> {
        if most < FEWEST_RECORDS || !program.has_independent_units() {
            return Box::new(RecordChunker::new(
                program,
                file,
                most,
                UnitList::default(),
                move |units| self.fill(units),
            ));
        }
        Box::new(self.parts(program.most_records(most)).flat_map(move |part| match part {
            Ok(TreePart::Units(units)) => {
                RecordChunker::new(program, file, most, units, |_| Ok(false)).collect()
            }
            Ok(TreePart::Piece(piece)) => {
                vec![Ok(Box::new(PieceChunk { piece, program, file }) as _)]
            }
            Err(error) => vec![Err(error)],
        }))
    }
}

impl<'a> Piece<'a> {
    fn units(mut self) -> Result<UnitList<NodeUnit<'a>>, ExtractError> {
        let mut units = UnitList::default();
        *self.reader.tape() = Tape::over(self.bytes, self.line);
        while !self.reader.is_drained() && self.reader.step(&mut units)? {}
        Ok(units)
    }

    /// Reads what it can without trees. `None` if that is nothing.
    fn scan<'t>(
        &mut self,
        bytes: &'t [u8],
    ) -> Result<Option<(FlatScanner<'t>, Vec<Scanned<'a>>)>, ExtractError>
    where
        'a: 't,
    {
        let (Some(follows_comma), Ok(text)) =
            (self.flat, check_text(bytes, self.reader.encoding()))
        else {
            return Ok(None);
        };
        let (mut scanner, mut scanned, mut has_text) =
            (FlatScanner::new(text, self.reader.names, self.reader.is_by_lines), Vec::new(), false);
        while !text[scanner.at..].trim_ascii_start().is_empty() {
            if let Some(record) = scanner.record(follows_comma) {
                scanned.push(Scanned::Flat(record));
                continue;
            } else if !std::mem::replace(&mut has_text, true) {
                *self.reader.tape() = Tape::over(bytes.into(), self.line);
            }
            let mut units = UnitList::default();
            self.reader.tape().seek(scanner.at);
            self.reader.step(&mut units)?;
            let tape = self.reader.tape();
            (scanner.at, scanner.line) =
                (bytes.len() - tape.rest().len(), (tape.line() - self.line) as u32);
            scanned.extend(units.items.into_iter().map(|unit| Scanned::Node(unit.into())));
        }
        Ok(Some((scanner, scanned)))
    }

    /// Its units, less some that have only the names of those before them.
    pub fn units_with_news(mut self) -> Result<Vec<NodeUnit<'a>>, ExtractError> {
        let (bytes, line, names) = (std::mem::take(&mut self.bytes), self.line, self.reader.names);
        let Some((FlatScanner { text, .. }, scanned)) = self.scan(&bytes)? else {
            return Ok(Self { bytes, ..self }.units()?.items);
        };
        let unit = |scanned| match scanned {
            Scanned::Flat(record) => record
                .has_news
                .then(|| node_unit(text, record.span, line + u64::from(record.line), names)),
            Scanned::Node(unit) => Some(*unit),
        };
        Ok(scanned.into_iter().filter_map(unit).collect())
    }
}

struct PieceChunk<'a> {
    piece: Box<Piece<'a>>,
    program: &'a Program,
    file: &'a Arc<SourceFile>,
}

impl RecordChunk for PieceChunk<'_> {
    fn run(self: Box<Self>, _: bool, is_traced: bool) -> Result<(ParsedChunk, bool), ExtractError> {
        let Self { mut piece, program, file } = *self;
        // Detail rows need the tree anyway.
        piece.flat.take_if(|_| program.tables.len() > 1);
        let (bytes, names) = (std::mem::take(&mut piece.bytes), &program.names);
        let Some((scanner @ FlatScanner { text, .. }, scanned)) = piece.scan(&bytes)? else {
            return run_each(program, file, &Piece { bytes, ..*piece }.units()?, "", is_traced);
        };
        let shared =
            FlatText { text, rewritten: &scanner.rewritten, first_line: piece.line, names };
        let mut cells = &scanner.cells[..];
        let unit = |scanned| match scanned {
            Scanned::Flat(FlatRecord { span, line, .. }) => FlatUnit {
                shared: &shared,
                span,
                line,
                cells: cells.split_off(..names.plain_paths.len()),
                tree: Default::default(),
            },
            Scanned::Node(unit) => FlatUnit {
                shared: &shared,
                span: CellSpan::default(),
                line: 0,
                cells: None,
                tree: unit.into(),
            },
        };
        run_each(
            program,
            file,
            &scanned.into_iter().map(unit).collect::<UnitList<_>>(),
            text,
            is_traced,
        )
    }
}
