//! `survmc report` on a study of 150 scenarios, 8 methods, 6 parameters and 1,000 replications.

use std::{fs, path::Path, process::Command, time::Duration};

use criterion::{Criterion, SamplingMode};

const STUDY: &str = r#"
name = "factorial"
seed = 1
replications = 1000

[design]
kind = "cox"
subjects = 30
baseline = { kind = "exponential", rate = 0.2 }
censoring = { kind = "uniform", max = 20.0 }
covariates = { x = { kind = "bernoulli", p = 0.5 }, y = { kind = "normal" }, z = { kind = "normal" } }
beta = { x = 0.7, y = 0.3, z = 0.0 }

[vary]
subjects = [30, 40, 50, 60, 70]
beta.x = [0.0, 0.25, 0.5, 0.75, 1.0]
beta.y = [0.0, 0.5, 1.0]
censoring.max = [10, 20]

[methods.cox]
kind = "cox"
vary.ties = ["efron", "breslow"]
vary.formula = ["x + y + z", "x + y * z", "x * z + y", "x * y + z"]
"#;

fn survmc(folder: &Path, arguments: &[&str]) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_survmc"));
    let output = command
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::write(folder.join("study.toml"), STUDY).unwrap();
    survmc(folder, &["run", "study.toml", "--out", "out"]);

    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("report");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.warm_up_time(Duration::from_millis(1));
    group.bench_function("150 scenarios", |bencher| {
        bencher.iter(|| {
            survmc(folder, &["report", "out"]);
            // A file that has not changed would not be written again.
            fs::remove_dir_all(folder.join("out/report")).unwrap();
        });
    });
    group.finish();
    let bytes = fs::metadata(folder.join("out/report.html")).unwrap().len();
    println!("report.html has {bytes} bytes");
}
