//! Lays a figure out. Lengths are in CSS pixels.

use survmc_core::text::wrap;

use super::{
    BREAK, Figure, INK, Key, Mark, Panel, Pen, Point, Row, Shape,
    axis::Tick,
    canvas::{Canvas, Font, TEXT, TICK_TEXT, text_width},
};

/// 180 mm.
const WIDTH: f64 = 680.0;
const LINE_HEIGHT: f64 = 14.0;
const GAP: f64 = 12.0;
const KEY_WIDTH: f64 = 28.0;
const TICK_LENGTH: f64 = 3.0;
const CENTRED: Font = Font::new(TEXT, "middle");

/// A figure being drawn from the top down.
struct Sheet {
    canvas: Canvas,
    /// Where the next thing starts.
    top: f64,
    total_width: f64,
    /// Whether each panel needs its own labels on the y axis.
    own_labels: bool,
    /// The left edge of the first panel, each panel's width, and the step from one to the next.
    left: f64,
    width: f64,
    stride: f64,
}

pub(super) fn svg(figure: &Figure) -> String {
    let mut sheet = Sheet::new(figure);
    sheet.legend(&figure.legend);
    let first_top = sheet.top;
    for row in &figure.rows {
        let is_square = figure.shape == Shape::Square;
        sheet.row(row, if is_square { sheet.width } else { row.height });
    }
    let half_label = text_width(&figure.y_label, TEXT) / 2.0;
    let middle = ((first_top + sheet.top) / 2.0).max(half_label);
    let upright = Font {
        angle: -90.0,
        ..CENTRED
    };
    sheet.canvas.text(&figure.y_label, upright, (8.0, middle));
    let centre = (sheet.left + sheet.total_width - GAP) / 2.0;
    (sheet.canvas).text(&figure.x_label, CENTRED, (centre, sheet.top + 4.0));
    let height = (sheet.top + LINE_HEIGHT).max(middle + half_label);
    sheet.canvas.into_document(sheet.total_width, height.ceil())
}

impl Sheet {
    fn new(figure: &Figure) -> Self {
        let rows = || figure.rows.iter();
        let count = rows().map(|row| row.panels.len()).max().unwrap_or(1) as f64;
        let own_labels = rows().any(|row| row.panels.iter().any(|p| p.y != row.panels[0].y));
        let label_width = rows()
            .flat_map(|row| row.panels.iter().flat_map(|panel| y_ticks(panel, row)))
            .map(|(_, label)| text_width(&label, TICK_TEXT))
            .fold(0.0, f64::max)
            .min(WIDTH / 2.0)
            + 8.0;
        let left = label_width + if figure.y_label.is_empty() { 2.0 } else { 20.0 };
        let between = GAP + if own_labels { label_width } else { 0.0 };
        let total_width = match figure.shape {
            Shape::Wide => WIDTH,
            Shape::Roomy => (WIDTH * (count + 1.0) / 3.0).min(WIDTH).round(),
            Shape::Narrow | Shape::Square => WIDTH * ((count + 1.0) / 4.0).min(1.0),
        };
        let stride_from = |left: f64| (total_width - GAP - left + between) / count;
        // The first slanted label hangs out to the left of its panel.
        let width = stride_from(left) - between;
        let overhangs = rows()
            .filter_map(|row| row.panels.first())
            .flat_map(|panel| {
                let (ticks, is_slanted) = x_ticks(panel, width);
                let slanted = ticks
                    .into_iter()
                    .filter(move |_| is_slanted && panel.x.labelled);
                slanted.map(move |(x, label)| slant(&label) - width * panel.x.share(x))
            });
        let left = overhangs.fold(left, f64::max);
        let stride = stride_from(left);
        Self {
            canvas: Canvas::default(),
            top: 4.0,
            total_width,
            own_labels,
            left,
            width: (stride - between).max(GAP),
            stride,
        }
    }

    fn legend(&mut self, legend: &[(Key, String)]) {
        let width = |text: &str| KEY_WIDTH + text_width(text, TEXT) + GAP;
        let widths = || legend.iter().map(|(_, text)| width(text));
        let room = self.total_width + GAP - self.left;
        // Entries that need several lines stand in columns, shared evenly among the lines.
        let column = (widths().sum::<f64>() > room).then(|| widths().fold(0.0, f64::max));
        let most = column.map_or(legend.len(), |column| (room / column) as usize);
        let lines = legend.len().div_ceil(most.max(1));
        let (mut x, mut y) = (self.left, self.top + 8.0);
        for (at, (key, text)) in legend.iter().enumerate() {
            if at > 0 && at % legend.len().div_ceil(lines) == 0 {
                (x, y) = (self.left, y + LINE_HEIGHT + 2.0);
            }
            if let Key::Line(pen) | Key::Both(pen, _) = *key {
                self.canvas.line(&[(x, y), (x + KEY_WIDTH - 5.0, y)], pen);
            }
            if let Key::Point(symbol) | Key::Both(_, symbol) = *key {
                self.canvas
                    .points(&[(x + KEY_WIDTH / 2.0 - 2.5, y)], symbol);
            }
            (self.canvas).text(text, Font::new(TEXT, "start"), (x + KEY_WIDTH, y));
            x += column.unwrap_or(width(text));
            self.top = y + 11.0;
        }
    }

