//! `survmc summarise` on ten million rows, from the file to the printed table.

use std::{process::Command, time::Duration};

use criterion::{Criterion, SamplingMode, Throughput};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use survmc::data_file;
use survmc_core::{Column, Frame, numerics::distributions::normal_quantile};

const ROWS: usize = 10_000_000;
const METHODS: [&str; 4] = ["first", "second", "third", "fourth"];

fn estimates(scenarios: usize) -> Frame {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut draws = |mean: f64, sd: f64| -> Vec<f64> {
        (0..ROWS)
            .map(|_| mean + sd * normal_quantile(random.random()))
            .collect()
    };
    let per_scenario = ROWS / scenarios;
    Frame::from(vec![
        Column::numbers("size", (0..ROWS).map(|row| (row / per_scenario) as f64)),
        Column::numbers(
            "rep",
            (0..ROWS).map(|row| (row % per_scenario / METHODS.len()) as f64),
        ),
        Column::texts("method", METHODS.into_iter().cycle().take(ROWS).map(Some)),
        Column::numbers("b", draws(0.5, 0.15)),
        Column::numbers("se", draws(0.15, 0.01)),
    ])
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("summarise");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group
        .warm_up_time(Duration::from_secs(1))
        .throughput(Throughput::Elements(ROWS as u64));
    let folder = tempfile::tempdir().unwrap();
    for (extension, scenarios) in [("parquet", 1), ("parquet", 100), ("csv", 100)] {
        let name = format!("{scenarios}_scenarios.{extension}");
        let path = folder.path().join(&name);
        group.bench_function(name, |bencher| {
            if !path.exists() {
                data_file::write(&path, &estimates(scenarios)).unwrap();
            }
            let mut command = Command::new(env!("CARGO_BIN_EXE_survmc"));
            let options =
                "--estimate b --se se --truth 0.5 --method method --by size --replication rep";
            command.arg("summarise").arg(&path).args(options.split(' '));
            bencher.iter(|| assert!(command.output().unwrap().status.success()));
        });
    }
    group.finish();
    criterion.final_summary();
}
