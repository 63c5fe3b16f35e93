//! How much room text takes.

/// The size of titles and legends, in CSS pixels.
pub(super) const TEXT: f64 = 11.0;

/// The viewer chooses the font, so this is a generous guess.
pub(super) fn text_width(text: &str, size: f64) -> f64 {
    let width = |letter: char| match letter {
        ' ' | '\u{a0}' | '.' | ',' | ':' | 'i' | 'j' | 'l' | 't' | 'f' | 'r' | '-' | '(' | ')' => {
            0.35
        }
        'm' | 'w' | 'A'..='Z' | '%' | '&' | '@' => 0.85,
        '\u{2e80}'.. => 1.0,
        _ => 0.6,
    };
    size * text.chars().map(width).sum::<f64>()
}

/// Breaks `text` into lines no wider than `width`: at spaces, or else at punctuation, or anywhere.
pub(super) fn wrap(text: &str, width: f64) -> Vec<String> {
    let fits = |text: &str| text_width(text.trim_end(), TEXT) <= width;
    let mut all = Vec::new();
    for paragraph in text.lines() {
        let mut lines: Vec<String> = Vec::new();
        let pieces = (paragraph.split_inclusive(' '))
            .flat_map(|word| {
                let is_long = !fits(word);
                word.split_inclusive(move |letter| is_long && "-_,:=".contains(letter))
            })
            .flat_map(|piece| {
                let is_long = !fits(piece);
                piece.split_inclusive(move |_| is_long)
            });
        for piece in pieces {
            match lines.last_mut() {
                Some(line) if fits(&format!("{line}{piece}")) => line.push_str(piece),
                _ => lines.push(piece.into()),
            }
        }
        all.append(&mut lines);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_keeps_every_letter_within_the_width() {
        let text = "saem baseline=piecewise, anunbrokenwordthatislongerthanaline";
        let lines = wrap(text, 80.0);
        assert_eq!(lines.concat(), text);
        assert!(lines.iter().any(|line| line.starts_with("piecewise,")));
        assert!(
            lines
                .iter()
                .all(|line| text_width(line.trim_end(), TEXT) <= 80.0)
        );
    }
}
