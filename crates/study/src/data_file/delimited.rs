//! Finding the table in a CSV or TSV file, and walking its rows.

use std::{cmp::Reverse, collections::BTreeSet};

use csv::StringRecord;
use survmc_core::Frame;

use super::{
    ReadOptions, Reading, Wanted, assemble,
    cells::Cells,
    header::{locate, plain_name},
    shown,
};

const SEPARATORS: [u8; 5] = *b",\t;| ";

/// How far down the header may stand, in rows and in bytes.
const SEARCHED_ROWS: usize = 100;
const SEARCHED_BYTES: usize = 1 << 21;

/// A file's text from some byte on, split at one separator.
#[derive(Clone, Copy)]
struct Split<'a> {
    text: &'a str,
    start: usize,
    separator: u8,
}

impl Split<'_> {
    /// Calls `visit` with each row that is not blank, and the bytes that the row spans, until it
    /// returns false.
    fn walk(
        self,
        mut visit: impl FnMut(&StringRecord, [usize; 2]) -> Reading<bool>,
    ) -> Reading<()> {
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .from_reader(&self.text.as_bytes()[self.start..]);
        let (mut row, mut from) = (StringRecord::new(), self.start);
        while reader
            .read_record(&mut row)
            .map_err(|cause| cause.to_string())?
        {
            let to = self.start + reader.position().byte() as usize;
            if !row.as_slice().trim_start().is_empty() && !visit(&row, [from, to])? {
                break;
            }
            from = to;
        }
        Ok(())
    }

    /// The first rows, cleaned, each with the bytes that it spans.
    fn head(self) -> Reading<Vec<(Vec<String>, [usize; 2])>> {
        let text = &self.text[..self.text.floor_char_boundary(self.start + SEARCHED_BYTES)];
        let mut rows = Vec::new();
        Self { text, ..self }.walk(|row, span| {
            rows.push((row.iter().map(|cell| clean(cell).into()).collect(), span));
            Ok(rows.len() < SEARCHED_ROWS)
        })?;
        // The last of these may have been cut short.
        rows.retain(|(_, [_, end])| *end < text.len() || text.len() == self.text.len());
        Ok(rows)
    }

    /// The line, from 1, of the row whose span starts at `byte`.
    fn line(self, byte: usize) -> usize {
        let rest = self.text[byte..].trim_start_matches(['\r', '\n']);
        1 + line_ends(&self.text[..self.text.len() - rest.len()]).count()
    }

    fn place(self, row: usize) -> String {
        let (mut seen, mut byte) = (0, self.start);
        let _ = self.walk(|_, [from, _]| {
            (seen, byte) = (seen + 1, from);
            Ok(seen <= row)
        });
        format!("row {} (line {})", row + 1, self.line(byte))
    }
}

/// The position after each line break, whether it is LF, CRLF or CR.
fn line_ends(text: &str) -> impl Iterator<Item = usize> {
    let ends = text
        .match_indices(['\r', '\n'])
        .filter(|(at, _)| !text[*at..].starts_with("\r\n"));
    ends.map(|(at, _)| at + 1)
}

/// A cell without padding, or the quotes that a space before them hid from the CSV reader.
#[inline]
fn clean(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'#'..=b'~'] | [b'#'..=b'~', .., b'#'..=b'~'] => cell,
        _ => {
            let cell = cell.trim_matches(|letter: char| {
                letter.is_whitespace() || matches!(letter, '\0' | '\u{feff}')
            });
            let unquoted = cell
                .strip_prefix('"')
                .and_then(|cell| cell.strip_suffix('"'));
            unquoted.map_or(cell, str::trim)
        }
    }
}

