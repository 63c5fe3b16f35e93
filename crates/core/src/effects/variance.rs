//! The likelihood of one variance, its interval and its test: `docs/methods/effects.md`.

use crate::{
    LikelihoodRatioTest,
    numerics::{
        distributions::{chi_squared_tail, normal_cdf},
        roots::find_root,
    },
};

/// The logarithms of the least and the greatest ratio of totals that a curve is followed to. The
/// exponentials of both are still finite.
const LOG_RATIOS: [f64; 2] = [-40.0, 700.0];
/// A refit whose signed root is this near the wanted one is left to the curve to correct.
const NEAR_ROOT: f64 = 0.1;
const MOST_REFITS: usize = 8;
/// The curvature that one degree of freedom gives.
const LEAST_CURVATURE: f64 = 0.5;
/// The trapezoid rule of a prediction interval has this many points on each side of the estimate,
/// and reaches this signed root.
const MIXTURE_POINTS: i32 = 24;
const MIXTURE_REACH: f64 = 4.5;

/// For one effect, the sums over clusters of p² and p³, where the precision p is 1 over the
/// effect's variance plus that of its estimate from the cluster alone.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PrecisionSums {
    pub squares: f64,
    pub cubes: f64,
}

impl PrecisionSums {
    /// The standard error that the variance would have if all else were known.
    pub fn expected_error(self) -> f64 {
        (2.0 / self.squares).sqrt()
    }

    /// The number of equal clusters that would give the variance's likelihood the same skew.
    fn equal_clusters(self) -> f64 {
        let ratio = self.squares / self.cubes;
        self.squares * ratio * ratio
    }
}

/// The test that `variance` is 0, which removes `removed` parameters. A variance cannot be
/// negative, so the statistic follows an equal mixture of two chi-squared laws (Stram and Lee).
pub(crate) fn boundary_test(variance: &str, statistic: f64, removed: usize) -> LikelihoodRatioTest {
    let tail = |degrees: usize| chi_squared_tail(statistic, degrees as f64);
    LikelihoodRatioTest {
        hypothesis: format!("{variance} = 0"),
        statistic,
        p_value: (tail(removed - 1) + tail(removed)) / 2.0,
    }
}

/// The most deviance that a curve is believed to have where a refit has found this much. In large
/// clusters a curve's noise is a small difference that can round to nothing, and then its deviance
/// soars towards a variance of 0.
fn most_believed(refitted: f64) -> f64 {
    2.0 * refitted + 1.0
}

/// The profile likelihood of one variance, given the shape (1) that it has for normal data in equal
/// clusters: there the variance plus the noise of one cluster's estimate is a scaled chi-squared.
#[derive(Clone, Copy)]
pub(crate) struct VarianceCurve {
    estimate: f64,
    /// The estimate plus that noise.
    total: f64,
    /// The log-likelihood's curvature in the logarithm of the total.
    curvature: f64,
    /// Its fall per unit of the same, which is 0 unless the estimate is.
    slope: f64,
}

impl VarianceCurve {
    /// `fall` is minus the log-likelihood's slope at an estimate of 0.
    pub fn new(estimate: f64, se: f64, fall: f64, sums: PrecisionSums) -> Self {
        let total = (se * (sums.equal_clusters() / 2.0).sqrt()).max(estimate);
        Self {
            estimate,
            total,
            curvature: (total / se) * (total / se),
            slope: fall.max(0.0) * total,
        }
    }

    /// (7): the restricted likelihood's curve, if the coefficients leave the variance this `share`
    /// of its information.
    pub(super) fn restricted(&self, share: f64) -> Self {
        let curvature = (share * self.curvature).max(LEAST_CURVATURE.min(self.curvature));
        let surplus = self.curvature - curvature - self.slope;
        let rise = self.total * surplus.max(0.0) / curvature;
        Self {
            estimate: self.estimate + rise,
            total: self.total + rise,
            curvature,
            slope: (-surplus).max(0.0),
        }
    }

    /// A deviance that was `refitted` at `variance`, changed as `restricted` differs from this curve.
    /// The two are compared only as far as the refit bears them out.
    pub(super) fn restrict_refit(&self, restricted: &Self, variance: f64, refitted: f64) -> f64 {
        let most = most_believed(refitted);
        let at = match variance < self.estimate && self.deviance(variance) > most {
            true => self.variance_at(-most.sqrt()),
            false => variance,
        };
        (refitted + (restricted.deviance(at) - self.deviance(at))).max(0.0)
    }

    pub(super) fn estimate(&self) -> f64 {
        self.estimate
    }

    pub(super) fn se(&self) -> f64 {
        self.total / self.curvature.sqrt()
    }

    /// Those of the chi-squared law.
    pub(super) fn degrees(&self) -> f64 {
        2.0 * self.curvature
    }

    /// Minus the mean of the signed root of the deviance. Adding it makes the root so nearly normal
    /// that intervals are those of the chi-squared law.
    pub(super) fn root_bias(&self) -> f64 {
        1.0 / (3.0 * self.curvature.sqrt())
    }

