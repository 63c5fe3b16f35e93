//! Clusters that share risk sets, and their event times pooled into bins.
//!
//! The information of the effects is D − Σ p p′, where D is sparse and, for each event, p has the
//! clusters' shares of its risk set. The shares change slowly, so they are replaced by their mean
//! over each bin. That leaves D − UU′ of equation (5), with one column of U per bin.

use std::ops::Range;

use super::{
    design::{EffectDesign, Terms},
    pooling::{Bin, Turnover, bin_width},
};
use crate::{
    numerics::{lanes, linalg::Matrix},
    risk_sets::{RiskSets, Sweep},
};

/// The most entries of U, which is dense: 400 MB.
const MOST_ENTRIES: usize = 50_000_000;
/// The most rows of the one dense system, which then takes a second to factorise.
const MOST_UNKNOWNS: usize = 2000;
/// Pooling that would move a variance by so many standard errors has its losses put back.
const LOSSY: f64 = 0.01;
/// A tenth of the error remains, so from here on the bins are halved too, if there is room.
const VERY_LOSSY: f64 = 0.5;

/// Strata and clusters that are connected by the rows they share.
#[derive(Clone, Debug, Default)]
pub(super) struct Component {
    /// Its clusters' effects, which are numbered consecutively.
    pub unknowns: Range<usize>,
    pub strata: Vec<usize>,
    /// There are none if U would be too large.
    pub bins: Vec<Bin>,
    /// About how many standard errors a variance loses to bins of width 1: (14).
    pub overlap: f64,
    /// Whether it needs its [`Losses`](super::losses::Losses).
    pub is_lossy: bool,
    exits: Vec<Crossing>,
    entries: Vec<Crossing>,
}

/// A row that leaves or enters the risk set just after an event time.
#[derive(Clone, Debug)]
struct Crossing {
    row: u32,
    /// Counted within the component.
    bin: u32,
    /// Its place in [`Hazards::reached`].
    place: u32,
}

/// The baseline hazard, accumulated within bins.
pub(super) struct Hazards {
    /// Two entries per event time: the hazard from the start of its bin, for a row that survives
    /// it and for one that fails at it.
    reached: Vec<f64>,
}

impl Hazards {
    pub fn new(components: &[Component], sweep: &Sweep) -> Self {
        let (jumps, spared) = (sweep.hazard(), sweep.spared_hazard());
        let mut reached = vec![0.0; 2 * jumps.len()];
        for bin in components.iter().flat_map(|component| &component.bins) {
            let mut sum = 0.0;
            for time in bin.times.clone() {
                sum += jumps[time];
                (reached[2 * time], reached[2 * time + 1]) = (sum, sum - spared[time]);
            }
        }
        Self { reached }
    }

    /// What a row meets at the event times `times` of one bin, if it `fails` at the last.
    pub fn within(&self, bin: &Bin, times: Range<usize>, fails: bool) -> f64 {
        let reached = self.reached[2 * (times.end - 1) + usize::from(fails)];
        match times.start > bin.times.start {
            true => reached - self.reached[2 * (times.start - 1)],
            false => reached,
        }
    }

    fn across(&self, bin: &Bin) -> f64 {
        self.reached[2 * (bin.times.end - 1)]
    }
}

/// The components that have events, and the number of each effect's unknown in each cluster.
pub(super) fn find(sets: &RiskSets, terms: &Terms) -> (Vec<Component>, Vec<Vec<u32>>) {
    let (roots, homes) = connect_strata(sets, &terms.codes, &terms.counts);
    let mut components: Vec<Component> = roots.iter().map(|_| Component::default()).collect();
    for (stratum, &root) in roots
        .iter()
        .enumerate()
        .filter(|&(stratum, _)| !sets.strata[stratum].times.is_empty())
    {
        components[root].strata.push(stratum);
    }
    for &home in terms.term_of.iter().flat_map(|&term| &homes[term]) {
        components[roots[home]].unknowns.end += 1;
    }
    components.iter_mut().fold(0, |start, component| {
        start + std::mem::replace(&mut component.unknowns, start..start).end
    });
    let numbers = terms.number(|term, cluster| {
        let unknowns = &mut components[roots[homes[term][cluster]]].unknowns;
        unknowns.end += 1;
        unknowns.end as u32 - 1
    });
    components.retain(|component| !component.strata.is_empty());
    (components, numbers)
}

/// By union–find: for each stratum, the one that stands for its component. And by term, a stratum
/// of each cluster.
fn connect_strata(
    sets: &RiskSets,
    codes: &[Vec<u32>],
    counts: &[usize],
) -> (Vec<usize>, Vec<Vec<usize>>) {
    let mut parents: Vec<usize> = (0..sets.strata.len()).collect();
    let root = |parents: &mut [usize], mut stratum: usize| {
        while parents[stratum] != stratum {
            parents[stratum] = parents[parents[stratum]];
            stratum = parents[stratum];
        }
        stratum
    };
    let mut homes: Vec<Vec<usize>> = counts
        .iter()
        .map(|&count| vec![usize::MAX; count])
        .collect();
    for (index, stratum) in sets.strata.iter().enumerate() {
        for (codes, homes) in codes.iter().zip(&mut homes) {
            for &code in &codes[stratum.rows.clone()] {
                let earlier = std::mem::replace(&mut homes[code as usize], index);
                if earlier < index {
                    let joined = root(&mut parents, earlier);
                    parents[joined] = index;
                }
            }
        }
    }
    (
        (0..parents.len())
            .map(|stratum| root(&mut parents, stratum))
            .collect(),
        homes,
    )
}

