//! Where one method reaches its target in one scenario.
//!
//! The search tries only the *rungs*: values about 7% apart, so that later stages and longer
//! searches meet the same ones and reuse their fits. It bisects them with few replications, then
//! fits a line to the rungs around the crossing, with four times as many at each stage. It is a
//! function of the measures that it is shown, and so repeats exactly.

use std::collections::BTreeMap;

use super::curve::{Excess, Line, abscissa};
use crate::{plan::Target, summary::Value};

/// Enough to bisect by: power's error is 0.03, and one wrong turn is put right later.
pub(super) const FIRST_REPLICATIONS: u32 = 200;
const GROWTH: u32 = 4;
/// Five rungs this far apart span powers of 0.75 to 0.85, where a line has no bias to speak of.
const RUNG_GAP: f64 = 0.07;
/// A narrow range still has this many rungs, and one that holds 0 no more than this.
const RUNGS: [f64; 2] = [16.0, 200.0];
/// The rungs within this many gaps of the crossing get a stage's replications.
const REACH: f64 = 2.5;
/// The line also takes what is known of this many rungs on each side, for its slope.
const NEIGHBOURS: usize = 4;
/// An end of the range that is this many standard errors from the target settles the matter.
const DECISIVE: f64 = 4.0;
/// For 95% intervals.
const CRITICAL: f64 = 1.959_964;

/// The position of a value in the key's range, and the replications to make there.
pub(super) type Look = (usize, u32);

/// What a search found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The target is crossed inside the range.
    Solved,
    /// The whole range reaches the target.
    AlreadyMet,
    /// No value of the range does.
    OutOfReach,
    /// The method has no such measure of the parameter.
    NotEstimated,
}

impl Finding {
    /// The word that `solution.parquet` holds.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Solved => "solved",
            Self::AlreadyMet => "already_met",
            Self::OutOfReach => "out_of_reach",
            Self::NotEstimated => "not_estimated",
        }
    }
}

/// Values are given by their positions in the key's range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Answer {
    pub finding: Finding,
    pub value: Option<usize>,
    /// An end that lies outside the range is unknown.
    pub interval: [Option<usize>; 2],
    /// The measure and its error at `value`, or at the best end of the range.
    pub achieved: [f64; 2],
}

/// The positions of the rungs, in increasing order, with both ends.
pub(super) fn rungs(target: &Target) -> Vec<usize> {
    let (last, mut rungs) = (target.count - 1, vec![0]);
    while let Some(&at) = rungs.last().filter(|at| **at < last) {
        let steps = (gap(target, at) / target.step).round().max(1.0);
        rungs.push(last.min(at + steps as usize));
    }
    rungs
}

fn gap(target: &Target, at: usize) -> f64 {
    let (low, high) = (target.value(0), target.value(target.count - 1));
    let least = if low * high > 0.0 {
        0.0
    } else {
        (high - low) / RUNGS[1]
    };
    (RUNG_GAP * target.value(at).abs()).clamp(least, (high - low) / RUNGS[0])
}

