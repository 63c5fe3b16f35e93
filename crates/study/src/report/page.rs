//! The HTML page, and the files of its tables and figures.

use minijinja::{Environment, Value, context};
use rayon::prelude::*;

use super::{
    Caption, Chapter, Part, RESULTS,
    files::{FOLDER, File},
    grid::Grid,
    table::{Kind, Shown},
};
use crate::{Error, Result};

/// What the parts of a page may take, so that with its frame it stays under 5 MB.
const MOST_BYTES: usize = 4_700_000;

/// One part, ready for the page.
struct Rendered {
    html: String,
    /// Takes the place of `html` if the page has no room for it.
    brief: String,
    files: Vec<File>,
}

pub(super) fn render(grid: &Grid<'_>, chapters: &[Chapter<'_>]) -> Result<(String, Vec<File>)> {
    let mut templates = Environment::new();
    for (name, source) in [
        ("page.html", include_str!("page.html")),
        ("part.html", include_str!("part.html")),
    ] {
        templates
            .add_template(name, source)
            .map_err(Error::system)?;
    }
    let fill = |name: &str, values: Value| {
        let page = templates
            .get_template(name)
            .and_then(|template| template.render(values));
        page.map_err(Error::system)
    };

    let parts = chapters.iter().flat_map(|chapter| {
        let parts = chapter.sections.iter().flat_map(|section| &section.parts);
        parts.map(|part| (chapter.title == RESULTS, part))
    });
    let parts: Vec<_> = parts.collect();
    let mut rendered = (parts.par_iter())
        .map(|(_, part)| render_part(grid, part, &|values| fill("part.html", values)))
        .collect::<Result<Vec<_>>>()?;
    fit_on_page(&mut rendered, |index| parts[index].0);

    let mut html = rendered
        .iter_mut()
        .map(|part| std::mem::take(&mut part.html));
    let mut outline = Vec::new();
    for chapter in chapters
        .iter()
        .filter(|chapter| !chapter.sections.is_empty())
    {
        let sections = chapter.sections.iter().map(|section| {
            let body: String = html.by_ref().take(section.parts.len()).collect();
            context!(title => section.title.as_str(), body => Value::from_safe_string(body))
        });
        outline.push(context!(title => chapter.title, sections => Value::from_iter(sections)));
    }
    let version = env!("CARGO_PKG_VERSION");
    let values = context!(title => grid.input.title, version, chapters => outline);
    let files = rendered.into_iter().flat_map(|part| part.files).collect();
    Ok((fill("page.html", values)?, files))
}

/// Shortens the parts that the page has no room for. Room goes first to small parts, then to the
/// other chapters, and then to the results of one parameter after another.
fn fit_on_page(parts: &mut [Rendered], is_result: impl Fn(usize) -> bool) {
    const SMALL: usize = 10_000;
    let mut order: Vec<_> = (0..parts.len()).collect();
    order.sort_by_key(|&index| (parts[index].html.len() > SMALL, is_result(index)));
    let mut used: usize = parts.iter().map(|part| part.brief.len()).sum();
    for index in order {
        let part = &mut parts[index];
        let with_it = used + part.html.len() - part.brief.len();
        if with_it <= MOST_BYTES && part.html.len() <= MOST_BYTES / 4 {
            used = with_it;
        } else {
            part.html = std::mem::take(&mut part.brief);
        }
    }
}

fn render_part(
    grid: &Grid<'_>,
    part: &Part<'_>,
    fill: &dyn Fn(Value) -> Result<String>,
) -> Result<Rendered> {
    let words = |kind: &str, text: &str| {
        Ok(Rendered {
            html: fill(context!(kind, text))?,
            brief: fill(
                context!(kind => "paragraph", text => "This page has no room for a long text here."),
            )?,
            files: Vec::new(),
        })
    };
    let exhibit = |kind: &str, caption: &Caption, body: Value, forms: Vec<(&str, String)>| {
        let name = |extension: &str| format!("{}.{extension}", caption.name);
        let files: Vec<_> = forms
            .into_iter()
            .map(|(end, text)| (name(end), text))
            .collect();
        let names = Value::from_iter(files.iter().map(|file| file.0.as_str()));
        let fill = |body: Value| {
            let (text, files) = (caption.text.as_str(), names.clone());
            fill(context!(kind, text, files, folder => FOLDER, body))
        };
        Ok(Rendered {
            html: fill(body)?,
            brief: fill(Value::from(false))?,
            files,
        })
    };
    match part {
        Part::Paragraph(text) => words("paragraph", text),
        Part::Warning(text) => words("warning", text),
        Part::Code(text) => words("code", text),
        Part::Figure(caption, figure) => {
            let svg = figure.svg()?;
            exhibit(
                "figure",
                caption,
                Value::from_safe_string(svg.clone()),
                vec![("svg", svg)],
            )
        }
        Part::Table(caption, table) => {
            let shown = table.shown(grid);
            let forms = vec![
                ("csv", table.csv(grid)?),
                ("md", shown.markdown(&caption.text)),
                ("tex", shown.latex(&caption.name, &caption.text)),
            ];
            exhibit("table", caption, table_values(shown), forms)
        }
    }
}

fn table_values(shown: Shown) -> Value {
    // Most cells are numbers, so theirs is the style that costs no bytes.
    let class = |kind: &Kind| match kind {
        Kind::Text => " class=t",
        Kind::Code => " class=c",
        Kind::Number => "",
    };
    let classes = Value::from_iter(shown.headings.iter().map(|(_, kind)| class(kind)));
    let headings = Value::from_iter(shown.headings.into_iter().map(|(heading, _)| heading));
    let rows = shown.rows.into_iter();
    let rows = rows.map(|(heading, cells)| context!(heading, cells => Value::from_iter(cells)));
    context!(classes, headings, rows => Value::from_iter(rows))
}
