//! Sample statistics with their Monte Carlo standard errors, gathered one value at a time.

use survmc_core::numerics::distributions::normal_quantile;

use super::Value;

/// The mean and spread of a sample.
///
/// The sums are about the first value, so a large offset costs no digits and a constant sample
/// has a variance of exactly zero.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    pub n: u64,
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut moments = Self::default();
        values.for_each(|value| moments.add(value));
        moments
    }

    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        if self.n == 0 && value.is_finite() {
            self.origin = value;
        }
        self.n += 1;
        self.sum += value - self.origin;
        self.squares += square(value - self.origin);
    }

    /// The mean with its standard error.
    pub fn mean(self) -> Value {
        Value::new(self.origin + self.sum / self.n as f64, self.se(), self.n)
    }

    /// The standard error of the mean.
    pub fn se(self) -> f64 {
        (self.variance() / self.n as f64).sqrt()
    }

    /// With divisor n − 1; NaN for fewer than two values.
    pub fn variance(self) -> f64 {
        let n = self.n as f64;
        match self.n {
            0 | 1 => f64::NAN,
            _ => ((self.squares - self.sum * (self.sum / n)) / (n - 1.0)).clamp(0.0, f64::INFINITY),
        }
    }

    pub fn sd(self) -> f64 {
        self.variance().sqrt()
    }

    /// Turns a value into standard deviations from the mean.
    pub fn standardiser(self) -> impl Fn(f64) -> f64 {
        let (mean, scale) = (self.mean().value, 1.0 / self.sd());
        move |value| (value - mean) * scale
    }
}

/// The share of outcomes that are true.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    pub hits: u64,
    pub n: u64,
}

impl Share {
    #[inline(always)]
    pub fn add(&mut self, is_hit: bool) {
        self.hits += u64::from(is_hit);
        self.n += 1;
    }

    /// With no hits or no misses, the error is that of one hit more and one miss more (Laplace's
    /// rule of succession), since the usual formula would claim certainty.
    pub fn value(self) -> Value {
        let n = self.n as f64;
        let share = self.hits as f64 / n;
        let p = match self.hits == 0 || self.hits == self.n {
            true => 1.0 / (n + 2.0),
            false => share,
        };
        Value::new(share, (p * (1.0 - p) / n).sqrt(), self.n)
    }
}

#[inline(always)]
pub(crate) fn square(x: f64) -> f64 {
    x * x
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

/// The standard deviation of a sample, given the squares of its standardised values.
///
/// The variance of a sample variance is (μ₄ − σ⁴)/n + 2σ⁴/(n(n − 1)), which for normal values is
/// the usual 2σ⁴/(n − 1).
pub(super) fn standard_deviation(sample: Moments, squares: Moments) -> Value {
    let n = sample.n as f64;
    let relative_error = (square(squares.se()) + 2.0 / (n * (n - 1.0))).sqrt();
    match sample.variance() {
        0.0 => Value::new(0.0, 0.0, sample.n),
        variance => root(Value::new(variance, variance * relative_error, sample.n)),
    }
}

/// A ratio minus 1, given each row's influence on the ratio's logarithm.
pub(super) fn excess(ratio: f64, influence: Moments, n: u64) -> Value {
    Value::new(ratio - 1.0, ratio * influence.se(), n)
}

/// The median, with McKean and Schrader's error from the order statistics of its 95% interval.
pub(super) fn median(mut values: Vec<f64>) -> Value {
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