/// The answer, or else the looks that it needs next. `measured` is `None` for a look that has not
/// been made, and [`Value::UNKNOWN`] for one that gave no measure.
pub(super) fn search(
    target: &Target,
    rungs: &[usize],
    replications: u32,
    measured: impl Fn(Look) -> Option<Value>,
) -> Result<Answer, Vec<Look>> {
    let mut search = Search {
        target,
        rungs: rungs.to_vec(),
        is_falling: false,
        measured,
        seen: BTreeMap::new(),
    };
    let (last, mut count) = (rungs.len() - 1, FIRST_REPLICATIONS.min(replications));
    search.look(&[0, last], count)?;
    match [0, last].map(|rung| search.excess(rung)) {
        [None, None] => {
            let (finding, achieved) = (Finding::NotEstimated, [f64::NAN; 2]);
            return Ok(Answer {
                finding,
                value: None,
                interval: [None; 2],
                achieved,
            });
        }
        [Some(low), Some(high)] if low.plus(-CRITICAL) > high.plus(CRITICAL) => {
            search.is_falling = true;
            search.rungs.reverse();
        }
        _ => {}
    }
    let mut crossing = search.bisect(count)?;
    loop {
        if let Some(answer) = search.settled_by_an_end() {
            return Ok(answer);
        }
        let is_new = search.look(&search.around(crossing), count)?;
        let answer = search.read_line(crossing);
        crossing = answer
            .value
            .map_or(target.count - 1, |at| search.turned(at));
        if !is_new
            && search
                .around(crossing)
                .iter()
                .all(|rung| search.has(*rung, count))
        {
            if count == replications {
                return Ok(answer);
            }
            count = count.saturating_mul(GROWTH);
            count = if count > replications / 2 {
                replications
            } else {
                count
            };
        }
    }
}

/// Rungs are counted from the end of the range that does worse, and so are *steps*, which are
/// otherwise positions.
struct Search<'a, F> {
    target: &'a Target,
    rungs: Vec<usize>,
    /// Whether the measure gets worse as the key grows.
    is_falling: bool,
    measured: F,
    /// The longest look at each position.
    seen: BTreeMap<usize, (u32, Option<Excess>)>,
}

