//! Fitting a spline: equations (4) and (5) of docs/methods/exposure.md.
//!
//! The parameters are the control points of ln H, one for each knot. Each acts only near its knot,
//! so they are well conditioned, and a row costs the same however many knots there are.

use super::{
    super::{
        form::{Form, Reported, Role, Rows, Spells, Stratum},
        piecewise,
    },
    Cubic,
};
use crate::numerics::{
    lanes::{self, LANES, fma, splat},
    linalg::Matrix,
    sort::Sorter,
};

/// Knots closer than this in log time differ by rounding alone.
const LEAST_GAP: f64 = 1e-7;
/// Times the reciprocal of the standard deviation of log event times, this is a Weibull's shape:
/// 1.28 with no censoring, and 1 with much.
const SHAPE_BY_SPREAD: f64 = 1.1;

/// If every row enters late, adding a constant to H hardly changes the likelihood, which can then
/// have no maximum. This share of a subject, who survives from time 0 to the first knot, gives it
/// one, and hardly moves a maximum that is there already.
const ANCHOR: f64 = 0.01;
/// Coarse times show H at only a few points, and a larger constant in it usually fits those as well.
const COARSE_ANCHOR: f64 = 1.0;

/// The line before the first knot, the stretch between two knots, or the line after the last.
#[derive(Default)]
struct Piece {
    /// The first control point that acts here.
    first: usize,
    /// What each that does adds to ln H; at most four.
    basis: Vec<Cubic>,
    /// By event: its log time less the origin of the basis, and its weight, which is 0 in the
    /// padding that makes up whole vectors.
    distances: Vec<f64>,
    weights: Vec<f64>,
}

struct ControlPoints {
    knots: Vec<f64>,
    log_knots: Vec<f64>,
    pieces: Vec<Piece>,
    /// By control point: the sum of its basis function over the events.
    event_sums: Vec<f64>,
    /// The sum of the events' log times.
    log_times: f64,
    /// [`ANCHOR`], [`COARSE_ANCHOR`] or 0.
    anchor: f64,
}

/// The least and the greatest of these sorted log times, and between them the quantiles that leave
/// `df` stretches. A knot with no event since the last would be undetermined, and is left out.
fn place_knots(sorted: &[f64], df: usize) -> Vec<f64> {
    let (mut knots, last) = (vec![sorted[0]], sorted[sorted.len() - 1]);
    for step in 1..df {
        let rank = (step * (sorted.len() - 1)) as f64 / df as f64;
        let (below, above) = (sorted[rank as usize], sorted[rank.ceil() as usize]);
        let knot = below + rank.fract() * (above - below);
        if below - knots[knots.len() - 1] > LEAST_GAP && last - knot > LEAST_GAP {
            knots.push(knot);
        }
    }
    // With one event time the spline is a line, which any second knot defines.
    knots.push(if last - knots[0] > LEAST_GAP {
        last
    } else {
        last + 1.0
    });
    knots
}

/// Where a control point lies in log time: a line's control points are its values there.
fn abscissa(knots: &[f64], point: usize) -> f64 {
    match knots.get(point.wrapping_sub(1)..point + 2) {
        Some(near) => near.iter().sum::<f64>() / 3.0,
        None => knots[point],
    }
}

