//! Clusters in batches of eight, one to a vector lane.
//!
//! The rows of a cluster that share a random-effect design row z form a group. The effects meet
//! the data only through each group's events and summed cumulative hazard.

use std::ops::Range;

use crate::{
    FitError,
    effects::{EffectDesign, NO_ROW, lies_within, sums_by},
    exposure::TiedEvent,
    numerics::{
        lanes::{self, LANES},
        sort::Sorter,
    },
    sample::{Covariates, Grouping, Sample},
};

/// Where each group is kept. Group g of a batch's lane l has the slot `start + 8g + l`; slots
/// without a group hold zeros.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    /// The slots of each batch.
    pub batches: Vec<Range<usize>>,
    /// The cluster in each lane of each batch in turn.
    pub clusters: Vec<u32>,
    /// By row of the sample: its group's slot.
    pub slots: Vec<u32>,
    /// By slot: the number of events.
    pub events: Vec<f64>,
    /// By effect and slot: z.
    pub design: Vec<Vec<f64>>,
    /// By slot: the [`TiedEvent::tiedness`] of a gap that has it. Empty if no gap has a slot.
    pub tiedness: Vec<f64>,
    /// The most groups in any cluster.
    pub most_groups: usize,
    /// How many of each cluster's groups are landmarks, at most.
    landmarks: usize,
    /// If the groups are subclusters: which of the two intercepts is that of the clusters.
    pub outer_effect: Option<usize>,
    /// If so, by slot: the first slot of its subcluster, which those of its gaps follow.
    pub subclusters: Vec<u32>,
    /// If there are several groupings, other than two nested intercepts. The clusters are then those
    /// of the [`inner_term`].
    pub groupings: Option<Groupings>,
    sorter: Sorter,
}

/// Designs with a row for each slot.
#[derive(Clone, Debug)]
pub(super) struct Groupings {
    pub all: EffectDesign,
    /// That of the layout's clusters alone, and which of all the effects it has.
    pub inner: EffectDesign,
    pub inner_effects: Range<usize>,
}

/// A rule's cost grows as a power of the effects, so a grouping with more than these is the inner
/// one only if all have as many.
const FEW_EFFECTS: usize = 3;
/// The share of a group's sorting key that other groupings get, so that z sets the order.
const OTHERS_IN_KEY: f64 = 1e-6;

/// The random term to integrate by a rule: that with the most clusters.
pub(super) fn inner_term(sample: &Sample) -> (usize, (&Grouping, &Covariates)) {
    let terms = sample.random_terms().enumerate();
    terms
        .min_by_key(|(_, (clusters, z))| {
            (z.len().max(FEW_EFFECTS), std::cmp::Reverse(clusters.len()))
        })
        .expect("there is a first term")
}

/// If the sample has just two intercepts and one lies within the other, the outer one.
fn nested_intercepts(sample: &Sample) -> Option<usize> {
    let terms: Vec<_> = sample.random_terms().collect();
    let is_intercept = |z: &Covariates| z.len() == 1 && z.columns()[0].iter().all(|&z| z == 1.0);
    let holds = |&outer: &usize| {
        let inner = terms[1 - outer].0;
        lies_within(&inner.codes, inner.len(), &terms[outer].0.codes)
    };
    let are_two = terms.len() == 2 && terms.iter().all(|(_, z)| is_intercept(z));
    are_two.then(|| (0..2).find(holds)).flatten()
}

/// How many of a cluster's groups, the first, stand in for all of them in the part of the
/// information that is not linear in the effects. That part is mostly quadratic, with 1, 3 and 6
/// directions for 1, 2 and 3 effects, and this leaves a few more for higher powers.
fn landmarks(effects: usize) -> usize {
    2 * effects + 4
}

/// That part moves the information by about one over a cluster's events. Where the mean of that is
/// below this, landmarks are not worth their cost.
const NEGLIGIBLE_SKEW: f64 = 0.01;

