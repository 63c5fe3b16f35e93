//! Splitting a study and joining it.

use std::{fs, path::Path, process::Command};

use crate::{Desk, STUDY, finish};

#[test]
fn shards_that_start_together_merge_to_one_run() {
    let desk = Desk::new(STUDY);
    let start = |index| {
        let mut command = desk.command(&format!("run study.toml --out out --shard {index}/7"));
        std::thread::spawn(move || finish(0, &mut command).number_after("Computed"))
    };
    let started: Vec<_> = (1..=7).map(start).collect();
    let fits: Vec<_> = started
        .into_iter()
        .map(|each| each.join().unwrap())
        .collect();
    assert_eq!(fits.iter().sum::<u64>(), 200);
    assert!(fits.iter().all(|fits| (28..=32).contains(fits)), "{fits:?}");
    desk.expect(0, "status out")
        .says("`survmc merge out` writes the tables");
    desk.expect(0, "merge out");
    desk.assert_as_one_run("");
}

#[test]
fn another_split_reuses_what_is_there() {
    let desk = Desk::new(STUDY);
    desk.run(0, "--replications 10");
    desk.run(0, "--shard 1/2")
        .says("Computed 80 fits and reused 20");
    let made = (1..=3).map(|index| desk.run(0, &format!("--shard {index}/3")));
    assert_eq!(
        made.map(|run| run.number_after("Computed")).sum::<u64>(),
        80
    );
    desk.expect(0, "merge out");
    desk.assert_as_one_run("");
}

#[test]
fn merge_names_each_bad_shard_and_its_commands_finish_the_study() {
    let desk = Desk::new(STUDY);
    let out = "'it is \"out\"'";
    for index in [1, 2, 3] {
        desk.expect(
            0,
            &format!("run study.toml --seed 4 --out {out} --shard {index}/5"),
        );
    }
    desk.expect(0, "run study.toml --out other --shard 4/5");
    let folder = desk.path("it is \"out\"");
    let foreign = &desk.parts("other")[0];
    let name = foreign.file_name().unwrap();
    fs::copy(foreign, folder.join("parts").join(name)).unwrap();
    let second = &desk.parts(folder.to_str().unwrap())[1];
    let bytes = fs::read(second).unwrap();
    fs::write(second, &bytes[..bytes.len() / 2]).unwrap();

    let merged = desk.expect(3, &format!("merge {out}"));
    for printed in [&merged, &desk.expect(3, &format!("status {out}"))] {
        printed
            .says("missing: shards 4-5 of 5")
            .says("damaged: shard 2 of 5");
        printed.says(&format!("{} is from another study", name.display()));
    }
    assert!(!folder.join("summary.parquet").exists());

    let (_, commands) = merged.0.split_once("To finish it:").unwrap();
    assert_eq!(commands.matches("--shard").count(), 3);
    let programs = Path::new(env!("CARGO_BIN_EXE_survmc")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", commands]).env("PATH", programs);
    finish(0, shell.current_dir(desk.path("")));
    fs::rename(folder, desk.path("out")).unwrap();
    desk.assert_as_one_run("--seed 4");
}

#[test]
fn partial_tables_say_so_and_give_their_real_counts() {
    let desk = Desk::new(STUDY);
    desk.run(0, "--shard 2/5");
    let merged = desk.expect(3, "merge out --partial");
    merged
        .says("PARTIAL RESULTS: 10 of 50 replications")
        .says("40 of 200 fits");
    let results = desk.results("out");
    let record = results.record(2).unwrap();
    assert!(!results.is_complete());
    assert_eq!((record.replications, record.wanted), (10, 50));
    assert_eq!(results.summaries().unwrap()[1].timing[0].fits, 10);

    desk.expect(0, "run study.toml --out plain");
    let [some, all] = ["out", "plain"].map(|folder| desk.results(folder).series(2).unwrap());
    let pairs: Vec<_> = some[0].paired_with(&all[0]).collect();
    assert_eq!(pairs.len(), 10);
    assert!(pairs.iter().all(|(own, other)| own == other));
}

#[test]
fn submit_without_slurm_can_print_and_otherwise_says_what_is_missing() {
    let desk = Desk::new(STUDY);
    let submit = "submit study.toml --shards 3 --out out --setup 'module load R'";
    let printed = desk.expect(0, &format!("{submit} --print -- --time=5"));
    printed
        .says("#SBATCH --array=1-3")
        .says("module load R\nexec")
        .says("--time=5");
    assert!(!desk.path("out").exists());
    finish(4, desk.command(submit).env("PATH", desk.path("nothing")))
        .says("sbatch is not on the PATH");
}
