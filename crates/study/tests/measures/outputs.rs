//! No output option of any command may destroy what the user or another command has made.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use predicates::str::contains;

use crate::{Desk, STUDY, gate::CHECK};

const SUMMARISE: &str = "summarise d.csv --estimate x --truth 0";

fn project() -> Desk {
    let folder = Desk::empty();
    folder.run(&format!("{STUDY}{CHECK}"), "r");
    for command in [
        "check r --save-baseline b.json",
        "simulate study.toml --out d.csv",
        "report r",
    ] {
        folder.survmc(command).success();
    }
    folder
}

#[test]
fn no_output_replaces_a_study_a_baseline_or_a_result_by_any_path() {
    let folder = project();
    let root = folder.folder();
    folder.write("other-study.txt", STUDY);
    for (command, ending) in [
        ("check r --junit", "xml"),
        ("check r --markdown", "md"),
        ("simulate study.toml --out", "csv"),
        ("replay study.toml --plot", "svg"),
        ("fit d.csv --formula x --save-trace", "svg"),
        ("fit d.csv --formula x --save-baseline", "csv"),
        (&format!("{SUMMARISE} --out"), "csv"),
    ] {
        for victim in [
            "study.toml",
            "other-study.txt",
            "b.json",
            "r/summary.parquet",
            "r/manifest.json",
            "r/report/scenarios.csv",
            "r/parts/not-there-yet",
        ] {
            let (link, before) = (format!("link.{ending}"), fs::read(root.join(victim)).ok());
            symlink(victim, root.join(&link)).unwrap();
            let refused = folder.survmc(&format!("{command} r/../{link}")).code(2);
            refused.stderr(contains("Nothing was written"));
            assert_eq!(fs::read(root.join(victim)).ok(), before);
            fs::remove_file(root.join(link)).unwrap();
        }
    }
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = project();
    let root = folder.folder();
    fs::hard_link(root.join("d.csv"), root.join("twin.csv")).unwrap();
    for (command, reason) in [
        ("check r --baseline b.json --junit ./b.json", "reads it"),
        ("check r --junit a/v --markdown a/../a/v", "two outputs"),
        ("check r --save-baseline v --junit v", "two outputs"),
        ("check r --save-baseline d.csv", "not a baseline"),
        ("fit d.csv --formula x --save-trace twin.csv", "reads it"),
        (
            "fit d.csv --formula x --save-baseline o.csv --save-trace ./o.csv",
            "two outputs",
        ),
        (&format!("{SUMMARISE} --report r"), "results folder"),
        (
            &format!("{SUMMARISE} --report . --out report/o.csv"),
            "two outputs",
        ),
        ("init cox --out r/earlier/new.toml", "results folder"),
    ] {
        folder.survmc(command).code(2).stderr(contains(reason));
    }
    // A user's own files in a results folder are theirs to replace.
    for _ in 0..2 {
        folder
            .survmc("check r --junit r/check.xml --markdown r/report/check.md")
            .success();
    }
}

#[test]
fn a_replaced_file_keeps_its_mode() {
    let folder = project();
    for (name, mode, command) in [
        (
            "d.csv",
            0o600,
            "simulate study.toml --replication 2 --out d.csv",
        ),
        ("b.json", 0o666, "check r --keep 30 --save-baseline b.json"),
    ] {
        let (path, before) = (folder.path(name), folder.read(name));
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        folder.survmc(command).success();
        assert_ne!(folder.read(name), before);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}
