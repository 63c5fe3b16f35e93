//! Colours, lines and symbols. No figure relies on colour alone.

use plotters::style::RGBColor;

pub const INK: RGBColor = RGBColor(0x20, 0x20, 0x20);
pub const GREY: RGBColor = RGBColor(0x90, 0x90, 0x90);

/// Okabe and Ito's palette for colour-blind readers, with a darker yellow that shows on white.
const PALETTE: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0xD5, 0x5E, 0x00),
    RGBColor(0x00, 0x9E, 0x73),
    RGBColor(0xCC, 0x79, 0xA7),
    RGBColor(0xE6, 0x9F, 0x00),
    RGBColor(0x56, 0xB4, 0xE9),
    RGBColor(0x00, 0x00, 0x00),
    RGBColor(0x99, 0x8F, 0x1A),
];

/// The colour of the series at `index`.
pub fn colour(index: usize) -> RGBColor {
    PALETTE[index % PALETTE.len()]
}

/// How a line is drawn. Lengths are in CSS pixels.
#[derive(Clone, Copy, Debug)]
pub struct Pen {
    pub colour: RGBColor,
    pub opacity: f64,
    pub width: f64,
    /// The lengths of a dash and of a gap.
    pub dashes: Option<(f64, f64)>,
}

impl Pen {
    /// Marks a true or nominal value.
    pub const TARGET: Self = Self::solid(INK, 0.75);

    pub const fn solid(colour: RGBColor, width: f64) -> Self {
        Self {
            colour,
            opacity: 1.0,
            width,
            dashes: None,
        }
    }

    /// The line of the series at `index`.
    pub fn series(index: usize) -> Self {
        let dashes = [None, Some((6.0, 2.5)), Some((1.5, 2.0))];
        Self {
            dashes: dashes[index % dashes.len()],
            ..Self::solid(colour(index), 1.5)
        }
    }

    pub fn dashed(self) -> Self {
        let dashes = Some((5.0, 3.0));
        Self { dashes, ..self }
    }

    pub fn faded(self, opacity: f64) -> Self {
        Self { opacity, ..self }
    }
}

/// How a point is drawn.
#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub colour: RGBColor,
    pub opacity: f64,
    /// In CSS pixels.
    pub radius: f64,
    /// The outline of a polygon of radius 1; empty for a circle.
    pub corners: &'static [(f64, f64)],
    pub filled: bool,
}

impl Symbol {
    pub fn dot(colour: RGBColor, radius: f64) -> Self {
        Self {
            colour,
            opacity: 1.0,
            radius,
            corners: &[],
            filled: true,
        }
    }

    /// The symbol of the series at `index`: ten differ in shape alone.
    pub fn series(index: usize) -> Self {
        const SHAPES: [&[(f64, f64)]; 5] = [
            &[],
            &[(0.0, -1.3), (1.2, 0.8), (-1.2, 0.8)],
            &[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)],
            &[(0.0, -1.3), (1.3, 0.0), (0.0, 1.3), (-1.3, 0.0)],
            &[(0.0, 1.3), (1.2, -0.8), (-1.2, -0.8)],
        ];
        Self {
            corners: SHAPES[index % SHAPES.len()],
            filled: (index / SHAPES.len()).is_multiple_of(2),
            ..Self::dot(colour(index), 3.5)
        }
    }

    pub fn faded(self, opacity: f64) -> Self {
        Self { opacity, ..self }
    }
}
