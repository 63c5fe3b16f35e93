//! Whole tables never give way to lesser ones, and nothing old lies beside new ones.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use crate::{Desk, STUDY};

fn only_archive(desk: &Desk) -> String {
    let [archive] = desk.archives().try_into().unwrap();
    archive
}

#[test]
fn tables_whose_fits_are_gone_survive_an_extension_and_a_partial_merge() {
    let desk = Desk::new(STUDY);
    desk.expect(0, "run study.toml --out whole");
    desk.run(0, "");
    fs::remove_dir_all(desk.path("out/parts")).unwrap();
    desk.expect(3, "merge out --partial")
        .says("left as they are");
    desk.assert_same_tables("out", "whole");

    desk.run(0, "--replications 100 --shard 1/20")
        .says("moved to out/earlier/");
    desk.expect(3, "merge out --partial").says("PARTIAL");
    desk.assert_same_tables(&only_archive(&desk), "whole");
    // Nothing shows that the fits made again are the old ones.
    desk.run(0, "--replications 100")
        .says("moved to out/earlier/");
    desk.assert_same_tables(&only_archive(&desk), "whole");
}

#[test]
fn an_archive_opens_as_the_study_that_it_was_and_is_never_cut_down() {
    let desk = Desk::new(&format!(
        "{STUDY}[[checks]]\nmethod = 'efron'\nparameter = 'beta.x'\nmeasure = 'convergence'\n\
         within = [0.2, 1]\nwhere.subjects = 60"
    ));
    desk.expect(0, "run study.toml --out whole");
    desk.run(0, "");
    desk.run(0, "--replications 100 --shard 1/2");
    desk.run(0, "--seed 2 --redo-all");
    let archive = only_archive(&desk);
    assert_eq!(desk.results(&archive).outline().replications, 50);
    desk.expect(0, &format!("report {archive}"));
    desk.expect(0, &format!("check {archive}"));
    desk.expect(3, &format!("merge {archive} --partial"));
    desk.expect(2, &format!("run study.toml --out {archive}"));
    desk.assert_same_tables(&archive, "whole");
}

#[test]
fn partial_tables_give_way_only_to_fuller_ones() {
    let desk = Desk::new(STUDY);
    let rows = || desk.results("out").record(1).unwrap().replications;
    for (shard, replications) in [("1/5", 10), ("2/5", 20)] {
        desk.run(0, &format!("--shard {shard}"));
        desk.expect(3, "merge out --partial");
        assert_eq!(rows(), replications);
    }
    fs::remove_file(&desk.parts("out")[0]).unwrap();
    desk.expect(3, "merge out --partial");
    assert_eq!((rows(), desk.archives().len()), (20, 0));
}

#[test]
fn a_report_never_outlasts_its_tables() {
    let desk = Desk::new(STUDY);
    let has_report = |folder: &str| desk.path(folder).join("report.html").exists();
    desk.run(0, "--shard 1/2");
    desk.expect(3, "merge out --partial");
    desk.expect(3, "report out").says("report.html");
    desk.run(0, "");
    assert!(!has_report("out") && !desk.path("out/report").exists());

    desk.expect(0, "report out");
    fs::write(desk.path("out/report/notes.txt"), "mine").unwrap();
    desk.run(0, "");
    assert!(has_report("out"));
    desk.edit_study("beta.x = 0.7", "beta.x = 2");
    desk.run(0, "--redo-all");
    assert!(!has_report("out") && has_report(&only_archive(&desk)));
    assert_eq!(fs::read_dir(desk.path("out/report")).unwrap().count(), 1);
}

#[test]
fn extended_tables_keep_their_mode() {
    let desk = Desk::new(STUDY);
    let table = desk.path("out/estimates.parquet");
    desk.run(0, "");
    fs::set_permissions(&table, Permissions::from_mode(0o600)).unwrap();
    desk.run(0, "--replications 60");
    assert_eq!(
        table.metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
#[ignore = "needs R"]
fn a_changed_helper_of_the_design_calls_for_redoing_everything() {
    let desk = Desk::new(crate::sequences::SCRIPTED);
    crate::sequences::write_scripts(&desk, [1, 1]);
    desk.run(0, "");
    crate::sequences::write_scripts(&desk, [2, 1]);
    desk.run(2, "--redo cox --redo own")
        .says("horizon.R")
        .says("--redo-all");
    // No stored fit is of these methods, but the data's diagnostics are stored.
    desk.edit_study("[methods.", "[methods.new-");
    desk.run(2, "").says("--redo-all");
    desk.run(0, "--redo-all");
    desk.assert_as_one_run("");
}

#[test]
#[ignore = "needs R"]
fn tables_that_lost_their_parts_are_kept_when_other_code_fills_them_again() {
    let desk = Desk::new(crate::sequences::SCRIPTED);
    crate::sequences::write_scripts(&desk, [1, 1]);
    desk.expect(0, "run study.toml --out whole");
    desk.run(0, "");
    fs::remove_dir_all(desk.path("out/parts")).unwrap();
    crate::sequences::write_scripts(&desk, [1, 2]);
    desk.run(0, "").says("moved to out/earlier/");
    desk.assert_same_tables(&only_archive(&desk), "whole");
}
