//! Reads the text of a PDF into pages of lines.

mod drawing;
mod filters;
mod glyphs;
mod lines;
mod streams;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::object::{Dict, Name};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use rayon::prelude::*;
use siftload_core::{Location, Reason, SourceFile};

use self::lines::PageText;
use super::Pages;
use crate::files::InputFile;
use crate::steps::PageUnit;
use crate::{ExtractError, PageSet, SourceOptions};

/// A PDF is read from its end, so it is held whole.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// Fonts are parsed once for this many pages.
const TASK_PAGES: usize = 16;

pub(crate) struct PdfReader {
    pdf: Pdf,
    file: Arc<SourceFile>,
    next_page: usize,
    wanted: PageSet,
    skips_scans: bool,
    has_text: bool,
    size: u64,
    progress: Arc<AtomicU64>,
}

/// The library asserts on some damaged files.
fn guarded<T>(read: impl FnOnce() -> Result<T, Reason>) -> Result<T, Reason> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err("it is damaged".into()))
}

/// The library mends what it can, and would give less text with no error.
fn load(bytes: Vec<u8>, password: &str) -> Result<Pdf, Reason> {
    let has = |part: &[u8], mark: &[u8]| memchr::memmem::find(part, mark).is_some();
    if !has(&bytes[..bytes.len().min(2000)], b"%PDF-") {
        return Err("it is not a PDF file".into());
    } else if !has(&bytes[bytes.len().saturating_sub(4096)..], b"%%EOF") {
        return Err("it is damaged: it is cut short".into());
    }
    streams::check_object_streams(&bytes, password)?;
    let pdf = Pdf::new_with_password(bytes, password).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) if password.is_empty() => {
            Reason::from("it is encrypted")
                .set("password", r#"give its password with password="${env.NAME}""#)
        }
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
            "it is encrypted, and the password is wrong".into()
        }
        LoadPdfError::Decryption(_) => "it is encrypted in a way that cannot be read".into(),
        LoadPdfError::Invalid => "it is damaged".into(),
    })?;
    let tree =
        pdf.xref().get::<Dict>(pdf.xref().root_id()).and_then(|root| root.get::<Dict>("Pages"));
    match (tree.map(|tree| tree.get::<usize>("Count")), pdf.pages().len()) {
        (Some(Some(count)), found) if count > found => {
            Err(format!("it is damaged: only {found} of its {count} pages can be read").into())
        }
        (None, _) | (_, 0) => Err("it is damaged: it has no list of its pages".into()),
        _ if !pdf.pages().iter().all(is_page) => {
            Err("it is damaged: one of its pages is missing".into())
        }
        _ => streams::check_sizes(&pdf).map(|()| pdf),
    }
}

/// The library takes whatever the list of pages points to for a blank page.
fn is_page(page: &Page) -> bool {
    match page.raw().get::<Name>("Type") {
        Some(name) => &*name == b"Page",
        None => page.raw().contains_key("Parent") || page.raw().contains_key("Contents"),
    }
}

impl PdfReader {
    pub fn open(
        input: &InputFile,
        options: &SourceOptions,
        unit: PageUnit,
        progress: &Arc<AtomicU64>,
    ) -> Result<(Self, Pages), ExtractError> {
        let (file, mut bytes) = (input.file.clone(), Vec::new());
        let read = input
            .open(&Arc::default())
            .and_then(|reader| reader.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        if read.map_err(|error| ExtractError::reading(&file, error))? as u64 == MAX_FILE_BYTES {
            return Err(ExtractError::file(
                &file,
                "it is larger than the limit of 2 GiB for a PDF",
            ));
        }
        let pdf = guarded(|| load(bytes, &options.pages.password.0))
            .map_err(|reason| ExtractError::file(&file, reason))?;
        let (skips_scans, progress) = (options.pages.skips_scans, progress.clone());
        let (wanted, count) = (options.pages.only.clone(), pdf.pages().len() as u64);
        if let Some(page) = wanted.beyond(count) {
            return Err(ExtractError::file(
                &file,
                format!("pages names page {page}, and it has {count}"),
            ));
        }
        let reader = Self {
            pdf,
            file,
            next_page: 0,
            wanted,
            skips_scans,
            has_text: false,
            size: input.size,
            progress,
        };
        Ok((reader, Pages::new(unit, &options.pages, None)))
    }

    /// Passes over pages unread.
    pub fn skip(&mut self, pages: usize) {
        (self.next_page, self.has_text) = (pages.min(self.pdf.pages().len()), pages > 0);
    }

    /// Reads some pages side by side. Returns whether there are more.
    pub fn fill(&mut self, pages: &mut Pages) -> Result<bool, ExtractError> {
        let (all, first, finds_tables) = (self.pdf.pages(), self.next_page, pages.keeps_layouts);
        self.next_page = all.len().min(first + TASK_PAGES * rayon::current_num_threads());
        let wanted: Vec<usize> =
            (first..self.next_page).filter(|&page| self.wanted.has(page as u64 + 1)).collect();
        let task_pages = wanted.len().div_ceil(rayon::current_num_threads()).max(1);
        let tasks = wanted.par_chunks(task_pages).flat_map_iter(|some| {
            let cache = InterpreterCache::new();
            some.iter()
                .map(|&page| {
                    guarded(|| glyphs::read(&all[page], &cache, finds_tables).map(PageText::new))
                })
                .collect::<Vec<_>>()
        });
        for (number, page) in
            wanted.iter().map(|&page| page as u64 + 1).zip(tasks.collect::<Vec<_>>())
        {
            let at = |reason| {
                ExtractError::at(Location { file: self.file.clone(), line: number }, reason)
            };
            let page = page.map_err(at)?;
            if page.is_scan && !self.skips_scans {
                return Err(at(Reason::from(
                    "the page is a picture with no text, as a scanned one is",
                )
                .set("scanned-pages", r#"run it through OCR, or set scanned-pages="skip""#)));
            }
            self.has_text |= page.add_to(pages, number);
        }
        self.progress.fetch_add(
            self.size * (self.next_page - first) as u64 / all.len() as u64,
            Ordering::Relaxed,
        );
        if self.next_page < all.len() {
            return Ok(true);
        }
        pages.end();
        match self.has_text {
            true => Ok(false),
            false => Err(ExtractError::file(
                &self.file,
                "it has no text; if it is scanned, run it through OCR",
            )),
        }
    }
}
