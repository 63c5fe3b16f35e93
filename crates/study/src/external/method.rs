//! A user's function as a [`Method`].

use serde_json::json;
use survmc_core::{
    Fit, FitError, Formula, FrailtyLaw, Method, Model, Status, Supports, Task, Worker,
};

use super::{
    Scripted, Scripts, estimates,
    keys::own_keys,
    language::Language,
    message::{Request, short_seed},
    script::{CallEnd, crash_message},
    scripts::Setup,
};
use crate::study_file::{Checked, Node};

/// The longest message that is stored with a fit, in bytes.
const MESSAGE_BYTES: usize = 1000;

#[derive(Clone)]
struct OwnMethod {
    setup: Setup,
    /// Whether the study file says what the function fits.
    has_formula: bool,
    /// Whether its worker is ours. A command knows only numbers and text.
    takes_factors: bool,
}

pub(crate) fn build<L: Language>(
    table: &Node,
    taken: &[&str],
    scripts: &mut Scripts,
) -> Checked<Scripted<dyn Method>> {
    table.read_without::<()>(&[taken, &own_keys::<L>()].concat())?;
    let setup = scripts.read::<L>(table, "fit")?;
    let formula: Option<Formula> = table.read_key("formula")?;
    let mut settings = setup.identity.clone();
    settings.insert("settings".into(), setup.settings.clone());
    settings.extend(
        formula
            .iter()
            .map(|formula| ("formula".into(), formula.to_string().into())),
    );
    let (script, has_formula) = (setup.script.clone(), formula.is_some());
    Ok((
        Box::new(OwnMethod {
            setup,
            has_formula,
            takes_factors: L::GLUE.is_some(),
        }),
        settings.into(),
        script,
    ))
}

impl Method for OwnMethod {
    fn supports(&self) -> Supports {
        Supports::ANY_FORMULA
    }

    /// What the function fits is unknown. A parameter that it names as the design does is taken to
    /// mean the same, and `truth` can say otherwise.
    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        let mut model = design.clone();
        if let Some(formula) = formula {
            let law = design.frailty.unwrap_or(FrailtyLaw::Lognormal);
            model.frailty = (!formula.random.is_empty()).then_some(law);
            model.formula = formula.clone();
        }
        Ok(model)
    }

    fn columns(&self, model: &Model) -> Vec<String> {
        let columns = model.formula.columns().into_iter();
        columns
            .filter(|_| self.has_formula)
            .map(String::from)
            .collect()
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        self.setup.script.warm_up()?;
        Ok(Box::new(self.clone()))
    }
}

impl Worker for OwnMethod {
    fn fit(&mut self, task: &mut Task<'_>) -> Result<Fit, FitError> {
        let Setup {
            script, timeout, ..
        } = &self.setup;
        let mut context = json!({
            "settings": self.setup.settings,
            "scenario": task.scenario,
            "level": task.level,
            "nulls": task.nulls,
            "alternatives": task.alternatives,
            "estimands": task.estimands,
        });
        if self.has_formula || task.scenario.is_null() {
            context["formula"] = task.model.formula.to_string().into();
        }
        let mut request = Request::new("fit");
        request.text(&(self.setup.write_context)(&context));
        request.seed(task.seed);
        request.table(task.data, self.takes_factors);
        let call = script.call(request, *timeout)?;
        if let Some(observer) = &mut task.observer {
            let seed = short_seed(task.seed);
            observer.output(&format!("{} gets the seed {seed}\n", script.title()));
            observer.output(&call.output);
        }
        let mut fit = match call.outcome {
            CallEnd::Returned {
                warnings,
                mut tables,
            } => {
                let table = tables.table().map_err(|how| script.garbled(how))?;
                let fit = estimates::read(&table, &warnings, task);
                fit.map_err(|fault| FitError::Setup(format!("{} {fault}", script.title())))?
            }
            CallEnd::Failed(message) => Fit::failed(message),
            CallEnd::Crashed(how) => Fit {
                status: Status::Crashed,
                message: crash_message(&how),
                ..Fit::default()
            },
            CallEnd::TimedOut => Fit {
                status: Status::Timeout,
                message: format!(
                    "no result within the `timeout` of {} s",
                    timeout.as_secs_f64()
                ),
                ..Fit::default()
            },
        };
        let end = fit.message.floor_char_boundary(MESSAGE_BYTES);
        fit.message.truncate(end);
        fit.seconds = call.seconds;
        Ok(fit)
    }
}
