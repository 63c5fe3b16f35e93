//! Exponential, Weibull, Gompertz and piecewise constant baselines.
//!
//! Each stratum's time is cut into cells, and in a cell the hazard is exp(level + shape·y) per
//! unit of a clock y: ln t for Weibull and t otherwise. In these parameters the likelihood is
//! log-concave.

use std::ops::Range;

use super::{Hazard, Jumps, Terms};
use crate::{
    Baseline, Column, ColumnKind, Estimate, FitError, Frame, Name, Task,
    frailty::{effects::Integral, layout::Layout},
    numerics::{
        lanes,
        linalg::{Matrix, Vector},
    },
    sample::Sample,
};

const MOST_CELLS: usize = 200;
/// Stands for the length of the Weibull clock since time 0; its square is finite.
const ENDLESS: f64 = 1e150;

/// One stratum between two cuts.
#[derive(Debug)]
struct Cell {
    stratum: usize,
    times: Range<f64>,
    terms: Range<usize>,
    /// The index of its level, which its shape follows. With no event the hazard is 0, and there
    /// is neither.
    level: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Parametric {
    family: Baseline,
    cuts: Vec<f64>,
    cells: Vec<Cell>,
    /// The clock is ln t − origin, or (t − origin)/unit.
    origin: f64,
    unit: f64,
    /// By term: the clock's reading at its end, and how far it ran.
    ends: Vec<f64>,
    lengths: Vec<f64>,
    /// By term: the second derivative of its logarithm by the shape.
    curvatures: Vec<f64>,
    /// The sum of ln(dy/dt) over events.
    constant: f64,
    start: Vec<f64>,
    terms: Terms,
}

/// The names of a baseline's parameters in one stratum, which `label` names if there are several.
pub fn baseline_names(family: &Baseline, label: Option<&str>) -> Vec<Name> {
    let prefix = label.map_or("baseline".into(), |label| format!("baselines.{label}"));
    let keys = match family {
        Baseline::Unspecified => Vec::new(),
        Baseline::Exponential => vec!["rate".into()],
        Baseline::Weibull | Baseline::Gompertz => vec!["rate".into(), "shape".into()],
        Baseline::Piecewise(cuts) => (1..=cuts.len() + 1)
            .map(|piece| format!("rates.{piece}"))
            .collect(),
    };
    keys.iter()
        .map(|key: &String| format!("{prefix}.{key}").into())
        .collect()
}

/// The integral of exp(−shape·s) over `length`, and its logarithm's first two derivatives by the
/// shape. `decay` is exp(−shape·length).
fn integrate_back(shape: f64, length: f64, decay: f64) -> [f64; 3] {
    let x = shape * length;
    if x.abs() < 0.02 {
        let ratio = (2..9)
            .rev()
            .fold(1.0, |sum, k| 1.0 - x * sum / f64::from(k));
        let slope = -0.5 + x * (1.0 - x * x / 60.0) / 12.0;
        return [
            length * ratio,
            length * slope,
            length * length * (1.0 - x * x / 20.0) / 12.0,
        ];
    }
    let (scale, odds) = (1.0 / shape, length / (1.0 - decay));
    [
        (1.0 - decay) * scale,
        odds * decay - scale,
        scale * scale - odds * decay * odds,
    ]
}

/// About events^⅓ pieces, at most 10, with equally many events.
fn quantile_cuts(sample: &Sample) -> Vec<f64> {
    let events = sample
        .time
        .iter()
        .zip(&sample.status)
        .filter(|(_, status)| **status == 1.0);
    let mut times: Vec<f64> = events.map(|(&time, _)| time).collect();
    times.sort_unstable_by(f64::total_cmp);
    let pieces =
        (libm::cbrt(times.len() as f64 / sample.strata.len() as f64) as usize).clamp(1, 10);
    let mut cuts: Vec<f64> = (1..pieces)
        .map(|piece| times[piece * times.len() / pieces - 1])
        .collect();
    cuts.dedup();
    cuts.retain(|&cut| cut > 0.0 && cut < times[times.len() - 1]);
    cuts
}

impl Parametric {
    fn has_shape(&self) -> bool {
        matches!(self.family, Baseline::Weibull | Baseline::Gompertz)
    }

    /// The cuts between pieces.
    pub fn cuts(&self) -> &[f64] {
        &self.cuts
    }

