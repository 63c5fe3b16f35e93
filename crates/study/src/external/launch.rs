//! How a worker is started: its command, its folder and its environment.

use std::{
    env,
    ffi::OsString,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use super::language::Glue;
use crate::support::{lock, relay};

/// Beside a frozen study, the file with the path of the folder that it was copied from.
pub(crate) const ORIGIN_FILE: &str = ".survmc-origin";

/// The files that R reads from the folder that it starts in.
pub(crate) const R_STARTUP_FILES: [&str; 2] = [".Rprofile", ".Renviron"];

/// The named pipes in a worker's temporary folder.
pub(super) const REQUESTS: &str = ".requests";
pub(super) const REPLIES: &str = ".replies";

/// Moves the exchange to descriptors 3 and 4, where printing and reading cannot disturb it.
const SHELL_LINE: &str = r#"exec "$@" 3<&0 4>&1 </dev/null 1>&2"#;

/// survmc already has a worker on every core.
const THREAD_VARIABLES: [&str; 12] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "R_DATATABLE_NUM_THREADS",
    "RCPP_PARALLEL_NUM_THREADS",
    "JULIA_NUM_THREADS",
];

/// Variables that count as this process's own. Setting real ones is not safe beside other threads.
static INHERITED: Mutex<Vec<(String, OsString)>> = Mutex::new(Vec::new());

/// Gives these variables to every worker from now on, as if they were in the environment.
pub(crate) fn inherit(variables: Vec<(String, OsString)>) {
    *lock(&INHERITED) = variables;
}

fn inherited() -> Vec<(String, OsString)> {
    lock(&INHERITED).clone()
}

pub(super) fn variable(name: &str) -> Option<OsString> {
    let found = inherited().into_iter().find(|(other, _)| other == name);
    found.map(|(_, value)| value).or_else(|| env::var_os(name))
}

#[derive(Debug)]
pub(super) struct Launch {
    /// How messages name the function.
    pub title: String,
    pub words: Vec<OsString>,
    pub glue: Option<&'static Glue>,
    /// The script, if the study file holds its text.
    pub code: Option<String>,
    /// The working folder: the study file's.
    pub folder: PathBuf,
    pub environment: Vec<(&'static str, OsString)>,
}

impl Launch {
    /// The command for a worker whose temporary folder is `scratch`, where its glue is written.
    pub fn command(&self, scratch: &Path) -> io::Result<Command> {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SHELL_LINE, "sh"])
            .args(&self.words)
            .current_dir(&self.folder)
            .envs(inherited())
            .env_remove(relay::VARIABLE)
            .envs(THREAD_VARIABLES.map(|name| (name, "1")))
            .envs(self.environment.iter().cloned())
            .env("PYTHONHASHSEED", "0")
            // Stored messages are then alike on every machine, and lack of memory can be told.
            .env("LANGUAGE", "en")
            .env("TMPDIR", scratch)
            .env("SURVMC_SCRATCH", scratch)
            .env("SURVMC_REQUESTS", scratch.join(REQUESTS))
            .env("SURVMC_REPLIES", scratch.join(REPLIES));
        if let Some(code) = &self.code {
            fs::write(scratch.join("code"), code)?;
            command.env("SURVMC_FILE", scratch.join("code"));
        }
        if let Some(glue) = self.glue {
            for (name, source) in glue.files {
                fs::write(scratch.join(name), source)?;
            }
            command.args(glue.flags).arg(scratch.join(glue.files[0].0));
            if let Some(profile) = glue.profile {
                self.start_r_as_at_home(&mut command, &scratch.join(profile))?;
            }
        }
        Ok(command)
    }

    /// R's start-up files name libraries by relative paths, as renv's do. So for a frozen study R
    /// starts in the folder that it came from, with the frozen start-up files, and moves later.
    fn start_r_as_at_home(&self, command: &mut Command, profile: &Path) -> io::Result<()> {
        let folder = self.folder.canonicalize()?;
        let own_profile = env::var_os("R_PROFILE_USER").unwrap_or_default();
        command
            .env("SURVMC_FOLDER", &folder)
            .env("SURVMC_PROFILE", own_profile)
            .env("R_PROFILE_USER", profile);
        let Ok(origin) = fs::read(folder.join(ORIGIN_FILE)) else {
            return Ok(());
        };
        let origin = PathBuf::from(OsString::from_vec(origin));
        let [profile, variables] = R_STARTUP_FILES.map(|name| folder.join(name));
        if origin.is_dir() {
            command.current_dir(origin);
        } else if profile.exists() || variables.exists() {
            let origin = origin.display();
            let message = format!("R must start in {origin}, which this machine cannot see");
            return Err(io::Error::other(message));
        }
        if variables.exists() && env::var_os("R_ENVIRON_USER").is_none() {
            command.env("R_ENVIRON_USER", variables);
        }
        Ok(())
    }
}
