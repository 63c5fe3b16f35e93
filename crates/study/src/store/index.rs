//! Finding fits among the parts.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    sync::OnceLock,
};

use rayon::prelude::*;
use survmc_core::Status;

use super::{
    Block, Entry, Key, PartWriter, Replications, Shard, StoredFit, WINDOW,
    part::{Contents, Part},
};
use crate::{Error, Result, external::Loaded};

/// With more parts than this, each is opened for each read. macOS allows a process 256 open files.
const MOST_OPEN_PARTS: usize = 32;
/// Decoding this much of a part is worth a thread.
const PIECE_BYTES: u64 = 1 << 19;

/// How much of the parts to read.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    /// Only their indexes, so damage to a block goes unseen until it is loaded.
    Indexes,
    /// Every byte.
    Everything,
    /// Every byte that can hold this shard's replications, which leaves out the other shards of
    /// the same split but for their indexes, if those are asked for.
    Shard { shard: Shard, peer_indexes: bool },
}

struct Located {
    entry: Entry,
    part: usize,
    offset: u64,
}

/// The index of every sound block in a folder.
#[derive(Default)]
pub(crate) struct Store {
    pub(super) parts: Vec<Part>,
    /// In order of first replication.
    blocks: HashMap<Key, Vec<Located>>,
    loaded: HashMap<Key, BTreeSet<Loaded>>,
}

/// Which of two fits to the same data set is kept. Only the machine can make them differ.
fn replaces(earlier: Option<Status>, later: Status) -> bool {
    earlier.is_none_or(|earlier| earlier.is_retryable() && !later.is_retryable())
}

impl Store {
    pub(super) fn open(folder: &Path, reading: Reading) -> Result<Self> {
        let mut parts = Part::list(folder)?;
        let scan = |part: &mut Part| match (reading, part.shard) {
            (Reading::Indexes, _) => part.scan(false),
            (
                Reading::Shard {
                    shard,
                    peer_indexes,
                },
                Some(other),
            ) if other.count == shard.count && other != shard => match peer_indexes {
                true => part.scan(false),
                false => Ok(Contents::default()),
            },
            _ => part.scan(true),
        };
        let contents: Vec<_> = parts.par_iter_mut().map(scan).collect::<Result<_>>()?;
        let mut store = Self {
            parts,
            ..Self::default()
        };
        for (part, contents) in contents.into_iter().enumerate() {
            store.add(part, contents);
        }
        store.sort();
        Ok(store)
    }

    fn add(&mut self, part: usize, contents: Contents) {
        self.parts[part].blocks += contents.blocks.len();
        for (entry, offset) in contents.blocks {
            // Most keys of a study with many scenarios have one block.
            let blocks = self
                .blocks
                .entry(entry.key)
                .or_insert_with(|| Vec::with_capacity(1));
            blocks.push(Located {
                entry,
                part,
                offset,
            });
        }
        for (key, loaded) in contents.loaded {
            self.loaded.entry(key).or_default().insert(loaded);
        }
    }

    /// Makes what was [saved](Self::save) readable.
    pub fn sort(&mut self) {
        for blocks in self.blocks.values_mut() {
            blocks.sort_unstable_by_key(|each| (each.entry.span.first, each.part, each.offset));
        }
    }

    /// Appends blocks to the part that was started last.
    pub fn save(
        &mut self,
        writer: &mut PartWriter,
        blocks: Vec<(Entry, Vec<u8>)>,
        loaded: Vec<(Key, Loaded)>,
    ) -> Result<()> {
        self.add(self.parts.len() - 1, writer.append(blocks, loaded)?);
        Ok(())
    }

    /// The index entries under `key`. Two processes may have stored the same replication.
    pub fn entries(&self, key: Key) -> impl Iterator<Item = &Entry> + Clone {
        let blocks = self.blocks.get(&key).into_iter().flatten();
        blocks.map(|each| &each.entry)
    }