    fn row(&mut self, row: &Row, height: f64) {
        let bold = Font {
            is_bold: true,
            ..Font::new(TEXT, "start")
        };
        for line in lines(&row.heading, self.total_width - GAP - self.left) {
            self.canvas.text(&line, bold, (self.left, self.top + 8.0));
            self.top += LINE_HEIGHT + 1.0;
        }
        (row.panels.iter()).for_each(|panel| self.legend(&panel.legend));
        let title = |panel: &Panel| lines(&panel.title, self.width + GAP / 2.0);
        let titles: Vec<_> = row.panels.iter().map(title).collect();
        self.top += 3.0 + LINE_HEIGHT * titles.iter().map(Vec::len).max().unwrap_or(0) as f64;
        for (index, (panel, title)) in row.panels.iter().zip(titles).enumerate() {
            let left = self.left + index as f64 * self.stride;
            for (above, line) in title.iter().rev().enumerate() {
                let y = self.top - 9.0 - above as f64 * LINE_HEIGHT;
                self.canvas
                    .text(line, CENTRED, (left + self.width / 2.0, y));
            }
            let labelled = index == 0 || self.own_labels;
            self.panel(panel, (left, height), &y_ticks(panel, row), labelled);
        }
        let below = |panel: &Panel| match x_ticks(panel, self.width) {
            _ if !panel.x.labelled => 4.0,
            (_, false) => 24.0,
            (ticks, true) => 18.0 + ticks.iter().map(|tick| slant(&tick.1)).fold(6.0, f64::max),
        };
        self.top += height + row.panels.iter().map(below).fold(0.0, f64::max);
    }

    fn panel(&mut self, panel: &Panel, (left, height): Point, y_ticks: &[Tick], labelled: bool) {
        let (canvas, top, width) = (&mut self.canvas, self.top, self.width);
        let (right, bottom) = (left + width, top + height);
        let across = |x: f64| left + width * panel.x.share(x);
        let up = |y: f64| bottom - height * panel.y.share(y);
        let corners = [(left, top), (right, top), (right, bottom), (left, bottom)];
        canvas.area(&corners, Pen::solid("#f5f5f5", 0.0));
        let (mut mesh, mut frame) = (Vec::new(), Vec::new());
        let (x_ticks, is_slanted) = x_ticks(panel, width);
        let (font, drop) = match is_slanted {
            true => (
                Font {
                    angle: -45.0,
                    ..Font::new(TICK_TEXT, "end")
                },
                8.0,
            ),
            false => (Font::new(TICK_TEXT, "middle"), 11.0),
        };
        for (x, label) in x_ticks.iter().map(|at| (across(at.0), &at.1)) {
            mesh.extend([(x, top), (x, bottom), BREAK]);
            if panel.x.labelled {
                frame.extend([(x, bottom), (x, bottom + TICK_LENGTH), BREAK]);
                canvas.text(label, font, (x, bottom + drop));
            }
        }
        for (y, label) in y_ticks.iter().map(|at| (up(at.0), &at.1)) {
            mesh.extend([(left, y), (right, y), BREAK]);
            if labelled {
                frame.extend([(left, y), (left - TICK_LENGTH, y), BREAK]);
                canvas.text(label, Font::new(TICK_TEXT, "end"), (left - 6.0, y));
            }
        }
        frame.extend(
            labelled
                .then_some((left, top))
                .into_iter()
                .chain([(left, bottom)]),
        );
        frame.extend(panel.x.labelled.then_some((right, bottom)));
        canvas.line(&mesh, Pen::solid("white", 1.0));
        canvas.line(&frame, Pen::solid(INK, 0.5));
        let placed =
            |points: &[Point]| Vec::from_iter(points.iter().map(|at| (across(at.0), up(at.1))));
        for mark in &panel.marks {
            match mark {
                Mark::Line(points, pen) => canvas.line(&placed(points), *pen),
                Mark::Points(points, symbol) => canvas.points(&placed(points), *symbol),
                Mark::Area(points, pen) => canvas.area(&placed(points), *pen),
                Mark::Label((x, y), text) => {
                    canvas.text(
                        text,
                        Font::new(TICK_TEXT, "start"),
                        (across(*x), up(*y) - 6.0),
                    );
                }
            }
        }
    }
}

/// A word that fits no line is cut short, since it would run into the next panel.
fn lines(text: &str, width: f64) -> Vec<String> {
    let fits = |line: &str| text_width(line, TEXT) <= width;
    let shortened = |mut line: String| {
        while !fits(&line) && line.chars().count() > 2 {
            line.pop();
            line.pop();
            line.push('…');
        }
        line
    };
    let lines = text.lines().flat_map(|line| wrap(line, fits));
    lines.map(shortened).collect()
}

fn y_ticks(panel: &Panel, row: &Row) -> Vec<Tick> {
    panel.y.ticks(((row.height / 19.0) as usize).clamp(3, 7))
}

/// How far a slanted label reaches, both across and down.
fn slant(label: &str) -> f64 {
    text_width(label, TICK_TEXT) * std::f64::consts::FRAC_1_SQRT_2
}

/// The most ticks whose labels do not touch, and whether they must be slanted for that.
fn x_ticks(panel: &Panel, width: f64) -> (Vec<Tick>, bool) {
    let has_room = |ticks: &Vec<Tick>| {
        ticks.windows(2).all(|pair| {
            let room = width * (panel.x.share(pair[1].0) - panel.x.share(pair[0].0));
            room >= (text_width(&pair[0].1, TICK_TEXT) + text_width(&pair[1].1, TICK_TEXT)) / 2.0
                + 6.0
        })
    };
    let choices = (3..=((width / 45.0) as usize).clamp(5, 9)).rev();
    let roomy = choices.map(|most| panel.x.ticks(most)).find(has_room);
    let ticks = roomy.unwrap_or_else(|| panel.x.ticks(2));
    let is_slanted = !has_room(&ticks);
    (ticks, is_slanted)
}
