//! Tables as LaTeX, sized for the text width of the `article` class.

use survmc_core::text::wrap;

use super::{Kind, Shown};

/// A table with more lines than this may not fit a page, so it is a `longtable`.
const MOST_LINES_IN_A_FLOAT: usize = 36;
/// A table with no more rows than this may give each two lines, and still be a float.
const MOST_DOUBLED_ROWS: usize = MOST_LINES_IN_A_FLOAT / 2;
/// Each font size, with the number of digits that fill a line.
const SIZES: [(&str, usize); 3] = [
    (r"\small", 74),
    (r"\footnotesize", 80),
    (r"\scriptsize", 86),
];
/// The space between columns, in digits.
const SEPARATION: usize = 2;
/// The least width of a column of text that wraps, in digits.
const NARROWEST: usize = 9;
/// A name may break after these.
const BREAKS: [char; 6] = ['.', ',', ':', '=', '_', '/'];

impl Shown {
    pub fn latex(&self, name: &str, caption: &str) -> String {
        let (size, wrapped) = self.layout();
        let cell = |column: usize, text: &str, kind: Kind| match (kind, wrapped[column]) {
            (Kind::Number, _) => number(text),
            (_, None) => escape(text),
            (_, Some(share)) => paragraph(share, text),
        };
        let kinds = || self.headings.iter().map(|heading| heading.1);
        let headings = self
            .headings
            .iter()
            .enumerate()
            .map(|(column, (text, kind))| match (kind, wrapped[column]) {
                (Kind::Number, _) => stacked(text, self.width(column)),
                _ => cell(column, text, *kind),
            });
        let head = format!(
            "\\toprule\n{} \\\\\n\\midrule",
            headings.collect::<Vec<_>>().join(" & ")
        );

        let mut body = Vec::new();
        let mut lines = 0;
        let (count, line) = (self.headings.len(), SIZES[0].1);
        let mut starts = Vec::new();
        for (heading, cells) in &self.rows {
            if !heading.is_empty() {
                body.extend((!body.is_empty()).then(|| r"\addlinespace".to_owned()));
                let heading = format!("Scenario {heading}");
                let text = match heading.len() > line {
                    true => paragraph(0.95, &heading),
                    false => escape(&heading),
                };
                starts.push(body.len());
                body.push(format!(
                    r"\multicolumn{{{count}}}{{@{{}}l}}{{\itshape {text}}} \\"
                ));
                lines += 2;
            }
            let set = cells.iter().zip(kinds()).enumerate();
            let set: Vec<_> = set.map(|(at, (text, kind))| cell(at, text, kind)).collect();
            body.push(format!(r"{} \\", set.join(" & ")));
            let heights = cells.iter().zip(&wrapped).map(|(text, share)| {
                share.map_or(1, |share| {
                    1 + (text.len() as f64 / (share * line as f64)) as usize
                })
            });
            lines += heights.max().unwrap_or(1);
        }

        let align = |kind| if kind == Kind::Number { 'r' } else { 'l' };
        let columns = format!("{{@{{}}{}@{{}}}}", kinds().map(align).collect::<String>());
        let caption = format!(r"\caption{{{}}}\label{{tab:{name}}}", escape(caption));
        let sizing = format!(r"{size}\setlength{{\tabcolsep}}{{4pt}}");
        if lines <= MOST_LINES_IN_A_FLOAT {
            let body = body.join("\n");
            return format!(
                "% Needs \\usepackage{{booktabs}}.\n\\begin{{table}}[htbp]\n\\centering\n{caption}\n\
                 \\smallskip{sizing}\n\\begin{{tabular}}{columns}\n{head}\n{body}\n\\bottomrule\n\
                 \\end{{tabular}}\n\\end{{table}}\n"
            );
        }
        // No page may end with a scenario's heading.
        starts.into_iter().for_each(|start| body[start].push('*'));
        let body = body.join("\n");
        format!(
            "% Needs \\usepackage{{booktabs,longtable}}.\n\\begingroup{sizing}\
             \\setlength{{\\LTcapwidth}}{{\\linewidth}}\n\\begin{{longtable}}{columns}\n{caption} \\\\\n\
             {head}\n\\endfirsthead\n{head}\n\\endhead\n\\bottomrule\n\\endfoot\n{body}\n\
             \\end{{longtable}}\n\\endgroup\n"
        )
    }

