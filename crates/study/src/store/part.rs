//! A part: the file that one process appends its blocks to.
//!
//! After [`MAGIC`] come records: the length of a [`Head`] (4 bytes, little-endian), its digest,
//! the head, then the blocks that it lists. A head or a block counts only if its digest is right,
//! so a save that was cut short is as if it had not been made.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufReader, BufWriter, Read, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{
    Entry, Key, Redo, Shard,
    block::{Digest, digest},
};
use crate::{Error, Result, external::Loaded};

const MAGIC: &[u8; 14] = b"survmc part 1\n";
/// Follows the [`Start`] in its head. The first release wrote nothing there.
const RELEASE: &[u8] = env!("CARGO_PKG_VERSION").as_bytes();
const EXTENSION: &str = "part";
/// A process counts as alive for at most this long after it last wrote, whatever its lock says:
/// NFS can keep the lock of a node that has died.
const SILENCE: Duration = Duration::from_secs(90);

/// Stored by position: changing it needs a new format.
#[derive(Serialize, Deserialize)]
enum Head {
    Start(Start),
    Blocks(Vec<Entry>, Vec<(Key, Loaded)>),
    End,
}

/// Who wrote a part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Start {
    /// The identity of the study.
    pub study: String,
    pub redo: Redo,
    pub threads: u32,
    /// A digest of the host's name.
    host: Digest,
}

fn this_host() -> Digest {
    digest(rustix::system::uname().nodename().to_bytes())
}

/// The file that the writer of `part` locks. SMB would let nobody read a part that was locked itself.
fn lock_path(part: &Path) -> PathBuf {
    part.with_extension("lock")
}

/// What is wrong with a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Damage {
    CutShort,
    Checksum,
}

/// A part as it was found.
#[derive(Debug)]
pub(super) struct Part {
    pub path: PathBuf,
    pub shard: Option<Shard>,
    pub start: Option<Start>,
    pub damage: Option<Damage>,
    pub is_of_this_release: bool,
    /// The number of its sound blocks.
    pub blocks: usize,
    /// Whether its process is alive and holds its lock. File systems differ in what they show.
    pub locked: bool,
    /// Whether its process seems to be alive.
    pub running: bool,
    /// The file, once it has been kept open for reading.
    pub file: OnceLock<File>,
}

/// The blocks of a part, each with its place in the file, and the packages that made them.
#[derive(Default)]
pub(super) struct Contents {
    pub blocks: Vec<(Entry, u64)>,
    pub loaded: Vec<(Key, Loaded)>,
}

impl Part {
    /// The parts in `folder`, still unread, in order of name.
    pub fn list(folder: &Path) -> Result<Vec<Self>> {
        let failed = Error::io("read", folder);
        let mut paths = match fs::read_dir(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            files => (files.map_err(&failed)?)
                .map(|file| file.map(|file| file.path()).map_err(&failed))
                .collect::<Result<_>>()?,
        };
        paths.retain(|path| path.extension().is_some_and(|end| end == EXTENSION));
        paths.sort();
        Ok(paths.into_iter().map(Self::at).collect())
    }

    fn at(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let label = name.split('.').next().unwrap_or_default();
        let shard = label.strip_prefix("shard-");
        Self {
            shard: shard.and_then(|label| label.replace("-of-", "/").parse().ok()),
            path,
            start: None,
            damage: None,
            is_of_this_release: false,
            blocks: 0,
            locked: false,
            running: false,
            file: OnceLock::new(),
        }
    }

    /// Removes the lock file that a killed process left, as far as it can.
    pub fn remove_lock(&self) {
        let _ = fs::remove_file(lock_path(&self.path));
    }

    /// Reads the index. With `verify`, it also reads the blocks and leaves out damaged ones.
    pub fn scan(&mut self, verify: bool) -> Result<Contents> {
        let path = self.path.clone();
        let failed = Error::io("read", &path);
        let file = File::open(&path).map_err(&failed)?;
        let lock = File::open(lock_path(&path)).map_or(Ok(()), |file| file.try_lock_shared());
        let metadata = file.metadata().map_err(&failed)?;
        let mut contents = Contents::default();
        let ended = match self.read_records(file, metadata.len(), verify, &mut contents) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                self.damage.get_or_insert(Damage::CutShort);
                false
            }
            read => read.map_err(&failed)?,
        };
        let lock_tells =
            lock.is_ok() && (self.start.as_ref()).is_none_or(|start| start.host == this_host());
        let age = metadata.modified().map_err(&failed)?.elapsed();
        self.running = !ended && !lock_tells && age.unwrap_or_default() < SILENCE;
        self.locked = self.running && matches!(lock, Err(TryLockError::WouldBlock));
        if self.running && self.damage == Some(Damage::CutShort) {
            self.damage = None;
        }
        Ok(contents)
    }

    /// Returns whether the part has its end.
    fn read_records(
        &mut self,
        file: File,
        size: u64,
        verify: bool,
        contents: &mut Contents,
    ) -> io::Result<bool> {
        let mut cursor = Cursor {
            file: BufReader::new(file),
            position: 0,
            size,
            buffer: Vec::new(),
        };
        if cursor.read(MAGIC.len() as u32)? != MAGIC {
            self.damage = Some(Damage::Checksum);
            return Ok(false);
        }
        while cursor.position < size {
            let length = u32::from_le_bytes(cursor.array()?);
            let expected: Digest = cursor.array()?;
            let bytes = cursor.read(length)?;
            let head = (digest(bytes) == expected).then(|| postcard::take_from_bytes(bytes).ok());
            match head.flatten() {
                Some((Head::Start(start), release)) => {
                    (self.start, self.is_of_this_release) = (Some(start), release == RELEASE);
                }
                Some((Head::End, _)) => return Ok(true),
                Some((Head::Blocks(entries, loaded), _)) => {
                    contents.loaded.extend(loaded);
                    for entry in entries {
                        let offset = cursor.position;
                        if !verify {
                            cursor.skip(entry.length)?;
                        } else if digest(cursor.read(entry.length)?) != entry.digest {
                            self.damage = Some(Damage::Checksum);
                            continue;
                        }
                        contents.blocks.push((entry, offset));
                    }
                }
                None => {
                    self.damage = Some(Damage::Checksum);
                    break;
                }
            }
        }
        Ok(false)
    }
}