impl Layout {
    /// Gives a slot to each group, and to the gap of each `tied` event. Returns those of the gaps.
    pub fn load(&mut self, sample: &Sample, tied: &[TiedEvent]) -> Result<Vec<u32>, FitError> {
        self.arrange(sample)?;
        let gaps = self.add_gaps(sample, tied);
        self.link_groupings(sample, tied, &gaps)?;
        Ok(gaps)
    }

    fn arrange(&mut self, sample: &Sample) -> Result<(), FitError> {
        (self.outer_effect, self.groupings) = (None, None);
        self.tiedness.clear();
        let Some(outer) = nested_intercepts(sample) else {
            let (inner, (clusters, effects)) = inner_term(sample);
            let others = sample
                .random_terms()
                .enumerate()
                .filter(|&(term, _)| term != inner);
            let others = others.flat_map(|(_, (clusters, effects))| {
                let codes = clusters.codes.iter().map(|&code| f64::from(code)).collect();
                effects.columns().iter().cloned().chain([codes])
            });
            self.place(
                sample,
                clusters,
                effects.columns(),
                &others.collect::<Vec<_>>(),
            );
            return Ok(());
        };
        let groupings = [&sample.clusters, &sample.further_terms[0].clusters];
        if groupings[0].len() == groupings[1].len() {
            return Err(FitError::Data("each cluster has one subcluster, so their variances cannot be told apart; keep one grouping".into()));
        }
        let subclusters = groupings[1 - outer]
            .codes
            .iter()
            .map(|&code| f64::from(code));
        self.place(sample, groupings[outer], &[subclusters.collect()], &[]);
        (self.design, self.outer_effect) = (vec![vec![1.0; self.len()]; 2], Some(outer));
        self.subclusters = (0..self.len() as u32).collect();
        Ok(())
    }

    /// A group's rows also agree in the `others`.
    fn place(
        &mut self,
        sample: &Sample,
        clusters: &Grouping,
        design: &[Vec<f64>],
        others: &[Vec<f64>],
    ) {
        let (codes, mut counts) = (&clusters.codes, vec![0u32; clusters.len()]);
        let mut last_row = vec![0; counts.len()];
        let order = self.order_by_design(design, others);
        self.slots.resize(sample.len(), 0);
        for &row in &order {
            let (row, cluster) = (row as usize, codes[row as usize] as usize);
            let previous = std::mem::replace(&mut last_row[cluster], row);
            let differs = design
                .iter()
                .chain(others)
                .fold(false, |differs, z| differs | (z[row] != z[previous]));
            counts[cluster] += u32::from(differs | (counts[cluster] == 0));
            self.slots[row] = counts[cluster] - 1;
        }

        let (first_slot, end) = self.make_batches(&counts);
        self.events = vec![0.0; end];
        self.design = vec![vec![0.0; end]; design.len()];
        self.landmarks = landmarks(design.len()).min(self.most_groups);
        // Survival until entry is a likelihood without events.
        if self.most_groups > self.landmarks && sample.start.is_empty() {
            let events = sums_by(sample.status.iter().copied(), codes, counts.len());
            let skew: f64 = events.iter().map(|events| 1.0 / (1.0 + events)).sum();
            if skew < NEGLIGIBLE_SKEW * counts.len() as f64 {
                self.landmarks = 0;
            }
        }
        for (row, slot) in self.slots.iter_mut().enumerate() {
            let cluster = codes[row] as usize;
            let group = landmarks_first(*slot as usize, counts[cluster] as usize, self.landmarks);
            *slot = (first_slot[cluster] + LANES * group) as u32;
            self.events[*slot as usize] += sample.status[row];
        }
        for (by_slot, by_row) in self.design.iter_mut().zip(design) {
            self.slots
                .iter()
                .zip(by_row)
                .for_each(|(&slot, &z)| by_slot[slot as usize] = z);
        }
    }