    /// The letters in a column's widest cell. A heading over numbers can break between words.
    fn width(&self, column: usize) -> usize {
        let (heading, kind) = &self.headings[column];
        let words = heading.split(|letter| letter == ' ' && *kind == Kind::Number);
        let cells = self.rows.iter().map(|row| row.1[column].as_str());
        cells
            .chain(words)
            .map(|text| text.chars().count())
            .max()
            .unwrap_or(0)
    }

    fn is_number(&self, column: usize) -> bool {
        self.headings[column].1 == Kind::Number
    }

    /// Each column's least and natural width in digits. Points, spaces and parentheses are narrower
    /// than digits; letters may be wider. Text can wrap down to its longest word.
    fn widths(&self) -> Vec<[usize; 2]> {
        let hundredths = |column: usize| {
            let heading = &self.headings[column].0;
            if self.is_number(column) {
                return [(self.width(column) * 88).max(longest_word(heading) * 100); 2];
            }
            let cells = self.rows.iter().map(|row| &row.1[column]).chain([heading]);
            let words = cells
                .flat_map(|text| text.split_inclusive(BREAKS))
                .flat_map(|text| text.split_inclusive('-'))
                .map(longest_word);
            let least = words.max().unwrap_or(0).min(2 * NARROWEST);
            [least * 100, self.width(column) * 110]
        };
        let columns = (0..self.headings.len()).map(hundredths);
        columns
            .map(|ends| ends.map(|end| end.div_ceil(100)))
            .collect()
    }

    /// The table in parts that each fit the page. A short one stays whole if putting the errors
    /// under their values is enough.
    pub fn fitted(self) -> Vec<Self> {
        let is_short = self.rows.len() <= MOST_DOUBLED_ROWS;
        let narrow = is_short.then(|| self.with_errors_below().blocks());
        match (self.blocks(), narrow) {
            (wide, Some(narrow)) if wide.len() > 1 && narrow.len() == 1 => narrow,
            (wide, _) => wide,
        }
    }

    fn with_errors_below(&self) -> Self {
        let rows = self.rows.iter().flat_map(|(start, cells)| {
            let split = |(column, text): (usize, &String)| {
                let at = text.find(" (").filter(|_| self.is_number(column));
                let (value, error) = text.split_at(at.unwrap_or(text.len()));
                (value.to_owned(), error.trim_start().to_owned())
            };
            let (values, errors): (_, Vec<_>) = cells.iter().enumerate().map(split).unzip();
            let errors = Some(errors).filter(|errors| !errors.concat().is_empty());
            let errors = errors.map(|errors| (String::new(), errors));
            [(start.clone(), values)].into_iter().chain(errors)
        });
        Self {
            headings: self.headings.clone(),
            rows: rows.collect(),
        }
    }