/// The spline on `piece` whose control `point` is 1 and whose others are 0, by Böhm's construction:
/// the inner Bézier points of a stretch lie on the control polygon, and its ends between those.
fn basis_function(knots: &[f64], piece: usize, point: usize) -> Cubic {
    let last = knots.len() - 1;
    let polygon = |side: usize, u: f64| {
        let share =
            (u - abscissa(knots, side)) / (abscissa(knots, side + 1) - abscissa(knots, side));
        f64::from(point == side) * (1.0 - share) + f64::from(point == side + 1) * share
    };
    let width = |side: usize| knots[side + 1] - knots[side];
    let inner = |side: usize, thirds: f64| polygon(side, knots[side] + thirds * width(side) / 3.0);
    let at_knot = |knot: usize| {
        if knot == 0 || knot == last {
            return f64::from(point == knot);
        }
        let (before, after) = (width(knot - 1), width(knot));
        (after * inner(knot - 1, 2.0) + before * inner(knot, 1.0)) / (before + after)
    };
    let knot = piece.saturating_sub(1);
    let (origin, side) = (knots[knot], knot.min(last - 1));
    let powers = if piece == 0 || piece > last {
        [
            at_knot(knot),
            polygon(side, origin + 1.0) - at_knot(knot),
            0.0,
            0.0,
        ]
    } else {
        let ([a, b, c, d], h) = (
            [
                at_knot(knot),
                inner(side, 1.0),
                inner(side, 2.0),
                at_knot(knot + 1),
            ],
            width(side),
        );
        [
            a,
            3.0 * (b - a) / h,
            3.0 * (a - 2.0 * b + c) / (h * h),
            (d - a + 3.0 * (b - c)) / (h * h * h),
        ]
    };
    Cubic { origin, powers }
}

impl Piece {
    fn new(knots: &[f64], piece: usize) -> Self {
        let points = piece.saturating_sub(2)..(piece + 2).min(knots.len());
        Self {
            first: points.start,
            basis: points
                .map(|point| basis_function(knots, piece, point))
                .collect(),
            ..Self::default()
        }
    }

    /// ln H here.
    fn cubic(&self, at: &[f64]) -> Cubic {
        let terms = || self.basis.iter().zip(&at[self.first..]);
        Cubic {
            origin: self.basis[0].origin,
            powers: std::array::from_fn(|m| {
                terms().map(|(basis, point)| point * basis.powers[m]).sum()
            }),
        }
    }

    /// Over the events, with q the slope of ln H and x the distance: Σ ln q, then Σ xᵐ/q for m up
    /// to 2, then Σ xᵐ/q² for m up to 4.
    fn slope_sums(&self, [constant, linear, square]: [f64; 3]) -> [f64; 9] {
        crate::vectorised!(simd => {
            let mut sums = [splat(simd, 0.0); 9];
            for at in (0..self.weights.len()).step_by(LANES) {
                let (x, weight) = (lanes::load(simd, &self.distances, at), lanes::load(simd, &self.weights, at));
                let slope = fma(fma(splat(simd, square), x, splat(simd, linear)), x, splat(simd, constant));
                sums[0] = fma(weight, lanes::ln(slope), sums[0]);
                let reciprocal = splat(simd, 1.0) / slope;
                let mut term = weight * reciprocal;
                for m in 0..5 {
                    if m < 3 {
                        sums[1 + m] += term;
                    }
                    sums[4 + m] = fma(term, reciprocal, sums[4 + m]);
                    term *= x;
                }
            }
            sums.map(lanes::total)
        })
    }
}

impl ControlPoints {
    fn piece(&self, log_time: f64) -> usize {
        self.log_knots
            .iter()
            .map(|&knot| usize::from(knot <= log_time))
            .sum()
    }

    /// Each piece's spells: a row's cumulative hazard at its end, less that at its start.
    fn spells(&self, rows: &Rows<'_>, log_times: &[f64], members: &[u32]) -> Vec<Spells> {
        let mut found =
            vec![Vec::with_capacity(2 * members.len() / self.knots.len()); self.pieces.len()];
        for &row in members.iter().filter(|&&row| rows.time[row as usize] > 0.0) {
            let (end, start) = (log_times[row as usize], rows.start(row));
            found[self.piece(end)].push((row, end, rows.multiplier(row)));
            if start > 0.0 {
                let start = libm::log(start);
                found[self.piece(start)].push((row, start, -rows.multiplier(row)));
            }
        }
        let spells = |(piece, found): (&Piece, Vec<(u32, f64, f64)>)| {
            let log_times: Vec<f64> = found.iter().map(|spell| spell.1).collect();
            let column = |&basis: &Cubic| log_times.iter().map(move |&u| basis.at(u)[0]).collect();
            Spells {
                rows: found.iter().map(|spell| spell.0).collect(),
                factors: found.iter().map(|spell| spell.2).collect(),
                first: piece.first,
                columns: piece.basis.iter().map(column).collect(),
                ..Spells::default()
            }
        };
        self.pieces.iter().zip(found).map(spells).collect()
    }