    /// For clusters with these numbers of groups. Returns each one's first slot, and the end of all.
    fn make_batches(&mut self, counts: &[u32]) -> (Vec<usize>, usize) {
        // Clusters of like size share a batch, so that few slots stay empty.
        self.clusters.clear();
        self.clusters.extend(0..counts.len() as u32);
        self.clusters
            .sort_by_key(|&cluster| std::cmp::Reverse(counts[cluster as usize]));
        self.most_groups = counts[self.clusters[0] as usize] as usize;
        self.batches.clear();
        let (mut first_slot, mut end) = (vec![0; counts.len()], 0);
        for batch in self.clusters.chunks(LANES) {
            batch
                .iter()
                .zip(end..)
                .for_each(|(&cluster, slot)| first_slot[cluster as usize] = slot);
            let start = end;
            end += LANES * counts[batch[0] as usize] as usize;
            self.batches.push(start..end);
        }
        (first_slot, end)
    }

    /// Gives the gap of each tied event a slot, and returns those. The groups keep the events.
    fn add_gaps(&mut self, sample: &Sample, tied: &[TiedEvent]) -> Vec<u32> {
        if tied.is_empty() {
            return Vec::new();
        }
        match self.outer_effect {
            None => self.put_gaps_after_clusters(sample, tied),
            Some(_) => self.put_gaps_after_subclusters(tied),
        }
        let (gaps, end) = (self.slots.split_off(sample.len()), self.design[0].len());
        self.events = sums_by(sample.status.iter().copied(), &self.slots, end);
        self.tiedness = sums_by(tied.iter().map(|event| event.tiedness), &gaps, end);
        gaps
    }

    /// Lays out `design` anew, and appends the gaps to `slots`.
    fn put_gaps_after_clusters(&mut self, sample: &Sample, tied: &[TiedEvent]) {
        let (clusters, effects) = inner_term(sample).1;
        let (lanes, codes) = (self.lanes(), &clusters.codes);
        let group = |&slot: &u32| {
            let batch = &self.batches[lanes[slot as usize] as usize / LANES];
            ((slot as usize - batch.start) / LANES) as u32
        };
        // By row, and then by gap: its row and its number in the cluster.
        let mut places: Vec<(usize, u32)> = self.slots.iter().map(group).enumerate().collect();
        let mut counts = vec![0; self.clusters.len()];
        for (&code, &(_, group)) in codes.iter().zip(&places) {
            counts[code as usize] = counts[code as usize].max(group + 1);
        }
        for &TiedEvent { row, .. } in tied {
            let count = &mut counts[codes[row] as usize];
            places.push((row, *count));
            *count += 1;
        }
        let (first_slot, end) = self.make_batches(&counts);
        let slot = |&(row, number): &(usize, u32)| {
            first_slot[codes[row] as usize] as u32 + LANES as u32 * number
        };
        self.slots = places.iter().map(slot).collect();
        self.design = vec![vec![0.0; end]; self.design.len()];
        for (by_slot, by_row) in self.design.iter_mut().zip(effects.columns()) {
            for (&slot, &(row, _)) in self.slots.iter().zip(&places) {
                by_slot[slot as usize] = by_row[row];
            }
        }
        self.landmarks = landmarks(self.design.len()).min(self.most_groups);
    }

    /// The same. The eight subclusters that lie side by side get equal room.
    fn put_gaps_after_subclusters(&mut self, tied: &[TiedEvent]) {
        let mut counts = vec![0; self.len()];
        let mut places: Vec<_> = self.slots.iter().map(|&slot| (slot as usize, 0)).collect();
        for &TiedEvent { row, .. } in tied {
            let slot = self.slots[row] as usize;
            counts[slot] += 1;
            places.push((slot, counts[slot]));
        }
        let mut starts = vec![0];
        self.subclusters.clear();
        for counts in counts.chunks(LANES) {
            let (start, most) = (
                self.subclusters.len(),
                counts.iter().fold(0, |a, &b| a.max(b)),
            );
            let firsts = (start as u32..).take(LANES).cycle();
            self.subclusters.extend(firsts.take(LANES * (1 + most)));
            starts.push(self.subclusters.len());
        }
        let moved = |(slot, number)| (starts[slot / LANES] + slot % LANES + LANES * number) as u32;
        self.slots = places.into_iter().map(moved).collect();
        for batch in &mut self.batches {
            *batch = starts[batch.start / LANES]..starts[batch.end / LANES];
        }
        self.design = vec![vec![1.0; self.subclusters.len()]; 2];
    }

