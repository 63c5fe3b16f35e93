//! A parametric baseline in each stratum.

use std::ops::Range;

use super::{
    Allowance, ExpectedEvents, Exposures, HazardModel, Jumps, Moments, Records, Slopes,
    gaps::{Gaps, log_hazard_between},
    sums::Block,
};
use crate::{
    Baseline, Estimate, Fit, FitError, Frame, Task,
    baseline::{Form, Spells},
    estimands::{CurveShape, HazardSlopes},
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
    },
    sample::Sample,
};

/// The information is dense, and costs the cube of its size to factorise.
const MOST_PARAMETERS: usize = 400;

#[derive(Default)]
pub struct ParametricHazard {
    pub(super) family: Baseline,
    /// By stratum: its baseline, and the places of its parameters.
    pub(super) forms: Vec<(Box<dyn Form>, Range<usize>)>,
    /// By block of the exposures.
    strata: Vec<usize>,
    start: Vec<f64>,
    exposures: Exposures,
    gaps: Gaps,
    /// By record: the sample's row of which it is a part.
    sources: Vec<usize>,
    /// By stratum: the gradient and the information of its events' log baseline hazards.
    event_derivatives: Vec<(Vec<f64>, Matrix)>,
}

/// Where the hazard is flat, a group's successive spells with the same covariates make one.
fn merge(spells: &mut Spells, records: &Records<'_>, slots: usize) {
    let (mut last_of_slot, mut kept) = (vec![usize::MAX; slots], 0);
    for spell in 0..spells.rows.len() {
        let (row, factor) = (spells.rows[spell], spells.factors[spell]);
        let last = &mut last_of_slot[records.slots[row as usize] as usize];
        let is_alike = |&other: &u32| {
            records
                .covariates
                .iter()
                .all(|x| x[row as usize] == x[other as usize])
        };
        if spells.rows.get(*last).is_some_and(is_alike) {
            spells.factors[*last] += factor;
        } else {
            (spells.rows[kept], spells.factors[kept], *last) = (row, factor, kept);
            kept += 1;
        }
    }
    spells.rows.truncate(kept);
    spells.factors.truncate(kept);
    spells.columns[0].truncate(kept);
}

impl ParametricHazard {
    /// Cuts and knots that come from the data become diagnostics of `fit`.
    pub fn load(
        &mut self,
        task: &Task<'_>,
        records: &mut Records<'_>,
        fit: &mut Fit,
    ) -> Result<(), FitError> {
        self.gaps = Gaps::new(records);
        if let Some(details) = fit.details.as_mut().filter(|_| !self.gaps.is_empty()) {
            let note = "Many event times are tied, so each is taken to be rounded up from the gap \
before it. `ties = \"breslow\"` takes them as exact.";
            details.notes.push(note.into());
        }
        let mut members = vec![Vec::new(); records.sample.strata.len()];
        match &mut members[..] {
            [all] => all.extend(0..records.strata.len() as u32),
            _ => (0..)
                .zip(&*records.strata)
                .for_each(|(row, &stratum)| members[stratum as usize].push(row)),
        }
        let family = &task.model.baseline;
        self.family = family.settled(&records.rows, members.len());
        if members.len() * self.family.keys().len() > MOST_PARAMETERS {
            return Err(FitError::Data(format!(
                "a parametric baseline takes at most {MOST_PARAMETERS} parameters over all strata; use an unspecified one"
            )));
        }
        let strata = self
            .family
            .strata(&records.rows, &members)
            .map_err(FitError::Data)?;
        self.exposures.load(records);
        self.start = vec![0.0; self.exposures.coefficients()];
        self.forms.clear();
        self.strata.clear();
        self.event_derivatives.clear();
        let (slots, mut blocks) = (
            self.exposures.slots(),
            std::mem::take(&mut self.exposures.blocks).into_iter(),
        );
        for (number, stratum) in strata.into_iter().enumerate() {
            let (first, size) = (self.start.len(), stratum.start.len());
            for mut spells in stratum.spells {
                if spells.columns.len() == 1 && slots > 0 && self.gaps.is_empty() {
                    merge(&mut spells, records, slots);
                }
                let mut block: Block = blocks.next().unwrap_or_default();
                (block.spells, block.first) = (spells, first);
                block.gather(records);
                self.exposures.blocks.push(block);
                self.strata.push(number);
            }
            self.start.extend(stratum.start);
            self.forms.push((stratum.form, first..first + size));
            self.event_derivatives
                .push((vec![0.0; size], Matrix::zeros(size, size)));
        }
        self.sources.clear();
        self.sources
            .extend((0..records.sample.len()).chain(records.sources.iter().copied()));
        let mut note = |prefix: String, form: &dyn Form| {
            let joints = (1..).zip(form.joints());
            fit.diagnostics
                .extend(joints.map(|(number, &time)| (format!("{prefix}.{number}").into(), time)));
        };
        match family {
            Baseline::Spline(_) if records.sample.strata.is_named() => {
                for (label, (form, _)) in records
                    .sample
                    .strata
                    .labels(task.data)
                    .iter()
                    .zip(&self.forms)
                {
                    note(format!("knot.{label}"), &**form);
                }
            }
            Baseline::Spline(_) => note("knot".into(), &*self.forms[0].0),
            _ if self.family != *family => note("cut".into(), &*self.forms[0].0),
            _ => {}
        }
        Ok(())
    }

