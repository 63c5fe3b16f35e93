//! The results folder: its manifest, and the parts that hold every finished fit.
//!
//! Each process appends to a part of its own, so nothing rests on a lock. A fit is stored under a
//! key made of everything that decides its numbers, so rows of different studies cannot mix.

mod archive;
mod block;
mod changes;
mod completion;
mod faults;
mod folder;
mod gather;
mod index;
mod manifest;
mod part;
mod precision;
mod publish;
mod replications;
mod shard;
mod update;

pub(crate) use block::{Block, Entry, Key, Span, StoredFit, WINDOW};
pub(crate) use completion::Completion;
pub(crate) use folder::Folder;
#[cfg(test)]
pub(crate) use gather::gather_as;
pub(crate) use gather::{Gathered, check_parameter_count, gather};
pub(crate) use index::{Reading, Store};
pub use manifest::{FORMAT, Machine, Manifest, Redo, ScenarioRecord, TablesRecord};
pub(crate) use part::PartWriter;
pub(crate) use precision::{Goal, Stopping};
pub(crate) use publish::DraftTables;
pub(crate) use replications::Replications;
pub(crate) use shard::MOST_SHARDS;
pub use shard::Shard;
pub use update::Redoing;
pub(crate) use update::{FolderRequest, FolderUpdate};
