//! The order of plain text: that of R's `sort` in an English locale, on every machine.
//!
//! It follows the Unicode collation algorithm (UTS #10) in ICU's root order: spaces and marks,
//! then digits, then letters. Accents settle only ties, and then case, with small letters first.

use std::iter;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Marks in their order. Any other comes where `\0` stands.
const MARKS: &str = "\t\n\r _-‐–—,;:!?.'‘’\"“”()[]{}@*/\\&#%`^°+±÷×<=>|~−\0$£€";
/// The common accents in their order: acute, grave, breve, circumflex, caron, ring, umlaut, tilde.
const ACCENTS: &str = "\u{301}\u{300}\u{306}\u{302}\u{30c}\u{30a}\u{308}\u{303}";

/// Spells out the letters that Unicode does not decompose, each with a stroke as its accent.
fn spelled_out(letter: char) -> Option<&'static str> {
    Some(match letter {
        'ß' => "s\u{338}s",
        'æ' => "a\u{338}e",
        'œ' => "o\u{338}e",
        'ø' => "o\u{338}",
        'ł' => "l\u{338}",
        'đ' | 'ð' => "d\u{338}",
        _ => return None,
    })
}

/// Texts sort as their keys do. A key has the letters, then the accents, then the capitals, and a
/// 0 ends each part.
pub(crate) fn sort_key(text: &str) -> impl Ord + '_ {
    /// Enough for any character.
    const LETTER_BITS: u32 = 21;
    let weight = |letter: char| {
        let place = match letter.is_alphanumeric() {
            true => None,
            false => MARKS.find(letter).or(MARKS.find('\0')),
        };
        (1 + place.unwrap_or(MARKS.len()) as u32) << LETTER_BITS | letter as u32
    };
    let mut key = Vec::with_capacity(3 * text.len() + 2);
    if text.is_ascii() {
        key.extend(
            text.chars()
                .map(|letter| weight(letter.to_ascii_lowercase())),
        );
        key.extend(
            iter::once(0)
                .chain(iter::repeat_n(1, text.len()))
                .chain([0]),
        );
        key.extend(
            text.bytes()
                .map(|byte| u32::from(byte.is_ascii_uppercase())),
        );
        return (key, text);
    }
    let (mut accents, mut capitals) = (Vec::new(), Vec::new());
    for character in text.nfkd() {
        let small = character.to_lowercase().next().unwrap_or(character);
        let mut buffer = [0; 4];
        let spelling = spelled_out(small).unwrap_or_else(|| small.encode_utf8(&mut buffer));
        for letter in spelling.chars() {
            if is_combining_mark(letter) {
                accents.push(2 + ACCENTS.find(letter).unwrap_or(letter as usize) as u32);
                continue;
            }
            key.push(weight(letter));
            accents.push(1);
            capitals.push(u32::from(small != character));
        }
    }
    key.extend(iter::once(0).chain(accents).chain([0]).chain(capitals));
    (key, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_sorts_as_in_r() {
        let in_r = include_str!("sorted_by_r.txt").lines().skip(1);
        let expected: Vec<&str> = in_r.collect();
        let mut texts = expected.clone();
        texts.sort();
        texts.sort_by_key(|text| sort_key(text));
        assert_eq!(texts, expected);
    }
}
