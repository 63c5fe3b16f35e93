//! From a file's bytes to text.

use std::{fs::File, io::Read, path::Path};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use super::Reading;

/// The largest text file, which is held in memory.
const MOST_BYTES: u64 = 4_000_000_000;

/// How much text the encoding is guessed from.
const GUESS_BYTES: usize = 1 << 20;

/// What a file holds.
pub(super) enum Contents {
    Parquet,
    Text(String),
}

impl Contents {
    pub(super) fn load(path: &Path, encoding: Option<&'static Encoding>) -> Reading<Self> {
        let unreadable = |cause| format!("cannot be read: {cause}");
        let too_large =
            || format!("a text file may have at most {MOST_BYTES} bytes; save it as Parquet");
        let file = File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        let mut bytes = Vec::new();
        (&file)
            .take(5)
            .read_to_end(&mut bytes)
            .map_err(unreadable)?;
        match bytes[..] {
            // The fifth byte tells Parquet from a header whose first column is PAR1.
            [b'P', b'A', b'R', b'1', 0x15 | 0x19] => return Ok(Self::Parquet),
            [b'P', b'K', 3, 4, _] | [0xd0, 0xcf, 0x11, 0xe0, _] => {
                return Err("this is a workbook or a zip archive; save the data as CSV".into());
            }
            [0x1f, 0x8b, ..] => {
                return Err("this file is compressed; unpack it, or save the data as CSV".into());
            }
            _ if size > MOST_BYTES => return Err(too_large()),
            _ => bytes.reserve(size as usize),
        }
        file.take(MOST_BYTES)
            .read_to_end(&mut bytes)
            .map_err(unreadable)?;
        if bytes.len() as u64 > MOST_BYTES {
            return Err(too_large());
        }
        decode(bytes, encoding).map(Self::Text)
    }
}

fn decode(bytes: Vec<u8>, given: Option<&'static Encoding>) -> Reading<String> {
    let marked = Encoding::for_bom(&bytes).map(|(encoding, _)| encoding);
    let (bytes, encoding) = match marked.or(given) {
        Some(encoding) => (bytes, encoding),
        None => match String::from_utf8(bytes) {
            Ok(text) => return Ok(text),
            Err(error) => {
                let encoding = guess(error.as_bytes());
                (error.into_bytes(), encoding)
            }
        },
    };
    match encoding.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(format!(
            "this is not valid {} text; name its encoding with --encoding",
            encoding.name()
        )),
    }
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let from_first_accent = &bytes[Encoding::ascii_valid_up_to(bytes).saturating_sub(8)..];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(
        &from_first_accent[..from_first_accent.len().min(GUESS_BYTES)],
        false,
    );
    detector.guess(None, Utf8Detection::Deny)
}
