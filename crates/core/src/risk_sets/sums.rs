//! Sums over the risk sets, in linear time.

use super::RiskSets;

impl RiskSets {
    /// For each event time, the sum of `value(row)` over the rows at risk.
    #[inline(always)]
    pub fn sum_at_risk(&self, value: impl Fn(usize) -> f64, by_time: &mut [f64]) {
        self.sums_at_risk(|row| [value(row)], by_time.as_chunks_mut().0);
    }

    /// The same for several values of each row at once.
    #[inline(always)]
    pub fn sums_at_risk<const N: usize>(
        &self,
        value: impl Fn(usize) -> [f64; N],
        by_time: &mut [[f64; N]],
    ) {
        if self.late_entry {
            return self.sums_at_risk_with_entries(value, by_time);
        }
        let plus = |a: [f64; N], b: [f64; N]| std::array::from_fn(|k| a[k] + b[k]);
        for stratum in self
            .strata
            .iter()
            .filter(|stratum| !stratum.times.is_empty())
        {
            let first = self.first_event[stratum.times.start] as usize;
            // Going back in time, the last write to each time is that of its first event. Rows go
            // in fours so that only one addition in four waits for the one before.
            let (earliest, fours) = self.exit[first..stratum.rows.end].as_rchunks::<4>();
            let mut row = stratum.rows.end;
            let mut sum = [0.0; N];
            for exit in fours.iter().rev() {
                row -= 4;
                let one = value(row + 3);
                let two = plus(one, value(row + 2));
                let three = plus(two, value(row + 1));
                by_time[exit[3] as usize - 1] = plus(sum, one);
                by_time[exit[2] as usize - 1] = plus(sum, two);
                by_time[exit[1] as usize - 1] = plus(sum, three);
                sum = plus(sum, plus(three, value(row)));
                by_time[exit[0] as usize - 1] = sum;
            }
            for &exit in earliest.iter().rev() {
                row -= 1;
                sum = plus(sum, value(row));
                by_time[exit as usize - 1] = sum;
            }
        }
    }

    /// For each row, the sum of `by_time` over the event times at which it is at risk.
    /// `by_time` may be overwritten.
    pub fn sum_while_at_risk(&self, by_time: &mut [f64], by_row: &mut [f64]) {
        if self.late_entry {
            return self.sum_between_entry_and_exit(by_time, by_row);
        }
        for stratum in &self.strata {
            let first = if stratum.times.is_empty() {
                stratum.rows.end
            } else {
                self.first_event[stratum.times.start] as usize
            };
            cumulate(&mut by_time[stratum.times.clone()]);
            by_row[stratum.rows.start..first].fill(0.0);
            let rows = first..stratum.rows.end;
            for (sum, &exit) in by_row[rows.clone()].iter_mut().zip(&self.exit[rows]) {
                *sum = by_time[exit as usize - 1];
            }
        }
    }

    #[inline(always)]
    fn sums_at_risk_with_entries<const N: usize>(
        &self,
        value: impl Fn(usize) -> [f64; N],
        by_time: &mut [[f64; N]],
    ) {
        let mut changes = vec![[WideSum::default(); N]; self.times.len() + 1];
        for (row, (&entry, &exit)) in self.entry.iter().zip(&self.exit).enumerate() {
            if entry < exit {
                for (k, value) in value(row).into_iter().enumerate() {
                    changes[entry as usize][k].add(value);
                    changes[exit as usize][k].add(-value);
                }
            }
        }
        let mut sums = [WideSum::default(); N];
        for (at_risk, changes) in by_time.iter_mut().zip(&changes[..self.times.len()]) {
            for ((at_risk, sum), change) in at_risk.iter_mut().zip(&mut sums).zip(changes) {
                sum.add(change.high);
                sum.low += change.low;
                *at_risk = sum.high + sum.low;
            }
        }
    }

