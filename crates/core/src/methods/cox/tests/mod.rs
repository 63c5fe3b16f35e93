mod errors;
mod likelihood;
mod limits;

use approx::assert_abs_diff_eq;

use super::*;
use crate::Column;

fn frame(columns: &[(&str, &[f64])]) -> Frame {
    let column = |(name, values): &(&str, &[f64])| Column::numbers(*name, values.to_vec());
    Frame::from(columns.iter().map(column).collect::<Vec<_>>())
}

const TIME: [f64; 6] = [2.0, 2.0, 2.0, 5.0, 7.0, 1.0];
const STATUS: [f64; 6] = [0.0, 1.0, 1.0, 1.0, 0.0, 0.0];
const X: [f64; 6] = [1.0, 1.0, 0.0, 1.0, 0.0, 1.0];

fn assert_same(fit: &Fit, other: &Fit, name: &str) {
    let [found, expected] = [fit, other].map(|fit| fit.estimate(name).unwrap());
    assert_eq!(fit.status, Status::Converged, "{}", fit.message);
    assert_abs_diff_eq!(
        found.estimate,
        expected.estimate,
        epsilon = 1e-6 * expected.se
    );
    assert_abs_diff_eq!(found.se / expected.se, 1.0, epsilon = 1e-5);
}

/// Five centres of twelve, those in `empty` without events. `kept` is missing in them.
fn centres(empty: &[u32]) -> Frame {
    let column = |name, value: &dyn Fn(u32) -> f64| Column::numbers(name, (0..60).map(value));
    let wave = |row: u32, speed: u32| libm::sin(f64::from(row * row * speed));
    let is_empty = |row: u32| empty.contains(&(row % 5));
    Frame::from(vec![
        column("time", &|row| 2.0 + wave(row, 1)),
        column("status", &|row| f64::from(!is_empty(row) && row % 7 != 0)),
        column("centre", &|row| f64::from(row % 5)),
        column("kept", &|row| {
            if is_empty(row) {
                f64::NAN
            } else {
                f64::from(row % 5)
            }
        }),
        column("x", &|row| wave(row, 2)),
        column("w", &|row| wave(row, 3)),
        column("mixed", &|row| wave(row, 3) + f64::from(is_empty(row))),
        column("copies", &|row| f64::from(1 + row % 3)),
    ])
}
