//! The piecewise constant hazard.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Baseline,
    curve::{BLOCK, Curve},
    form::{Form, Reported, Role, Rows, Spells, Stratum, no_follow_up},
};
use crate::{
    numerics::{lanes, linalg::Matrix},
    text::list,
};

/// A hazard that is constant between cuts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Piecewise {
    /// The increasing times at which the hazard changes.
    pub cuts: Vec<f64>,
    /// The hazards, one more than there are cuts.
    pub rates: Vec<f64>,
}

impl Piecewise {
    /// The start, end and rate of each piece.
    fn pieces(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        let piece = |(piece, &rate)| {
            let (start, end) = edges(&self.cuts, piece);
            (start, end, rate)
        };
        self.rates.iter().enumerate().map(piece)
    }
}

impl Curve for Piecewise {
    fn hazard(&self, time: f64) -> f64 {
        self.rates[self.cuts.partition_point(|&cut| cut < time)]
    }

    fn cumulative(&self, time: f64) -> f64 {
        self.pieces()
            .map(|(start, end, rate)| rate * (time.clamp(start, end) - start))
            .sum()
    }

    fn invert(&self, values: &mut [f64]) {
        for block in values.chunks_mut(BLOCK) {
            let mut times = [f64::INFINITY; BLOCK];
            let mut passed = 0.0;
            for (start, end, rate) in self.pieces().filter(|piece| piece.2 > 0.0) {
                let (reached, wait) = (passed + rate * (end - start), 1.0 / rate);
                for (time, &value) in times.iter_mut().zip(&*block) {
                    let inside = (passed <= value) & (value < reached);
                    *time = if inside {
                        start + (value - passed) * wait
                    } else {
                        *time
                    };
                }
                passed = reached;
            }
            block.copy_from_slice(&times[..block.len()]);
        }
    }

    fn levels_off(&self) -> bool {
        self.rates.last() == Some(&0.0)
    }

    fn family(&self) -> Baseline {
        Baseline::Piecewise(self.cuts.clone())
    }

    fn constant_rate(&self) -> Option<f64> {
        let first = self.rates[0];
        self.rates
            .iter()
            .all(|&rate| rate == first)
            .then_some(first)
    }

    fn own_parameter(&self, family: &Baseline, key: &str) -> Option<f64> {
        let Baseline::Piecewise(finer) = family else {
            return None;
        };
        let piece = key.strip_prefix("rates.")?.parse::<usize>().ok()?;
        let start = finer.get(..piece.checked_sub(1)?)?.last().unwrap_or(&0.0);
        let rate = self.rates[self.cuts.partition_point(|cut| cut <= start)];
        self.cuts
            .iter()
            .all(|cut| finer.contains(cut))
            .then_some(rate)
    }
}

impl fmt::Display for Piecewise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let piece = |(start, _, rate)| format!("{rate} from time {start}");
        write!(f, "piecewise constant ({})", list(self.pieces().map(piece)))
    }
}

/// Without `cuts`, more pieces than this would add noise and hardly remove bias.
const MOST_PIECES: usize = 10;

/// Cuts for about events^⅓ pieces in each of `strata`, with equally many events.
pub(super) fn quantile_cuts(rows: &Rows<'_>, strata: usize) -> Vec<f64> {
    let events = rows
        .time
        .iter()
        .zip(&*rows.events)
        .filter(|row| *row.1 > 0.0);
    let mut times: Vec<f64> = events.map(|(&time, _)| time).collect();
    times.sort_unstable_by(f64::total_cmp);
    let pieces = (libm::cbrt(times.len() as f64 / strata as f64) as usize).clamp(1, MOST_PIECES);
    let mut cuts: Vec<f64> = (1..pieces)
        .map(|piece| times[piece * times.len() / pieces - 1])
        .collect();
    cuts.dedup();
    cuts.retain(|&cut| cut > 0.0 && cut < times[times.len() - 1]);
    cuts
}

