//! A bucket of S3, or of a store that speaks its protocol.

mod download;
mod settings;
mod upload;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use self::download::S3Object;
use self::settings::Variables;
use self::upload::S3Upload;
use crate::storage::{Bucket, Versioned};
use crate::{Entry, Lease, Metadata, Object, Purpose, Storage, Upload, if_found, place};

/// The library does not repeat a conditional write whose connection broke, so we do.
const TRIES: usize = 4;

/// These threads move bytes and do the work of TLS.
const MOST_THREADS: usize = 8;

pub(crate) struct S3Bucket {
    name: String,
    store: AmazonS3,
    variables: Variables,
    /// The process that has the runtime's threads. One that is forked needs its own.
    process: u32,
    runtime: &'static Runtime,
    honours_conditions: AtomicBool,
}

/// A request that is under way.
type Pending<T> = JoinHandle<io::Result<T>>;

fn wait<T>(pending: Pending<T>) -> io::Result<T> {
    futures::executor::block_on(pending)
        .unwrap_or_else(|_| Err(io::Error::other("a request was cut short")))
}

fn key_of(path: &Path) -> io::Result<Key> {
    Key::parse(place::split(path).1)
        .map_err(|_| io::Error::other("its name has a control character"))
}

fn describe(object: &ObjectMeta) -> Metadata {
    // This is FNV-1a, since the number is stored. A listing may quote a tag in another way.
    let bytes = object.e_tag.iter().flat_map(|tag| tag.trim_matches('"').bytes());
    let tag = bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    Metadata::Object { size: object.size, modified: object.last_modified.into(), tag: Some(tag) }
}

fn no_conditions() -> io::Error {
    io::Error::other(
        "the store does not honour conditional writes (If-None-Match and If-Match), so two runs could overwrite each other; it can only be read",
    )
}

impl S3Bucket {
    /// Connections are kept for the life of the process, and are shared as long as the variables stay the same.
    pub fn named(name: &str) -> io::Result<&'static &'static Self> {
        static OPEN: Mutex<Vec<&'static &'static S3Bucket>> = Mutex::new(Vec::new());
        let (variables, process) = (Variables::read(), std::process::id());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        open.retain(|bucket| bucket.process == process);
        if let Some(bucket) =
            open.iter().find(|bucket| bucket.name == name && bucket.variables == variables)
        {
            return Ok(bucket);
        }
        let store = variables.connect(name)?;
        let runtime = match open.first() {
            Some(other) => other.runtime,
            None => {
                let threads =
                    std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
                Box::leak(Box::new(
                    tokio::runtime::Builder::new_multi_thread()
                        .worker_threads(threads)
                        .enable_all()
                        .build()?,
                ))
            }
        };
        let bucket = Self {
            name: name.into(),
            store,
            variables,
            process,
            runtime,
            honours_conditions: AtomicBool::new(false),
        };
        Ok(open.push_mut(Box::leak(Box::new(&*Box::leak(Box::new(bucket))))))
    }

    fn start<T: Send + 'static>(
        &'static self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Pending<T> {
        self.runtime.spawn(async { request.await.map_err(|error| self.variables.explain(&error)) })
    }

    fn call<T: Send + 'static>(
        &'static self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        wait(self.start(request))
    }

    fn head(&'static self, path: &Path) -> io::Result<ObjectMeta> {
        let key = key_of(path)?;
        if key.as_ref().is_empty() {
            return Err(io::Error::new(ErrorKind::NotFound, "it is a bucket, and no object in it"));
        }
        self.call(async move { self.store.head(&key).await })
    }

    /// Looks for a folder where a HEAD has found no object. The answer to a HEAD has no text, so
    /// it is also the listing that tells of a missing bucket or a wrong key.
    fn has_folder(&'static self, path: &Path, refusal: &io::Error) -> io::Result<bool> {
        Ok(matches!(refusal.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
            && !self.entries(path, "", true, Some(1))?.is_empty())
    }

    fn delete(&'static self, path: &Path) -> io::Result<()> {
        let key = key_of(path)?;
        self.call(async move { self.store.delete(&key).await })
    }

    /// Returns the new tag.
    fn put_if(&'static self, path: &Path, old: Option<&str>, bytes: Bytes) -> io::Result<String> {
        let mode = old.map_or(PutMode::Create, |tag| {
            PutMode::Update(UpdateVersion { e_tag: Some(tag.into()), version: None })
        });
        let key = key_of(path)?;
        let written =
            self.call(async move { self.store.put_opts(&key, bytes.into(), mode.into()).await });
        written?.e_tag.ok_or_else(no_conditions)
    }

    /// Lists page by page, up to the end or to `most` entries.
    fn entries(
        &'static self,
        folder: &Path,
        start: &str,
        is_deep: bool,
        most: Option<usize>,
    ) -> io::Result<Vec<Entry>> {
        let own = key_of(folder)?;
        let prefix = format!("{own}/{start}").trim_start_matches('/').to_owned();
        let mut options = PaginatedListOptions {
            delimiter: (!is_deep).then_some("/".into()),
            max_keys: most,
            ..Default::default()
        };
        self.call(async move {
            let mut all = Vec::new();
            loop {
                let page = self.store.list_paginated(Some(&prefix), options.clone()).await?;
                let folders = page.result.common_prefixes.iter().map(|key| (key, Metadata::Folder));
                let objects =
                    page.result.objects.iter().map(|object| (&object.location, describe(object)));
                // Consoles mark a folder with an empty object of its name.
                let entries =
                    folders.chain(objects).filter(|(key, _)| **key != own || most.is_some());
                all.extend(
                    entries.map(|(key, metadata)| {
                        (place::in_bucket(&self.name, key.as_ref()), metadata)
                    }),
                );
                options.page_token =
                    page.page_token.filter(|_| most.is_none_or(|most| all.len() < most));
                if options.page_token.is_none() {
                    return Ok(all);
                }
            }
        })
    }
}