/// The header, and the rows under it. Of the first rows split in each way, it is the one with the
/// most wanted names, or failing that the one with the most cells.
fn find_table<'a>(
    text: &'a str,
    wanted: &[Wanted],
    options: &ReadOptions,
) -> Reading<(Vec<String>, Split<'a>)> {
    let start = options
        .skip
        .checked_sub(1)
        .map_or(0, |last| line_ends(text).nth(last).unwrap_or(text.len()));
    let names: BTreeSet<String> = wanted
        .iter()
        .map(|column| plain_name(&column.name))
        .collect();
    let mut best: Option<(_, Vec<String>, Split<'_>)> = None;
    'search: for &separator in options
        .separator
        .as_ref()
        .map_or(&SEPARATORS[..], std::slice::from_ref)
    {
        let split = Split {
            text,
            start,
            separator,
        };
        for (cells, [from, end]) in split.head()? {
            let found: BTreeSet<String> = cells
                .iter()
                .map(|cell| plain_name(cell))
                .filter(|name| names.contains(name))
                .collect();
            let width = if found.is_empty() { cells.len() } else { 0 };
            let rank = (found.len(), separator != b' ', width, Reverse(from));
            if best.as_ref().is_none_or(|(leader, ..)| rank > *leader) {
                best = Some((
                    rank,
                    cells,
                    Split {
                        start: end,
                        ..split
                    },
                ));
            }
            // Nothing can beat a first row that has every name.
            if rank == (names.len().max(1), true, 0, Reverse(start)) {
                break 'search;
            }
        }
    }
    let (_, mut header, rows) =
        best.ok_or("there is no header row: the file is empty, or its first line is over 2 MB")?;
    if header.iter().any(|name| name.contains('\0')) {
        return Err(
            "this is not CSV or Parquet; if it is UTF-16 text, pass --encoding utf-16le".into(),
        );
    }
    if has_row_names(header.len(), rows)? {
        header.insert(0, String::new());
    }
    Ok((header, rows))
}

/// Whether every row starts with a name that the header has no cell for, as R's `write.table`
/// writes them. Unquoted decimal commas also add a cell, so the names must look like names.
fn has_row_names(header_cells: usize, rows: Split<'_>) -> Reading<bool> {
    let head = rows.head()?;
    // R counts rows from 1 and pandas from 0.
    let first_number = usize::from(head.first().is_none_or(|(cells, _)| cells[0] != "0"));
    let is_name = |(number, (cells, [from, _])): (usize, &(Vec<String>, [usize; 2]))| {
        let quoted = rows.text[*from..].trim_start().starts_with('"');
        cells.len() == header_cells + 1
            && (quoted || cells[0] == (first_number + number).to_string())
    };
    let names: BTreeSet<&String> = head.iter().map(|(cells, _)| &cells[0]).collect();
    let only_trailing_separators = head
        .iter()
        .all(|(cells, _)| cells.last().is_some_and(String::is_empty));
    Ok(!only_trailing_separators
        && names.len() == head.len()
        && head.iter().enumerate().all(is_name))
}

/// Refuses a row whose cells cannot be matched with the header's.
fn check_shape(
    row: &StringRecord,
    named_cells: usize,
    header_cells: usize,
    separator: u8,
) -> Reading<()> {
    if row.as_slice().as_bytes().contains(&b'\n') {
        let is_row =
            |line: &str| line.bytes().filter(|&byte| byte == separator).count() + 1 >= named_cells;
        if row.iter().flat_map(|cell| cell.lines().skip(1)).any(is_row) {
            return Err(
                "opens a quote that takes in the rows after it; close or remove the quote".into(),
            );
        }
    }
    let overflows = (header_cells..row.len()).any(|at| !clean(&row[at]).is_empty());
    let remedy = if row.len() < named_cells {
        "complete it, or delete it if it is a note"
    } else if overflows {
        "put quotes around each cell that holds the separator, as a decimal comma may"
    } else {
        return Ok(());
    };
    let cells = if row.len() == 1 { "cell" } else { "cells" };
    Err(format!(
        "has {} {cells} where the header has {named_cells}; {remedy}",
        row.len()
    ))
}

fn is_total(cell: &str) -> bool {
    ["total", "totals", "grand total", "sum"]
        .iter()
        .any(|word| cell.trim_end_matches(':').eq_ignore_ascii_case(word))
}

pub(super) fn header(text: &str, wanted: &[Wanted], options: &ReadOptions) -> Reading<Vec<String>> {
    Ok(find_table(text, wanted, options)?.0)
}

pub(super) fn read(text: &str, wanted: &[Wanted], options: &ReadOptions) -> Reading<Frame> {
    let (header, rows) = find_table(text, wanted, options)?;
    let located = locate(wanted, &header)?;
    let mut columns: Vec<Cells<'_>> = located
        .iter()
        .map(|(column, _)| Cells::new(column, options))
        .collect();
    let named_cells = header
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let (mut count, mut totals) = (0, Vec::new());
    rows.walk(|row, [from, _]| {
        check_shape(row, named_cells, header.len(), rows.separator).map_err(|fault| {
            format!(
                "line {}, which starts with {}, {fault}",
                rows.line(from),
                shown(&row[0])
            )
        })?;
        for (cells, (_, position)) in columns.iter_mut().zip(&located) {
            cells.push(clean(row.get(*position).unwrap_or_default()));
        }
        if totals.len() < 2 && is_total(clean(&row[0])) {
            totals.push(count);
        }
        count += 1;
        Ok(true)
    })?;
    match totals[..] {
        _ if count == 0 => Err("there are no rows under the header".into()),
        [row] if row + 1 == count => Err(format!(
            "{} holds totals, not data; delete it",
            rows.place(row)
        )),
        // Semicolons come from regions where a point groups thousands.
        _ => assemble(columns, rows.separator == b';', &|row| rows.place(row)),
    }
}