    /// The positions of the parts that have a block under `key`, with repeats.
    pub(super) fn parts_with(&self, key: Key) -> impl Iterator<Item = usize> {
        let blocks = self.blocks.get(&key).into_iter().flatten();
        blocks.map(|each| each.part)
    }

    pub(super) fn has_other_releases(&self) -> bool {
        self.parts
            .iter()
            .any(|part| part.start.is_some() && !part.is_of_this_release)
    }

    /// The replications under `key` in which another release found no estimate.
    pub(super) fn given_up_elsewhere(&self, key: Key) -> impl Iterator<Item = u32> {
        let blocks = self.blocks.get(&key).into_iter().flatten();
        let others = blocks.filter(|each| !self.parts[each.part].is_of_this_release);
        let unusable = others.flat_map(|each| &each.entry.unusable);
        unusable
            .filter(|(_, status)| matches!(status, Status::Diverged | Status::Failed))
            .map(|(replication, _)| *replication)
    }

    /// Each set of packages that fits under `key` were made with.
    pub(super) fn loaded(&self, key: Key) -> impl Iterator<Item = &Loaded> {
        self.loaded.get(&key).into_iter().flatten()
    }

    /// The stored size of the blocks under `key`.
    pub fn bytes(&self, key: Key) -> u64 {
        self.entries(key).map(|entry| u64::from(entry.length)).sum()
    }

    /// The replications that are stored under `key`.
    pub fn stored(&self, key: Key) -> Replications {
        let blocks = self.blocks.get(&key).map_or(&[][..], Vec::as_slice);
        let window = |each: &Located| each.entry.span.first / WINDOW;
        // Shards interleave, so a window at a time keeps the pieces few.
        let windows = blocks
            .chunk_by(|a, b| window(a) == window(b))
            .map(|blocks| {
                let runs = blocks.iter().flat_map(|each| {
                    let span = each.entry.span;
                    let length = if span.step == 1 { span.count.max(1) } else { 1 };
                    let starts = (span.first..span.next()).step_by((length * span.step) as usize);
                    starts.map(move |start| start..start + length)
                });
                Replications::from_iter(runs)
            });
        windows.flat_map(|window| window.runs().to_vec()).collect()
    }

    /// The replications under `key` whose fits do not count in a summary.
    pub fn unusable(&self, key: Key) -> BTreeMap<u32, Status> {
        let mut found = BTreeMap::new();
        for &(replication, status) in self.entries(key).flat_map(|entry| &entry.unusable) {
            if replaces(found.get(&replication).copied(), status) {
                found.insert(replication, status);
            }
        }
        let retryable = found.iter().filter(|(_, status)| status.is_retryable());
        let retryable: BTreeSet<u32> = retryable.map(|(replication, _)| *replication).collect();
        for Entry { span, unusable, .. } in self.entries(key) {
            for &replication in retryable.range(span.first..span.next()) {
                let listed = unusable.binary_search_by_key(&replication, |(at, _)| *at);
                if span.contains(replication) && listed.is_err() {
                    found.remove(&replication);
                }
            }
        }
        found
    }

    /// Those of the first `replications` that are stored under every one of `keys`.
    pub fn finished(&self, keys: &[Key], replications: u32) -> Replications {
        let all = Replications::first(replications);
        keys.iter()
            .fold(all, |all, key| all.intersection(&self.stored(*key)))
    }

