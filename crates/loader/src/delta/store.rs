//! Shows a table to the kernel through a [`Disk`], so that there is one way to each storage.

use std::fmt;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use delta_kernel::object_store::path::Path as Key;
use delta_kernel::object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result, UploadPart,
};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, future};
use siftload_commit::{Disk, Entry, Metadata, place};

use super::log::LOG_FOLDER;

/// Where the kernel takes any table to be. It mishandles some signs that real paths have.
pub(super) const ROOT: &str = "memory:///siftload-table/";
const KEY_START: &str = "siftload-table/";

#[derive(Debug, Clone)]
pub(super) struct TableStore {
    disk: Disk,
    folder: PathBuf,
    /// The log as it was listed once, in order.
    log: Arc<[ObjectMeta]>,
}

fn describe(location: Key, metadata: Metadata) -> Option<ObjectMeta> {
    let Metadata::Object { size, modified, .. } = metadata else { return None };
    Some(ObjectMeta { location, last_modified: modified.into(), size, e_tag: None, version: None })
}

fn needless<T>() -> Result<T> {
    Err(Error::NotSupported { source: "the log is only read and added to".into() })
}

impl TableStore {
    pub fn new(disk: &Disk, folder: PathBuf, log: &[Entry]) -> Self {
        let entry = |(path, metadata): &Entry| {
            describe(
                Key::parse(format!("{KEY_START}{LOG_FOLDER}/{}", path.file_name()?.to_str()?))
                    .ok()?,
                *metadata,
            )
        };
        let mut log: Vec<_> = log.iter().filter_map(entry).collect();
        log.sort_by(|a, b| a.location.cmp(&b.location));
        Self { disk: disk.clone(), folder, log: log.into() }
    }

    /// A log may also give a file's whole path, which starts at the top of its disk or bucket.
    fn path(&self, key: &Key) -> PathBuf {
        let is_remote = place::is_remote(&self.folder);
        let top =
            self.folder.ancestors().filter(|above| place::is_remote(above) == is_remote).last();
        match key.as_ref().strip_prefix(KEY_START) {
            Some(name) => self.folder.join(name),
            None => top.unwrap_or(&self.folder).join(key.as_ref()),
        }
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        key: &Key,
        work: impl FnOnce(Disk, PathBuf) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (disk, path) = (self.disk.clone(), self.path(key));
        let name = path.display().to_string();
        let done = tokio::task::spawn_blocking(|| work(disk, path))
            .await
            .unwrap_or_else(|error| Err(error.into()));
        done.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::NotFound { path: name, source: error.into() },
            _ => Error::Generic { store: "storage", source: format!("{name}: {error}").into() },
        })
    }
}

impl fmt::Display for TableStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.display().fmt(f)
    }
}

#[async_trait]
impl ObjectStore for TableStore {
    /// Only checkpoints are written here, and any two of one version say the same.
    async fn put_opts(&self, key: &Key, payload: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.on_disk(key, |disk, path| disk.put(&path, &Bytes::from(payload))).await?;
        Ok(PutResult { e_tag: None, version: None, extensions: Default::default() })
    }

    async fn put_multipart_opts(
        &self,
        key: &Key,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(Parts { store: self.clone(), key: key.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, key: &Key, options: GetOptions) -> Result<GetResult> {
        let location = key.clone();
        let read = move |disk: Disk, path: PathBuf| {
            // The listing shows the checkpoints, and this hint may be of a later one.
            if path.ends_with("_last_checkpoint") {
                return Err(io::ErrorKind::NotFound.into());
            }
            let (size, range, bytes) = if options.head || options.range.is_some() {
                let (file, mut bytes) = (disk.open(&path)?, Vec::new());
                let range = options
                    .range
                    .map_or(Ok(0..0), |range| range.as_range(file.size()))
                    .map_err(io::Error::other)?;
                file.ahead(range.clone()).take(range.end - range.start).read_to_end(&mut bytes)?;
                (file.size(), range, bytes)
            } else {
                let bytes = disk.read(&path)?.ok_or(io::ErrorKind::NotFound)?;
                (bytes.len() as u64, 0..bytes.len() as u64, bytes)
            };
            Ok(GetResult {
                payload: GetResultPayload::Stream(stream::iter([Ok(bytes.into())]).boxed()),
                meta: ObjectMeta {
                    location,
                    last_modified: Default::default(),
                    size,
                    e_tag: None,
                    version: None,
                },
                range,
                attributes: Default::default(),
                extensions: Default::default(),
            })
        };
        self.on_disk(key, read).await
    }

    fn list(&self, prefix: Option<&Key>) -> BoxStream<'static, Result<ObjectMeta>> {
        let within = self
            .log
            .iter()
            .filter(|file| prefix.is_none_or(|prefix| file.location.prefix_matches(prefix)));
        stream::iter(within.cloned().map(Ok).collect::<Vec<_>>()).boxed()
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Key>>,
    ) -> BoxStream<'static, Result<Key>> {
        keys.map(|_| needless()).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Key>) -> Result<ListResult> {
        needless()
    }

    async fn copy_opts(&self, _: &Key, _: &Key, _: CopyOptions) -> Result<()> {
        needless()
    }
}

/// A large checkpoint, which is still far smaller than the list of files that it was made from.
#[derive(Debug)]
struct Parts {
    store: TableStore,
    key: Key,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.parts.extend(part);
        future::ok(()).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.store.put(&self.key, self.parts.drain(..).collect()).await
    }

    async fn abort(&mut self) -> Result<()> {
        Ok(())
    }
}
