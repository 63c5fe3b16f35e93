//! A table for people, and its forms: terminal text, Markdown, HTML, LaTeX and CSV.

mod cell;
mod latex;

pub use cell::Cell;
use cell::Kind;
use minijinja::HtmlEscape;
use survmc_core::{Frame, text};

use crate::{Error, Result, data_file};

/// A column's heading, and what kind of cells it has.
#[derive(Clone, Copy, Debug)]
pub enum Heading<'a> {
    /// Aligned left, and wrapped if the table is too wide.
    Text(&'a str),
    /// Aligned right, and never wrapped.
    Number(&'a str),
}

/// A cell with its column's name in CSV and its heading for people. With no heading, only CSV has
/// the column. A name loses a leading `design.` unless another column has the rest of it.
pub type Field<'a> = (&'a str, &'a str, Cell);

#[derive(Clone, Debug)]
struct Column {
    name: String,
    heading: Option<String>,
    /// `None` until a cell says what the column holds; such a column is left out.
    kind: Option<Kind>,
    cells: Vec<Cell>,
}

/// Rows of cells, each perhaps under a scenario.
///
/// ```
/// use survmc::tabular::{Heading::*, Table};
///
/// let mut table = Table::new([Text("method"), Number("fits")]);
/// table.row(["cox", "12"]);
/// assert_eq!(table.to_text(), "method  fits\n------------\ncox       12\n");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Table {
    columns: Vec<Column>,
    /// For each row, the scenario that starts there, or nothing.
    starts: Vec<String>,
    /// The scenario of the rows to come, and whether it has none yet.
    scenario: (String, bool),
    is_rounded_alike: bool,
}

/// A table as people read it: rounded, and without the columns that only CSV has.
struct Shown {
    headings: Vec<(String, Kind)>,
    /// The scenario that starts at the row, and the row's cells.
    rows: Vec<(String, Vec<String>)>,
}