    fn sum_between_entry_and_exit(&self, by_time: &[f64], by_row: &mut [f64]) {
        let mut sum = WideSum::default();
        let mut before = Vec::with_capacity(self.times.len() + 1);
        before.push(sum);
        before.extend(by_time[..self.times.len()].iter().map(|&value| {
            sum.add(value);
            sum
        }));
        for ((sum, &entry), &exit) in by_row.iter_mut().zip(&self.entry).zip(&self.exit) {
            let (entry, exit) = (before[entry as usize], before[exit as usize]);
            *sum = (exit.high - entry.high) + (exit.low - entry.low);
        }
    }
}

/// Replaces each value by the sum of those up to it.
pub(crate) fn cumulate(values: &mut [f64]) {
    let (fours, rest) = values.as_chunks_mut::<4>();
    let mut sum = 0.0;
    for four in fours {
        let [one, second, third, fourth] = *four;
        let two = one + second;
        let three = two + third;
        *four = [sum + one, sum + two, sum + three, sum + (three + fourth)];
        sum = four[3];
    }
    for value in rest {
        sum += *value;
        *value = sum;
    }
}

/// A sum that keeps its rounding errors (Knuth's two-sum), so that taking away rows of high risk
/// does not wipe out the low risks that remain.
#[derive(Clone, Copy, Default)]
struct WideSum {
    high: f64,
    low: f64,
}

impl WideSum {
    fn add(&mut self, value: f64) {
        let sum = self.high + value;
        let added = sum - self.high;
        self.low += (self.high - (sum - added)) + (value - added);
        self.high = sum;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::risk_sets::FollowUp;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn sums_equal_those_from_the_definition(
            rows in prop::collection::vec((0..6u8, 1..8u8, any::<bool>(), 0..3u32), 0..40),
            late in any::<bool>(),
        ) {
            let start: Vec<_> = rows.iter().map(|row| f64::from(row.0 * u8::from(late))).collect();
            let time: Vec<_> = rows.iter().zip(&start).map(|(row, start)| start + f64::from(row.1)).collect();
            let event: Vec<_> = rows.iter().map(|row| f64::from(row.2)).collect();
            let codes: Vec<_> = rows.iter().map(|row| row.3).collect();
            let mut sets = RiskSets::default();
            sets.arrange(FollowUp { start: Some(&start), time: &time, event: &event, strata: Some((&codes, 3)) });

            let mut by_time = vec![0.0; sets.times.len()];
            sets.sum_at_risk(|row| f64::from(sets.order[row] + 1), &mut by_time);
            let mut expected_by_row = vec![0.0; rows.len()];
            for (code, stratum) in (0..).zip(&sets.strata) {
                for k in stratum.times.clone() {
                    let t = sets.times[k];
                    let at_risk = |&i: &usize| codes[i] == code && start[i] < t && t <= time[i];
                    let members: Vec<_> = (0..rows.len()).filter(at_risk).collect();
                    prop_assert_eq!(by_time[k], members.iter().map(|&i| (i + 1) as f64).sum::<f64>());
                    members.iter().for_each(|&i| expected_by_row[i] += by_time[k]);
                    let mut events: Vec<_> = sets.event_rows(k).map(|row| sets.order[row] as usize).collect();
                    events.sort_unstable();
                    let failing = members.into_iter().filter(|&i| time[i] == t && event[i] == 1.0);
                    prop_assert_eq!(events, failing.collect::<Vec<_>>());
                }
            }
            prop_assert_eq!(f64::from(sets.events.iter().sum::<u32>()), event.iter().sum::<f64>());
            let (mut by_row, mut expected) = (vec![f64::NAN; rows.len()], Vec::new());
            sets.sum_while_at_risk(&mut by_time, &mut by_row);
            sets.sort(&expected_by_row, &mut expected);
            prop_assert_eq!(by_row, expected);
        }
    }

    #[test]
    fn a_huge_risk_leaves_no_trace_once_its_row_has_left() {
        let mut sets = RiskSets::default();
        sets.arrange(FollowUp {
            start: Some(&[0.0, 1.5, 0.0]),
            time: &[1.0, 2.0, 3.0],
            event: &[1.0; 3],
            strata: None,
        });
        let mut by_time = [0.0; 3];
        sets.sum_at_risk(|row| [0.25, 1e20, 0.5][row], &mut by_time);
        assert_eq!(by_time, [0.75, 1e20, 0.5]);
    }
}
