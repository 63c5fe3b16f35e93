//! A population as a design.

use std::sync::Arc;

use survmc_core::{FitError, Frame, Model, Name, Parameter};

use crate::{
    censoring::Censoring,
    design::{Design, Generator},
    generator::Sampler,
    marginal::KnownEstimands,
    population::Population,
    settings::Checked,
};

impl Population {
    /// Checks the parts against each other, and calibrates censoring and then missingness.
    pub(crate) fn into_design(mut self, censoring: Censoring) -> Checked<Box<dyn Design>> {
        self.check()?;
        let subjects = self.sizes.expected_subjects();
        self.observation.check(censoring, &self.process, subjects)?;
        self.observation.stopping = censoring.stopping();
        let event_times = || Ok(Sampler::pilot(&self)?.times_to_event());
        self.observation.follow_up = censoring.follow_up(event_times)?;
        if let Some(mut recording) = self.recording.take() {
            recording.calibrate(|| Sampler::pilot(&self))?;
            self.recording = Some(recording);
        }
        Ok(Box::new(BuiltIn {
            population: Arc::new(self),
            estimands: KnownEstimands::default(),
        }))
    }
}

struct BuiltIn {
    population: Arc<Population>,
    estimands: KnownEstimands,
}

impl Design for BuiltIn {
    fn columns(&self) -> Option<Vec<String>> {
        Some(
            self.population
                .layout()
                .into_iter()
                .map(|column| column.0)
                .collect(),
        )
    }

    fn model(&self) -> Model {
        self.population.model()
    }

    fn truth(&self, parameter: &str, fitted: &Model) -> Option<f64> {
        match Parameter::parse(parameter) {
            Parameter::Marginal(estimand) => (self.estimands)
                .remembering(parameter, |arms| self.population.estimand(estimand, arms)),
            other => self.population.truth(other, fitted),
        }
    }

    fn stated_parameters(&self) -> Vec<Name> {
        let stated = self.population.given_beta.iter();
        let stated = stated.filter(|at| at.1.constant().is_some_and(|beta| beta != 0.0));
        // A model has the variables of an interaction in the order of their columns.
        let name = |name: &str| {
            let mut factors = Vec::from_iter(name.split(':'));
            factors.sort_by_key(|factor| factor.split('.').next());
            Parameter::Coefficient(&factors.join(":")).into()
        };
        stated.map(|at| name(at.0)).collect()
    }

    fn describe(&self) -> String {
        self.population.describe().join(" ")
    }

    fn expected_rows(&self) -> f64 {
        self.population.sizes.expected_subjects()
    }

    fn generator(&self) -> Result<Box<dyn Generator>, FitError> {
        Ok(Box::new(Sampler::new(Arc::clone(&self.population))))
    }
}

impl Generator for Sampler {
    fn generate(&mut self, seed: u64, data: &mut Frame) -> Result<Vec<(Name, f64)>, FitError> {
        self.sample(seed, data)
    }

    fn drawn_truth(&self, parameter: &str, fitted: &Model) -> Option<f64> {
        // This is asked of every estimate, so the others are turned away before any parsing.
        let name = parameter.strip_prefix("new_cluster.")?;
        let term = self.population.reported(name)?;
        let effect = self.population.process.effects[0].in_new_group(self.seed, &term);
        Some(self.population.coefficient(&term, fitted)? + effect)
    }
}