impl Table {
    /// A table with these columns and no rows.
    pub fn new<'a>(headings: impl IntoIterator<Item = Heading<'a>>) -> Self {
        let column = |heading| {
            let (Heading::Text(text) | Heading::Number(text)) = heading;
            let is_number = matches!(heading, Heading::Number(_));
            Column {
                name: text.into(),
                heading: Some(text.into()),
                kind: Some(if is_number { Kind::Number } else { Kind::Text }),
                cells: Vec::new(),
            }
        };
        let columns = headings.into_iter().map(column).collect();
        Self {
            columns,
            ..Self::default()
        }
    }

    /// Rounds all columns to one decimal place, as suits a table of one measure.
    pub fn rounded_alike(mut self) -> Self {
        self.is_rounded_alike = true;
        self
    }

    /// Adds a row of text; cells left out at its end are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let cells = cells.into_iter().map(|text| text.as_ref().into());
        let cells = cells
            .chain(std::iter::repeat(String::new()))
            .map(Cell::Text);
        self.push(cells);
    }

    /// Adds a row that names its own columns, the same ones as every other row.
    pub fn record<'a>(&mut self, fields: impl IntoIterator<Item = Field<'a>>) {
        let cells = fields.into_iter().map(|(name, heading, cell)| {
            if self.starts.is_empty() {
                self.columns.push(Column {
                    name: name.into(),
                    heading: (!heading.is_empty()).then(|| heading.into()),
                    kind: None,
                    cells: Vec::new(),
                });
            }
            cell
        });
        let cells: Vec<_> = cells.collect();
        self.push(cells);
    }

    fn push(&mut self, cells: impl IntoIterator<Item = Cell>) {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            column.kind = column.kind.or(cell.kind());
            column.cells.push(cell);
        }
        let is_first = std::mem::take(&mut self.scenario.1);
        (self.starts).push(if is_first {
            self.scenario.0.clone()
        } else {
            String::new()
        });
    }

    /// Puts the next rows under a scenario, such as `2: clusters = 37`, which only the first shows.
    pub fn under(&mut self, scenario: String) -> &mut Self {
        if scenario != self.scenario.0 {
            self.scenario = (scenario, true);
        }
        self
    }

    /// Whether the table has no rows.
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    fn shown(&self) -> Shown {
        let columns = self.columns.iter();
        let all = columns.clone().flat_map(|column| &column.cells);
        let common = self.is_rounded_alike.then(|| cell::usual_places(all));
        let (headings, mut columns): (_, Vec<_>) = (columns.filter_map(|column| {
            let (heading, kind) = column.heading.clone().zip(column.kind)?;
            let usual = common.unwrap_or_else(|| cell::usual_places(&column.cells));
            Some((
                (heading, kind),
                cell::show_column(&column.cells, kind, usual).into_iter(),
            ))
        }))
        .unzip();
        let row = |start: &String| {
            (
                start.clone(),
                columns.iter_mut().flat_map(Iterator::next).collect(),
            )
        };
        let rows = self.starts.iter().map(row).collect();
        Shown { headings, rows }
    }

    /// The headings and rows with any scenarios as a first column, and which columns are numbers.
    fn flat(&self, scenario: &str) -> (Vec<Vec<String>>, Vec<bool>) {
        let Shown { headings, rows } = self.shown();
        let is_grouped = self.starts.iter().any(|start| !start.is_empty());
        let is_numbered = (self.starts.concat().bytes()).all(|byte| byte.is_ascii_digit());
        let is_number = headings.iter().map(|(_, kind)| *kind == Kind::Number);
        let is_number = is_grouped
            .then_some(is_numbered)
            .into_iter()
            .chain(is_number)
            .collect();
        let headings = (
            scenario.into(),
            headings.into_iter().map(|(text, _)| text).collect(),
        );
        let rows = [headings].into_iter().chain(rows);
        let rows = rows.map(|(start, cells)| {
            is_grouped
                .then_some(start)
                .into_iter()
                .chain(cells)
                .collect()
        });
        (rows.collect(), is_number)
    }

    /// The table for a terminal, ending in a line break.
    pub fn to_text(&self) -> String {
        let (rows, is_number) = self.flat("scenario");
        text::table(&rows, &is_number)
    }

    /// The table as GitHub's Markdown, ending in a line break.
    pub fn to_markdown(&self) -> String {
        let (mut rows, is_number) = self.flat("Scenario");
        (rows.iter_mut().flatten()).for_each(|cell| *cell = escape_markdown(cell));
        let rule = |&is_number: &bool| if is_number { "--:" } else { "---" }.to_owned();
        rows.insert(1, is_number.iter().map(rule).collect());
        let lines = text::align(&rows, &is_number, usize::MAX)
            .into_iter()
            .flatten();
        lines
            .map(|cells| format!("| {} |\n", cells.join(" | ")))
            .collect()
    }

    /// The table as HTML. Cells of text have the class `t`, and code `c`.
    pub fn to_html(&self) -> String {
        let Shown { headings, rows } = self.shown();
        let cell = |tag: &str, text: &str, kind: Kind| {
            // Most cells are numbers, so theirs is the style that costs no bytes.
            let class = [" class=t", " class=c", ""][kind as usize];
            format!("<{tag}{class}>{}", HtmlEscape(text))
        };
        let mut html = String::from("<table>\n<thead><tr>");
        html.extend(headings.iter().map(|(text, kind)| cell("th", text, *kind)));
        html += "\n<tbody>";
        for (start, cells) in &rows {
            if !start.is_empty() {
                let (span, start) = (headings.len(), HtmlEscape(start));
                html += &format!("\n<tr><th class=scenario colspan={span}>Scenario {start}");
            }
            html += "\n<tr>";
            html.extend(
                cells
                    .iter()
                    .zip(&headings)
                    .map(|(text, at)| cell("td", text, at.1)),
            );
        }
        html + "\n</table>"
    }

    /// The table as a LaTeX float with this caption, and the label `tab:NAME`. Columns that do not
    /// fit the page continue in further floats, labelled `tab:NAME-2` and so on.
    pub fn to_latex(&self, name: &str, caption: &str) -> String {
        let blocks = self.shown().fitted().into_iter().zip(1..);
        let float = |(block, number): (Shown, u32)| match number {
            1 => block.latex(name, caption),
            _ => block.latex(
                &format!("{name}-{number}"),
                &format!("{caption} Continued."),
            ),
        };
        blocks.map(float).collect()
    }

    /// Every digit, with a column for each Monte Carlo error.
    pub fn to_csv(&self) -> Result<String> {
        let is_free = |name: &&str| self.columns.iter().all(|other| other.name != *name);
        let filled = self.columns.iter().filter(|column| column.kind.is_some());
        let columns = filled.flat_map(
            |Column {
                 name, cells, kind, ..
             }| {
                let short = name.strip_prefix("design.").filter(is_free);
                cell::data_columns(short.unwrap_or(name), cells, *kind == Some(Kind::Number))
            },
        );
        let mut bytes = Vec::new();
        let frame = Frame::from(Vec::from_iter(columns));
        data_file::write_rows(&mut bytes, b',', &frame).map_err(Error::system)?;
        String::from_utf8(bytes).map_err(Error::system)
    }
}

/// `text` such that Markdown shows it as it is.
pub fn escape_markdown(text: &str) -> String {
    let escaped = |letter| {
        [
            r"\`*_[]<>&|~$!#".contains(letter).then_some('\\'),
            Some(letter),
        ]
    };
    text::printable(text)
        .chars()
        .flat_map(escaped)
        .flatten()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_table_has_every_form_and_names_stay_text() {
        let mut table = Table::default();
        for (level, method) in [("=1", "<b>a|b\x1b"), ("-2", "cox")] {
            table.under("1".into()).record([
                ("design.method", "", level.into()),
                ("design.size", "", level.into()),
                ("method", "Method", method.into()),
                ("unused", "Unused", Cell::Empty),
                ("n", "n", Cell::Count(12)),
            ]);
        }
        assert!(
            table
                .to_text()
                .ends_with("\n       1  <b>a|b   12\n          cox      12\n")
        );
        assert!(table.to_markdown().contains(r"| \<b\>a\|b  |  12 |"));
        assert!(
            table
                .to_html()
                .contains("colspan=2>Scenario 1\n<tr><td class=t>&lt;b&gt;a|b")
        );
        let csv = "design.method,size,method,n\n'=1,'=1,<b>a|b\x1b,12\n-2,-2,cox,12\n";
        assert_eq!(table.to_csv().unwrap(), csv);
    }
}
