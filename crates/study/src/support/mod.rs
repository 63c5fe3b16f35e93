//! Small tools that know nothing of studies.

mod draft;
mod heap;
mod panics;
pub(crate) mod relay;
mod small_map;
mod text;

use std::{
    fs::File,
    hash::Hash,
    io,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use indexmap::IndexMap;

pub use draft::Draft;
pub(crate) use heap::keep_freed_memory;
pub(crate) use panics::catch_panic;
pub use small_map::SmallMap;
pub use survmc_core::text::{counted, printable};
pub use text::quoted;
pub(crate) use text::{from_to, note, quoted_words, ranges};

/// Beyond this, two whole numbers could round to one `f64`.
pub(crate) const EXACT_BELOW: f64 = (1u64 << 53) as f64;

/// Locks a value that stays whole if a holder panics.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The processors that this process may use. A Slurm job may see more than it was granted.
pub fn available_cpus() -> usize {
    let seen = std::thread::available_parallelism().map_or(1, usize::from);
    let granted = ["SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
    granted.map_or(seen, |granted| granted.clamp(1, seen))
}

/// The BLAKE3 hash of a file, in hexadecimal.
pub(crate) fn hash_file(path: &Path) -> io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    Ok(hasher
        .update_reader(File::open(path)?)?
        .finalize()
        .to_string())
}

/// The values that go with each key, in order of first appearance.
pub(crate) fn grouped<K: Hash + Eq, V>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> IndexMap<K, Vec<V>> {
    let mut groups: IndexMap<K, Vec<V>> = IndexMap::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}
