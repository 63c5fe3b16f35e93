//! Lays a figure out and draws it with plotters. Lengths are in CSS pixels.

use plotters::{
    coord::Shift,
    element::DashedPathElement,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::{
    Figure, INK, Key, Mark, Panel, Pen, Point, Row, Shape, Symbol,
    axis::Ticked,
    compact::compact,
    text::{TEXT, text_width, wrap},
};

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

const WIDTH: f64 = 680.0;
/// Plotters rounds to whole units, so a unit is a quarter of a pixel.
const UNITS_PER_PIXEL: f64 = 4.0;
const TICK_TEXT: f64 = 10.0;
const LINE_HEIGHT: f64 = 14.0;
const GAP: f64 = 12.0;
const KEY_WIDTH: f64 = 28.0;

fn units(pixels: f64) -> i32 {
    (pixels * UNITS_PER_PIXEL).round() as i32
}

fn font(size: f64, weight: FontStyle) -> FontDesc<'static> {
    // The SVG backend divides sizes by 1.24.
    FontDesc::new(FontFamily::SansSerif, size * UNITS_PER_PIXEL * 1.24, weight)
}

/// Where the panels stand across the figure.
struct Columns {
    /// Whether each panel needs its own labels on the y axis.
    own_labels: bool,
    total: f64,
    label_width: f64,
    first: f64,
    width: f64,
    stride: f64,
}

impl Columns {
    fn of(figure: &Figure) -> Self {
        let rows = || figure.rows.iter();
        let count = rows().map(|row| row.panels.len()).max().unwrap_or(1) as f64;
        let own_labels = rows().any(|row| row.panels.iter().any(|p| p.y != row.panels[0].y));
        let label_width = rows()
            .flat_map(|row| row.panels.iter().map(|panel| y_ticks(panel, row)))
            .flat_map(|axis| axis.ticks)
            .map(|(_, label)| text_width(&label, TICK_TEXT))
            .fold(0.0, f64::max)
            .min(WIDTH / 2.0)
            + 8.0;
        let first = label_width + if figure.y_label.is_empty() { 2.0 } else { 20.0 };
        let between = GAP + if own_labels { label_width } else { 0.0 };
        let total = match figure.shape {
            Shape::Wide => WIDTH,
            Shape::Narrow | Shape::Square => WIDTH * ((count + 1.0) / 4.0).min(1.0),
        };
        let stride = (total - GAP - first + between) / count;
        Self {
            own_labels,
            total,
            label_width,
            first,
            width: (stride - between).max(GAP),
            stride,
        }
    }
}

fn y_ticks(panel: &Panel, row: &Row) -> Ticked {
    panel
        .y
        .with_ticks(((row.height / 24.0) as usize).clamp(3, 7))
}

/// The most ticks whose labels do not touch.
fn x_ticks(panel: &Panel, width: f64) -> Ticked {
    let has_room = |axis: &Ticked| {
        let places = axis.ticks.iter().map(|(value, label)| {
            let place = f64::from(axis.map(value, (0, width as i32)));
            (place, text_width(label, TICK_TEXT) / 2.0 + 3.0)
        });
        let places: Vec<_> = places.collect();
        places
            .windows(2)
            .all(|p| p[1].0 - p[0].0 >= p[0].1 + p[1].1)
    };
    let mut choices = (3..=((width / 45.0) as usize).clamp(5, 9)).rev();
    let roomy = choices.find_map(|most| Some(panel.x.with_ticks(most)).filter(has_room));
    roomy.unwrap_or_else(|| panel.x.with_ticks(2))
}

pub(super) fn svg(figure: &Figure) -> Drawn<String> {
    // The height is known only once everything is drawn, so the root element is written last.
    let mut document = String::new();
    let size = (units(WIDTH) as u32, 1 << 30);
    let canvas = SVGBackend::with_string(&mut document, size).into_drawing_area();
    let columns = Columns::of(figure);
    let (width, height) = (
        columns.total,
        draw_figure(&canvas, figure, &columns)?.ceil(),
    );
    canvas.present()?;
    drop(canvas);

    let body = document.split_once('\n').map_or("", |(_root, body)| body);
    let (across, down) = (units(width), units(height));
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {across} {down}\" font-family=\"Helvetica, Arial, sans-serif\" \
         stroke-linejoin=\"round\">\n<rect width=\"{across}\" height=\"{down}\" fill=\"white\"/>\n{}",
        compact(body)
    ))
}

