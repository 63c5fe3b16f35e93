use rand::{RngExt, SeedableRng, rngs::StdRng};
use survmc_core::numerics::distributions::normal_cdf;

use super::*;
use crate::summary::Measure;

fn target(measure: Measure, target: f64, [low, high, step]: [f64; 3]) -> Target {
    let count = ((high - low) / step).round() as usize + 1;
    Target {
        key: "n".into(),
        low,
        step,
        count,
        parameters: Vec::new(),
        measure,
        target,
        null: None,
    }
}

/// The answer, and the replications made at each position. Longer looks extend shorter ones.
fn solve(
    target: &Target,
    replications: u32,
    mut draw: impl FnMut(f64, u32) -> f64,
) -> (Answer, BTreeMap<usize, u32>) {
    let (mut sums, mut measured) = (BTreeMap::<usize, (u32, f64)>::new(), BTreeMap::new());
    loop {
        let looks = match search(target, &rungs(target), replications, |look| {
            measured.get(&look).copied()
        }) {
            Ok(answer) => {
                return (
                    answer,
                    sums.into_iter().map(|(at, (n, _))| (at, n)).collect(),
                );
            }
            Err(looks) => looks,
        };
        for (at, n) in looks {
            let (made, sum) = sums.entry(at).or_default();
            (*sum, *made) = (*sum + draw(target.value(at), n - *made), n);
            let value = *sum / f64::from(n);
            measured.insert(
                (at, n),
                Value {
                    value,
                    mcse: 0.0,
                    n: n.into(),
                },
            );
        }
    }
}

/// The power of a z test, which is 0.8 at a size of 7.849 over the square of `effect`.
fn power(effect: f64, size: f64) -> f64 {
    normal_cdf(effect * size.sqrt() - 1.959_964)
}

#[test]
fn intervals_cover_the_true_size_and_most_replications_are_near_it() {
    let (target, mut random) = (
        target(Measure::Power, 0.8, [20.0, 5000.0, 1.0]),
        StdRng::seed_from_u64(1),
    );
    let (mut covered, mut errors, mut near, mut all) = (0, Vec::new(), 0, 0);
    for _ in 0..300 {
        let size: f64 = random.random_range(100.0..2000.0);
        let effect = (7.848_879 / size).sqrt();
        let hits = |at, n| {
            (0..n)
                .filter(|_| random.random_bool(power(effect, at)))
                .count() as f64
        };
        let (answer, made) = solve(&target, 1000, hits);
        let [lower, upper] = answer.interval.map(|end| target.value(end.unwrap()));
        covered += u32::from((lower..=upper).contains(&size.ceil()));
        errors.push(target.value(answer.value.unwrap()) / size.ceil() - 1.0);
        for (at, n) in made {
            near += if (target.value(at) / size - 1.0).abs() < 0.25 {
                n
            } else {
                0
            };
            all += n;
        }
    }
    let bias = errors.iter().sum::<f64>() / 300.0;
    let spread = (errors.iter().map(|error| error * error).sum::<f64>() / 300.0).sqrt();
    println!("covered {covered}, bias {bias}, spread {spread}, near {near} of {all}");
    // 285 are expected, with a standard deviation of 3.8.
    assert!((272..=297).contains(&covered), "{covered}");
    assert!(bias.abs() < 0.005 && spread < 0.02, "{bias} {spread}");
    assert!(f64::from(near) > 0.8 * f64::from(all));
}

#[test]
fn without_noise_the_answer_is_the_first_value_that_reaches_the_target() {
    let exact = |target: &Target, curve: &dyn Fn(f64) -> f64| {
        let (answer, _) = solve(target, 100_000, |at, n| curve(at) * f64::from(n));
        (answer.finding, answer.value.map(|at| target.value(at)))
    };
    let sizes = target(Measure::Power, 0.8, [4.0, 200.0, 2.0]);
    // 7.849 over the square of the effect is 87.2, 9.7, 2.0 and 785.
    assert_eq!(
        exact(&sizes, &|n| power(0.3, n)),
        (Finding::Solved, Some(88.0))
    );
    assert_eq!(
        exact(&sizes, &|n| power(0.9, n)),
        (Finding::Solved, Some(10.0))
    );
    assert_eq!(
        exact(&sizes, &|n| power(2.0, n)),
        (Finding::AlreadyMet, Some(4.0))
    );
    assert_eq!(
        exact(&sizes, &|n| power(0.1, n)),
        (Finding::OutOfReach, None)
    );
    assert_eq!(exact(&sizes, &|_| 0.79), (Finding::OutOfReach, None));
    assert_eq!(exact(&sizes, &|_| f64::NAN), (Finding::NotEstimated, None));
    let too_few = |n| if n < 30.0 { f64::NAN } else { power(0.3, n) };
    assert_eq!(exact(&sizes, &too_few), (Finding::Solved, Some(88.0)));

    let effects = target(Measure::Power, 0.8, [-1.0, 0.0, 0.01]);
    assert_eq!(
        exact(&effects, &|beta| power(-beta, 50.0)),
        (Finding::Solved, Some(-0.4))
    );
    let widths = target(Measure::IntervalWidth, 0.5, [10.0, 500.0, 1.0]);
    assert_eq!(
        exact(&widths, &|n| 3.92 / n.sqrt()),
        (Finding::Solved, Some(62.0))
    );
}
