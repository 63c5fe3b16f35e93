//! The one path from a task to a fit, shared by `run`, `plan`, `replay` and `fit`.

use std::time::Instant;

use survmc_core::{Estimate, Fit, FitError, Method, Task, Worker};

use crate::support::catch_panic;

/// Holds one thread's worker for one method, and makes a new one after a panic.
#[derive(Default)]
pub struct Fitter {
    worker: Option<Box<dyn Worker>>,
}

impl Fitter {
    /// Fits `task` with `method`, which must be the same at every call.
    ///
    /// A panic or a [`FitError::Data`] gives a failed fit, with a missing estimate of each
    /// parameter that the method can name. [`Fit::seconds`] is always set. An error means that no
    /// other data set would fare better.
    pub fn fit(&mut self, method: &dyn Method, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let worker = match &mut self.worker {
            Some(worker) => worker,
            None => self
                .worker
                .insert(catch_panic(|| method.worker()).map_err(FitError::System)??),
        };
        let start = Instant::now();
        let outcome = catch_panic(|| worker.fit(task));
        let seconds = start.elapsed().as_secs_f64();
        let mut fit = match outcome {
            Ok(Ok(fit)) => fit,
            Ok(Err(FitError::Data(message))) => Fit::failed(message),
            Ok(Err(fatal)) => return Err(fatal),
            Err(message) => {
                self.worker = None;
                Fit::failed(message)
            }
        };
        if let Some(name) = repeated_parameter(&fit.estimates) {
            fit = Fit::failed(format!("the method returned `{name}` more than once"));
        }
        if fit.estimates.is_empty() && !fit.status.is_usable() {
            let names = catch_panic(|| method.parameters(task.model, task.data));
            let missing = |name| Estimate::point(name, f64::NAN);
            fit.estimates = names.into_iter().flatten().map(missing).collect();
        }
        fit.seconds.get_or_insert(seconds);
        Ok(fit)
    }
}

fn repeated_parameter(estimates: &[Estimate]) -> Option<&str> {
    let mut names = Vec::from_iter(estimates.iter().map(|entry| &*entry.name));
    names.sort_unstable();
    let repeated = names.array_windows().find(|[one, next]| one == next);
    repeated.map(|[name, _]| *name)
}

#[cfg(test)]
mod tests {
    use survmc_core::{Frame, Model, Name, Status};

    use super::*;

    /// Counts its fits, and misbehaves as the task's seed says.
    struct Moody(u32);

    impl Method for Moody {
        fn parameters(&self, _: &Model, _: &Frame) -> Vec<Name> {
            vec!["beta.x".into()]
        }

        fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
            Ok(Box::new(Self(0)))
        }
    }

    impl Worker for Moody {
        fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
            self.0 += 1;
            let estimate = Estimate::point("beta.x", f64::from(self.0));
            match task.seed {
                0 => panic!("out of bounds"),
                10 => Err(FitError::Data("no events".into())),
                11 => Err(FitError::Setup("no such column".into())),
                copies => Ok(Fit {
                    estimates: vec![estimate; copies as usize],
                    ..Fit::default()
                }),
            }
        }
    }

    #[test]
    fn trouble_becomes_a_failed_fit_and_a_panic_a_new_worker() {
        let (data, model) = (Frame::default(), Model::default());
        let mut fitter = Fitter::default();
        let mut fit = |seed| {
            let task = Task::new(&data, &model);
            fitter.fit(&Moody(0), &mut Task { seed, ..task })
        };
        assert_eq!(fit(10).unwrap().message, "no events");
        assert_eq!(fit(1).unwrap().estimates[0].estimate, 2.0);
        assert!(fit(2).unwrap().message.contains("`beta.x` more than once"));

        let panicked = fit(0).unwrap();
        assert_eq!(panicked.status, Status::Failed);
        assert!(panicked.message.starts_with("panicked at fitter.rs:"));
        assert!(panicked.message.ends_with("out of bounds"));
        assert!(panicked.estimate("beta.x").unwrap().estimate.is_nan());
        assert_eq!(fit(1).unwrap().estimates[0].estimate, 1.0);
        assert!(matches!(fit(11), Err(FitError::Setup(_))));
    }
}
