//! Signals, kills, damaged files and disks that refuse.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::{Desk, STUDY, finish};

/// Far more than any machine finishes while a test waits.
const ENDLESS: &str = "--replications 20000000 --threads 1";

/// Ends its process if a test fails.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start(desk: &Desk, more: &str) -> Running {
    let mut command = desk.command(&format!("run study.toml --out out {more}"));
    Running(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    )
}

/// Starts a run, and waits until it has saved something.
fn start_and_wait(desk: &Desk, more: &str) -> Running {
    let earlier = desk.parts("out");
    let mut running = start(desk, more);
    let has_fits = |part: &_| !earlier.contains(part) && fs::metadata(part).unwrap().len() > 2000;
    while !desk.parts("out").iter().any(has_fits) {
        assert_eq!(running.0.try_wait().unwrap(), None);
        sleep(Duration::from_millis(10));
    }
    running
}

fn saved_fits(desk: &Desk) -> u64 {
    let output = desk.command("status out").output().unwrap();
    match desk.path("out/manifest.json").exists() {
        true => crate::Printed(String::from_utf8(output.stdout).unwrap()).number_after("small:"),
        false => 0,
    }
}

#[test]
fn each_signal_saves_and_exits_with_3() {
    let desk = Desk::new(STUDY);
    let long = "--replications 300000 --threads 1";
    let mut saved = 0;
    for signal in [Signal::INT, Signal::TERM, Signal::USR1] {
        let mut running = start_and_wait(&desk, long);
        kill_process(Pid::from_child(&running.0), signal).unwrap();
        assert_eq!(running.0.wait().unwrap().code(), Some(3));
        let now = saved_fits(&desk);
        assert!(now > saved);
        saved = now;
    }
    desk.run(3, &format!("{long} --max-time 1ms"))
        .says("Stopped at --max-time");
    assert!(
        desk.run(0, "--replications 2000")
            .number_after("and reused")
            > 0
    );
    desk.assert_as_one_run("--replications 2000");
}

#[test]
fn a_second_process_on_the_same_shard_is_turned_away() {
    let desk = Desk::new(STUDY);
    let shard = format!("{ENDLESS} --shard 1/2");
    let _running = start_and_wait(&desk, &shard);
    desk.run(2, &shard)
        .says("another process is running shard 1/2");
}

#[test]
fn the_lock_of_a_node_that_has_gone_silent_blocks_nothing() {
    let desk = Desk::new(STUDY);
    let running = start_and_wait(&desk, &format!("{ENDLESS} --shard 1/2"));
    kill_process(Pid::from_child(&running.0), Signal::STOP).unwrap();
    let part = fs::File::open(&desk.parts("out")[0]).unwrap();
    // Locks are mandatory on SMB, so the part itself must have none.
    part.try_lock().unwrap();
    desk.run(2, "--shard 1/2").says("another process");
    part.set_modified(std::time::SystemTime::now() - Duration::from_secs(600))
        .unwrap();
    desk.run(0, "--shard 1/2");
}

#[test]
fn fits_that_two_processes_both_made_count_once() {
    let desk = Desk::new(STUDY);
    desk.run(0, "--shard 1/2");
    for more in [
        "--shard 1/2",
        "--shard 2/2",
        "--shard 2/3",
        "--replications 20",
    ] {
        let _ = fs::remove_dir_all(desk.path("elsewhere"));
        desk.expect(0, &format!("run study.toml --out elsewhere {more}"));
        let part = &desk.parts("elsewhere")[0];
        fs::copy(part, desk.path("out/parts").join(part.file_name().unwrap())).unwrap();
    }
    desk.expect(0, "merge out").says("Merged 200 fits");
    desk.assert_as_one_run("");
}

/// `SURVMC_KILLS=200` gives the long form.
#[test]
fn kills_at_random_moments_lose_and_double_nothing() {
    let kills = std::env::var("SURVMC_KILLS").map_or(10, |count| count.parse().unwrap());
    let desk = Desk::new(STUDY);
    desk.edit_study("[5, 60]", "[5, 300]");
    let mut random = StdRng::seed_from_u64(1);
    let (mut replications, mut killed, mut saved, mut gains) = (1500, 0, 0, 0);
    while killed < kills {
        let mut running = start(&desk, &format!("--replications {replications}"));
        // Mostly early, and now and then late enough to fall while the tables are written.
        let longest = if random.random_bool(0.7) { 250 } else { 700 };
        sleep(Duration::from_millis(random.random_range(0..longest)));
        match running.0.try_wait().unwrap() {
            Some(status) => assert!(status.success()),
            None => killed += 1,
        }
        drop(running);
        let now = saved_fits(&desk);
        assert!(now >= saved, "{saved} saved fits became {now}");
        gains += u32::from(now > saved);
        saved = now;
        if saved == 4 * replications {
            replications += 1500;
        }
    }
    let more = format!("--replications {replications}");
    let resumed = desk.run(0, &more);
    assert_eq!(resumed.number_after("and reused"), saved);
    assert_eq!(resumed.number_after("Computed"), 4 * replications - saved);
    desk.assert_as_one_run(&more);
    println!("{killed} kills; {gains} runs saved more; {replications} replications");
}