    pub fn load(
        &mut self,
        family: &Baseline,
        sample: &Sample,
        layout: &Layout,
    ) -> Result<(), FitError> {
        self.cuts = match family {
            Baseline::Piecewise(cuts) if cuts.is_empty() => quantile_cuts(sample),
            Baseline::Piecewise(cuts) => cuts.clone(),
            _ => Vec::new(),
        };
        self.family = match family {
            Baseline::Piecewise(_) => Baseline::Piecewise(self.cuts.clone()),
            other => other.clone(),
        };
        if sample.strata.len() * (self.cuts.len() + 1) > MOST_CELLS {
            return Err(FitError::Data(format!(
                "a parametric baseline takes at most {MOST_CELLS} strata times pieces; use `baseline = \"unspecified\"`"
            )));
        }
        let clock = self.set_clock(sample)?;
        let covariates = sample.fixed.columns();
        self.terms.event_sums = covariates
            .iter()
            .map(|x| lanes::dot(x, &sample.status))
            .collect();
        self.terms.columns.resize(covariates.len(), Vec::new());
        self.terms.columns.iter_mut().for_each(Vec::clear);
        self.start = vec![0.0; covariates.len()];
        self.terms.slots.clear();
        self.ends.clear();
        self.lengths.clear();
        self.cells.clear();
        let edges: Vec<f64> = [f64::NEG_INFINITY]
            .iter()
            .chain(&self.cuts)
            .chain(&[f64::INFINITY])
            .copied()
            .collect();
        for stratum in 0..sample.strata.len() {
            for edge in edges.windows(2) {
                self.add_cell(stratum, edge[0]..edge[1], &clock, sample, layout)?;
            }
        }
        self.terms
            .columns
            .resize(self.start.len(), vec![0.0; self.lengths.len()]);
        for cell in &self.cells {
            cell.level
                .inspect(|&level| self.terms.columns[level][cell.terms.clone()].fill(1.0));
        }
        Ok(())
    }

    /// Centres the clock on the events, and returns each row's reading at its end.
    fn set_clock(&mut self, sample: &Sample) -> Result<Vec<f64>, FitError> {
        (self.origin, self.unit, self.constant) = (0.0, 1.0, 0.0);
        if !self.has_shape() {
            return Ok(Vec::new());
        }
        let (mut clock, events) = (sample.time.clone(), sample.events as f64);
        if self.family == Baseline::Weibull {
            if let Some(row) =
                (0..sample.len()).find(|&row| clock[row] == 0.0 && sample.status[row] == 1.0)
            {
                let row = sample.rows[row] + 1;
                return Err(FitError::Data(format!(
                    "row {row} of the data has an event at time 0, which a Weibull baseline cannot fit"
                )));
            }
            clock
                .iter_mut()
                .for_each(|time| *time = time.max(f64::MIN_POSITIVE));
            lanes::ln_in_place(&mut clock);
        }
        self.origin = lanes::dot(&clock, &sample.status) / events;
        if self.family == Baseline::Weibull {
            self.constant = -events * self.origin;
        } else {
            self.unit = self.origin.max(f64::MIN_POSITIVE);
            self.constant = -events * libm::log(self.unit);
        }
        clock
            .iter_mut()
            .for_each(|reading| *reading = (*reading - self.origin) / self.unit);
        Ok(clock)
    }

    /// How far the clock runs between two times.
    fn length(&self, from: f64, to: f64) -> f64 {
        match self.family {
            Baseline::Weibull if from == 0.0 => ENDLESS,
            Baseline::Weibull => libm::log(to / from),
            Baseline::Gompertz => (to - from) / self.unit,
            _ => to - from,
        }
    }

