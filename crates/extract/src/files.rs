//! Finds input files and opens them as UTF-8 streams.

use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use siftload_commit::{Disk, ObjectReader, place};
use siftload_core::{ErrorKind, Reason, SourceFile, Unit, pipe, reason};

use crate::archive::{self, Member};
use crate::limits::UnpackLimit;
use crate::pipes::PipeCopy;
use crate::unpacking::UnpackAhead;
use crate::{ExtractError, Format, SourceOptions, list};

/// One file of a source. A reader of another format can open its text as ours do.
#[derive(Debug, Clone)]
pub struct InputFile {
    /// Its path, as its source names it.
    pub path: PathBuf,
    /// What messages call it.
    pub file: Arc<SourceFile>,
    /// Its length in bytes, as it is on disk.
    pub size: u64,
    pub(crate) format: Format,
    pub(crate) as_of: Option<i64>,
    /// Where it is in the zip archive at its path, if it is in one.
    pub(crate) member: Option<Member>,
    /// What is opened in its place, if it is a pipe.
    pub(crate) copy: Option<Arc<PipeCopy>>,
    /// In a bucket, the version that all its readers get.
    pub(crate) object: Option<ObjectReader>,
}

impl SourceOptions {
    /// The path of one of its files from the folder that `from` starts in.
    pub fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.base).unwrap_or(path)
    }

    /// The moment in the name of one of its files, if it has `as_of`.
    ///
    /// # Errors
    ///
    /// Fails if the path has no such date.
    pub fn date_of(&self, path: &Path) -> Result<Option<i64>, ExtractError> {
        let found = self.as_of.as_ref().map(|layout| layout.find(self.name_of(path))).transpose();
        found.map_err(|reason| ExtractError::File { file: path.display().to_string(), reason })
    }

    pub(crate) fn is_unread(&self) -> bool {
        self.only.as_ref().is_some_and(Vec::is_empty)
    }

    /// The path of the pipe that `from` names, if it names one.
    pub fn pipe(&self) -> Option<PathBuf> {
        pipe::named(&self.base, &self.from)
    }

    /// The format in which a file of this path would be read.
    pub fn format_of(&self, path: &Path) -> Option<Format> {
        self.format.or(match content_extension(path).as_str() {
            "csv" | "tsv" | "tab" | "psv" => Some(Format::Csv),
            "txt" if self.csv.delimiter.is_some() => Some(Format::Csv),
            "txt" | "prn" | "lst" | "rpt" => Some(Format::Text),
            "parquet" | "pq" => Some(Format::Parquet),
            "arrow" | "arrows" | "feather" => Some(Format::Arrow),
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Some(Format::Workbook),
            "pdf" => Some(Format::Pdf),
            "xml" | "rss" | "atom" => Some(Format::Xml),
            "json" => Some(Format::Json),
            "jsonl" | "ndjson" => Some(Format::JsonLines),
            "zip" => self
                .member
                .as_ref()
                .map(Path::new)
                .filter(|member| extension(member) != "zip")
                .and_then(|member| self.format_of(member)),
            _ => None,
        })
    }
}

/// Finds the files of a source that are to be opened, in their order.
///
/// # Errors
///
/// Fails if there is none, or if one has no known format.
pub fn find(options: &SourceOptions) -> Result<Vec<InputFile>, ExtractError> {
    if options.is_unread() {
        let file = SourceFile { name: options.from.clone(), unit: Unit::Line }.into();
        let format = options.format_of(options.from.as_ref()).unwrap_or(Format::Csv);
        return Ok(vec![InputFile {
            path: PathBuf::new(),
            file,
            size: 0,
            format,
            as_of: None,
            member: None,
            copy: None,
            object: None,
        }]);
    }
    let (paths, waits) = (list(options)?, place::is_remote(options.literal()));
    let files =
        place::each(&paths, waits, |path| InputFile::all_at(path.clone(), options)).into_iter();
    Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
}

