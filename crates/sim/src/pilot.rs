//! Calibration to a requested proportion, on subjects whose random numbers form a lattice.
//!
//! The lattice covers the distribution of a subject far more evenly than a random sample does, and
//! is the same for every seed, so a calibrated value belongs to the design alone.

use survmc_core::numerics::roots::find_root;

use crate::lattice::Lattice;

/// The number of subjects, a prime.
pub(crate) const SUBJECTS: usize = 32_749;

static LATTICE: Lattice = Lattice::new(SUBJECTS, 9_515);

/// The logarithm of the largest value that calibration tries.
const WIDEST: f64 = 650.0;

/// How many data sets of `rows` make a pilot where no lattice can be laid. A share found on them
/// is right to about 0.002.
pub(crate) fn copies(rows: f64) -> usize {
    (4.0 * SUBJECTS as f64 / rows).ceil() as usize
}

/// Hands out the coordinates of the lattice, one after another.
pub(crate) struct Coordinates {
    step: usize,
}

impl Default for Coordinates {
    fn default() -> Self {
        Self { step: 1 }
    }
}

impl Coordinates {
    pub(crate) fn fill_uniform(&mut self, out: &mut [f64]) {
        self.fill(out, |cell| LATTICE.midpoint(cell));
    }

    pub(crate) fn fill_normal(&mut self, out: &mut [f64]) {
        let quantiles = LATTICE.normal_quantiles();
        self.fill(out, |cell| quantiles[cell]);
    }

    fn fill(&mut self, out: &mut [f64], value_of: impl Fn(usize) -> f64) {
        self.step = LATTICE.next_step(self.step);
        // Starting each coordinate elsewhere avoids one subject who is extreme in all of them.
        for (subject, value) in (SUBJECTS / 3..).zip(out) {
            *value = value_of(subject * self.step % SUBJECTS);
        }
    }
}

/// The positive number at which the monotone `share` equals `target`, or a message with the
/// shares that can be had.
pub(crate) fn calibrate(target: f64, mut share: impl FnMut(f64) -> f64) -> Result<f64, String> {
    let mut share_at = |log: f64| share(libm::exp(log));
    // Most time scales lie near 1, where a narrow bracket saves evaluations.
    for reach in [5.0, 30.0, WIDEST] {
        if let Some(log) = find_root(|log| share_at(log) - target, [-reach, reach], 1e-7) {
            return Ok(libm::exp(log));
        }
    }
    let ends = [share_at(-WIDEST), share_at(WIDEST)];
    let (low, high) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
    Err(format!(
        "{target} cannot be reached: the other settings allow between {low:.3} and {high:.3}"
    ))
}