impl Storage for &'static S3Bucket {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn Object>> {
        let about =
            self.head(path).or_else(|error| self.has_folder(path, &error).and(Err(error)))?;
        Ok(Arc::new(S3Object { bucket: self, about }))
    }

    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        match self.head(path) {
            Err(error) if self.has_folder(path, &error)? => Ok(Metadata::Folder),
            found => Ok(describe(&found?)),
        }
    }

    fn list(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        self.entries(folder, start, false, None)
    }

    fn walk(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        self.entries(folder, start, true, None)
    }

    fn create(&self, path: &Path, purpose: Purpose) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload::new(self, path, purpose)))
    }

    /// Any number of runs may do this at any time, and it works once: whoever writes `to` again
    /// has removed `from` before, and the write is on the condition that nobody has.
    fn rename(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        let mut is_taken = false;
        loop {
            let old =
                if replaces { if_found(self.head(to))?.and_then(|old| old.e_tag) } else { None };
            let Some(staged) = self.get(from)? else { return upload::complete_staged(self, from) };
            if is_taken {
                return Err(ErrorKind::AlreadyExists.into());
            } else if self.swap(to, old.as_deref(), &staged.bytes)?.is_some() {
                return self.delete(from);
            }
            is_taken = !replaces;
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        upload::abort_noted(self, path)?;
        self.delete(path)
    }

    fn try_lock(&self, _: &Path) -> io::Result<Option<Box<dyn Lease>>> {
        Err(io::Error::other("a bucket has no locks"))
    }
}

impl Bucket for &'static S3Bucket {
    fn get(&self, path: &Path) -> io::Result<Option<Versioned>> {
        let (bucket, key) = (*self, key_of(path)?);
        if_found(self.call(async move {
            let found = bucket.store.get(&key).await?;
            let (tag, modified) =
                (found.meta.e_tag.clone().unwrap_or_default(), found.meta.last_modified.into());
            Ok(Versioned { bytes: found.bytes().await?.into(), tag, modified })
        }))
    }

    fn swap(&self, path: &Path, old: Option<&str>, bytes: &[u8]) -> io::Result<Option<String>> {
        let (shared, mut tries) = (Bytes::copy_from_slice(bytes), 1..TRIES);
        loop {
            let error = match self.put_if(path, old, shared.clone()) {
                Ok(tag) => return Ok(Some(tag)),
                Err(error) if error.kind() == ErrorKind::Unsupported => return Err(no_conditions()),
                Err(error) => error,
            };
            // Even a refusal may be that of a second try, after a first that arrived.
            match self.get(path)? {
                Some(now) if now.bytes == bytes => return Ok(Some(now.tag)),
                now if now.as_ref().map(|now| &*now.tag) != old => return Ok(None),
                _ if tries.next().is_none() => return Err(error),
                _ => {}
            }
        }
    }

    fn check_conditions(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        if self.honours_conditions.load(Ordering::Relaxed) {
            return Ok(());
        }
        for wrong in [None, Some("\"00000000000000000000000000000000\"")] {
            let mut tries = 1..TRIES;
            loop {
                match self.put_if(path, wrong, Bytes::copy_from_slice(bytes)) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => break,
                    Err(error) if error.kind() != ErrorKind::Unsupported => {
                        _ = tries.next().ok_or(error)?
                    }
                    _ => return self.delete(path).and(Err(no_conditions())),
                }
            }
        }
        self.honours_conditions.store(true, Ordering::Relaxed);
        Ok(())
    }
}