    /// The table as the fewest blocks of columns that each fit the page. Each repeats the columns
    /// of text that the table starts with.
    fn blocks(mut self) -> Vec<Self> {
        for (heading, _) in self.headings.iter_mut().filter(|at| at.1 == Kind::Number) {
            *heading = Vec::from_iter(heading.split(' ').map(stackable)).join(" ");
        }
        let (widths, count) = (self.widths(), self.headings.len());
        let keys = (0..count).take_while(|&at| !self.is_number(at)).count();
        let rest = Vec::from_iter(keys..count);
        let columns = |block: &[usize]| Vec::from_iter((0..keys).chain(block.iter().copied()));
        let fits = |block| total(&widths, columns(block).into_iter(), NARROWEST) <= SIZES[2].1;
        let mut sizes = (1..=rest.len()).map(|blocks| rest.len().div_ceil(blocks));
        let blocks = match sizes.find(|&size| rest.chunks(size).all(fits)) {
            Some(size) => rest.chunks(size).map(columns).collect(),
            None => vec![columns(&rest)],
        };
        let block = |columns: Vec<usize>| {
            let row = |(start, cells): &(String, Vec<String>)| {
                (
                    start.clone(),
                    columns.iter().map(|&at| cells[at].clone()).collect(),
                )
            };
            Self {
                headings: columns
                    .iter()
                    .map(|&at| self.headings[at].clone())
                    .collect(),
                rows: self.rows.iter().map(row).collect(),
            }
        };
        blocks.into_iter().map(block).collect()
    }

    /// The font size, and the share of the line given to each column of text that must wrap.
    fn layout(&self) -> (&'static str, Vec<Option<f64>>) {
        let widths = self.widths();
        let whole = |most| total(&widths, 0..widths.len(), most);
        let (size, line) = (SIZES.into_iter())
            .find(|&(_, line)| whole(2 * NARROWEST) <= line)
            .unwrap_or(SIZES[SIZES.len() - 1]);
        let most = (NARROWEST..=line).rev().find(|&most| whole(most) <= line);
        let most = most.unwrap_or(NARROWEST);
        let share = |&[least, natural]: &[usize; 2]| {
            (natural > most.max(least)).then_some(most.max(least) as f64 / line as f64)
        };
        (size, widths.iter().map(share).collect())
    }
}

/// The width of some columns together, if text wraps at `most` digits where it can.
fn total(widths: &[[usize; 2]], columns: impl Iterator<Item = usize>, most: usize) -> usize {
    let each = columns.map(|at| widths[at][1].min(most).max(widths[at][0]) + SEPARATION);
    each.sum::<usize>().saturating_sub(SEPARATION)
}

/// In digits. Capitals and signs are about half as wide again.
fn longest_word(text: &str) -> usize {
    let halves = |letter: char| {
        if letter.is_lowercase() || letter.is_numeric() {
            2
        } else {
            3
        }
    };
    let words = text
        .split(' ')
        .map(|word| word.chars().map(halves).sum::<usize>() / 2);
    words.max().unwrap_or(0)
}

/// A word of a heading, with spaces at which it can be stacked if it is wider than any number.
fn stackable(word: &str) -> String {
    if word.len() <= 2 * NARROWEST {
        return word.into();
    }
    let mut lines = vec![String::new()];
    for piece in word.split_inclusive(|letter| letter == '-' || BREAKS.contains(&letter)) {
        match lines.last_mut() {
            Some(line) if line.len() < NARROWEST => line.push_str(piece),
            _ => lines.push(piece.into()),
        }
    }
    lines.join(" ")
}

/// A heading broken into lines of at most `width` letters.
fn stacked(heading: &str, width: usize) -> String {
    let lines = wrap(heading, |line| line.len() <= width);
    let lines: Vec<_> = lines.iter().map(|line| escape(line)).collect();
    match &lines[..] {
        [line] => line.clone(),
        _ => format!(
            r"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{}\end{{tabular}}",
            lines.join(r"\\")
        ),
    }
}

/// Text that wraps in a share of the line, even inside a dotted name.
fn paragraph(share: f64, text: &str) -> String {
    let pieces = text.split_inclusive(BREAKS);
    let mut set = String::new();
    for piece in pieces {
        if !set.is_empty() && piece.starts_with(char::is_alphabetic) {
            set.push_str(r"\allowbreak{}");
        }
        set.push_str(&escape(piece));
    }
    format!(r"\parbox[t]{{{share:.2}\linewidth}}{{\raggedright\hspace{{0pt}}{set}\strut}}")
}