    /// (9): half the width of an interval at this `level` for a normal variable about 0, when its
    /// variance is `spread` of the variance that this curve describes.
    pub(crate) fn prediction_reach(&self, level: f64, spread: impl Fn(f64) -> f64) -> f64 {
        // The unconstrained estimate of the total, as a share of `total`.
        let ratio = (1.0 - self.slope / self.curvature).max(0.0);
        // A chi-squared over its degrees of freedom is exp(y), with y nearly normal in this `root`,
        // but for a long tail on the left.
        let point = |step: i32| {
            let root =
                MIXTURE_REACH * f64::from(step) / f64::from(MIXTURE_POINTS) / self.curvature.sqrt();
            let stretch = (-root).max(0.0) / 2.0;
            let y = root * (1.0 + stretch);
            let weight = libm::exp(self.curvature * (y - libm::expm1(y))) * (1.0 + 2.0 * stretch);
            let variance = self.estimate + self.total * (ratio * libm::exp(-y) - 1.0);
            (weight, spread(variance.max(0.0)).sqrt())
        };
        let points: Vec<_> = (-MIXTURE_POINTS..=MIXTURE_POINTS).map(point).collect();
        let surplus = |log: f64| {
            let reach = libm::exp(log);
            let own =
                |&(weight, sd): &(f64, f64)| weight * (1.0 - level - 2.0 * normal_cdf(-reach / sd));
            points.iter().map(own).sum()
        };
        let middle = libm::log(spread(self.estimate + self.se())) / 2.0;
        find_root(surplus, [middle - 10.0, middle + 10.0], 1e-8).map_or(f64::NAN, libm::exp)
    }

    fn deviance_at(&self, log_ratio: f64) -> f64 {
        let shrunk = libm::expm1(-log_ratio);
        2.0 * (self.curvature * (log_ratio + shrunk) - self.slope * shrunk)
    }

    fn log_ratio(&self, variance: f64) -> f64 {
        libm::log1p((variance - self.estimate) / self.total).max(LOG_RATIOS[0])
    }

    /// Twice the fall in log-likelihood from the estimate to `variance`.
    pub fn deviance(&self, variance: f64) -> f64 {
        self.deviance_at(self.log_ratio(variance))
    }

    /// The variance whose deviance is `root` squared, on the side of the estimate that its sign
    /// gives; 0 if there is none below.
    pub fn variance_at(&self, root: f64) -> f64 {
        let (far, beyond) = if root < 0.0 {
            (self.log_ratio(0.0), 0.0)
        } else {
            (LOG_RATIOS[1], f64::INFINITY)
        };
        let excess = |at| self.deviance_at(at).max(0.0).sqrt() - root.abs();
        find_root(excess, [0.0, far], 1e-10).map_or(beyond, |log_ratio| {
            (self.estimate + self.total * libm::expm1(log_ratio)).max(0.0)
        })
    }

    /// As [`variance_at`](Self::variance_at), on the true profile that `refit` gives. On the scale
    /// of this curve its signed root is almost linear, so one refit usually settles it.
    pub(super) fn refitted_variance_at(
        &self,
        root: f64,
        deviance_at_zero: f64,
        mut refit: impl FnMut(f64) -> f64,
    ) -> f64 {
        let mut guess = root;
        if root < 0.0 {
            if deviance_at_zero <= root * root {
                return 0.0;
            }
            let at_zero = (self.deviance(0.0).min(most_believed(deviance_at_zero))).sqrt();
            if deviance_at_zero < 2.0 * root * root || at_zero <= -root {
                guess *= at_zero / deviance_at_zero.sqrt();
            }
        }
        for _ in 0..MOST_REFITS {
            let reached = match self.variance_at(guess) {
                0.0 => deviance_at_zero.sqrt(),
                variance => refit(variance).sqrt(),
            };
            if reached.is_nan() {
                break;
            }
            guess *= (root.abs() / reached).clamp(0.5, 2.0);
            if (reached - root.abs()).abs() < NEAR_ROOT {
                break;
            }
        }
        self.variance_at(guess)
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;
    use crate::numerics::distributions::student_quantile;

    /// Of 8 clusters whose estimates have no noise and a mean square of 2.
    fn curve() -> VarianceCurve {
        let sums = PrecisionSums {
            squares: 2.0,
            cubes: 1.0,
        };
        VarianceCurve::new(2.0, sums.expected_error(), 0.0, sums)
    }

    #[test]
    fn restriction_divides_a_sum_of_squares_by_its_degrees_of_freedom() {
        let restricted = curve().restricted(6.0 / 8.0);
        assert_relative_eq!(restricted.estimate, 16.0 / 6.0, max_relative = 1e-12);
        let loglik = |variance: f64| -3.0 * libm::log(variance) - 8.0 / variance;
        let deviance = 2.0 * (loglik(16.0 / 6.0) - loglik(9.0));
        assert_relative_eq!(restricted.deviance(9.0), deviance, max_relative = 1e-12);
    }

    #[test]
    fn a_curve_without_noise_does_not_undo_a_refit_at_zero() {
        // Clusters whose noise is a thousandth of their total have a deviance of about 8,000 at 0,
        // to which losing 2 of 8 degrees of freedom adds about 2 ln 1,000.
        let restricted = curve().restricted(6.0 / 8.0);
        let added = curve().restrict_refit(&restricted, 0.0, 8000.0) - 8000.0;
        assert_relative_eq!(added, 2.0 * libm::log(1000.0), max_relative = 0.15);
    }

    #[test]
    fn a_curve_without_noise_leads_refits_to_the_lower_end() {
        // The true profile is that of 2 clusters whose noise is a fifth of their total.
        let profile = |variance: f64| {
            let ratio = (variance + 0.5) / 2.5;
            2.0 * (libm::log(ratio) + 1.0 / ratio - 1.0)
        };
        let lower = curve().refitted_variance_at(-1.96, profile(0.0), profile);
        assert_relative_eq!(profile(lower).sqrt(), 1.96, epsilon = NEAR_ROOT);
    }

    #[test]
    fn without_noise_a_prediction_interval_is_students() {
        for degrees in [2.0, 7.0] {
            let reach = curve()
                .restricted(degrees / 8.0)
                .prediction_reach(0.95, |variance| variance);
            let expected = student_quantile(0.975, degrees) * (16.0 / degrees).sqrt();
            assert_relative_eq!(reach, expected, max_relative = 2e-3);
        }
    }
}