    fn add_cell(
        &mut self,
        stratum: usize,
        times: Range<f64>,
        clock: &[f64],
        sample: &Sample,
        layout: &Layout,
    ) -> Result<(), FitError> {
        let (first, covariates, has_shape) =
            (self.lengths.len(), sample.fixed.columns(), self.has_shape());
        let (mut events, mut event_clock) = (0.0, 0.0);
        let mut last_term = vec![usize::MAX; layout.len()];
        for (row, &time) in sample.time.iter().enumerate() {
            if sample.strata.codes[row] as usize != stratum || time <= times.start {
                continue;
            }
            events += sample.status[row] * f64::from(time <= times.end);
            let (from, to) = (
                sample.start.get(row).unwrap_or(&0.0).max(times.start),
                time.min(times.end),
            );
            if has_shape {
                event_clock += sample.status[row] * clock[row];
            }
            if from >= to {
                continue;
            }
            // Without a shape, rows of a group that have the same covariates make one term.
            let (slot, length) = (layout.slots[row], self.length(from, to));
            let last = &mut last_term[slot as usize];
            let columns = &mut self.terms.columns;
            if !has_shape
                && *last != usize::MAX
                && columns
                    .iter()
                    .zip(covariates)
                    .all(|(column, x)| column[*last] == x[row])
            {
                self.lengths[*last] += length;
                continue;
            }
            *last = self.lengths.len();
            columns
                .iter_mut()
                .zip(covariates)
                .for_each(|(column, x)| column.push(x[row]));
            self.terms.slots.push(slot);
            self.ends.extend(clock.get(row));
            self.lengths.push(length);
        }
        let level = (events > 0.0).then_some(self.start.len());
        if level.is_none() {
            self.terms
                .columns
                .iter_mut()
                .for_each(|column| column.truncate(first));
            self.terms.slots.truncate(first);
            self.ends.truncate(first);
            self.lengths.truncate(first);
        } else if self.lengths.len() == first {
            return Err(FitError::Data(
                "there are events at time 0 with no follow-up beside them".into(),
            ));
        } else {
            let weibull = self.family == Baseline::Weibull;
            let mut durations = if weibull { &self.ends } else { &self.lengths }[first..].to_vec();
            if weibull {
                lanes::exp_in_place(&mut durations);
            }
            self.start.push(libm::log(events / lanes::sum(&durations)));
            self.start.extend(has_shape.then_some(f64::from(weibull)));
            self.terms.event_sums.push(events);
            self.terms
                .event_sums
                .extend(has_shape.then_some(event_clock));
        }
        self.cells.push(Cell {
            stratum,
            times,
            terms: first..self.lengths.len(),
            level,
        });
        Ok(())
    }

    /// Each cell that has a shape, with the shape's index.
    fn shapes<'a>(
        cells: &'a [Cell],
        family: &Baseline,
    ) -> impl Iterator<Item = (Range<usize>, usize)> + use<'a> {
        let has_shape = matches!(family, Baseline::Weibull | Baseline::Gompertz);
        cells
            .iter()
            .filter(move |_| has_shape)
            .filter_map(|cell| Some((cell.terms.clone(), cell.level? + 1)))
    }

    /// The logarithm of the rate at covariates of 0, and its derivatives.
    fn log_rate(&self, level: usize, parameters: &[f64], sample: &Sample) -> (f64, Vector) {
        let mut slopes = Vector::zeros(parameters.len());
        for (k, (centre, scale)) in sample
            .fixed
            .centres
            .iter()
            .zip(&sample.fixed.scales)
            .enumerate()
        {
            slopes[k] = -centre / scale;
        }
        slopes[level] = 1.0;
        if self.has_shape() {
            slopes[level + 1] = -self.origin / self.unit;
        }
        let mut log_rate = lanes::dot(slopes.as_slice(), parameters) - libm::log(self.unit);
        if self.family == Baseline::Weibull {
            log_rate -= libm::log(parameters[level + 1]);
            slopes[level + 1] -= 1.0 / parameters[level + 1];
        }
        (log_rate, slopes)
    }

    fn cumulative_hazard(
        &self,
        cell: &Cell,
        time: f64,
        parameters: &[f64],
        sample: &Sample,
    ) -> f64 {
        let Some(level) = cell.level else { return 0.0 };
        let log_rate = self.log_rate(level, parameters, sample).0;
        let shape = || parameters[level + 1] / self.unit;
        libm::exp(
            log_rate
                + match self.family {
                    Baseline::Weibull => shape() * libm::log(time),
                    Baseline::Gompertz if shape() != 0.0 => {
                        libm::log(libm::expm1(shape() * time) / shape())
                    }
                    _ => libm::log((time.min(cell.times.end) - cell.times.start.max(0.0)).max(0.0)),
                },
        )
    }
}

impl Hazard for Parametric {
    fn start(&self) -> (Vec<f64>, Vec<f64>) {
        (self.start.clone(), Vec::new())
    }

    fn terms(&mut self) -> &mut Terms {
        &mut self.terms
    }

