//! Ordering rows by time.

/// Sorts by radix on the leading bits of each time, then settles the few rows that share them.
#[derive(Clone, Debug, Default)]
pub struct Sorter {
    /// Leading bits of the time above, the row below.
    entries: Vec<u64>,
    spare: Vec<u64>,
    counts: Vec<u32>,
}

impl Sorter {
    /// Fills `order` with the rows by increasing time, equal times by increasing row. Times are
    /// not NaN; negative ones are sorted correctly, but slowly.
    pub fn order(&mut self, times: &[f64], order: &mut Vec<u32>) {
        let (digit_bits, passes) = match times.len() {
            0..=80 => (6, 2),
            81..=1000 => (8, 2),
            1001..=6000 => (10, 2),
            6001..=30_000 => (11, 2),
            _ => (10, 3),
        };
        let (digits, mask) = (1usize << digit_bits, (1u64 << digit_bits) - 1);
        // The bits of a positive number increase with it.
        let leading = |time: f64| ((time.to_bits() as i64).max(0) >> 32) as u32;
        let (below, highest) = crate::vectorised!(_simd => times.iter().fold((u32::MAX, 0), |(low, high), &time| {
            (low.min(leading(time).wrapping_sub(1)), high.max(leading(time)))
        }));
        let shift = (32 - highest.saturating_sub(below).leading_zeros())
            .saturating_sub(digit_bits * passes);
        self.entries.resize(times.len(), 0);
        self.spare.resize(times.len(), 0);
        crate::vectorised!(_simd => for (row, (entry, &time)) in self.entries.iter_mut().zip(times).enumerate() {
            *entry = u64::from(leading(time).saturating_sub(below) >> shift) << 32 | row as u64;
        });
        for pass in 0..passes {
            let digit = |entry: u64| (entry >> (32 + pass * digit_bits) & mask) as usize;
            self.counts.clear();
            self.counts.resize(digits, 0);
            let (counts, spare) = (&mut self.counts[..], &mut self.spare[..]);
            self.entries
                .iter()
                .for_each(|&entry| counts[digit(entry)] += 1);
            counts
                .iter_mut()
                .fold(0, |before, count| before + std::mem::replace(count, before));
            for &entry in &self.entries {
                let place = &mut counts[digit(entry)];
                spare[*place as usize] = entry;
                *place += 1;
            }
            std::mem::swap(&mut self.entries, &mut self.spare);
        }
        let time = |entry: &u64| times[*entry as u32 as usize] + 0.0;
        for run in self
            .entries
            .chunk_by_mut(|a, b| a >> 32 == b >> 32)
            .filter(|run| run.len() > 1)
        {
            run.sort_by(|a, b| time(a).total_cmp(&time(b)));
        }
        order.clear();
        order.extend(self.entries.iter().map(|&entry| entry as u32));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::stream::Stream;

    #[test]
    fn agrees_with_a_stable_sort() {
        let (mut stream, mut sorter, mut order) = (Stream::new(1), Sorter::default(), Vec::new());
        let shapes: [fn(f64) -> f64; 4] = [libm::exp, f64::round, |z| 1.0 + z * 1e-13, |_| 0.0];
        for (shape, rows) in shapes
            .into_iter()
            .flat_map(|s| [0, 1, 70, 900, 5000, 40_000].map(|n| (s, n)))
        {
            let times: Vec<f64> = (0..rows).map(|_| shape(stream.normal())).collect();
            let mut expected: Vec<u32> = (0..rows).collect();
            expected.sort_by(|&a, &b| times[a as usize].partial_cmp(&times[b as usize]).unwrap());
            sorter.order(&times, &mut order);
            assert_eq!(order, expected);
        }
    }
}
