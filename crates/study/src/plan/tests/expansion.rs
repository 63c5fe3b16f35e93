use serde_json::json;

use super::*;
use crate::summary::Measure;

fn labels(plan: &Plan) -> Vec<String> {
    plan.scenarios.iter().map(|at| plan.label(at)).collect()
}

#[test]
fn levels_are_crossed_in_file_order_with_the_last_moving_fastest() {
    let vary = "[vary]\nvar.x = [0, 1]\nclusters = [3, 4.0]\n'var.intercept' = [0.5]";
    let plan = plan(&study("", vary));
    let levels = |x, clusters| {
        vec![
            Level::Number(x),
            Level::Integer(clusters),
            Level::Number(0.5),
        ]
    };
    let found: Vec<_> = plan.scenarios.iter().map(|at| at.levels.clone()).collect();
    assert_eq!(
        found,
        [
            levels(0.0, 3),
            levels(0.0, 4),
            levels(1.0, 3),
            levels(1.0, 4)
        ]
    );
    assert_eq!(
        plan.scenarios[3].design.value()["var"],
        json!({ "intercept": 0.5, "x": 1.0 })
    );
    assert_eq!(plan.scenarios[3].expected_rows, 20.0);
}

#[test]
fn a_table_replaces_with_a_kind_and_merges_without() {
    let vary = "[vary]
baseline = [{ rate = 3, kind = 'exponential' }, { shape = 0.5, label = 'falling' }, { shape = 1 }]";
    let plan = plan(&study("", vary));
    let baselines: Vec<_> = plan
        .scenarios
        .iter()
        .map(|at| at.design.value()["baseline"].clone())
        .collect();
    assert_eq!(baselines[0], json!({ "kind": "exponential", "rate": 3.0 }));
    assert_eq!(
        baselines[1],
        json!({ "kind": "weibull", "rate": 0.1, "shape": 0.5 })
    );
    let expected = ["exponential", "falling", "shape 1"];
    assert_eq!(
        labels(&plan),
        expected.map(|text| format!("baseline = {text}"))
    );
}

#[test]
fn a_key_inside_a_varied_table_holds_wherever_it_is_written() {
    let vary = "[vary]\n'baseline.rate' = [5]\nbaseline = ['exponential', { shape = 3 }]";
    let plan = plan(&study("", vary));
    assert!(
        plan.scenarios
            .iter()
            .all(|at| at.design.value()["baseline"]["rate"] == 5.0)
    );
}

#[test]
fn the_outer_list_is_the_levels_and_items_count_from_one() {
    let sizes = plan(&study("", "[vary]\ncluster_size = [[1, 3], 7]"));
    assert_eq!(
        labels(&sizes),
        ["cluster_size = [1, 3]", "cluster_size = 7"]
    );

    let listed = study("", "[vary]\ncluster_size.2 = [9]").replace("size = 5", "size = [1, 3]");
    assert_eq!(
        plan(&listed).scenarios[0].design.value()["cluster_size"],
        json!([1, 9])
    );
}

#[test]
fn listed_scenarios_move_together_and_cross_with_vary() {
    let rest = "[vary]\nbeta.x = [0, 1]
[[scenarios]]\nclusters = 4\ncluster_size = 50
[[scenarios]]\nclusters = 40\nvar.x = 0.5";
    assert_eq!(
        labels(&plan(&study("", rest))),
        [
            "clusters = 4, cluster_size = 50, beta.x = 0",
            "clusters = 4, cluster_size = 50, beta.x = 1",
            "clusters = 40, cluster_size = 5, var.x = 0.5, beta.x = 0",
            "clusters = 40, cluster_size = 5, var.x = 0.5, beta.x = 1",
        ]
    );
}

#[test]
fn a_default_that_the_file_gives_reaches_a_users_function() {
    let plan = plan(&study("", "[vary]\nmax_events = [1]"));
    assert_eq!(plan.scenarios[0].design.value()["max_events"], 1);
}

#[test]
fn a_formula_without_a_left_side_takes_the_designs() {
    let plan = plan(&study("", "[vary]\nmax_events = [1, 3]"));
    let formulas: Vec<_> = plan
        .analyses()
        .map(|(_, at)| at.model.formula.to_string())
        .collect();
    assert_eq!(
        formulas,
        ["Surv(time, status) ~ x", "Surv(start, stop, status) ~ x"]
    );
}

