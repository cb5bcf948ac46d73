//! Unpacks a large file on a thread of its own. Nothing else can start until that is done, so it
//! must not wait for a worker to be free.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};

use siftload_core::timing;

/// Up to here it may be read only for its header.
const FIRST_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: usize = 256 << 10;
const BLOCKS_AHEAD: usize = 32;

type Bytes = Box<dyn Read + Send>;

pub(crate) struct UnpackAhead {
    /// `None` once the thread has it.
    first: Option<io::Take<Bytes>>,
    block: Cursor<Vec<u8>>,
    /// The last is empty, or an error.
    blocks: Option<Receiver<io::Result<Vec<u8>>>>,
}

impl UnpackAhead {
    pub fn new(bytes: Bytes) -> Self {
        let first = if rayon::current_num_threads() > 1 { FIRST_BYTES } else { u64::MAX };
        Self { first: Some(bytes.take(first)), block: Cursor::default(), blocks: None }
    }

    fn start(&mut self, mut bytes: Bytes) -> io::Result<()> {
        let (sender, blocks) = sync_channel(BLOCKS_AHEAD);
        self.blocks = Some(blocks);
        let unpack = move || {
            let _timer = timing::in_order("read");
            loop {
                let mut block = Vec::with_capacity(BLOCK_BYTES);
                let outcome = bytes.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block);
                let is_wanted = block.is_empty() || sender.send(Ok(block)).is_ok();
                if !(is_wanted && matches!(outcome, Ok(BLOCK_BYTES))) {
                    return drop(sender.send(outcome.map(|_| Vec::new())));
                }
            }
        };
        std::thread::Builder::new().spawn(unpack).map(drop)
    }
}

impl Read for UnpackAhead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(bytes) = self.first.take_if(|first| first.limit() == 0) {
            self.start(bytes.into_inner())?;
        } else if let Some(first) = &mut self.first {
            return first.read(buffer);
        }
        if let Some(blocks) = self
            .blocks
            .as_ref()
            .filter(|_| self.block.position() == self.block.get_ref().len() as u64)
        {
            self.block = Cursor::new(
                blocks.recv().map_err(|_| io::Error::other("it could not be unpacked"))??,
            );
            self.blocks.take_if(|_| self.block.get_ref().is_empty());
        }
        self.block.read(buffer)
    }
}

#[test]
fn all_bytes_arrive_and_then_the_fault() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    for length in [0, 9, FIRST_BYTES as usize, FIRST_BYTES as usize + BLOCK_BYTES, 3_000_001] {
        let bytes: Vec<u8> = (0..length).map(|at| (at % 251) as u8).collect();
        let faulty = flate2::read::GzDecoder::new(&b"this is not gzip"[..]);
        for (end, is_sound) in [(Box::new(io::empty()) as Bytes, true), (Box::new(faulty), false)] {
            let (all, mut read) = (Box::new(Cursor::new(bytes.clone()).chain(end)), Vec::new());
            assert_eq!(
                pool.install(|| UnpackAhead::new(all).read_to_end(&mut read).is_ok()),
                is_sound
            );
            assert!(read == bytes, "{length}");
        }
    }
}
