//! Times that are equal but for rounding, such as 0.1 + 0.2 and 0.3.

use crate::{Frame, formula::Response, numerics::sort::Sorter};

/// The square root of the machine epsilon, as in R's `aeqSurv`.
const TOLERANCE: f64 = 1.0 / (1 << 26) as f64;

/// Ties the response's times that differ only by rounding, and returns how many cells changed.
///
/// As in R's `aeqSurv`, neighbours among the distinct start and stop times are tied, at the
/// earlier one, when their gap is at most 1.5e-8 of the mean distinct time. Two things differ, so
/// that neither the unit nor one stray time can merge times that really are distinct: a gap is
/// never tied for being under 1.5e-8 absolutely, and it must also be under 1.5e-4 of the later
/// time (or, next to 0, under 1.5e-12 of the mean).
///
/// This is for real data. Simulated times are exact, and two that are close are still distinct.
pub(crate) fn tie_rounded_times(data: &mut Frame, response: &Response) -> usize {
    let is_time = |name: &String| {
        response
            .start
            .iter()
            .chain([&response.time])
            .any(|time| time.is(name))
    };
    let columns = data
        .columns
        .iter_mut()
        .filter(|column| is_time(&column.name));
    tie_rounded(columns.flat_map(|column| &mut column.values))
}

pub(super) fn tie_rounded<'a>(times: impl Iterator<Item = &'a mut f64>) -> usize {
    let mut cells: Vec<&mut f64> = times
        .filter(|time| time.is_finite() && **time >= 0.0)
        .collect();
    let (times, mut order) = (Vec::from_iter(cells.iter().map(|time| **time)), Vec::new());
    Sorter::default().order(&times, &mut order);
    let sorted = Vec::from_iter(order.iter().map(|&cell| times[cell as usize]));
    let distinct = sorted.chunk_by(|a, b| a == b).map(|equal| equal[0]);
    let (sum, count) = distinct.fold((0.0, 0.0), |(sum, count), time| (sum + time, count + 1.0));
    let mean = sum / count;

    let is_rounding = |earlier: f64, later: f64| {
        let scale = if earlier == 0.0 {
            1e-4 * mean
        } else {
            mean.min(1e4 * later)
        };
        later - earlier <= TOLERANCE * scale
    };
    let (mut changed, mut order) = (0, order.into_iter());
    for run in sorted.chunk_by(|&earlier, &later| is_rounding(earlier, later)) {
        for (_, cell) in run.iter().zip(&mut order).filter(|at| *at.0 != run[0]) {
            *cells[cell as usize] = run[0];
            changed += 1;
        }
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Column;

    fn tied(times: &[f64]) -> Vec<f64> {
        let mut data = Frame::from(vec![Column::numbers("time", times.to_vec())]);
        tie_rounded_times(&mut data, &Response::default());
        data.columns.remove(0).values
    }

    #[test]
    fn rounding_errors_are_tied_in_any_unit() {
        for unit in [1e-12, 1.0, 1e12] {
            let times = tied(&[0.3 + 1e-14, 0.3, 0.31, 1e-17, 0.0].map(|time| time * unit));
            assert_eq!(times, [0.3, 0.3, 0.31, 0.0, 0.0].map(|time| time * unit));
        }
    }

    #[test]
    fn one_huge_time_merges_no_others() {
        assert_eq!(tied(&[1.0, 2.0, 3.0, 1e12]), [1.0, 2.0, 3.0, 1e12]);
    }

    #[test]
    fn a_start_is_tied_with_the_stop_it_continues() {
        let mut data = Frame::from(vec![
            Column::numbers("from", [0.0, 0.3, f64::NAN]),
            Column::numbers("time", [0.1 + 0.2, 1.0, 2.0]),
        ]);
        let response = Response {
            start: Some("from".into()),
            ..Response::default()
        };
        assert_eq!(tie_rounded_times(&mut data, &response), 1);
        assert_eq!(data.values("time").unwrap(), [0.3, 1.0, 2.0]);
    }
}