    /// From the log times of the exact events, in order, and their weights.
    fn new(log_knots: Vec<f64>, events: &[f64], weights: &[f64]) -> Self {
        let (mut pieces, mut event_sums, mut done) = (Vec::new(), vec![0.0; log_knots.len()], 0);
        for index in 0..=log_knots.len() {
            let mut piece = Piece::new(&log_knots, index);
            let end = events.partition_point(|u| log_knots.get(index).is_none_or(|knot| u < knot));
            let (origin, here) = (
                piece.basis[0].origin,
                std::mem::replace(&mut done, end)..end,
            );
            piece.distances = events[here.clone()].iter().map(|u| u - origin).collect();
            piece.weights = weights[here].to_vec();
            let mut powers = piece.weights.clone();
            for m in 0..4 {
                let moment = lanes::sum(&powers);
                for (sum, basis) in event_sums[piece.first..].iter_mut().zip(&piece.basis) {
                    *sum += moment * basis.powers[m];
                }
                powers
                    .iter_mut()
                    .zip(&piece.distances)
                    .for_each(|(power, x)| *power *= x);
            }
            if let Some(&distance) = piece.distances.first() {
                let padded = piece.weights.len().next_multiple_of(LANES);
                piece.distances.resize(padded, distance);
                piece.weights.resize(padded, 0.0);
            }
            pieces.push(piece);
        }
        Self {
            knots: log_knots.iter().map(|&knot| libm::exp(knot)).collect(),
            log_times: lanes::dot(events, weights),
            log_knots,
            pieces,
            event_sums,
            anchor: 0.0,
        }
    }
}

pub(in crate::baseline) fn strata(
    df: usize,
    rows: &Rows<'_>,
    strata: &[Vec<u32>],
) -> Result<Vec<Stratum>, String> {
    let (log_times, mut sorter, mut order) =
        (rows.log_times("spline")?, Sorter::default(), Vec::new());
    let stratum = |members: &Vec<u32>| {
        // Without a branch, because censoring comes at random.
        let (mut events, mut count) = (members.clone(), 0);
        for &row in members {
            events[count] = row;
            count += usize::from(rows.events[row as usize] > 0.0);
        }
        if count == 0 {
            return piecewise::stratum(&[], rows, members);
        }
        let times: Vec<f64> = events[..count]
            .iter()
            .map(|&row| rows.time[row as usize])
            .collect();
        sorter.order(&times, &mut order);
        let in_order = |values: &[f64]| -> Vec<f64> {
            order
                .iter()
                .map(|&event| values[events[event as usize] as usize])
                .collect()
        };
        let (events, weights) = (in_order(&log_times), in_order(&rows.events));
        let log_knots = place_knots(&events, df);
        let mut form = if rows.exact_events.is_empty() {
            ControlPoints::new(log_knots, &events, &weights)
        } else {
            let exact = events
                .iter()
                .zip(in_order(rows.exact()))
                .filter(|event| event.1 > 0.0);
            let (events, weights): (Vec<f64>, Vec<f64>) = exact.unzip();
            ControlPoints::new(log_knots, &events, &weights)
        };
        let from_zero = members.iter().filter(|&&row| rows.start(row) == 0.0);
        if from_zero
            .map(|&row| if rows.multiplier(row) < 0.0 { -1 } else { 1 })
            .sum::<i64>()
            <= 0
        {
            form.anchor = if rows.exact_events.is_empty() {
                ANCHOR
            } else {
                COARSE_ANCHOR
            };
        }
        let mut spells = form.spells(rows, &log_times, members);

        // A shape above 1 could overflow at times far beyond the events.
        let mean = lanes::sum(&events) / count as f64;
        let variance = lanes::dot(&events, &events) / count as f64 - mean * mean;
        let shape = (SHAPE_BY_SPREAD / variance.sqrt()).min(1.0);
        let line = |point| shape * (abscissa(&form.log_knots, point) - mean);
        let mut start: Vec<f64> = (0..form.knots.len()).map(line).collect();
        let expected = spells.iter_mut().map(|spells| {
            spells.values = vec![0.0; spells.rows.len()];
            spells.exponentiate(&start);
            lanes::sum(&spells.values)
        });
        let level = libm::log(lanes::sum(&weights) / expected.sum::<f64>());
        start.iter_mut().for_each(|point| *point += level);
        Ok(Stratum {
            form: Box::new(form),
            start,
            spells,
        })
    };
    strata.iter().map(stratum).collect()
}