impl InputFile {
    /// The file at a path or, if that is a zip archive, the files to read in it.
    fn all_at(path: PathBuf, options: &SourceOptions) -> Result<Vec<Self>, ExtractError> {
        let name = if pipe::is_standard(&path) {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        let failed = |source| ExtractError::Io { file: name.clone(), source };
        let is_pipe = options.pipe().as_ref() == Some(&path);
        let copy = is_pipe.then(|| options.pipes.of(&path)).transpose().map_err(failed)?;
        let stored = copy.as_ref().map_or(&path, |copy| &copy.path);
        if !place::is_remote(stored) && !stored.metadata().map_err(failed)?.is_file() {
            return Err(failed(io::Error::other("it is not a regular file")));
        }
        let object = Disk::default().open(stored).map_err(failed)?;
        let mut members = vec![None];
        if extension(&path) == "zip" {
            let found = archive::members(&object, options.member.as_deref());
            object.check().map_err(failed)?;
            let whole = SourceFile { name: name.clone(), unit: Unit::Line };
            members = found
                .map_err(|reason| ExtractError::file(&whole, reason))?
                .into_iter()
                .map(Some)
                .collect();
        }
        let file = |member: Option<Member>| {
            let name = member.as_ref().map_or(name.clone(), |member| {
                format!("{name}#{}", siftload_core::escape_controls(&member.name))
            });
            let Some(format) =
                options.format_of(member.as_ref().map_or(&path, |member| member.name.as_ref()))
            else {
                return Err(ExtractError::UnknownFormat { file: name });
            };
            let unit = match format {
                Format::Parquet | Format::Arrow | Format::Workbook => Unit::Row,
                Format::Pdf => Unit::Page,
                _ => Unit::Line,
            };
            let (size, as_of) = (
                member.as_ref().map_or(object.size(), |member| member.packed),
                options.date_of(&path)?,
            );
            Ok(Self {
                path: path.clone(),
                file: Arc::new(SourceFile { name, unit }),
                size,
                format,
                as_of,
                member,
                copy: copy.clone(),
                object: place::is_remote(&path).then(|| object.clone()),
            })
        };
        members.into_iter().map(file).collect()
    }

    /// Returns the format in which it is read.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The name whose extension says what it holds.
    fn own_name(&self) -> &Path {
        self.member.as_ref().map_or(&self.path, |member| member.name.as_ref())
    }

    pub(crate) fn is_tab_separated(&self) -> bool {
        matches!(content_extension(self.own_name()).as_str(), "tsv" | "tab")
    }

    /// Opens its bytes as they are on disk.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened.
    pub fn stored(&self) -> io::Result<ObjectReader> {
        let open =
            || Disk::default().open(self.copy.as_ref().map_or(&self.path, |copy| &copy.path));
        self.object.clone().map_or_else(open, Ok)
    }

    /// Fails if its bucket has, whatever a parser has made of that.
    pub(crate) fn check(&self) -> Result<(), ExtractError> {
        self.object.iter().try_for_each(ObjectReader::check).map_err(ExtractError::io(&self.path))
    }

    /// The file's bytes, unpacked. `progress` counts bytes as they are on disk.
    pub(crate) fn open(&self, progress: &Arc<AtomicU64>) -> io::Result<Box<dyn Read + Send>> {
        let stored = self.stored()?;
        let counted =
            |range| CountingReader { file: stored.ahead(range), progress: progress.clone() };
        let bytes = match &self.member {
            None => unpack(&self.path, counted(0..stored.size()), self.size)?,
            Some(member) => {
                unpack(self.own_name(), member.unpack(counted(member.range())), self.size)?
            }
        };
        Ok(if self.is_packed() { Box::new(UnpackAhead::new(bytes)) } else { bytes })
    }

    pub(crate) fn is_packed(&self) -> bool {
        self.member.is_some() || matches!(extension(&self.path).as_str(), "gz" | "zst")
    }

    /// Gives quick random access, for which a packed file or an object is first copied into a file
    /// with no name.
    #[cfg(any(feature = "parquet", feature = "workbook"))]
    pub(crate) fn seekable(&self) -> Result<std::fs::File, ExtractError> {
        let copy = || {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut self.open(&Arc::default())?, &mut file)?;
            io::Seek::rewind(&mut file).map(|()| file)
        };
        let open = || std::fs::File::open(self.copy.as_ref().map_or(&self.path, |copy| &copy.path));
        let file = if self.is_packed() || self.object.is_some() { copy() } else { open() };
        file.map_err(|error| ExtractError::reading(&self.file, error))
    }