    /// Reads the fits of these replications, which are in increasing order and all stored.
    pub fn load(&self, key: Key, replications: &[u32]) -> Result<Fits> {
        let (Some(&first), Some(&last)) = (replications.first(), replications.last()) else {
            return Ok(Fits::default());
        };
        let all = self.blocks.get(&key).map_or(&[][..], Vec::as_slice);
        let before = |first| all.partition_point(|each| each.entry.span.first < first);
        let near = &all[before(first / WINDOW * WINDOW)..before(last + 1)];
        let mut wanted: Vec<_> = near
            .iter()
            .filter(|each| each.entry.span.next() > first)
            .collect();
        wanted.sort_by_key(|each| (each.part, each.offset));

        let mut fits = Fits {
            places: vec![None; replications.len()],
            blocks: Vec::with_capacity(wanted.len()),
        };
        // Each piece opens its part once.
        let pieces: Vec<_> = (wanted.chunk_by(|a, b| a.part == b.part))
            .flat_map(|in_part| {
                let bytes: u64 = in_part
                    .iter()
                    .map(|each| u64::from(each.entry.length))
                    .sum();
                in_part.chunks(in_part.len().div_ceil(1 + (bytes / PIECE_BYTES) as usize))
            })
            .collect();
        let read = pieces.par_iter().map(|piece| self.read(piece));
        let blocks = read.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for (each, block) in wanted.iter().zip(blocks) {
            fits.add(&each.entry, block, replications);
        }
        Ok(fits)
    }

    /// Reads blocks that are all in one part.
    fn read(&self, blocks: &[&Located]) -> Result<Vec<Block>> {
        let Part { path, file, .. } = &self.parts[blocks[0].part];
        let (open, passing) = (
            || File::open(path).map_err(Error::io("read", path)),
            OnceLock::new(),
        );
        let kept = if self.parts.len() <= MOST_OPEN_PARTS {
            file
        } else {
            &passing
        };
        let file = match kept.get() {
            Some(file) => file,
            None => open().map(|file| kept.get_or_init(|| file))?,
        };
        let mut bytes = Vec::new();
        let read = blocks.iter().map(|each| {
            bytes.resize(each.entry.length as usize, 0);
            (file.read_exact_at(&mut bytes, each.offset)).map_err(Error::io("read", path))?;
            Block::open(&each.entry, &bytes).ok_or_else(|| {
                Error::system(format!(
                    "{} was damaged while in use; the same command repairs it",
                    path.display()
                ))
            })
        });
        read.collect()
    }

    /// Visits the `chosen` replications in order.
    pub fn each_fit(
        &self,
        key: Key,
        chosen: &Replications,
        mut visit: impl FnMut(u32, StoredFit<'_>),
    ) -> Result<()> {
        let mut rest = chosen.iter();
        loop {
            let some: Vec<_> = rest.by_ref().take(WINDOW as usize).collect();
            if some.is_empty() {
                return Ok(());
            }
            let fits = self.load(key, &some)?;
            for (position, replication) in some.into_iter().enumerate() {
                visit(replication, fits.get(position));
            }
        }
    }
}

/// The fits of some replications under one key.
#[derive(Default)]
pub(crate) struct Fits {
    /// For each replication, its block and its position there.
    places: Vec<Option<(u32, u32)>>,
    blocks: Vec<Block>,
}

impl Fits {
    fn add(&mut self, entry: &Entry, block: Block, wanted: &[u32]) {
        for (at, replication) in entry.span.iter().enumerate() {
            let guess = replication.wrapping_sub(wanted[0]) as usize;
            let position = match wanted.get(guess) == Some(&replication) {
                true => Ok(guess),
                false => wanted.binary_search(&replication),
            };
            let Ok(position) = position else { continue };
            let place = &mut self.places[position];
            let status =
                |(block, at): (u32, u32)| self.blocks[block as usize].fit(at as usize).status;
            if place.is_none() || replaces(place.map(status), block.fit(at).status) {
                *place = Some((self.blocks.len() as u32, at as u32));
            }
        }
        self.blocks.push(block);
    }

    /// The fit of the replication at this position of those that were asked for.
    #[inline]
    pub fn get(&self, position: usize) -> StoredFit<'_> {
        let (block, at) = self.places[position].expect("only finished replications are read");
        self.blocks[block as usize].fit(at as usize)
    }
}