impl Form for ControlPoints {
    fn events(&self, at: &[f64], gradient: &mut [f64], information: &mut Matrix) -> f64 {
        let mut value = lanes::dot(at, &self.event_sums) - self.log_times;
        lanes::add_scaled(gradient, 1.0, &self.event_sums);
        let anchored = self.anchor * libm::exp(at[0]);
        value -= anchored;
        gradient[0] -= anchored;
        information[(0, 0)] += anchored;
        for piece in self.pieces.iter().filter(|piece| !piece.weights.is_empty()) {
            let sums = piece.slope_sums(piece.cubic(at).slope());
            value += sums[0];
            let times = |[a, b, c]: [f64; 3], sums: &[f64]| a * sums[0] + b * sums[1] + c * sums[2];
            for (j, own) in (piece.first..).zip(&piece.basis) {
                gradient[j] += times(own.slope(), &sums[1..]);
                let by_power = [4, 5, 6].map(|m| times(own.slope(), &sums[m..]));
                for (k, other) in (piece.first..=j).zip(&piece.basis) {
                    information[(j, k)] += times(other.slope(), &by_power);
                }
            }
        }
        value
    }

    fn cumulative(&self, at: &[f64], time: f64, weight: f64, gradient: &mut [f64]) -> f64 {
        let u = libm::log(time);
        let piece = &self.pieces[self.piece(u)];
        let value = libm::exp(piece.cubic(at).at(u)[0]);
        for (slope, basis) in gradient[piece.first..].iter_mut().zip(&piece.basis) {
            *slope += weight * value * basis.at(u)[0];
        }
        value
    }

    fn add_event_slopes(&self, at: &[f64], time: f64, weight: f64, gradient: &mut [f64]) {
        let u = libm::log(time);
        let piece = &self.pieces[self.piece(u)];
        let rise = piece.cubic(at).at(u)[1];
        for (sum, basis) in gradient[piece.first..].iter_mut().zip(&piece.basis) {
            let [value, slope] = basis.at(u);
            *sum += weight * (value + slope / rise);
        }
    }

    /// The intercept and the slope are those of the first line, and an inner knot's coefficient is
    /// the jump there in that of the cube.
    fn reported(&self, at: &[f64]) -> Vec<Reported> {
        let coefficient = |index: usize, point: usize| {
            let basis = |piece: usize| {
                let Piece { first, basis, .. } = &self.pieces[piece];
                basis
                    .get(point.wrapping_sub(*first))
                    .copied()
                    .unwrap_or_default()
            };
            match index {
                0 | 1 => basis(0).at(0.0)[index],
                _ => basis(index).powers[3] - basis(index - 1).powers[3],
            }
        };
        let reported = |index: usize| {
            let slopes: Vec<f64> = (0..at.len())
                .map(|point| coefficient(index, point))
                .collect();
            let role = if index == 0 {
                Role::Intercept
            } else {
                Role::Free
            };
            Reported::new(role, lanes::dot(&slopes, at), slopes)
        };
        (0..at.len()).map(reported).collect()
    }

    fn joints(&self) -> &[f64] {
        &self.knots
    }

    fn safe_share(&self, at: &[f64], change: &[f64]) -> f64 {
        let falls = self.pieces.iter().flat_map(|piece| {
            let (now, change) = (piece.cubic(at), piece.cubic(change));
            let fall = move |x: &f64| -change.at(now.origin + x)[1] / now.at(now.origin + x)[1];
            piece.distances.iter().map(fall)
        });
        0.5 / falls.fold(0.5, f64::max)
    }
}