    /// The log-likelihood of independent rows, with its derivatives.
    pub fn independent(
        &mut self,
        at: &[f64],
        gradient: &mut Vector,
        information: &mut Matrix,
    ) -> f64 {
        let events = self.expose(at, &[]);
        let exposed = if self.gaps.is_empty() {
            let blocks = self.exposures.blocks.iter();
            -blocks
                .map(|block| lanes::sum(&block.spells.values))
                .sum::<f64>()
        } else {
            self.gaps.independent(self.exposures.by_slot())
        };
        self.exposures
            .differentiate(self.start.len(), self.gaps.moments(), gradient, information);
        self.add_event_derivatives(gradient, information);
        events + exposed
    }

    /// By row and parameter: the row's share of that gradient.
    pub fn row_scores(&mut self, at: &[f64], records: &Records<'_>) -> Matrix {
        self.expose(at, &[]);
        self.gaps.independent(self.exposures.by_slot());
        let moments = self.gaps.moments();
        let lived = |row: usize| moments.map_or(1.0, |at| at.weights[records.slots[row] as usize]);
        let rows = &records.rows;
        let mut scores = Matrix::zeros(at.len(), rows.time.len());
        for (row, score) in scores.as_mut_slice().chunks_mut(at.len()).enumerate() {
            let (form, own) = &self.forms[records.strata[row] as usize];
            let covariates = || records.covariates.iter().map(|x| x[row]);
            let predictor = covariates().zip(at).map(|(x, beta)| x * beta).sum();
            let risk = rows.multiplier(row as u32) * lived(row) * libm::exp(predictor);
            let (at, slopes, mut residual) =
                (&at[own.clone()], &mut score[own.clone()], rows.events[row]);
            if rows.exact()[row] > 0.0 {
                form.add_event_slopes(at, rows.time[row], residual, slopes);
            } else if residual > 0.0 {
                log_hazard_between(
                    &**form,
                    at,
                    [rows.start(row as u32), rows.time[row]],
                    residual,
                    slopes,
                );
            }
            for (time, weight) in [(rows.time[row], -risk), (rows.start(row as u32), risk)] {
                if time > 0.0 {
                    residual += weight * form.cumulative(at, time, weight, slopes);
                }
            }
            score
                .iter_mut()
                .zip(covariates())
                .for_each(|(score, x)| *score = x * residual);
        }
        let mut by_row = Matrix::zeros(records.sample.len(), at.len());
        for (score, &row) in scores.column_iter().zip(&self.sources) {
            (0..at.len()).for_each(|k| by_row[(row, k)] += score[k]);
        }
        by_row
    }

    fn add_event_derivatives(&self, gradient: &mut Vector, information: &mut Matrix) {
        for ((_, own), (slopes, curvature)) in self.forms.iter().zip(&self.event_derivatives) {
            lanes::add_scaled(&mut gradient.as_mut_slice()[own.clone()], 1.0, slopes);
            let mut block = information.view_mut((own.start, own.start), curvature.shape());
            block += curvature;
        }
    }
}

