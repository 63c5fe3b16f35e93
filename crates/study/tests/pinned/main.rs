//! Numbers never move in silence: a resumed study would mix old rows with new.
//!
//! A line of `designs.txt` is `IDENTITY DIGEST ; NAME`, for a table of `designs.toml`. A line of
//! `methods/KIND.txt` is `IDENTITY DIGEST ; DATA ; FORMULA`, then any `; KEY=VALUE` or `; ESTIMAND`. The
//! identity is what a stored result is known by: the revision, and the model.
//!
//! `SURVMC_PIN=1 cargo test --release --test pinned` fills in a new line that starts with `- -`,
//! and renews each line whose identity has changed. It never renews a digest alone.

use std::{fs, path::PathBuf};

use survmc::Registry;
use survmc_core::{Frame, Model, Task};
use survmc_sim::{CoxDesign, Design, DesignSettings, FrailtyDesign, StrataDesign};

fn path(name: &str) -> PathBuf {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/pinned", name])
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..12].into()
}

fn design(name: &str) -> Box<dyn Design> {
    let mut designs: toml::Table = include_str!("designs.toml").parse().unwrap();
    let mut settings = designs.remove(name).expect(name);
    let kind = settings.as_table_mut().unwrap().remove("kind").unwrap();
    let built = match kind.as_str().unwrap() {
        "cox" => settings.try_into::<CoxDesign>().unwrap().build(),
        "frailty" => settings.try_into::<FrailtyDesign>().unwrap().build(),
        "strata" => settings.try_into::<StrataDesign>().unwrap().build(),
        other => panic!("no design of kind {other}"),
    };
    built.expect(name)
}

/// A design's data set. `NAME tied` has its times rounded up to quarters.
fn data(name: &str) -> Frame {
    let tied = name.strip_suffix(" tied");
    let mut data = design(tied.unwrap_or(name)).sample(1).unwrap();
    for column in &mut data.columns {
        if tied.is_some() && column.name == "time" {
            for time in &mut column.values {
                *time = (*time * 4.0).ceil() / 4.0;
            }
        }
    }
    data
}

/// Holds each line of `file` to what `compute` makes of its fields: an identity, and the numbers.
fn check(file: &str, compute: impl Fn(&[&str]) -> [String; 2]) -> Vec<String> {
    let renewing = std::env::var_os("SURVMC_PIN").is_some();
    let (mut renewed, mut faults) = (String::new(), Vec::new());
    for line in fs::read_to_string(path(file)).unwrap().lines() {
        let (pin, case) = line.split_once(" ; ").unwrap();
        let fields: Vec<&str> = case.split(" ; ").collect();
        let [identity, numbers] = compute(&fields).map(|text| digest(&text));
        let mut now = format!("{identity} {numbers}");
        if now != pin && pin.starts_with(&identity) {
            faults.push(format!(
                "{file}: {case}: the numbers moved; raise the revision"
            ));
            now = pin.into();
        } else if now != pin && !renewing {
            faults.push(format!(
                "{file}: {case}: stored results go stale; see SURVMC_PIN"
            ));
        }
        renewed += &format!("{now} ; {case}\n");
    }
    if renewing {
        fs::write(path(file), renewed).unwrap();
    }
    faults
}

#[test]
fn designs_keep_their_data() {
    let faults = check("designs.txt", |fields| {
        let design = design(fields[0]);
        let columns = (1..=3).flat_map(|seed| design.sample(seed).unwrap().columns);
        let columns: Vec<_> = columns.map(|column| (column.name, column.values)).collect();
        [design.revision().to_string(), format!("{columns:?}")]
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn fit(kind: &str, fields: &[&str]) -> [String; 2] {
    let (settings, estimands): (Vec<&str>, Vec<_>) =
        fields[2..].iter().partition(|text| text.contains('='));
    let settings: Vec<String> = settings.into_iter().map(String::from).collect();
    let estimands: Vec<_> = estimands.into_iter().map(Into::into).collect();
    let method = Registry::built_in().build_method(kind, &settings).unwrap();
    let formula = fields[1].parse().unwrap();
    let model = method
        .checked_model(Some(&formula), &Model::default())
        .unwrap();
    let data = data(fields[0]);
    let fit = method.worker().unwrap().fit(&mut Task {
        estimands: &estimands,
        ..Task::new(&data, &model)
    });
    let fit = fit.unwrap_or_else(|error| panic!("{kind}: {fields:?}: {error}"));
    assert!(!fit.estimates.is_empty(), "{kind}: {fields:?}: {fit:?}");
    let estimates: Vec<_> = (fit.estimates.iter())
        .map(|e| (&e.name, [e.estimate, e.se, e.lower, e.upper, e.p_value]))
        .collect();
    let of_estimands = (estimands.first()).map_or(String::new(), |_| {
        survmc_core::ESTIMANDS_REVISION.to_string()
    });
    [
        serde_json::to_string(&(method.revision_for(&model), &model)).unwrap() + &of_estimands,
        format!("{} {:?} {estimates:?}", fit.status, fit.loglik),
    ]
}

#[test]
fn methods_keep_their_estimates() {
    let mut faults = Vec::new();
    for file in fs::read_dir(path("methods")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let kind = name.strip_suffix(".txt").unwrap();
        faults.extend(check(&format!("methods/{name}"), |case| fit(kind, case)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