    /// The file's text as UTF-8 that is still to be [checked](check_text), and its encoding.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened.
    pub fn open_text(
        &self,
        declared: &'static Encoding,
        progress: &Arc<AtomicU64>,
    ) -> io::Result<(Box<dyn Read + Send>, &'static Encoding)> {
        let mut bytes = BufReader::new(self.open(progress)?);
        let (encoding, mark) = Encoding::for_bom(bytes.fill_buf()?).unwrap_or((declared, 0));
        bytes.consume(mark);
        let transcode = Some(encoding).filter(|&encoding| encoding != UTF_8);
        let text =
            DecodeReaderBytesBuilder::new().encoding(transcode).bom_sniffing(false).build(bytes);
        Ok((Box::new(text), encoding))
    }
}

fn unpack(
    path: &Path,
    file: impl Read + Send + 'static,
    size: u64,
) -> io::Result<Box<dyn Read + Send>> {
    let left = UnpackLimit::OF_STREAM.allows(size);
    Ok(match extension(path).as_str() {
        "gz" => Box::new(LimitedReader { reader: flate2::read::MultiGzDecoder::new(file), left }),
        "zst" => Box::new(LimitedReader { reader: zstd::Decoder::new(file)?, left }),
        _ => Box::new(file),
    })
}

/// Opens a file, and unpacks it if its name ends in `.gz` or `.zst`. Of a zip archive it gives the
/// files that `member` chooses, one after the other.
///
/// # Errors
///
/// Fails if the file cannot be opened.
pub fn unpacked(path: &Path, member: Option<&str>) -> io::Result<Box<dyn Read + Send>> {
    let file = Disk::default().open(path)?;
    if extension(path) != "zip" {
        return unpack(path, file.streamed(), file.size());
    }
    let members = archive::members(&file, member);
    file.check()?;
    let members = members.map_err(|reason| io::Error::other(reason.to_string()))?;
    Ok(Box::new(archive::JoinedMembers::new(file, members)))
}

/// Checks that some bytes were sound in their encoding.
///
/// # Errors
///
/// Gives the offset of the first byte that did not decode.
pub fn check_text<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Result<&'a str, usize> {
    let text = simdutf8::compat::from_utf8(bytes).map_err(|error| error.valid_up_to())?;
    let replaced = || memchr::memmem::find(bytes, "\u{fffd}".as_bytes());
    (encoding != UTF_8).then(replaced).flatten().map_or(Ok(text), Err)
}

/// Says that a text is not in its encoding, and which to try.
pub fn undecodable(encoding: &'static Encoding) -> Reason {
    let likely = if encoding == UTF_8 { "windows-1252" } else { "utf-8" };
    ErrorKind::BadFile
        .because(reason!("the text is not {}", encoding.name()))
        .set("encoding", format!(r#"set the file's encoding, as in encoding="{likely}""#))
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn content_extension(path: &Path) -> String {
    match extension(path).as_str() {
        "gz" | "zst" => extension(&path.with_extension("")),
        other => other.into(),
    }
}

struct CountingReader {
    file: ObjectReader,
    progress: Arc<AtomicU64>,
}

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.progress.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

struct LimitedReader<R> {
    reader: R,
    left: u64,
}

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.left = self.left.checked_sub(count as u64).ok_or_else(|| {
            let reason = UnpackLimit::OF_STREAM.refusal() + "; if that is right, unpack it first";
            io::Error::new(io::ErrorKind::FileTooLarge, reason)
        })?;
        Ok(count)
    }
}
