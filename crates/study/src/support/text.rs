//! Words and numbers as messages write them.

use std::{
    ffi::OsStr,
    fmt::Display,
    io::{self, Write},
};

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed pipe.
pub(crate) fn note(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// A path or an argument as one word of a shell command.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(&word).unwrap_or_default().into_owned()
}

/// Arguments as they are typed in a shell.
pub(crate) fn quoted_words(words: &[impl AsRef<OsStr>]) -> String {
    Vec::from_iter(words.iter().map(quoted)).join(" ")
}

/// Increasing numbers as Slurm's `--array` writes them: `3,7-9`.
pub(crate) fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let numbers: Vec<_> = numbers.into_iter().collect();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// The least and the greatest of `values`, or one of them if they look the same.
pub(crate) fn from_to(
    values: impl Iterator<Item = f64> + Clone,
    show: impl Fn(f64) -> String,
) -> Option<String> {
    let (least, greatest) = (values.clone().reduce(f64::min)?, values.reduce(f64::max)?);
    Some(match [least, greatest].map(show) {
        [least, greatest] if least == greatest => least,
        [least, greatest] => format!("{least} to {greatest}"),
    })
}