    /// Fills `groupings`, once the `tied` events' `gaps` have their slots.
    fn link_groupings(
        &mut self,
        sample: &Sample,
        tied: &[TiedEvent],
        gaps: &[u32],
    ) -> Result<(), FitError> {
        if sample.further_terms.is_empty() || self.outer_effect.is_some() {
            return Ok(());
        }
        let mut rows = vec![NO_ROW; self.len()];
        let sources = (0..sample.len()).chain(tied.iter().map(|event| event.row));
        for (&slot, row) in self.slots.iter().chain(gaps).zip(sources) {
            rows[slot as usize] = row as u32;
        }
        let (inner, own) = inner_term(sample);
        let first = sample
            .random_terms()
            .take(inner)
            .map(|(_, z)| z.len())
            .sum();
        self.groupings = Some(Groupings {
            all: EffectDesign::of_rows(sample.random_terms(), &rows)?,
            inner: EffectDesign::of_rows([own].into_iter(), &rows)?,
            inner_effects: first..first + self.design.len(),
        });
        Ok(())
    }

    pub fn has_gaps(&self) -> bool {
        !self.tiedness.is_empty()
    }

    /// An order of the rows in which equal design rows are neighbours.
    fn order_by_design(&mut self, design: &[Vec<f64>], others: &[Vec<f64>]) -> Vec<u32> {
        // Powers of a transcendental number give different rows of whole numbers different keys,
        // and e^(1/7) keeps twenty of them of one size. A clash would only split a group.
        let mut keys = vec![0.0; design[0].len()];
        for (index, z) in design.iter().chain(others).enumerate() {
            let share = if index < design.len() {
                1.0
            } else {
                OTHERS_IN_KEY
            };
            lanes::add_scaled(&mut keys, share * libm::exp(index as f64 / 7.0), z);
        }
        let lowest = keys
            .iter()
            .fold(0.0, |low: f64, &key| if key < low { key } else { low });
        keys.iter_mut().for_each(|key| *key += 1.0 - lowest);
        let mut order = Vec::new();
        self.sorter.order(&keys, &mut order);
        order
    }

    /// By slot: its cluster's place in `clusters`; for an empty slot, perhaps past the end.
    pub fn lanes(&self) -> Vec<u32> {
        let of_batch = |(number, slots): (usize, &Range<usize>)| {
            slots
                .clone()
                .map(move |slot| (number * LANES + slot % LANES) as u32)
        };
        self.batches.iter().enumerate().flat_map(of_batch).collect()
    }

    /// By a cluster's code: its place in `clusters`.
    pub fn lanes_by_code(&self) -> Vec<usize> {
        let mut lanes = vec![0; self.clusters.len()];
        (0..)
            .zip(&self.clusters)
            .for_each(|(lane, &code)| lanes[code as usize] = lane);
        lanes
    }

    /// Whether landmarks were dropped, since the effects are nearly normal given so many events.
    pub fn is_nearly_normal(&self) -> bool {
        self.landmarks == 0 && self.outer_effect.is_none()
    }

    pub fn landmarks(&self) -> usize {
        self.landmarks
    }

    /// The number of slots.
    pub fn len(&self) -> usize {
        self.events.len()
    }
}

/// Renumbers `groups` sorted groups so that `landmarks` evenly spread ones come first.
fn landmarks_first(group: usize, groups: usize, landmarks: usize) -> usize {
    if groups <= landmarks || landmarks == 0 {
        return group;
    }
    let marks_before = |group: usize| (group * (landmarks - 1)).div_ceil(groups - 1);
    let before = marks_before(group);
    if group == groups - 1 || marks_before(group + 1) > before {
        before
    } else {
        landmarks + group - before
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn renumbering_is_a_permutation() {
        for groups in 1..60 {
            let mut numbers: Vec<_> = (0..groups)
                .map(|g| super::landmarks_first(g, groups, 8))
                .collect();
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..groups), "{groups}");
        }
    }
}