/// Reads no further than the size that the file had when it was opened.
struct Cursor {
    file: BufReader<File>,
    position: u64,
    size: u64,
    buffer: Vec<u8>,
}

impl Cursor {
    fn advance(&mut self, length: u32) -> io::Result<()> {
        self.position += u64::from(length);
        match self.position <= self.size {
            true => Ok(()),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }

    fn skip(&mut self, length: u32) -> io::Result<()> {
        self.advance(length)?;
        self.file.seek_relative(length.into())
    }

    fn read(&mut self, length: u32) -> io::Result<&[u8]> {
        self.advance(length)?;
        self.buffer.resize(length as usize, 0);
        self.file.read_exact(&mut self.buffer)?;
        Ok(&self.buffer)
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let bytes = self.read(N as u32)?;
        Ok(std::array::from_fn(|at| bytes[at]))
    }
}

/// Joins small blocks into few writes. A larger buffer costs more in fresh pages than it saves.
const BUFFER_BYTES: usize = 1 << 16;

/// Appends to a new part.
pub(crate) struct PartWriter {
    path: PathBuf,
    file: BufWriter<File>,
    position: u64,
    _lock: Option<File>,
    /// Whether a record was left unfinished, after which no other could be read.
    is_torn: bool,
}

impl PartWriter {
    pub(super) fn create(
        folder: &Path,
        shard: Option<Shard>,
        (study, redo): (String, Redo),
        threads: usize,
    ) -> Result<(Self, Part)> {
        let label = shard.map_or("run".to_owned(), |Shard { index, count }| {
            format!("shard-{index}-of-{count}")
        });
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (now, process) = (now.as_nanos(), std::process::id());
        let path = folder.join(format!("{label}.{now}-{process}.{EXTENSION}"));
        fs::create_dir_all(folder).map_err(Error::io("create", folder))?;
        // The lock only saves duplicated work, and some file systems have none.
        let lock = File::create_new(lock_path(&path))
            .and_then(|file| file.try_lock().map(|()| file).map_err(Into::into));
        let file = File::create_new(&path).map_err(Error::io("create", &path))?;
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, file);
        file.write_all(MAGIC).map_err(Error::io("write", &path))?;
        let mut writer = Self {
            path: path.clone(),
            file,
            position: MAGIC.len() as u64,
            _lock: lock.ok(),
            is_torn: false,
        };
        let start = Start {
            study,
            redo,
            threads: threads as u32,
            host: this_host(),
        };
        writer.record(&Head::Start(start), &[])?;
        Ok((writer, Part::at(path)))
    }

    /// Returns where the first block starts.
    fn record(&mut self, head: &Head, blocks: &[Vec<u8>]) -> Result<u64> {
        if self.is_torn {
            return Err(self.failure(io::Error::other("an earlier write failed")));
        }
        let release = if matches!(head, Head::Start(_)) {
            RELEASE
        } else {
            &[]
        };
        let mut head = postcard::to_stdvec(head).map_err(Error::system)?;
        head.extend(release);
        let (length, digest) = ((head.len() as u32).to_le_bytes(), digest(&head));
        let mut write = |bytes: &[u8]| {
            self.position += bytes.len() as u64;
            self.file.write_all(bytes).map(|()| self.position)
        };
        let written = (|| {
            let start = write(&[&length[..], &digest, &head].concat())?;
            blocks.iter().try_for_each(|block| write(block).map(drop))?;
            Ok(start)
        })();
        let flushed = written.and_then(|start| self.file.flush().map(|()| start));
        self.is_torn = flushed.is_err();
        flushed.map_err(|cause| self.failure(cause))
    }

    /// Hands these blocks to the operating system, after which killing the process loses nothing.
    pub(super) fn append(
        &mut self,
        blocks: Vec<(Entry, Vec<u8>)>,
        loaded: Vec<(Key, Loaded)>,
    ) -> Result<Contents> {
        let (entries, blocks): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
        let mut offset = self.record(&Head::Blocks(entries.clone(), loaded.clone()), &blocks)?;
        let place = |entry: Entry| {
            let start = offset;
            offset += u64::from(entry.length);
            (entry, start)
        };
        let blocks = entries.into_iter().map(place).collect();
        Ok(Contents { blocks, loaded })
    }

    /// Waits until what was appended would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        (self.file.get_ref().sync_data()).map_err(|cause| self.failure(cause))
    }

    /// Records that the process has stopped.
    pub fn end(mut self) -> Result<()> {
        self.record(&Head::End, &[])?;
        self.sync()
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::system(format!(
            "cannot write {}: {cause}. The fits saved earlier are kept: once that is put right, \
             the same command resumes",
            self.path.display()
        ))
    }
}

impl Drop for PartWriter {
    fn drop(&mut self) {
        let _ = fs::remove_file(lock_path(&self.path));
    }
}