    fn expose(&mut self, parameters: &[f64], _: &[f64]) -> f64 {
        for (terms, shape) in Self::shapes(&self.cells, &self.family) {
            self.terms.columns[shape][terms.clone()].copy_from_slice(&self.ends[terms]);
        }
        self.terms.exponentiate(parameters);
        if !self.has_shape() {
            self.terms
                .values
                .iter_mut()
                .zip(&self.lengths)
                .for_each(|(value, length)| *value *= length);
        }
        self.curvatures.resize(self.ends.len(), 0.0);
        for (terms, index) in Self::shapes(&self.cells, &self.family) {
            let (shape, lengths) = (parameters[index], &self.lengths[terms.clone()]);
            let decays = &mut self.curvatures[terms.clone()];
            decays
                .iter_mut()
                .zip(lengths)
                .for_each(|(decay, length)| *decay = -shape * length);
            lanes::exp_in_place(decays);
            let outputs = self.terms.values[terms.clone()]
                .iter_mut()
                .zip(&mut self.terms.columns[index][terms]);
            for (((value, slope), decay), &length) in outputs.zip(decays).zip(lengths) {
                let [integral, mean, variance] = integrate_back(shape, length, *decay);
                *value *= integral;
                *slope += mean;
                *decay = variance;
            }
        }
        lanes::dot(&self.terms.event_sums, parameters) + self.constant
    }

    fn finish(
        &mut self,
        _: &Layout,
        _: &Integral,
        _: &mut Vector,
        information: &mut Matrix,
        _: &mut Jumps,
    ) {
        for (terms, shape) in Self::shapes(&self.cells, &self.family) {
            information[(shape, shape)] +=
                lanes::dot(&self.terms.weighted[terms.clone()], &self.curvatures[terms]);
        }
    }

    fn reach(&self, parameter: usize, value: f64) -> f64 {
        let is_shape =
            || Self::shapes(&self.cells, &self.family).any(|(_, shape)| shape == parameter);
        if self.family == Baseline::Weibull && is_shape() {
            value / 2.0
        } else {
            1.0
        }
    }

    fn estimates(
        &self,
        parameters: &[f64],
        covariance: &Matrix,
        sample: &Sample,
        task: &Task<'_>,
    ) -> Vec<Estimate> {
        let mut estimates = Vec::new();
        for (stratum, cells) in self.cells.chunks(self.cuts.len() + 1).enumerate() {
            let label = sample
                .strata
                .is_named()
                .then(|| sample.strata.label(stratum, task.data));
            let names = baseline_names(&self.family, label.as_deref());
            for (cell, name) in cells.iter().zip(&names) {
                let Some(level) = cell.level else {
                    estimates.push(Estimate::point(name.clone(), 0.0));
                    continue;
                };
                let (log_rate, slopes) = self.log_rate(level, parameters, sample);
                let se = (covariance * &slopes).dot(&slopes).sqrt();
                let rate = task.wald_on_log_scale(name.clone(), log_rate, se);
                estimates.push(match name.rsplit_once(".rate") {
                    Some((prefix, piece)) if !rate.estimate.is_normal() => {
                        task.wald(format!("{prefix}.log_rate{piece}"), log_rate, se)
                    }
                    _ => rate,
                });
                if self.has_shape() {
                    let (shape, se) = (
                        parameters[level + 1],
                        covariance[(level + 1, level + 1)].sqrt(),
                    );
                    estimates.push(match self.family {
                        Baseline::Weibull => {
                            task.wald_on_log_scale(names[1].clone(), libm::log(shape), se / shape)
                        }
                        _ => task.wald(names[1].clone(), shape / self.unit, se / self.unit),
                    });
                }
            }
        }
        estimates
    }

    fn table(&self, parameters: &[f64], _: &[f64], sample: &Sample, data: &Frame) -> Frame {
        let last = sample
            .time
            .iter()
            .fold(0.0, |last: f64, &time| last.max(time));
        let mut times: Vec<f64> = (1..=200)
            .map(|step| last * f64::from(step) / 200.0)
            .chain(self.cuts.iter().copied())
            .collect();
        times.sort_by(f64::total_cmp);
        times.dedup();
        let rows = || {
            self.cells
                .chunks(self.cuts.len() + 1)
                .flat_map(|cells| times.iter().map(move |&time| (cells, time)))
        };
        let sum = |(cells, time): (&[Cell], f64)| {
            cells
                .iter()
                .map(|cell| self.cumulative_hazard(cell, time, parameters, sample))
                .sum()
        };
        let strata = sample.strata.is_named().then(|| Column {
            name: "stratum".into(),
            kind: ColumnKind::Text(sample.strata.labels(data)),
            values: rows().map(|(cells, _)| cells[0].stratum as f64).collect(),
        });
        let curve = [
            Column::numbers("time", rows().map(|(_, time)| time)),
            Column::numbers("cumhaz", rows().map(sum)),
        ];
        Frame::from(strata.into_iter().chain(curve).collect::<Vec<_>>())
    }
}