impl Component {
    /// Makes the bins, and writes each of the component's event times' own in `bin_of_time`. Their
    /// width is that for this `share` of the unknowns.
    pub fn pool(
        &mut self,
        sets: &RiskSets,
        turnover: &Turnover,
        share: f64,
        bin_of_time: &mut [u32],
    ) {
        let (unknowns, strata) = (
            self.unknowns.len(),
            self.strata.iter().map(|&stratum| &sets.strata[stratum]),
        );
        let events = strata
            .clone()
            .flat_map(|stratum| &sets.events[stratum.times.clone()]);
        let (events, count) = (f64::from(events.sum::<u32>()), strata.len());
        self.overlap = count as f64 * (unknowns as f64 / 2.0).sqrt() / events;
        let width = bin_width(share * unknowns as f64, count);
        let loss = f64::from(count > 1) * self.overlap * width;
        let bins_of = |width: f64| {
            let mut bins = Vec::new();
            for stratum in strata.clone() {
                turnover.pool(sets, stratum.times.clone(), width, &mut bins);
            }
            let size = bins.len();
            (unknowns * size <= MOST_ENTRIES && unknowns.min(size) <= MOST_UNKNOWNS).then_some(bins)
        };
        let halved = (loss > VERY_LOSSY).then(|| bins_of(width / 2.0)).flatten();
        self.bins = halved.or_else(|| bins_of(width)).unwrap_or_default();
        self.is_lossy = loss > LOSSY || self.bins.is_empty();
        if self.bins.is_empty() {
            return;
        }
        for (index, bin) in (0..).zip(&self.bins) {
            bin_of_time[bin.times.clone()].fill(index);
        }
        self.exits = Vec::with_capacity(strata.clone().map(|stratum| stratum.rows.len()).sum());
        self.entries.clear();
        for stratum in strata {
            for row in stratum
                .rows
                .clone()
                .filter(|&row| sets.entry[row] < sets.exit[row])
            {
                let after = |time: u32, fails: bool| Crossing {
                    row: row as u32,
                    bin: bin_of_time[time as usize],
                    place: 2 * time + u32::from(fails),
                };
                self.exits
                    .push(after(sets.exit[row] - 1, sets.event[row] != 0.0));
                if sets.entry[row] as usize > stratum.times.start {
                    self.entries.push(after(sets.entry[row] - 1, false));
                }
            }
        }
    }

    fn crossings(&self) -> [(f64, &[Crossing]); 2] {
        [(1.0, &self.exits), (-1.0, &self.entries)]
    }

    /// U: for each unknown and bin, the expected events times its column of ZL, over the square root
    /// of the bin's events.
    pub fn shares(&self, hazards: &Hazards, design: &EffectDesign, risk: &[f64]) -> Matrix {
        let (first, height) = (self.unknowns.start, self.unknowns.len());
        let mut shares = Matrix::zeros(height, self.bins.len());
        let mut leaving = vec![0.0; shares.len()];
        let sums = shares.as_mut_slice();
        for (sign, crossings) in self.crossings() {
            for (column, unknowns) in design.scaled.iter().zip(&design.unknown_of_row) {
                for crossing in crossings {
                    let row = crossing.row as usize;
                    let at = crossing.bin as usize * height + unknowns[row] as usize - first;
                    let risk = sign * risk[row] * column[row];
                    leaving[at] += risk;
                    sums[at] += risk * hazards.reached[crossing.place as usize];
                }
            }
        }
        let mut staying = vec![0.0; height];
        let columns = sums.chunks_mut(height).zip(leaving.chunks(height));
        crate::vectorised!(_simd => for (bin, (sums, leaving)) in self.bins.iter().zip(columns).rev() {
            let hazard = hazards.across(bin);
            for ((sum, staying), leaving) in sums.iter_mut().zip(&mut staying).zip(leaving) {
                *sum = (*sum + *staying * hazard) * bin.scale;
                *staying += leaving;
            }
            if bin.starts_stratum {
                staying.fill(0.0);
            }
        });
        shares
    }

    /// Adds to `slopes` the derivative, in each row's linear predictor, of the sum of the
    /// products of U and `weights`.
    pub fn add_slopes_of_shares(
        &self,
        hazards: &Hazards,
        design: &EffectDesign,
        risk: &[f64],
        [shares, weights]: [&[f64]; 2],
        slopes: &mut [f64],
    ) {
        let (first, height) = (self.unknowns.start, self.unknowns.len());
        // A row's gain in risk is every other row's loss of share: a last entry per bin holds that.
        let mut rates = Vec::with_capacity((height + 1) * self.bins.len());
        let by_bin = shares.chunks(height).zip(weights.chunks(height));
        for (bin, (shares, weights)) in self.bins.iter().zip(by_bin) {
            rates.extend(weights.iter().map(|weight| weight * bin.scale));
            rates.push(-lanes::dot(shares, weights) * bin.scale * bin.scale);
        }
        let mut before = Vec::with_capacity(rates.len());
        let mut running = vec![0.0; height + 1];
        for (bin, rates) in self.bins.iter().zip(rates.chunks(height + 1)) {
            if bin.starts_stratum {
                running.fill(0.0);
            }
            before.extend_from_slice(&running);
            lanes::add_scaled(&mut running, hazards.across(bin), rates);
        }
        for (sign, crossings) in self.crossings() {
            for crossing in crossings {
                let (row, top) = (crossing.row as usize, crossing.bin as usize * (height + 1));
                let reached = hazards.reached[crossing.place as usize];
                let accumulated = |at: usize| before[top + at] + reached * rates[top + at];
                let mut sum = accumulated(height);
                for (column, unknowns) in design.scaled.iter().zip(&design.unknown_of_row) {
                    sum += column[row] * accumulated(unknowns[row] as usize - first);
                }
                slopes[row] += sign * risk[row] * sum;
            }
        }
    }
}
