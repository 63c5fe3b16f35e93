use proptest::prelude::*;

use super::*;
use crate::Exit;

/// Asserts that `text` is refused with these words, pointing at this part of it.
#[track_caller]
fn refused(text: &str, pointed_at: &str, words: &str) {
    let error = parse(text).err().expect("a refusal");
    assert_eq!(error.exit, Exit::BadInput);
    let help = error.report.help().map(|help| help.to_string());
    let said = format!("{error}: {}", help.unwrap_or_default());
    assert!(said.contains(words), "{said}");
    let label = error.report.labels().and_then(|mut labels| labels.next());
    let marked = label.map_or("", |label| &text[label.offset()..][..label.len()]);
    assert_eq!(marked, pointed_at, "{said}");
}

#[test]
fn an_unknown_word_shows_the_nearest() {
    let text = study("", "");
    refused(
        &text.replace("beta.x", "'beta.x'"),
        "'beta.x'",
        "without them",
    );
    for (right, wrong, marked, nearest) in [
        ("replications", "replicatons", "replicatons", "replications"),
        ("clusters", "Clusters", "Clusters", "clusters"),
        ("shape", "shap", "shap", "shape"),
        ("formula", "formla", "formla", "formula"),
        ("'weibull'", "'wiebull'", "'wiebull'", "weibull"),
        ("'frailty'", "'frailties'", "'frailties'", "frailty"),
        ("= 'x'", "= 'x + statuss'", "'x + statuss'", "status"),
    ] {
        refused(
            &text.replace(right, wrong),
            marked,
            &format!("nearest is `{nearest}`"),
        );
    }
    refused(
        &study("", "[vary]\nclustres = [3]"),
        "clustres",
        "`clusters`",
    );
    refused(&study("", "where.clustres = 3"), "clustres", "`clusters`");
    refused(&study("reference = 'Cox'", ""), "'Cox'", "`cox`");
    refused(
        &study("common_random_numbers = ['bta']", ""),
        "'bta'",
        "`beta`",
    );
    refused(&study("null.beta.y = 1", ""), "y", "`beta.x`");
    refused(&study("", "truth.beta_x = 1"), "beta_x", "`beta.x`");
    refused(
        &study("", "ties = { kind = 'efron', exact = true }"),
        "exact",
        "unknown key",
    );
}

#[test]
fn a_bad_value_is_shown_where_it_is_written() {
    let vary = |line: &str| study("", &format!("[vary]\n{line}"));
    refused(&vary("var.intercept = [1, -0.5]"), "-0.5", "scenario 2");
    refused(&vary("clusters = [3, 2.5]"), "2.5", "a whole number");
    refused(&vary("clusters = [3, -2]"), "-2", "at least 0");
    refused(&vary("clusters = [1e12]"), "1e12", "clusters");
    refused(&vary("beta.x = [1, nan]"), "nan", "not a finite number");
    refused(&vary("beta.x = [1e999]"), "1e999", "not a finite number");
    refused(&vary("beta.x = ['0,7']"), "'0,7'", "expected a number");
    refused(&vary("beta.x = []"), "[]", "empty");
    refused(&vary("beta.x = 1"), "1", "`beta.x = [1]`");
    refused(&vary("clusters.x = [1]"), "x", "a single value");
    refused(
        &vary("baseline = [{ kind = 'weibull', rate = 1 }]"),
        "baseline",
        "`shape` is missing",
    );
    refused(&study("level = 95", ""), "95", "write 0.95");
    refused(&study("null = 1", ""), "1", "beta.x = 0.5");
    refused(
        &study("", "").replace("'test'", "'../x'"),
        "'../x'",
        "folder",
    );
    refused(&study("", "").replace("= 100", "= 0"), "0", "replications");
    refused(
        &study("", "").replace("seed = 1", ""),
        "",
        "`seed` is missing",
    );
    refused(&study("", "").replace("0.7", "0,7"), "", "with a point");
}