/// The parameters are the log hazards of the pieces that have events. In the others the hazard is 0.
struct Levels {
    cuts: Vec<f64>,
    /// By parameter: its piece, and the exact events there.
    pieces: Vec<usize>,
    events: Vec<f64>,
}

/// The start and the end of `piece`.
fn edges(cuts: &[f64], piece: usize) -> (f64, f64) {
    (
        cuts[..piece].last().copied().unwrap_or(0.0),
        cuts.get(piece).copied().unwrap_or(f64::INFINITY),
    )
}

/// Sets up the stratum with these `members`. With no cuts it is exponential.
pub(super) fn stratum(cuts: &[f64], rows: &Rows<'_>, members: &[u32]) -> Result<Stratum, String> {
    let mut form = Levels {
        cuts: cuts.into(),
        pieces: Vec::new(),
        events: Vec::new(),
    };
    let (mut start, mut all_spells, mut staying) = (Vec::new(), Vec::new(), members.to_vec());
    for piece in 0..=cuts.len() {
        let ((from, to), mut events) = (edges(cuts, piece), 0.0);
        let inexact = staying
            .iter()
            .take(rows.exact_events.len())
            .map(|&row| row as usize)
            .filter(|&row| rows.time[row] <= to);
        let inexact: f64 = inexact
            .map(|row| rows.events[row] - rows.exact_events[row])
            .sum();
        let mut spells = Spells {
            first: start.len(),
            ..Spells::default()
        };
        spells.rows.resize(staying.len(), 0);
        spells.factors.resize(staying.len(), 0.0);
        // Without a branch, because times come at random.
        let (mut followed, mut left) = (0, 0);
        for at in 0..staying.len() {
            let row = staying[at];
            let time = rows.time[row as usize];
            let length = time.min(to) - rows.start(row).max(from);
            (spells.rows[followed], staying[left]) = (row, row);
            spells.factors[followed] = length * rows.multiplier(row);
            followed += usize::from(length > 0.0);
            left += usize::from(time > to);
            events += rows.events[row as usize] * f64::from(time <= to);
        }
        spells.rows.truncate(followed);
        spells.factors.truncate(followed);
        staying.truncate(left);
        if events > 0.0 {
            spells.rows.first().ok_or_else(no_follow_up)?;
            start.push(libm::log(events / lanes::sum(&spells.factors)));
            spells.columns.push(vec![1.0; spells.rows.len()]);
            all_spells.push(spells);
            form.pieces.push(piece);
            form.events.push(events - inexact);
        }
    }
    Ok(Stratum {
        form: Box::new(form),
        start,
        spells: all_spells,
    })
}

impl Form for Levels {
    fn events(&self, at: &[f64], gradient: &mut [f64], _: &mut Matrix) -> f64 {
        lanes::add_scaled(gradient, 1.0, &self.events);
        lanes::dot(at, &self.events)
    }

    fn cumulative(&self, at: &[f64], time: f64, weight: f64, gradient: &mut [f64]) -> f64 {
        let levels = self.pieces.iter().zip(at).zip(gradient);
        let part = |((&piece, &level), slope): ((&usize, &f64), &mut f64)| {
            let (from, to) = edges(&self.cuts, piece);
            let part = libm::exp(level) * (time.clamp(from, to) - from);
            *slope += weight * part;
            part
        };
        levels.map(part).sum()
    }

    fn add_event_slopes(&self, _: &[f64], time: f64, weight: f64, gradient: &mut [f64]) {
        let is_over = |&piece: &usize| edges(&self.cuts, piece).1 < time;
        gradient[self.pieces.partition_point(is_over)] += weight;
    }

    fn reported(&self, at: &[f64]) -> Vec<Reported> {
        let rate = |piece: usize| {
            let level = self.pieces.binary_search(&piece).ok();
            let slopes = (0..at.len()).map(|other| f64::from(level == Some(other)));
            Reported::new(
                Role::Rate,
                level.map_or(f64::NEG_INFINITY, |level| at[level]),
                slopes,
            )
        };
        (0..=self.cuts.len()).map(rate).collect()
    }

    fn joints(&self) -> &[f64] {
        &self.cuts
    }
}
