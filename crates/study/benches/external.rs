//! What a call to a user's function costs beyond the function, and what planning costs.
//!
//! Needs Rscript, and python3 with pandas.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use criterion::{Criterion, criterion_group, criterion_main};
use survmc::{Registry, plan::Plan, replicate::Replicator};

const STUDY: &str = "name = 'bench'
seed = 1
replications = 10

[design]
kind = 'cox'
subjects = 500
baseline = { kind = 'exponential', rate = 1 }
censoring = { kind = 'uniform', max = 3 }
covariates.x = 'normal'
beta.x = 0.5
";

const R: &str = "fit <- function(data) {
  data.frame(parameter = 'beta.x', estimate = data$x[1], se = 1)
}";

const PYTHON: &str = "import pandas as pd
def fit(data):
    return pd.DataFrame({'parameter': ['beta.x'], 'estimate': [data['x'].iloc[0]], 'se': [1.0]})";

fn plan(text: &str, path: &Path) -> Plan {
    Plan::parse(text, path, &Registry::built_in(), &Default::default()).unwrap()
}

/// The whole round trip with 500 rows, less the time that the worker measures inside the function.
fn calls(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    for (kind, code) in [("r", R), ("python", PYTHON)] {
        fs::write(folder.path().join(kind), code).unwrap();
        let text = format!("{STUDY}[methods.own]\nkind = '{kind}'\nfile = '{kind}'");
        let plan = plan(&text, &folder.path().join("study.toml"));
        let scenario = &plan.scenarios[0];
        let mut replicator = Replicator::new(&plan);
        replicator.generate(scenario, 1).unwrap();
        let mut overhead = || {
            let start = Instant::now();
            let fit = replicator.fit(&scenario.analyses[0], None).unwrap();
            let whole = start.elapsed();
            assert!(fit.status.is_usable(), "{}", fit.message);
            whole.saturating_sub(Duration::from_secs_f64(fit.seconds.unwrap()))
        };
        criterion.bench_function(&format!("cost of a call/{kind}"), |bencher| {
            // The first calls start the interpreter, and R compiles the worker during them.
            (0..10).for_each(|_| _ = overhead());
            bencher.iter_custom(|calls| (0..calls).map(|_| overhead()).sum());
        });
    }
}

fn planning(criterion: &mut Criterion) {
    for scenarios in [500, 5_000] {
        let (subjects, effects) = (Vec::from_iter(1..=scenarios / 50), Vec::from_iter(1..=50));
        let vary = format!("[vary]\nsubjects = {subjects:?}\nbeta.x = {effects:?}");
        let text = format!("{STUDY}{vary}\n[methods.cox]\nkind = 'cox'");
        criterion.bench_function(&format!("planning/{scenarios} scenarios"), |bencher| {
            bencher.iter(|| plan(&text, Path::new("study.toml")));
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = calls, planning
}
criterion_main!(benches);
