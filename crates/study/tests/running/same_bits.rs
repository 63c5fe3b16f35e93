//! The same results on any number of threads and on any processor.

use std::path::PathBuf;

use crate::{Desk, STUDY, finish};

#[test]
fn the_number_of_threads_changes_nothing() {
    let desk = Desk::new(STUDY);
    for threads in [1, 2, 7] {
        desk.expect(
            0,
            &format!("run study.toml --replications 3000 --threads {threads} --out {threads}"),
        );
        desk.assert_same_tables("1", &threads.to_string());
    }
}

fn assert_same_without_vector_instructions(study: &str) {
    let desk = Desk::new(study);
    desk.run(0, "--threads 3");
    let mut plain = desk.command("run study.toml --out plain --threads 1");
    plain.env("SURVMC_SIMD", "off");
    plain.env(
        "GLIBC_TUNABLES",
        "glibc.cpu.hwcaps=-AVX512F,-AVX2,-FMA,-FMA4,-AVX",
    );
    finish(0, &mut plain);
    desk.assert_same_tables("out", "plain");
    for scenario in desk.results("out").summaries().unwrap() {
        for timing in scenario.timing {
            assert!(
                timing.usable() > 0,
                "{} gave nothing to compare",
                timing.method
            );
        }
    }
}

#[test]
fn frailty_models_agree_with_and_without_vector_instructions() {
    assert_same_without_vector_instructions(
        r#"
        name = "frailty"
        seed = 1
        replications = 4

        [design]
        kind = "frailty"
        clusters = 25
        cluster_size = 9
        baseline = { kind = "weibull", rate = 0.3, shape = 1.4 }
        censoring = { kind = "exponential", rate = 0.1 }
        covariates = { x = { kind = "bernoulli", p = 0.5 }, z = { kind = "normal" } }
        beta = { x = 0.7, z = -0.3 }
        var = { intercept = 0.4, x = 0.8 }

        [methods]
        cox = { kind = "cox", formula = "x + z + cluster(cluster)" }
        penalised = { kind = "penalised" }
        saem = { kind = "saem", vary.baseline = ["unspecified", "exponential", "weibull"] }
        quadrature = { kind = "quadrature", vary.baseline = ["exponential", "weibull"] }
        mcem = { kind = "mcem", baseline = "exponential" }
        "#,
    );
}

#[test]
fn missing_strata_agree_with_and_without_vector_instructions() {
    assert_same_without_vector_instructions(
        r#"
        name = "strata"
        seed = 1
        replications = 4

        [design]
        kind = "strata"
        subjects = 203
        baselines = [{ kind = "exponential", rate = 0.3 }, { kind = "gompertz", rate = 2, shape = 0.2 }]
        censoring = { kind = "uniform", max = 5.0 }
        covariates = { x = { kind = "normal" }, w = { kind = "normal" } }
        correlation.x.w = 0.5
        beta.x = 0.7
        gamma.2 = { intercept = 0.0, w = 1.0 }
        missing.proportion = 0.4

        [methods]
        sieve = { kind = "sieve" }
        npmle = { kind = "npmle" }
        prior-weights = { kind = "prior-weights" }
        ipw = { kind = "ipw" }
        imputation = { kind = "imputation" }
        "#,
    );
}

#[test]
#[ignore = "needs the reference study files, and python3 with pyarrow"]
fn model_4_is_the_same_on_1_2_and_7_threads_in_pyarrow() {
    let data = PathBuf::from(std::env::var_os("SURVMC_DATA").expect("SURVMC_DATA is not set"));
    let desk = Desk::new(&std::fs::read_to_string(data.join("../studies/model4.toml")).unwrap());
    for threads in [1, 2, 7] {
        desk.expect(
            0,
            &format!("run study.toml --threads {threads} --out {threads}"),
        );
        desk.assert_same_tables("1", &threads.to_string());
    }
    let script = r#"
import pyarrow.parquet as pq
tables = {name: pq.read_table(f"7/{name}.parquet") for name in ["estimates", "fits", "summary", "timing", "diagnostics"]}
for table in tables.values():
    table.validate(full=True)
    assert [str(field.type) for field in table.schema][:3] == ["int64", "int64", "double"]
    assert table.column_names[:3] == ["scenario", "clusters", "var.x"]
assert (tables["fits"].num_rows, tables["timing"].num_rows) == (12000, 12)
keys = ["scenario", "method", "parameter"]
rows = tables["estimates"].to_pandas().query("status in ['converged', 'boundary', 'no_se']").dropna(subset="truth")
bias = rows.assign(error=rows.estimate - rows.truth).groupby(keys).error.mean()
stored = tables["summary"].to_pandas().query("measure == 'bias'").set_index(keys).value
assert len(bias) == len(stored) >= 28 and (bias - stored).abs().max(skipna=False) < 1e-12
"#;
    let mut python = std::process::Command::new("python3");
    finish(0, python.args(["-c", script]).current_dir(desk.path("")));
}
