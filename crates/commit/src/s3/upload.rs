//! Writes an object: a small one in one request, and any other in parts.
//!
//! An upload in parts is noted in an object beside the staged ones, so that whoever cleans up can
//! abort it. One that replaces a table is left open, and its completion is what publishes it.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{
    Attribute, Attributes, GetOptions, ObjectStore, ObjectStoreExt, PutMultipartOptions,
};
use serde::{Deserialize, Serialize};

use super::{Pending, S3Bucket, key_of, wait};
use crate::record::{VERSION, parse, unique_name};
use crate::storage::Bucket;
use crate::{Purpose, Upload, if_found};

const PART_BYTES: usize = 8 << 20;
const PARTS_UNDER_WAY: usize = 4;
/// An object may have 10,000 parts, so they double after so many.
const PARTS_OF_ONE_SIZE: usize = 1000;

const NOTE_ENDING: &str = ".siftload-upload";

/// It tells whether an object is the outcome of an upload that is no longer there.
fn mark() -> Attribute {
    Attribute::Metadata("siftload-upload".into())
}

fn note_path(staged: &Path) -> PathBuf {
    let mut name = staged.as_os_str().to_owned();
    name.push(NOTE_ENDING);
    name.into()
}

#[derive(Clone, Serialize, Deserialize)]
struct UploadNote {
    version: u32,
    key: String,
    id: String,
    mark: String,
    parts: Vec<String>,
}

impl UploadNote {
    fn read(bucket: &'static S3Bucket, path: &Path) -> io::Result<Option<Self>> {
        Ok(bucket.get(path)?.map(|found| parse(&found.bytes)).transpose()?.flatten())
    }

    async fn write(&self, bucket: &S3Bucket, at: &Key) -> object_store::Result<()> {
        bucket.store.put(at, serde_json::json!(self).to_string().into()).await.map(drop)
    }

    async fn complete(&self, bucket: &S3Bucket) -> object_store::Result<()> {
        let parts = self.parts.iter().map(|part| PartId { content_id: part.clone() }).collect();
        let key = Key::parse(&self.key)?;
        let Err(error) = bucket.store.complete_multipart(&key, &self.id, parts).await else {
            return Ok(());
        };
        // An earlier try may have done it.
        let head = GetOptions { head: true, ..GetOptions::default() };
        match bucket.store.get_opts(&key, head).await {
            Ok(found) if found.attributes.get(&mark()).is_some_and(|mark| **mark == self.mark) => {
                Ok(())
            }
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Err(error),
            Err(other) => Err(other),
        }
    }
}

/// Publishes the upload that was left open under a staged name.
pub(super) fn complete_staged(bucket: &'static S3Bucket, staged: &Path) -> io::Result<()> {
    let path = note_path(staged);
    let note = UploadNote::read(bucket, &path)?.ok_or(ErrorKind::NotFound)?;
    if if_found(bucket.call(async move { note.complete(bucket).await }))?.is_some() {
        return bucket.delete(&path);
    }
    // If the note has gone too, another run has published it and has gone on.
    bucket.head(&path)?;
    bucket.delete(&path)?;
    Err(io::Error::new(
        ErrorKind::StaleNetworkFileHandle,
        "the store has dropped its upload, or another program has replaced it",
    ))
}

/// Aborts the upload that an object notes, if it is such a one.
pub(super) fn abort_noted(bucket: &'static S3Bucket, path: &Path) -> io::Result<()> {
    let is_note = path.as_os_str().as_encoded_bytes().ends_with(NOTE_ENDING.as_bytes());
    let Some(note) = is_note.then(|| UploadNote::read(bucket, path)).transpose()?.flatten() else {
        return Ok(());
    };
    if_found(
        bucket.call(
            async move { bucket.store.abort_multipart(&Key::parse(note.key)?, &note.id).await },
        ),
    )
    .map(drop)
}

