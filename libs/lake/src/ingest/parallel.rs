//! Works on the chunks of a file at once, and hands on the results in order.

use std::collections::VecDeque;
use std::thread;

use crate::pipe::Sink;
use crate::text::Layout;
use crate::text::chunks::{Chunk, Chunks};
use crate::{LakeError, Result};

/// Memory is a few times the chunk's size for each.
const MOST_THREADS: usize = 6;

pub(super) fn each_chunk<T: Send>(
    layout: &Layout,
    chunks: &mut Chunks,
    chunk_bytes: usize,
    work: impl Fn(Chunk) -> Result<T> + Sync,
    sink: Sink<T>,
) -> Result<()> {
    // One more than there are cores, so that none idles while the oldest chunk is waited for.
    let threads = thread::available_parallelism().map_or(1, |cores| MOST_THREADS.min(cores.get() + 1));
    thread::scope(|scope| {
        let mut under_way = VecDeque::new();
        let mut finish = |worker: thread::ScopedJoinHandle<Result<T>>| {
            sink(worker.join().map_err(|_| LakeError::Stopped)??)
        };
        // An error in an earlier chunk is the one to report.
        let end = loop {
            let chunk = match layout.next_chunk(chunks, chunk_bytes) {
                Ok(Some(chunk)) => chunk,
                other => break other.map(drop),
            };
            if under_way.len() == threads {
                under_way.pop_front().map(&mut finish).transpose()?;
            }
            let worker =
                thread::Builder::new().name("lake-parser".to_owned()).spawn_scoped(scope, || work(chunk));
            under_way.push_back(worker.map_err(LakeError::storage("start a parser"))?);
        };
        under_way.into_iter().try_for_each(finish).and(end)
    })
}