/// Returns the height used.
fn draw_figure(canvas: &Canvas, figure: &Figure, columns: &Columns) -> Drawn<f64> {
    let mut top = draw_legend(canvas, &figure.legend, columns, 4.0)?;
    let first_top = top;
    for row in &figure.rows {
        let height = if figure.shape == Shape::Square {
            columns.width
        } else {
            row.height
        };
        top = draw_row(canvas, row, columns, top, height)?;
    }
    let plain = font(TEXT, FontStyle::Normal);
    let upright = plain.transform(FontTransform::Rotate270);
    let half_label = text_width(&figure.y_label, TEXT) / 2.0;
    let middle = ((first_top + top) / 2.0).max(half_label);
    write(
        canvas,
        &figure.y_label,
        &upright,
        HPos::Center,
        (8.0, middle),
    )?;
    let centre = (columns.first + columns.total - GAP) / 2.0;
    write(
        canvas,
        &figure.x_label,
        &plain,
        HPos::Center,
        (centre, top + 4.0),
    )?;
    Ok((top + LINE_HEIGHT).max(middle + half_label))
}

/// Writes `text` with the middle of its height at `at`.
fn write(canvas: &Canvas, text: &str, font: &FontDesc, align: HPos, at: Point) -> Drawn {
    if text.is_empty() {
        return Ok(());
    }
    let style = font.color(&INK).pos(Pos::new(align, VPos::Center));
    canvas.draw_text(text, &style, (units(at.0), units(at.1)))
}

/// Returns where the legend ends.
fn draw_legend(
    canvas: &Canvas,
    legend: &[(Key, String)],
    columns: &Columns,
    top: f64,
) -> Drawn<f64> {
    let left = columns.first;
    let (mut x, mut y) = (left, top + 8.0);
    for (key, text) in legend {
        let width = KEY_WIDTH + text_width(text, TEXT);
        if x > left && x + width > columns.total {
            (x, y) = (left, y + LINE_HEIGHT + 2.0);
        }
        let at = |offset: f64| (units(x + offset), units(y));
        match *key {
            Key::Line(pen) => draw_line(canvas, vec![at(0.0), at(KEY_WIDTH - 5.0)], pen)?,
            Key::Point(symbol) => draw_symbol(canvas, at(KEY_WIDTH - 10.0), symbol)?,
        }
        let plain = font(TEXT, FontStyle::Normal);
        write(canvas, text, &plain, HPos::Left, (x + KEY_WIDTH, y))?;
        x += width + GAP;
    }
    Ok(if legend.is_empty() { top } else { y + 11.0 })
}

