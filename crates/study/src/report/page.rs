//! The HTML page, and the files of its tables and figures.

use minijinja::{Environment, Value, context};
use rayon::prelude::*;

use super::{Caption, Chapter, Part, RESULTS, files::File};
use crate::{Error, Result, layout::REPORT_FOLDER, tabular::escape_markdown};

/// What the parts of a page may take, so that with its frame it stays under 5 MB.
const MOST_BYTES: usize = 4_700_000;

/// One part, ready for the page.
struct Rendered {
    html: String,
    /// Takes the place of `html` if the page has no room for it.
    brief: String,
    files: Vec<File>,
}

pub(super) fn render(title: &str, chapters: &[Chapter]) -> Result<(String, Vec<File>)> {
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
        .map(|(_, part)| render_part(part, &|values| fill("part.html", values)))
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
    let values = context!(title, version, chapters => outline);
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

fn render_part(part: &Part, fill: &dyn Fn(Value) -> Result<String>) -> Result<Rendered> {
    let words = |kind: &str, text: &str| {
        Ok(Rendered {
            html: fill(context!(kind, text))?,
            brief: fill(
                context!(kind => "paragraph", text => "This page has no room for a long text here."),
            )?,
            files: Vec::new(),
        })
    };
    let exhibit = |kind: &str, caption: &Caption, body: String, forms: Vec<(&str, String)>| {
        let name = |extension: &str| format!("{}.{extension}", caption.name);
        let files: Vec<_> = forms
            .into_iter()
            .map(|(end, text)| (name(end), text))
            .collect();
        let names = Value::from_iter(files.iter().map(|file| file.0.as_str()));
        let fill = |body: Value| {
            let (text, files) = (caption.text.as_str(), names.clone());
            fill(context!(kind, text, files, folder => REPORT_FOLDER, body))
        };
        Ok(Rendered {
            html: fill(Value::from_safe_string(body))?,
            brief: fill(Value::from(false))?,
            files,
        })
    };
    match part {
        Part::Paragraph(text) => words("paragraph", text),
        Part::Warning(text) => words("warning", text),
        Part::Code(text) => words("code", text),
        Part::Figure(caption, figure) => {
            let svg = figure.svg();
            exhibit("figure", caption, svg.clone(), vec![("svg", svg)])
        }
        Part::Table(caption, table) => {
            let markdown = escape_markdown(&caption.text) + "\n\n" + &table.to_markdown();
            let forms = vec![
                ("csv", table.to_csv()?),
                ("md", markdown),
                ("tex", table.to_latex(&caption.name, &caption.text)),
            ];
            exhibit("table", caption, table.to_html(), forms)
        }
    }
}
