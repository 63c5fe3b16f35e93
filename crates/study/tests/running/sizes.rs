//! Cost follows the work done, not the work asked for.

use std::process::Command;

use survmc::{Registry, plan::Plan, replicate::Replicator};

use crate::{Desk, STUDY, finish};

#[test]
fn a_billion_replications_need_no_memory_until_they_are_made() {
    let desk = Desk::new(STUDY);
    // Far less than a byte for each replication.
    let limited = |status, arguments: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("ulimit -d 200000; exec \"$0\" {arguments}")]);
        shell
            .arg(env!("CARGO_BIN_EXE_survmc"))
            .env("SLURM_CPUS_PER_TASK", "1");
        finish(status, shell.current_dir(desk.path("")))
    };
    let run = "run study.toml --out out --replications 1000000000 --max-time 300ms";
    limited(3, run).says("of 4,000,000,000 fits");
    limited(3, &format!("{run} --shard 7/100"));
    limited(3, "status out").says("of 4,000,000,000 fits");
    limited(3, "merge out --partial").says("PARTIAL RESULTS");
}

#[test]
fn a_scenario_with_no_target_stops_at_the_least_number() {
    let desk = Desk::new(STUDY);
    desk.edit_study("replications = 50", "replications = 5000");
    desk.edit_study(
        "[5, 60]",
        "[40, 60]\n[precision]\nmin_replications = 20\nmcse.bias = 0.02\nmethods = ['other']",
    );
    desk.edit_study("[methods.other]", "[methods.other]\nwhere.subjects = 40");
    desk.run(0, "")
        .says("No target of [precision] applies to scenarios 2.");
    let results = desk.results("out");
    let [targeted, other] = [1, 2].map(|scenario| results.record(scenario).unwrap().replications);
    assert!(targeted > 20 && other == 20, "{targeted} and {other}");
}

#[test]
fn a_design_that_is_built_again_for_each_use_gives_the_same_data_and_truth() {
    let plan = |count: u32| {
        let levels: Vec<_> = (0..count).map(|at| f64::from(at) / 1e4).collect();
        let text = STUDY.replace("subjects = [5, 60]", &format!("beta.x = {levels:?}"));
        Plan::parse(
            &text,
            "a.toml".as_ref(),
            &Registry::built_in(),
            &Default::default(),
        )
        .unwrap()
    };
    let [few, many] = [3, 10_001].map(|count| {
        let plan = plan(count);
        let (scenario, mut replicator) = (&plan.scenarios[2], Replicator::new(&plan));
        replicator.generate(scenario, 7).unwrap();
        (
            replicator.data().values("time").unwrap().to_vec(),
            replicator.truth(&scenario.analyses[0], "beta.x"),
        )
    });
    assert_eq!(few, many);
    assert_eq!(many.1, Some(2e-4));
}
