//! Asking for more, for less, and for something else.

use std::fs;

use survmc::summary::Measure;

use crate::{Desk, STUDY};

#[test]
fn only_what_is_new_is_computed() {
    let desk = Desk::new(STUDY);
    desk.run(0, "").says("Computed 200 fits and reused 0");
    desk.run(0, "").says("Computed 0 fits and reused 200");
    desk.edit_study("replications = 50", "replications = 80");
    desk.run(0, "").says("Computed 120 fits and reused 200");
    desk.edit_study("[5, 60]", "[20, 5, 60]");
    desk.run(0, "").says("Computed 160 fits and reused 320");
    desk.edit_study(
        "[methods.efron]",
        "[methods.new]\nkind = 'cox'\n[methods.efron]",
    );
    desk.run(0, "").says("Computed 240 fits and reused 480");
    desk.edit_study("[vary]", "[vary]\nbeta.x = [0, 0.7]");
    desk.run(0, "").says("Computed 720 fits and reused 720");
    desk.edit_study("[methods.new]", "[methods.new]\ntruth.beta.x = 2");
    desk.run(0, "").says("Computed 0 fits");
    desk.assert_as_one_run("");
    assert!(!desk.path("out/earlier").exists());
}

#[test]
fn asking_for_less_deletes_nothing() {
    let desk = Desk::new(STUDY);
    desk.run(0, "");
    desk.expect(0, "run study.toml --out whole");
    desk.edit_study("[5, 60]", "[60]");
    desk.run(0, "--replications 20")
        .says("Computed 0 fits and reused 40");
    desk.assert_as_one_run("--replications 20");

    let kept = fs::read_dir(desk.path("out/earlier"))
        .unwrap()
        .next()
        .unwrap();
    let kept = kept.unwrap().path().to_str().unwrap().to_owned();
    desk.assert_same_tables(&kept, "whole");
    assert_eq!(desk.results(&kept).summaries().unwrap().len(), 2);
    desk.edit_study("[60]", "[5, 60]");
    desk.run(0, "").says("Computed 0 fits and reused 200");
}

#[test]
fn a_change_is_named_and_never_mixed() {
    let changes = [
        (
            "seed = 11",
            "seed = 12",
            "the seed was 11 and is now 12",
            "--redo-all",
            200,
        ),
        (
            "rate = 0.5",
            "rate = 0.6",
            "design.baseline.rate was 0.5 and is now 0.6",
            "--redo-all",
            200,
        ),
        (
            "\"breslow\"",
            "\"efron\"",
            "`other`: ties was \"breslow\" and is now \"efron\"",
            "--redo other",
            100,
        ),
        (
            "seed = 11",
            "seed = 11\nlevel = 0.9",
            "level was 0.95 and is now 0.9",
            "--redo efron --redo other",
            200,
        ),
    ];
    for (old, new, cause, remedy, fits) in changes {
        let desk = Desk::new(STUDY);
        desk.run(0, "");
        let manifest = || fs::read(desk.path("out/manifest.json")).unwrap();
        let before = manifest();
        desk.edit_study(old, new);
        desk.run(2, "").says(cause).says(remedy).says("--out");
        desk.run(2, "--shard 1/2").says(cause);
        assert_eq!(manifest(), before);
        assert_eq!(desk.run(0, remedy).number_after("Computed"), fits);
        desk.assert_as_one_run("");
    }
}

#[test]
fn redo_fits_an_unchanged_method_again_and_once_over_all_shards() {
    let desk = Desk::new(STUDY);
    desk.run(0, "");
    desk.run(0, "--redo other")
        .says("Computed 100 fits and reused 100");
    for shard in ["1/2", "2/2"] {
        desk.run(0, &format!("--redo other --shard {shard}"))
            .says("Computed 50 fits");
    }
    desk.expect(0, "merge out");
    desk.assert_as_one_run("");
    desk.run(2, "--redo another").says("it has efron, other");
}

#[test]
fn files_that_survmc_did_not_write_are_not_replaced() {
    let desk = Desk::new(STUDY);
    desk.expect(2, "run study.toml --out .")
        .says("not a results folder");
    fs::create_dir(desk.path("out")).unwrap();
    for name in ["out/summary.parquet", "out/manifest.json"] {
        fs::write(desk.path(name), "mine").unwrap();
        desk.run(2, "");
        assert_eq!(fs::read(desk.path(name)).unwrap(), b"mine");
    }
}

fn precise_study() -> Desk {
    let desk = Desk::new(STUDY);
    desk.edit_study("replications = 50", "replications = 900");
    let precision = "[precision]\nmin_replications = 50\nmcse.bias = 0.01";
    desk.edit_study("[5, 60]", &format!("[10, 80, 2000]\n{precision}"));
    desk
}

#[test]
fn each_scenario_stops_at_the_first_checkpoint_that_is_precise_enough() {
    let desk = precise_study();
    desk.run(0, "--threads 5")
        .says("Less precise than asked at the limit of 900: scenarios 1.");
    let results = desk.results("out");
    let counts = [1, 2, 3].map(|scenario| results.record(scenario).unwrap().replications);
    assert_eq!([counts[0], counts[2]], [900, 50]);

    let estimates: Vec<_> = results.series(2).unwrap()[0]
        .rows()
        .map(|row| row.estimate)
        .collect();
    let mcse = |count: usize| {
        let (values, n) = (&estimates[..count], count as f64);
        let mean = values.iter().sum::<f64>() / n;
        (values.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / (n - 1.0) / n).sqrt()
    };
    let checkpoints = [50, 60, 72, 87, 110, 140, 170, 210, 260, 320, 390, 470, 570];
    let first = checkpoints.into_iter().find(|count| mcse(*count) <= 0.01);
    assert_eq!(first, Some(counts[1] as usize));
    let bias = results.summaries().unwrap()[1].performance[0].get(Measure::Bias);
    assert_eq!(bias.unwrap().n, u64::from(counts[1]));
    desk.assert_as_one_run("");
}

#[test]
fn with_shards_merge_asks_for_more_until_it_has_the_same_result() {
    let desk = precise_study();
    let shards = || {
        for shard in 1..=3 {
            desk.run(0, &format!("--shard {shard}/3"));
        }
    };
    shards();
    let asked = desk.expect(3, "merge out");
    asked
        .says("not precise enough yet: scenarios 1-2")
        .says("--shard 3/3");
    assert!((0..6).any(|_| {
        shards();
        desk.command("merge out").output().unwrap().status.success()
    }));
    desk.assert_as_one_run("");
}

#[test]
#[ignore = "needs python3 with pandas"]
fn a_method_that_comes_back_after_its_module_changed_is_stale() {
    let own = "[methods.own]\nkind = 'python'\nfile = 'own.py'";
    let desk = Desk::new(&format!("{STUDY}{own}"));
    let script = "import pandas, helper\n\
        def fit(data): return pandas.DataFrame({'parameter': ['a'], 'estimate': [helper.A]})";
    fs::write(desk.path("own.py"), script).unwrap();
    fs::write(desk.path("helper.py"), "A = 1.0").unwrap();
    desk.run(0, "");
    desk.edit_study(own, "# own");
    desk.run(0, "");

    fs::write(desk.path("helper.py"), "A = 22.0").unwrap();
    desk.edit_study("# own", own);
    desk.run(2, "").says("helper").says("--redo own");
    desk.run(2, "--shard 2/2").says("--redo own");
    desk.run(0, "--redo own").says("Computed 100 fits");
    assert_eq!(
        desk.results("out").series(1).unwrap()[2].row(0).estimate,
        22.0
    );
}