#[test]
fn nothing_may_be_given_twice() {
    let vary = |lines: &str| study("", &format!("[vary]\n{lines}"));
    refused(
        &vary("beta.x = [1]\n'beta.x' = [2]"),
        "'beta.x'",
        "given twice",
    );
    refused(
        &vary("beta = [{ x = 1 }]\n'beta.x' = [2]"),
        "'beta.x'",
        "given twice",
    );
    refused(
        &vary("clusters = [3]\n[[scenarios]]\n'clusters' = 4"),
        "clusters",
        "given twice",
    );
    refused(&vary("clusters = [3, 3.0]"), "3.0", "twice");
    refused(
        &vary("baseline = [{ shape = 2 }, { rate = 0.1 }]"),
        "{ rate = 0.1 }",
        "same design",
    );
    let cases = "truth.beta.x = [{ value = 1 }, { value = 2 }]";
    refused(&study("", cases), "2", "two true values");
}

#[test]
fn a_selection_or_check_that_could_do_nothing_is_refused() {
    let vary = "\n[vary]\nclusters = [3, 4]";
    refused(
        &study("", &format!("where.clusters = [3, 5]{vary}")),
        "5",
        "no scenario has",
    );
    refused(
        &study("", &format!("where = {{ clusters = 3 }}{vary}")),
        "{ clusters = 3 }",
        "no method",
    );
    let check = |parameter: &str, band: &str| {
        let keys = format!("parameter = '{parameter}'\nmeasure = 'coverage'\nwithin = {band}");
        study("", &format!("[[checks]]\nmethod = 'cox'\n{keys}"))
    };
    refused(&check("beta.x", "[93, 97]"), "[93, 97]", "not 95");
    refused(&check("beta.x", "[0, 1]"), "[0, 1]", "never fail");
    refused(&check("beta.x", "[0.97, 0.93]"), "[0.97, 0.93]", "below");
    refused(&check("beta.x", "[0.9]"), "[0.9]", "a list of 2");
    refused(&check("x", "[0.9, 1]"), "'x'", "`beta.x`");
    let precision = "[precision]\nmin_replications = 500\nmcse.bias = 0.1";
    refused(&study("", precision), "500", "greatest");
}

#[test]
fn a_study_past_a_limit_is_refused_before_it_is_expanded() {
    let levels = format!("{:?}", Vec::from_iter(1..=50));
    let grid = ["clusters", "cluster_size", "beta.x"].map(|key| format!("{key} = {levels}"));
    refused(
        &study("", &format!("[vary]\n{}", grid.join("\n"))),
        "1",
        "over 100000 scenarios",
    );
    let wide = format!(
        "[vary]\n{}\ncluster_size = [{:?}]",
        grid[..1].concat(),
        vec![1; 300_000]
    );
    refused(&study("", &wide), "", "over 10000000 values");
    let deep = format!("[vary]\n'{}a' = [1]", "a.".repeat(50_000));
    refused(
        &study("", &deep),
        "",
        "test.toml:17: keys may nest only 32 deep",
    );
    let nested = format!("aims = {}{}", "[".repeat(50_000), "]".repeat(50_000));
    refused(&study(&nested, ""), "", "test.toml:4: not valid TOML");
}

#[test]
fn a_users_function_is_checked_without_its_interpreter() {
    let method = |keys: &str| study("", &format!("[methods.mine]\nkind = 'r'\n{keys}"));
    refused(
        &method("file = 'absent.R'"),
        "'absent.R'",
        "cannot read absent.R",
    );
    refused(&method("fiel = 'build.rs'"), "fiel", "nearest is `file`");
    refused(
        &method("file = 'build.rs'\ndepends = ['gone']"),
        "'gone'",
        "cannot read gone",
    );
    refused(&method("file = 'build.rs'\ntimeout = 0"), "0", "seconds");
    refused(
        &method("file = 'build.rs'\ninterpreter = []"),
        "[]",
        "no program",
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_slip_of_the_hand_panics(
        at in any::<prop::sample::Index>(),
        cut in 0..4usize,
        typed in "[\\[\\]{}.,='0-9e\né-]{0,2}",
    ) {
        let rest = "truth.beta.x = [{ where.clusters = 3, value = 1 }]\nvary.ties = ['efron']
[vary]\nclusters = [3, 4]\n'baseline.rate' = [1]\n[[scenarios]]\nvar = { x = 1, label = 'a' }";
        let mut text = study("null.beta.x = 1", rest);
        let start = at.index(text.len() - cut);
        text.replace_range(start..start + cut, &typed);
        if let Err(error) = parse(&text) {
            let shown = format!("{:?}", error.report);
            prop_assert!(shown.contains("test.toml"), "{shown}");
        }
    }
}