/// Returns where the row ends.
fn draw_row(
    canvas: &Canvas,
    row: &Row,
    columns: &Columns,
    mut top: f64,
    height: f64,
) -> Drawn<f64> {
    let bold = font(TEXT, FontStyle::Bold);
    for line in wrap(&row.heading, columns.total - GAP - columns.first) {
        write(canvas, &line, &bold, HPos::Left, (columns.first, top + 8.0))?;
        top += LINE_HEIGHT + 1.0;
    }
    for panel in &row.panels {
        top = draw_legend(canvas, &panel.legend, columns, top)?;
    }
    let title = |panel: &Panel| wrap(&panel.title, columns.width + GAP / 2.0);
    let titles: Vec<_> = row.panels.iter().map(title).collect();
    top += 3.0 + LINE_HEIGHT * titles.iter().map(Vec::len).max().unwrap_or(0) as f64;

    let mut below: f64 = 4.0;
    for (index, (panel, title)) in row.panels.iter().zip(titles).enumerate() {
        let left = columns.first + index as f64 * columns.stride;
        for (above, line) in title.iter().rev().enumerate() {
            let at = (
                left + columns.width / 2.0,
                top - 9.0 - above as f64 * LINE_HEIGHT,
            );
            write(
                canvas,
                line,
                &font(TEXT, FontStyle::Normal),
                HPos::Center,
                at,
            )?;
        }
        let x = x_ticks(panel, columns.width);
        let x_room = if panel.x.labelled { 22.0 } else { 0.0 };
        let labelled = index == 0 || columns.own_labels;
        let y_room = if labelled { columns.label_width } else { 0.0 };
        let area = canvas.clone().shrink(
            (units(left - y_room), units(top)),
            (units(y_room + columns.width), units(height + x_room)),
        );
        let mut chart = ChartBuilder::on(&area)
            .x_label_area_size(units(x_room))
            .y_label_area_size(units(y_room))
            .build_cartesian_2d(x, y_ticks(panel, row))?;
        chart.plotting_area().fill(&RGBColor(0xF5, 0xF5, 0xF5))?;
        chart
            .configure_mesh()
            .bold_line_style(WHITE.stroke_width(units(1.0) as u32))
            .axis_style(INK.stroke_width(units(0.5) as u32))
            .set_all_tick_mark_size(units(3.0))
            .label_style(font(TICK_TEXT, FontStyle::Normal).color(&INK))
            .draw()?;
        for mark in &panel.marks {
            draw_mark(canvas, mark, |point| chart.backend_coord(point))?;
        }
        below = below.max(x_room + 2.0);
    }
    Ok(top + height + below)
}

fn draw_mark(canvas: &Canvas, mark: &Mark, place: impl Fn(&Point) -> (i32, i32)) -> Drawn {
    let is_finite = |point: &Point| point.0.is_finite() && point.1.is_finite();
    let placed = |points: &[Point]| {
        let mut placed: Vec<_> = points.iter().filter(|p| is_finite(p)).map(&place).collect();
        placed.dedup();
        placed
    };
    match mark {
        Mark::Line(points, pen) => points
            .split(|point| !is_finite(point))
            .try_for_each(|piece| draw_line(canvas, placed(piece), *pen)),
        Mark::Points(points, symbol) => placed(points)
            .into_iter()
            .try_for_each(|at| draw_symbol(canvas, at, *symbol)),
        Mark::Area(points, pen) => {
            canvas.draw(&Polygon::new(placed(points), pen.colour.mix(pen.opacity)))
        }
        Mark::Label(at, text) => {
            let style = font(TICK_TEXT, FontStyle::Normal).color(&INK);
            let style = style.pos(Pos::new(HPos::Left, VPos::Bottom));
            canvas.draw_text(text, &style, place(at))
        }
    }
}

fn draw_line(canvas: &Canvas, points: Vec<(i32, i32)>, pen: Pen) -> Drawn {
    let style = pen.colour.mix(pen.opacity);
    let style = style.stroke_width(units(pen.width) as u32);
    match pen.dashes {
        _ if points.len() < 2 => Ok(()),
        None => canvas.draw(&PathElement::new(points, style)),
        Some((dash, gap)) => canvas.draw(&DashedPathElement::new(
            points,
            units(dash),
            units(gap),
            style,
        )),
    }
}

fn draw_symbol(canvas: &Canvas, (x, y): (i32, i32), symbol: Symbol) -> Drawn {
    let style = ShapeStyle {
        color: symbol.colour.mix(symbol.opacity),
        filled: symbol.filled,
        stroke_width: if symbol.filled { 1 } else { units(1.25) as u32 },
    };
    let corner = |(across, down): &(f64, f64)| {
        (
            x + units(across * symbol.radius),
            y + units(down * symbol.radius),
        )
    };
    let outline = symbol.corners.iter().chain(symbol.corners.first());
    let outline: Vec<_> = outline.map(corner).collect();
    if outline.is_empty() {
        canvas.draw(&Circle::new((x, y), units(symbol.radius), style))
    } else if symbol.filled {
        canvas.draw(&Polygon::new(outline, style))
    } else {
        canvas.draw(&PathElement::new(outline, style))
    }
}