impl HazardModel for ParametricHazard {
    fn start(&self) -> (Vec<f64>, Vec<f64>) {
        (self.start.clone(), Vec::new())
    }

    fn expose(&mut self, parameters: &[f64], _: &[f64]) -> f64 {
        let mut events = self.exposures.predict(parameters);
        for (block, &stratum) in self.exposures.blocks.iter_mut().zip(&self.strata) {
            let (form, own) = &self.forms[stratum];
            form.expose(&parameters[own.clone()], &mut block.spells);
        }
        let strata = self.forms.iter().zip(&mut self.event_derivatives);
        for (stratum, ((form, own), (gradient, information))) in strata.enumerate() {
            gradient.fill(0.0);
            information.fill(0.0);
            let at = &parameters[own.clone()];
            events += form.events(at, gradient, information);
            if !self.gaps.is_empty() {
                events += self
                    .gaps
                    .events(stratum, &**form, at, gradient, information);
            }
        }
        events
    }

    fn exposures(&mut self) -> &[f64] {
        self.exposures.by_slot()
    }

    fn expected_events(&self) -> Vec<ExpectedEvents> {
        let (events, blocks) = (self.exposures.expected_events(), &self.exposures.blocks);
        // A negative spell cancels part of a positive one only if their columns are the same.
        let is_signed = |Block { spells, .. }: &Block| {
            spells.columns.len() > 1 && spells.factors.iter().any(|&factor| factor < 0.0)
        };
        if !blocks.iter().any(is_signed) {
            return events;
        }
        let source = |&record: &u32| self.sources[record as usize];
        let rows = |block: &Block| block.spells.rows.iter().map(source).collect();
        let rows = Vec::from_iter(blocks.iter().map(rows));
        vec![ExpectedEvents::by_row(&events, &rows, self.start.len())]
    }

    fn differentiate(
        &mut self,
        moments: Moments<'_>,
        gradient: &mut Vector,
        information: &mut Matrix,
        _: &mut Jumps,
    ) {
        self.exposures
            .differentiate(self.start.len(), Some(moments), gradient, information);
        self.add_event_derivatives(gradient, information);
    }

    fn safe_share(&self, parameters: &[f64], change: &[f64]) -> f64 {
        let shares = self
            .forms
            .iter()
            .map(|(form, own)| form.safe_share(&parameters[own.clone()], &change[own.clone()]));
        shares.fold(1.0, f64::min)
    }

    fn estimates(
        &self,
        parameters: &[f64],
        covariance: (&Matrix, Allowance<'_>),
        sample: &Sample,
        task: &Task<'_>,
    ) -> Vec<Estimate> {
        let reported = self.reported(parameters, covariance, None, sample, task);
        reported.into_iter().map(|(estimate, _)| estimate).collect()
    }

    fn shape(&self, stratum: usize) -> CurveShape<'_> {
        CurveShape::Smooth(self.forms[stratum].0.joints())
    }

    fn cumulative_hazards(&self, parameters: &[f64], stratum: usize, times: &[f64]) -> Vec<f64> {
        let (form, own) = &self.forms[stratum];
        let (at, mut unused) = (&parameters[own.clone()], vec![0.0; own.len()]);
        times
            .iter()
            .map(|&time| form.cumulative(at, time, 0.0, &mut unused))
            .collect()
    }

    fn carry_back(
        &mut self,
        parameters: &[f64],
        _: (&Jumps, Moments<'_>),
        baseline: &[HazardSlopes],
        slopes: &mut Slopes,
    ) {
        for ((form, own), in_hazards) in self.forms.iter().zip(baseline) {
            let gradient = &mut slopes.parameters.as_mut_slice()[own.clone()];
            for (&time, &slope) in in_hazards.times.iter().zip(&in_hazards.slopes) {
                form.cumulative(&parameters[own.clone()], time, slope, gradient);
            }
        }
    }

    fn table(&self, parameters: &[f64], _: &[f64], sample: &Sample, data: &Frame) -> Frame {
        self.curve(parameters, sample, data)
    }
}
