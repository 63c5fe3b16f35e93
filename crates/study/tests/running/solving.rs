//! `survmc solve`.

use std::fs;

use survmc::{parquet::read_frame, summary::Measure, survmc_core::Frame};

use crate::Desk;

/// Nobody is censored, so Schoenfeld's formula gives 4 (1.96 + 0.8416)² / 0.5² = 126 subjects.
const TRIAL: &str = r#"
name = "trial"
seed = 1
replications = 1000

[design]
kind = "cox"
subjects = 100
baseline = { kind = "exponential", rate = 1 }
covariates.arm = "balanced"
beta.arm = -0.5

[methods.cox]
kind = "cox"

[solve]
key = "subjects"
between = [20, 400]
step = 2
parameter = "beta.arm"
measure = "power"
target = 0.8
"#;

fn solve(desk: &Desk, status: i32, more: &str) -> crate::Printed {
    desk.expect(status, &format!("solve study.toml --out out {more}"))
}

fn solution(desk: &Desk) -> Frame {
    read_frame(&desk.path("out/solution.parquet")).unwrap()
}

#[test]
fn the_answer_has_the_power_asked_for_on_other_data_and_comes_with_its_size() {
    let desk = Desk::new(TRIAL);
    solve(&desk, 0, "").says("type I error");
    let found = solution(&desk);
    let [lower, value, upper, size] =
        ["lower", "value", "upper", "type_i_error"].map(|name| found.values(name).unwrap()[0]);
    assert!(
        lower <= value && value <= upper && upper < 1.12 * lower,
        "{lower} {value} {upper}"
    );
    // The formula is a little short for an effect this large.
    assert!((122.0..=142.0).contains(&value), "{value}");
    assert!((0.025..0.075).contains(&size), "{size}");

    desk.edit_study("subjects = 100", &format!("subjects = {value}"));
    desk.expect(
        0,
        "run study.toml --out direct --seed 2 --replications 4000",
    );
    let power = desk.results("direct").summaries().unwrap()[0].performance[0].get(Measure::Power);
    // Three of the two runs' combined errors, and one step.
    assert!((power.unwrap().value - 0.8).abs() < 0.032, "{power:?}");
}

#[test]
fn a_search_repeats_exactly_and_resumes_and_its_folder_is_an_ordinary_one() {
    let desk = Desk::new(TRIAL);
    desk.edit_study("replications = 1000", "replications = 300");
    // The first round then takes far longer than the time limit below.
    desk.edit_study("[20, 400]", "[20, 40000]");
    desk.expect(0, "solve study.toml --out plain --threads 1");
    solve(&desk, 3, "--max-time 1ms").says("The same command resumes");
    desk.expect(3, "status out")
        .says("survmc solve study.toml --out out");
    solve(&desk, 0, "--threads 3");
    let read = |file| fs::read(desk.path(file)).unwrap();
    assert!(read("out/solution.parquet") == read("plain/solution.parquet"));
    desk.assert_same_tables("out", "plain");

    solve(&desk, 0, "").says("Computed 0 fits");
    desk.run(0, "--as-solved out").says("Computed 0 fits");
    assert!(desk.archives().is_empty() && desk.path("out/solution.parquet").exists());
    desk.expect(0, "replay study.toml --as-solved out --scenario 1")
        .says("subjects = 20");
    assert!(solve(&desk, 0, "--replications 400").number_after("and reused") > 2000);

    desk.edit_study(
        "kind = \"cox\"\n\n[solve]",
        "kind = 'cox'\nties = 'breslow'\n[solve]",
    );
    desk.expect(3, "report out").says("survmc solve");
    solve(&desk, 2, "").says("--redo cox");
    solve(&desk, 0, "--redo cox").says("and reused 0");
}

#[test]
fn each_scenario_and_method_has_its_row_and_a_target_out_of_reach_is_said_to_be() {
    let desk = Desk::new(TRIAL);
    desk.edit_study("replications = 1000", "replications = 100");
    desk.edit_study("[20, 400]", "[60, 200]");
    let more =
        "[vary]\nbeta.arm = [-0.05, -0.5, -2]\n[methods.some]\nkind = 'cox'\nwhere.beta.arm = -0.5";
    desk.edit_study("[solve]", &format!("{more}\n[solve]"));
    solve(&desk, 0, "")
        .says("out of reach")
        .says("met in the whole range");
    let found = solution(&desk);
    assert_eq!(found.values("scenario").unwrap(), [1.0, 2.0, 2.0, 3.0]);
    assert_eq!(found.values("beta.arm").unwrap(), [-0.05, -0.5, -0.5, -2.0]);
    let [values, sizes] = ["value", "type_i_error"].map(|name| found.values(name).unwrap());
    assert!(values[0].is_nan() && sizes[0].is_nan() && sizes[3] < 0.15);
    assert_eq!((values[1], values[3]), (values[2], 60.0));
}

#[test]
fn a_question_that_cannot_be_answered_is_refused_with_its_cause() {
    for (right, wrong, cause) in [
        (
            "key = \"subjects\"",
            "key = 'subject'",
            "unknown key `subject`",
        ),
        ("[20, 400]", "[400, 20]", "lower end"),
        ("step = 2", "step = 0", "a step that cuts"),
        ("step = 2", "step = 500", "a step that cuts"),
        ("\"beta.arm\"", "'beta.am'", "unknown parameter"),
        ("\"power\"", "'bias'", "neither a share nor a spread"),
        ("0.8", "80", "write 0.8"),
        (
            "[solve]",
            "[vary]\nsubjects = [5, 6]\n[solve]",
            "both varied and solved for",
        ),
        (
            "seed = 1",
            "seed = 1\ncommon_random_numbers = ['subjects']",
            "independent data",
        ),
        ("[solve]", "[methods.solve]", "no [solve] table"),
    ] {
        let desk = Desk::new(TRIAL);
        desk.edit_study(right, wrong);
        solve(&desk, 2, "").says(cause);
        assert!(!desk.path("out").exists());
    }
}