pub(super) struct S3Upload {
    bucket: &'static S3Bucket,
    staged: PathBuf,
    /// Where the bytes go, unless they are few and the upload [stays open](Self::stays_open).
    to: PathBuf,
    stays_open: bool,
    part: Vec<u8>,
    note: Option<UploadNote>,
    under_way: VecDeque<Pending<PartId>>,
    ending: Option<Pending<()>>,
}

impl S3Upload {
    pub fn new(bucket: &'static S3Bucket, staged: &Path, purpose: Purpose) -> Self {
        let (to, stays_open) = match purpose {
            Purpose::Record | Purpose::Replace(_) => (staged, false),
            Purpose::ReplaceLarge(target) => (target, true),
            Purpose::Add(name) => (name, false),
        };
        let (part, note, under_way, ending) = Default::default();
        Self {
            bucket,
            staged: staged.into(),
            to: to.into(),
            stays_open,
            part,
            note,
            under_way,
            ending,
        }
    }

    fn parts(&self) -> usize {
        self.note.as_ref().map_or(0, |note| note.parts.len()) + self.under_way.len()
    }

    fn part_bytes(&self) -> usize {
        PART_BYTES << (self.parts() / PARTS_OF_ONE_SIZE)
    }

    fn begin(&self) -> io::Result<UploadNote> {
        let (bucket, key, at) = (self.bucket, key_of(&self.to)?, key_of(&note_path(&self.staged))?);
        bucket.call(async move {
            let name = unique_name();
            let options = PutMultipartOptions {
                attributes: Attributes::from_iter([(mark(), name.clone())]),
                ..Default::default()
            };
            let id = bucket.store.create_multipart_opts(&key, options).await?;
            let note =
                UploadNote { version: VERSION, key: key.into(), id, mark: name, parts: Vec::new() };
            note.write(bucket, &at).await.map(|()| note)
        })
    }

    fn send_part(&mut self) -> io::Result<()> {
        let (bucket, key, number) = (self.bucket, key_of(&self.to)?, self.parts());
        let note = match self.note.take() {
            Some(note) => note,
            None => self.begin()?,
        };
        let note = self.note.insert(note);
        let (id, part) = (note.id.clone(), std::mem::take(&mut self.part));
        self.under_way.push_back(
            bucket
                .start(async move { bucket.store.put_part(&key, &id, number, part.into()).await }),
        );
        for oldest in self.under_way.drain(..self.under_way.len().saturating_sub(PARTS_UNDER_WAY)) {
            note.parts.push(wait(oldest)?.content_id);
        }
        Ok(())
    }
}

impl Write for S3Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.part.len() >= self.part_bytes() {
            self.send_part()?;
            self.part.reserve_exact(self.part_bytes());
        }
        let taken = bytes.len().min(self.part_bytes() - self.part.len());
        self.part.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for S3Upload {
    fn finish(&mut self) -> io::Result<()> {
        let (bucket, stays_open, at) =
            (self.bucket, self.stays_open, key_of(&note_path(&self.staged))?);
        if self.note.is_some() {
            self.send_part()?;
        }
        let (note, under_way, all) =
            (self.note.take(), std::mem::take(&mut self.under_way), std::mem::take(&mut self.part));
        let key = key_of(if stays_open { &self.staged } else { &self.to })?;
        let end = async move {
            let explain = |error| bucket.variables.explain(&error);
            let Some(mut note) = note else {
                return bucket.store.put(&key, all.into()).await.map(drop).map_err(explain);
            };
            for part in under_way {
                note.parts.push(part.await??.content_id);
            }
            if stays_open {
                return note.write(bucket, &at).await.map_err(explain);
            }
            note.complete(bucket).await.map_err(explain)?;
            bucket.store.delete(&at).await.map_err(explain)
        };
        self.ending = Some(bucket.runtime.spawn(end));
        Ok(())
    }

    fn wait(&mut self) -> io::Result<()> {
        self.ending.take().map_or(Ok(()), wait)
    }
}

/// Nothing may arrive after its transaction has cleaned up.
impl Drop for S3Upload {
    fn drop(&mut self) {
        self.under_way.drain(..).for_each(|part| _ = wait(part));
        _ = Upload::wait(self);
    }
}
