mod approximation;
mod fits;

use super::*;
use crate::{
    Column,
    numerics::{linalg::Vector, stream::Stream},
};

/// Clusters with a random intercept and slope, late entry, ties if rounded, and four ways to
/// stratify: in two or in many across the clusters, with two clusters in each stratum, and by cluster.
fn simulate(clusters: usize, size: usize, sd: f64, seed: u64) -> Frame {
    let mut stream = Stream::new(seed);
    let names = [
        "cluster", "x", "w", "entry", "time", "rounded", "status", "side", "pair", "lot",
    ];
    let mut columns = names.map(|name| Column::numbers(name, []));
    for cluster in 0..clusters {
        let (intercept, slope) = (sd * stream.normal(), sd * stream.normal());
        for row in 0..size {
            let (x, w) = (stream.normal(), stream.normal());
            let entry = (0.1 * stream.normal()).max(0.0);
            let time = entry + libm::exp(stream.normal() - intercept - (0.5 + slope) * x);
            let status = f64::from(stream.normal() < 0.6);
            let values = [
                cluster as f64,
                x,
                w,
                entry,
                time,
                (time * 8.0).ceil(),
                status,
                (row % 2) as f64,
                (cluster / 2) as f64,
                ((cluster + 5 * row) % clusters.min(24)) as f64,
            ];
            columns
                .iter_mut()
                .zip(values)
                .for_each(|(column, value)| column.values.push(value));
        }
    }
    Frame::from(columns.to_vec())
}

const FORMULAS: [&str; 11] = [
    "x + w + (1 + x | cluster)",
    "Surv(entry, time, status) ~ x + (1 + x | cluster)",
    "Surv(rounded, status) ~ x + (1 + x || cluster)",
    "Surv(entry, time, status) ~ x + strata(side) + (1 + x | cluster)",
    "x + strata(pair) + (1 + x || cluster)",
    "x + strata(cluster) + (0 + x + w | cluster)",
    "x + (1 | pair) + (1 | cluster)",
    "Surv(rounded, status) ~ x + (1 | cluster) + (0 + x | side)",
    "x + strata(pair) + (1 | cluster) + (0 + w | pair)",
    "Surv(entry, time, status) ~ x + strata(lot) + (1 + x | cluster)",
    "Surv(rounded, status) ~ x + strata(lot) + (1 + x || cluster)",
];

fn with_laplace(
    formula: &str,
    data: &Frame,
    check: impl FnOnce(&mut Laplace<'_>, &Cone, &laplace::Mode),
) {
    let (mut sample, mut likelihood) = (Sample::default(), PartialLikelihood::default());
    sample
        .load(
            &formula.parse::<Formula>().unwrap().into(),
            data,
            MissingStrata::Drop,
            &[],
        )
        .unwrap();
    likelihood.load_sample(&sample, Ties::Efron);
    let sets = &likelihood.sweep.sets;
    let design = EffectDesign::new(&sample, sets, &Turnover::new(sets)).unwrap();
    let mut laplace = Laplace {
        likelihood: &mut likelihood,
        design,
        restricted: false,
    };
    let start = laplace.mode_without_effects(&vec![0.0; sample.fixed.len()]);
    check(
        &mut laplace,
        &Cone::new(Parameters::new(&sample, FrailtyLaw::Lognormal).pattern),
        &start,
    );
}