#[test]
fn a_truncated_or_bit_flipped_part_is_repaired() {
    let desk = Desk::new(STUDY);
    desk.expect(0, "run study.toml --out plain");
    desk.run(0, "");
    let part = desk.parts("out").remove(0);
    let sound = fs::read(&part).unwrap();
    let mut random = StdRng::seed_from_u64(2);
    // The last record only says that the process has ended.
    let end = sound.len() - 21;
    let places = (0..8).map(|_| random.random_range(0..end));
    for (round, at) in [0, 15, 17, 40, 130, end - 1]
        .into_iter()
        .chain(places)
        .enumerate()
    {
        let mut bytes = sound.clone();
        match round % 3 {
            1 => bytes.truncate(at),
            _ => bytes[at] ^= 1 << (round % 8),
        }
        for part in desk.parts("out") {
            fs::remove_file(part).unwrap();
        }
        fs::write(&part, bytes).unwrap();
        desk.expect(3, "merge out").says("damaged:");
        assert!(desk.run(0, "").says("damaged:").number_after("and reused") <= 200);
        desk.assert_same_tables("out", "plain");
    }
}

#[test]
fn a_damaged_table_or_manifest_is_refused_and_can_be_rebuilt() {
    let desk = Desk::new(STUDY);
    desk.run(0, "");
    let table = desk.path("out/estimates.parquet");
    let mut bytes = fs::read(&table).unwrap();
    bytes[2000] ^= 1;
    fs::write(&table, bytes).unwrap();
    let error = desk.results("out").series(1).unwrap_err();
    assert!(error.to_string().contains("survmc merge"), "{error}");

    fs::write(desk.path("out/manifest.json"), "{\"format\": 1, ").unwrap();
    desk.expect(2, "merge out").says("remove that file");
    fs::remove_file(desk.path("out/manifest.json")).unwrap();
    desk.run(0, "").says("Computed 0 fits");
    desk.assert_as_one_run("");
}

#[test]
fn a_disk_that_takes_no_more_stops_the_run_and_spoils_nothing() {
    let desk = Desk::new(STUDY);
    let limited = |arguments: &str| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("ulimit -f 64; exec \"$0\" {arguments}")]);
        shell.arg(env!("CARGO_BIN_EXE_survmc"));
        finish(4, shell.current_dir(desk.path("")))
    };
    let more = "--replications 1000";
    limited(&format!("run study.toml --out out {more}")).says("the same command resumes");
    assert!(desk.run(0, more).number_after("and reused") > 0);
    limited("merge out").says("cannot write out/");
    desk.assert_as_one_run(more);
    assert!(desk.results("out").series(1).is_ok());
    assert_eq!(fs::read_dir(desk.path("out")).unwrap().count(), 8);
}

#[test]
fn a_read_only_folder_is_named_and_can_still_be_read() {
    let desk = Desk::new(STUDY);
    desk.run(0, "");
    let set_mode = |mode| {
        for folder in ["", "out", "out/parts"] {
            fs::set_permissions(desk.path(folder), Permissions::from_mode(mode)).unwrap();
        }
    };
    // Permissions do not bind root, and another user may not be able to reach the build folder.
    let mut program = env!("CARGO_BIN_EXE_survmc").into();
    if geteuid().is_root() {
        finish(0, Command::new("cp").arg(&program).arg(desk.path("survmc")));
        program = desk.path("survmc");
    }
    set_mode(0o555);
    let expect = |status, arguments: &str| {
        let mut command = Command::new::<&std::path::Path>(&program);
        if geteuid().is_root() {
            command.uid(65534);
        }
        finish(
            status,
            command
                .args(arguments.split(' '))
                .current_dir(desk.path("")),
        )
    };
    expect(4, "run study.toml --out out --replications 60")
        .says("cannot write out/manifest.json: permission denied");
    expect(4, "run study.toml --out new").says("cannot create new");
    expect(4, "merge out").says("cannot write out/estimates.parquet");
    expect(0, "status out").says("200 of 200 fits");
    set_mode(0o755);
    desk.assert_as_one_run("");
}
