use super::*;

/// The first analysis's data stream, data fingerprint, method stream and method fingerprint.
fn keys(text: &str) -> (u64, String, u64, String) {
    let plan = plan(text);
    let (scenario, analysis) = plan.analyses().next().unwrap();
    let method = (plan.methods[0].stream_key, analysis.fingerprint.clone());
    (
        scenario.stream_key,
        scenario.fingerprint.clone(),
        method.0,
        method.1,
    )
}

/// If this fails, every published study would draw other data, and no results folder would resume.
#[test]
fn keys_and_seeds_never_move() {
    let plan = plan(&study("", ""));
    let seed = plan.scenarios[0].data_seed(1);
    let found = [
        plan.scenarios[0].stream_key,
        seed,
        plan.methods[0].seed(seed),
    ];
    assert_eq!(
        found,
        [
            4429009936313033241,
            13508204795482643058,
            9936872283022287707
        ]
    );
}

#[test]
fn spelling_order_defaults_and_neighbours_move_nothing() {
    let text = study("", "");
    for same in [
        text.replace("clusters = 10", "clusters = 10.0"),
        text.replace(
            "x = 'normal'",
            "x = { kind = 'normal', sd = 1 }\nmax_events = 1",
        ),
        text.replace("rate = 0.1, shape = 2", "shape = 2.0, rate = 1e-1"),
        text.replace("replications = 100", "replications = 5")
            .replace("'test'", "'other'"),
        study("", "ties = 'efron'\ntruth.beta.x = 1"),
        study(
            "",
            "[methods.second]\nkind = 'cox'\nformula = 'x'\n[vary]\nclusters = [10, 20]",
        ),
    ] {
        assert_eq!(keys(&same), keys(&text), "{same}");
    }
    let later = plan(&study("", "[vary]\nclusters = [20, 10]"));
    assert_eq!(later.scenarios[1].fingerprint, keys(&text).1);
}

#[test]
fn each_change_moves_only_the_keys_that_it_must() {
    let text = study("", "");
    let before = keys(&text);
    let moved = |changed: String| {
        let after = keys(&changed);
        [
            before.0 != after.0,
            before.1 != after.1,
            before.2 != after.2,
            before.3 != after.3,
        ]
    };
    let (data, fit) = ([true, true, false, false], [false, false, false, true]);
    assert_eq!(moved(text.replace("seed = 1", "seed = 2")), data);
    assert_eq!(moved(text.replace("0.7", "0.7000000000000001")), data);
    assert_eq!(moved(study("common_random_numbers = ['beta']", "")), data);
    assert_eq!(moved(study("", "ties = 'breslow'")), fit);
    assert_eq!(moved(text.replace("'x'", "'x + cluster(cluster)'")), fit);
    assert_eq!(moved(study("level = 0.9", "")), fit);
    assert_eq!(moved(study("null.beta.x = 1", "")), fit);
    assert_eq!(
        moved(text.replace("methods.cox", "methods.b")),
        [false, false, true, true]
    );
}

#[test]
fn common_random_numbers_share_a_stream_across_their_keys_only() {
    let vary = "[vary]\nclusters = [3, 4]\nbeta.x = [0, 1]";
    let plan = plan(&study("common_random_numbers = ['beta']", vary));
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| &plan.scenarios[at]);
    assert_eq!((a.stream_key, c.stream_key), (b.stream_key, d.stream_key));
    assert_ne!(a.stream_key, c.stream_key);
    assert_ne!(a.fingerprint, b.fingerprint);
}

#[test]
fn a_reporting_key_leaves_the_data_alone() {
    let text = |times: &str| {
        let hazard = "{ kind = 'exponential', rate = 1 }";
        let design = format!("kind = 'strata'\nsubjects = 9\nbaselines = [{hazard}, {hazard}]");
        format!("{HEAD}[design]\n{design}\ncovariates.x = 'normal'\nbeta.x = 1\n{times}\n{METHOD}")
    };
    let (without, with) = (keys(&text("")), keys(&text("cumhaz_times = [1]")));
    assert_eq!(without.0, with.0);
    assert_ne!(without.1, with.1);
}
