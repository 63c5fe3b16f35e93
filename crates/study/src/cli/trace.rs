//! Listening to a single fit.

use survmc_core::{Name, Observer};

/// What a method reported while it ran.
#[derive(Default)]
pub(super) struct Trace {
    pub iterations: Vec<(u32, Vec<(Name, f64)>)>,
    pub output: String,
}

impl Observer for Trace {
    fn iteration(&mut self, number: u32, values: &[(Name, f64)]) {
        self.iterations.push((number, values.to_vec()));
    }

    fn output(&mut self, text: &str) {
        self.output.push_str(text);
    }
}