impl<F: Fn(Look) -> Option<Value>> Search<'_, F> {
    /// A position as a step, or a step as a position.
    fn turned(&self, at: usize) -> usize {
        if self.is_falling {
            self.target.count - 1 - at
        } else {
            at
        }
    }

    fn x(&self, step: usize) -> f64 {
        let x = abscissa(self.target.value(self.turned(step)), self.target);
        if self.is_falling { -x } else { x }
    }

    fn has(&self, rung: usize, count: u32) -> bool {
        self.seen
            .get(&self.rungs[rung])
            .is_some_and(|(made, _)| *made >= count)
    }

    fn excess(&self, rung: usize) -> Option<Excess> {
        self.seen.get(&self.rungs[rung])?.1
    }

    /// Returns whether any of these rungs was new at this count.
    fn look(&mut self, rungs: &[usize], count: u32) -> Result<bool, Vec<Look>> {
        let new = rungs.iter().filter(|rung| !self.has(**rung, count));
        let mut looks: Vec<Look> = new.map(|rung| (self.rungs[*rung], count)).collect();
        let is_new = !looks.is_empty();
        looks.retain(|&look| {
            let found = (self.measured)(look).map(|found| Excess::of(found, self.target));
            self.seen
                .extend(found.map(|excess| (look.0, (count, excess))));
            found.is_none()
        });
        if looks.is_empty() {
            Ok(is_new)
        } else {
            Err(looks)
        }
    }

    /// The step of the first rung that seems to reach the target, or else of the last.
    fn bisect(&mut self, count: u32) -> Result<usize, Vec<Look>> {
        let reaches = |search: &Self, rung| search.excess(rung).is_some_and(|it| it.value >= 0.0);
        let (mut short, mut enough) = (0, self.rungs.len() - 1);
        if reaches(self, 0) {
            enough = 0;
        }
        while enough > short + 1 && reaches(self, enough) {
            let middle = short.midpoint(enough);
            self.look(&[middle], count)?;
            *(if reaches(self, middle) {
                &mut enough
            } else {
                &mut short
            }) = middle;
        }
        Ok(self.turned(self.rungs[enough]))
    }

    /// The first rung at or after a step, but never the first of all.
    fn rung_after(&self, step: usize) -> usize {
        self.rungs
            .partition_point(|at| self.turned(*at) < step)
            .max(1)
    }

    /// The two rungs that hold a step between them, and any others that are near it.
    fn around(&self, step: usize) -> Vec<usize> {
        let (after, at) = (self.rung_after(step), self.turned(step));
        let reach = REACH * gap(self.target, at) / self.target.step;
        let is_near = |rung: usize| (self.rungs[rung].abs_diff(at) as f64) < reach;
        let candidates = after.saturating_sub(3)..(after + 3).min(self.rungs.len());
        candidates
            .filter(|rung| [after - 1, after].contains(rung) || is_near(*rung))
            .collect()
    }

    fn at_end(&self, is_met: bool, excess: Option<Excess>) -> Answer {
        let worst = Some(self.turned(0)).filter(|_| is_met);
        Answer {
            finding: if is_met {
                Finding::AlreadyMet
            } else {
                Finding::OutOfReach
            },
            value: worst,
            interval: self.ordered([None, worst]),
            achieved: excess.map_or([f64::NAN; 2], |excess| excess.measure(self.target)),
        }
    }

    fn settled_by_an_end(&self) -> Option<Answer> {
        match [0, self.rungs.len() - 1].map(|rung| self.excess(rung)) {
            [Some(worst), _] if worst.plus(-DECISIVE) > 0.0 => Some(self.at_end(true, Some(worst))),
            [_, Some(best)] if best.plus(DECISIVE) < 0.0 => Some(self.at_end(false, Some(best))),
            _ => None,
        }
    }

    fn ordered(&self, [first, second]: [Option<usize>; 2]) -> [Option<usize>; 2] {
        if self.is_falling {
            [second, first]
        } else {
            [first, second]
        }
    }

    /// The line through the rungs near `step`, or through more if those show no clear rise.
    fn line(&self, step: usize) -> Option<Line> {
        let after = self.rung_after(step);
        let widths = std::iter::successors(Some(NEIGHBOURS), |width| {
            (*width < self.rungs.len()).then_some(2 * width)
        });
        let mut lines = widths.filter_map(|width| {
            let near = after.saturating_sub(width)..(after + width).min(self.rungs.len());
            let points = near.filter_map(|rung| {
                Some((self.x(self.turned(self.rungs[rung])), self.excess(rung)?))
            });
            Line::through(&points.collect::<Vec<_>>())
        });
        lines.find(|line| line.slope.plus(-CRITICAL) > 0.0)
    }

    /// Where the line near `step` reaches the target. The interval is Fieller's: the values at
    /// which the line is within its own error of the target.
    fn read_line(&self, step: usize) -> Answer {
        let Some(line) = self.line(step) else {
            // The measure is flat, or known at one value only: all that there is to go by is there.
            let reaches = |rung: &usize| self.excess(*rung).is_some_and(|it| it.value >= 0.0);
            return match (0..self.rungs.len()).find(reaches) {
                None => self.at_end(false, self.excess(self.rungs.len() - 1)),
                Some(rung) => Answer {
                    finding: if rung == 0 {
                        Finding::AlreadyMet
                    } else {
                        Finding::Solved
                    },
                    value: Some(self.rungs[rung]),
                    interval: [None; 2],
                    ..self.at_end(true, self.excess(rung))
                },
            };
        };
        let count = self.target.count;
        let first_to_reach = |errors: f64| {
            let (mut short, mut enough) = (0, count);
            while short < enough {
                let middle = short.midpoint(enough);
                match line.at(self.x(middle)).plus(errors) >= 0.0 {
                    true => enough = middle,
                    false => short = middle + 1,
                }
            }
            enough
        };
        let [lower, value, upper] = [CRITICAL, 0.0, -CRITICAL].map(first_to_reach);
        let inside = |step: usize| (step < count).then(|| self.turned(step));
        Answer {
            finding: match value {
                0 => Finding::AlreadyMet,
                _ if value == count => Finding::OutOfReach,
                _ => Finding::Solved,
            },
            value: inside(value),
            interval: self.ordered([inside(lower).filter(|_| lower > 0), inside(upper)]),
            achieved: line.at(self.x(value.min(count - 1))).measure(self.target),
        }
    }
}

#[cfg(test)]
mod tests;
