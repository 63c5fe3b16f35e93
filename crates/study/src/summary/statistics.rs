//! Sample statistics with their Monte Carlo standard errors.
//!
//! A ratio's error comes from the spread of its influence values, so none assumes normal
//! estimates. Each statistic walks its iterator again instead of keeping a copy.

use survmc_core::numerics::distributions::normal_quantile;

use super::Value;

/// The mean and spread of a sample.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moments {
    pub n: u64,
    pub mean: f64,
    /// With divisor n − 1; NaN for fewer than two values.
    pub variance: f64,
}

impl Moments {
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        // Sums about the first value make a constant sample's mean exact and its variance zero.
        let origin = values.clone().next().filter(|first| first.is_finite());
        let origin = origin.unwrap_or(0.0);
        let (n, sum) = (values.clone()).fold((0, 0.0), |(n, sum), x| (n + 1, sum + (x - origin)));
        let mean = origin + sum / n as f64;
        let squares = values.fold(0.0, |sum, x| sum + square(x - mean));
        let variance = match n {
            0 | 1 => f64::NAN,
            _ => squares / (n - 1) as f64,
        };
        Self { n, mean, variance }
    }

    pub fn sd(self) -> f64 {
        self.variance.sqrt()
    }

    pub fn se(self) -> f64 {
        (self.variance / self.n as f64).sqrt()
    }

    /// The influence of `x` on the logarithm of the variance, up to a constant.
    fn log_variance_influence(self, x: f64) -> f64 {
        square(x - self.mean) / self.variance
    }
}

pub(crate) fn square(x: f64) -> f64 {
    x * x
}

pub(crate) fn mean(values: impl Iterator<Item = f64> + Clone) -> Value {
    let moments = Moments::of(values);
    Value::new(moments.mean, moments.se(), moments.n)
}

/// The square root of a value, by the delta method.
pub(super) fn root(of: Value) -> Value {
    let value = of.value.sqrt();
    let mcse = match of.mcse {
        0.0 => 0.0,
        mcse => mcse / (2.0 * value),
    };
    Value::new(value, mcse, of.n)
}

/// The standard deviation. The variance of a sample variance is
/// (μ₄ − σ⁴)/n + 2σ⁴/(n(n − 1)), which for normal values is the usual 2σ⁴/(n − 1).
pub(super) fn standard_deviation(values: impl Iterator<Item = f64> + Clone, of: Moments) -> Value {
    let n = of.n as f64;
    let squares = Moments::of(values.map(|x| square(x - of.mean)));
    let variance = square(squares.se()) + 2.0 * square(of.variance) / (n * (n - 1.0));
    root(Value::new(of.variance, variance.sqrt(), of.n))
}

/// The mean over the standard deviation.
pub(super) fn standardised_mean(values: impl Iterator<Item = f64> + Clone) -> Value {
    let of = Moments::of(values.clone());
    let (sd, ratio) = (of.sd(), of.mean / of.sd());
    let influence = values.map(|x| (x - of.mean) / sd - ratio / 2.0 * of.log_variance_influence(x));
    Value::new(ratio, Moments::of(influence).se(), of.n)
}

/// The variance of the second of each pair over that of the first, minus 1.
pub(super) fn variance_gain(pairs: impl Iterator<Item = (f64, f64)> + Clone) -> Value {
    let first = Moments::of(pairs.clone().map(|pair| pair.0));
    let second = Moments::of(pairs.clone().map(|pair| pair.1));
    let ratio = second.variance / first.variance;
    let influence =
        pairs.map(|(x, y)| second.log_variance_influence(y) - first.log_variance_influence(x));
    Value::new(ratio - 1.0, ratio * Moments::of(influence).se(), first.n)
}

/// The root mean square of the standard errors over the standard deviation of all the
/// estimates, minus 1. Each item is an estimate and its standard error, which may be NaN.
pub(super) fn relative_error_of_se(
    rows: impl Iterator<Item = (f64, f64)> + Clone,
    estimates: Moments,
    model_se: Value,
) -> Value {
    let ratio = model_se.value / estimates.sd();
    let weight = estimates.n as f64 / model_se.n as f64;
    let influence = rows.map(|(x, se)| {
        let on_model = match se.is_nan() {
            true => 0.0,
            false => weight * (square(se / model_se.value) - 1.0),
        };
        (on_model - estimates.log_variance_influence(x)) / 2.0
    });
    Value::new(ratio - 1.0, ratio * Moments::of(influence).se(), model_se.n)
}

/// The share of outcomes that are true.
pub(super) fn share(outcomes: impl Iterator<Item = bool>) -> Value {
    let (n, hits) = outcomes.fold((0, 0), |(n, hits), hit| (n + 1, hits + u64::from(hit)));
    share_of(hits, n)
}

/// `hits` out of `n`. With none or all, the error is that of one hit more and one miss more
/// (Laplace's rule of succession), since the usual formula would claim certainty.
pub(super) fn share_of(hits: u64, n: u64) -> Value {
    let value = hits as f64 / n as f64;
    let p = match hits == 0 || hits == n {
        true => 1.0 / (n as f64 + 2.0),
        false => value,
    };
    Value::new(value, (p * (1.0 - p) / n as f64).sqrt(), n)
}

/// The median, with McKean and Schrader's error from the order statistics of its 95% interval.
pub(super) fn median(values: impl Iterator<Item = f64>) -> Value {
    let mut values: Vec<f64> = values.collect();
    let z = normal_quantile(0.975);
    let reach = (z / (2.0 * (values.len() as f64).sqrt())).min(0.5);
    let [low, value, high] = [-reach, 0.0, reach].map(|step| quantile(&mut values, 0.5 + step));
    let mcse = match values.len() {
        0 | 1 => f64::NAN,
        _ => (high - low) / (2.0 * z),
    };
    Value::new(value, mcse, values.len() as u64)
}

/// R's default quantile (type 7), or NaN if there are no values. Reorders `values`.
pub fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else {
        return f64::NAN;
    };
    let position = last as f64 * probability;
    let (_, &mut below, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    match above.iter().copied().reduce(f64::min) {
        Some(next) if position.fract() > 0.0 => below + position.fract() * (next - below),
        _ => below,
    }
}
