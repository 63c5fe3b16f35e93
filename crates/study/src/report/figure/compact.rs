//! Makes plotters' SVG several times smaller, without changing what it shows.
//!
//! Plotters writes one element a line and escapes `<` and `"` in text, so nothing here can match
//! a user's words.

/// Attributes that say only what is the default.
const NEEDLESS: [&str; 4] = [
    r#" opacity="1""#,
    r#" font-family="sans-serif""#,
    r#" stroke="none""#,
    r#" stroke-width="1""#,
];

/// Joins neighbouring lines of one style into a path, and groups neighbouring circles of one style.
pub(super) fn compact(body: &str) -> String {
    let elements: Vec<_> = body.lines().map(Element::parse).collect();
    let mut svg = String::new();
    for run in elements.chunk_by(|a, b| a.style().is_some() && a.style() == b.style()) {
        let shapes = run.iter().map(Element::shape);
        match run[0] {
            Element::Line { style, .. } => {
                svg.extend(["<path", style, " d=\""]);
                svg.extend(shapes.flat_map(|points| ["M", points]));
                svg.push_str("\"/>\n");
            }
            Element::Circle { style, .. } => {
                // Each circle must fade by itself, so that overlapping ones show darker.
                svg.extend(["<g", &style.replace(" opacity=", " fill-opacity="), ">"]);
                svg.extend(shapes.flat_map(|place| ["<circle", place, "/>"]));
                svg.push_str("</g>\n");
            }
            Element::Other(line) => svg.extend([line, "\n"]),
        }
    }
    let not_xml = |c: char| c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}');
    let svg = svg.replace(not_xml, " ");
    NEEDLESS
        .iter()
        .fold(svg, |svg, attribute| svg.replace(attribute, ""))
}

enum Element<'a> {
    Line { style: &'a str, points: &'a str },
    Circle { style: &'a str, place: &'a str },
    Other(&'a str),
}

impl<'a> Element<'a> {
    fn parse(line: &'a str) -> Self {
        let polyline = || {
            let (style, rest) = line.strip_prefix("<polyline")?.split_once(" points=\"")?;
            let points = rest.strip_suffix(" \"/>")?;
            Some(Self::Line { style, points })
        };
        let circle = || {
            let rest = line.strip_prefix("<circle")?.strip_suffix("/>")?;
            let (place, style) = rest.split_at(rest.find(" opacity=")?);
            Some(Self::Circle { style, place })
        };
        polyline().or_else(circle).unwrap_or(Self::Other(line))
    }

    /// Lines and circles order their attributes differently, so never have the same style.
    fn style(&self) -> Option<&'a str> {
        match *self {
            Self::Line { style, .. } | Self::Circle { style, .. } => Some(style),
            Self::Other(_) => None,
        }
    }

    fn shape(&self) -> &'a str {
        match *self {
            Self::Line { points: text, .. }
            | Self::Circle { place: text, .. }
            | Self::Other(text) => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbours_of_one_style_are_joined() {
        let body = r#"<polyline opacity="1" stroke="red" points="0,0 1,1 "/>
<polyline opacity="1" stroke="red" points="2,2 3,3 "/>
<polyline opacity="1" stroke="blue" points="4,4 5,5 "/>
<circle cx="1" cy="2" r="3" opacity="0.5" fill="red"/>
<circle cx="4" cy="5" r="3" opacity="0.5" fill="red"/>
</svg>"#;
        let expected = r#"<path stroke="red" d="M0,0 1,1M2,2 3,3"/>
<path stroke="blue" d="M4,4 5,5"/>
<g fill-opacity="0.5" fill="red"><circle cx="1" cy="2" r="3"/><circle cx="4" cy="5" r="3"/></g>
</svg>
"#;
        assert_eq!(compact(body), expected);
    }
}