/// Sets each number of a cell in mathematics, for its minus sign and power of ten.
fn number(text: &str) -> String {
    let set = |word: &str| {
        let digits = word.trim_matches(['(', ')']);
        let plain = digits.replace('−', "-").replace("inf", r"\infty");
        let set = match plain.split_once('e') {
            Some((mantissa, power)) => format!(r"${mantissa}{{\times}}10^{{{power}}}$"),
            None if plain != digits => format!("${plain}$"),
            None => escape(digits),
        };
        word.replace(digits, &set)
    };
    text.split(' ').map(set).collect::<Vec<_>>().join(" ")
}

/// `text` such that pdfLaTeX prints it, whatever the font encoding.
fn escape(text: &str) -> String {
    const SYMBOLS: &str = r"α\alpha β\beta γ\gamma δ\delta ε\varepsilon ζ\zeta η\eta θ\theta ι\iota
        κ\kappa λ\lambda μ\mu µ\mu ν\nu ξ\xi π\pi ρ\rho σ\sigma τ\tau υ\upsilon φ\phi χ\chi ψ\psi
        ω\omega Γ\Gamma Δ\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Φ\Phi Ψ\Psi Ω\Omega ≤\le ≥\ge
        ≠\ne ≈\approx ±\pm ×\times ·\cdot ∞\infty √\surd →\to −- ²^2 ³^3 ₀_0 ₁_1 ₂_2 ₃_3 << >> ||
        ~\sim \\backslash {\{ }\}";
    let mut escaped = String::new();
    for letter in text.chars() {
        match letter {
            'a'..='z' | 'A'..='Z' | '0'..='9' | ' ' | '.' => escaped.push(letter),
            '&' | '%' | '$' | '#' | '_' => escaped.extend(['\\', letter]),
            '^' => escaped.push_str(r"\^{}"),
            '"' => escaped.push_str(r"\texttt{\char34}"),
            '`' => escaped.push_str(r"\`{}"),
            '–' => escaped.push_str("--"),
            // After a line break these would be its argument, and hyphens would join up.
            '[' | '*' => escaped.extend(['{', letter, '}']),
            '-' if escaped.ends_with('-') => escaped.push_str("{}-"),
            _ if letter.is_control() => escaped.push(' '),
            _ => match SYMBOLS
                .split_whitespace()
                .find_map(|each| each.strip_prefix(letter))
            {
                Some(symbol) => escaped.extend(["${", symbol, "}$"]),
                None => escaped.push(letter),
            },
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        assert_eq!(escape("<b>a_1 & 50%"), r"${<}$b${>}$a\_1 \& 50\%");
        assert_eq!(
            escape(r"[\x{σ²--"),
            r"{[}${\backslash}$x${\{}$${\sigma}$${^2}$-{}-"
        );
    }

    #[test]
    fn a_short_table_is_narrowed_before_it_is_split() {
        let table = |rows: usize, methods: usize| Shown {
            headings: vec![("method".into(), Kind::Number); methods],
            rows: vec![(String::new(), vec!["0.950 (0.007)".into(); methods]); rows],
        };
        let shape = |rows, methods| {
            let parts = table(rows, methods).fitted();
            (parts.len(), parts[0].rows.len())
        };
        assert_eq!(
            [shape(6, 3), shape(6, 7), shape(30, 7)],
            [(1, 6), (1, 12), (2, 30)]
        );
        let text = table(1, 7).fitted()[0].latex("", "");
        assert!(text.contains("& 0.950 \\\\\n(0.007) & "), "{text}");
    }

    #[test]
    fn numbers_get_minus_signs_and_powers() {
        assert_eq!(number("−0.0168 (0.0048)"), "$-0.0168$ (0.0048)");
        assert_eq!(number("1.0 (3.1e−7)"), r"1.0 ($3.1{\times}10^{-7}$)");
        assert_eq!(number("–"), "--");
    }
}