#[test]
fn a_methods_vary_makes_methods_that_checks_can_name_together() {
    let rest = "vary.ties = ['efron', 'breslow']
[vary]\nclusters = [3, 4]
[[checks]]\nmethod = 'cox'\nparameter = 'beta.x'\nmeasure = 'coverage'\nwithin = [0.9, 1]
where.clusters = 4.0";
    let plan = plan(&study("reference = 'cox:ties=breslow'", rest));
    let names = ["cox:ties=efron", "cox:ties=breslow"];
    assert_eq!(plan.reference, names[1]);
    assert_eq!(plan.methods[1].settings["ties"], "breslow");
    let check = |method: &str| Check {
        method: method.into(),
        parameter: "beta.x".into(),
        measure: Measure::Coverage,
        within: [0.9, 1.0],
        scenarios: vec![2],
        line: 19,
    };
    assert_eq!(plan.checks, names.map(check));
}

#[test]
fn where_selects_by_value_label_or_kind() {
    let selected = |condition: &str| -> Vec<usize> {
        let rest = format!(
            "[methods.slow]\nkind = 'cox'\nformula = 'x'\nwhere = {{ {condition} }}
[vary]\nbaseline = [{{ kind = 'exponential', rate = 1 }}, {{ shape = 3, label = 'steep' }}]
clusters = [3, 4, 5]"
        );
        let plan = plan(&study("", &rest));
        let slow = plan.analyses().filter(|(_, at)| at.method == 1);
        slow.map(|(scenario, _)| scenario.number).collect()
    };
    assert_eq!(selected("clusters = [3, 5]"), [1, 3, 4, 6]);
    assert_eq!(selected("baseline = 'steep', clusters = 4"), [5]);
    assert_eq!(selected("baseline = 'exponential'"), [1, 2, 3]);
    assert_eq!(
        selected("baseline = { kind = 'weibull', shape = 3 }"),
        [4, 5, 6]
    );
}

#[test]
fn truth_replaces_the_designs_for_one_method() {
    let truths = |truth: &str| -> Vec<Option<f64>> {
        let rest = format!("truth.beta.x = {truth}\n[vary]\nvar.intercept = [0.25, 2]");
        let plan = plan(&study("", &rest));
        plan.analyses()
            .map(|(scenario, at)| plan.truth(scenario, at, "beta.x"))
            .collect()
    };
    assert_eq!(truths("0.5"), [Some(0.5); 2]);
    assert_eq!(truths("false"), [None; 2]);
    assert_eq!(truths("'var.intercept'"), [Some(0.25), Some(2.0)]);
    let by_scenario = "[{ where.var.intercept = 2, value = 0.4 }]";
    assert_eq!(truths(by_scenario), [Some(0.7), Some(0.4)]);
}

#[test]
fn top_level_keys_reach_the_outline_which_survives_json() {
    let top = "level = 0.9\nnull.beta.x = 0.7\ncomplete_replications = true";
    let rest = "[vary]\nvar.x = [0, 1]\nclusters = [3]\ncensoring = ['none']
[precision]\nmin_replications = 50\nmcse.coverage = 0.01";
    let plan = plan(&study(top, rest));
    let settings = plan.summary_settings();
    assert_eq!((settings.level, settings.nulls["beta.x"]), (0.9, 0.7));
    assert!(settings.complete_replications);
    assert_eq!(
        plan.precision.as_ref().unwrap().mcse,
        [(Measure::Coverage, 0.01)]
    );
    let json = serde_json::to_string(&plan.outline).unwrap();
    assert_eq!(
        serde_json::from_str::<Outline>(&json).unwrap(),
        *plan.outline
    );
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_plan() {
    let text = study("", "");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [windows.as_bytes(), &utf16] {
        std::fs::write(&file, bytes).unwrap();
        let loaded = Plan::load(file.path(), &Registry::built_in(), &Overrides::default());
        assert_eq!(loaded.unwrap().outline, plan(&text).outline);
    }
}

#[test]
fn settings_on_the_command_line_need_no_quotes() {
    let build = |setting: &str| {
        let built = Registry::built_in().build_method("cox", &[setting.into()]);
        built.map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(build("ties = breslow"), Ok(()));
    assert!(build("tise=breslow").unwrap_err().contains("`ties`"));
    assert!(
        build("ties=breslov")
            .unwrap_err()
            .contains("nearest is `breslow`")
    );
    assert!(build("breslow").unwrap_err().contains("KEY=VALUE"));
}

#[test]
fn a_text_column_has_no_nulls() {
    let rest =
        "[[scenarios]]\n[[scenarios]]\ncensoring = { kind = 'uniform', max = 2, label = 'short' }";
    assert_eq!(
        labels(&plan(&study("", rest))),
        ["censoring = none", "censoring = short"]
    );
}
