//! Every algorithm is a [`Method`]: the model that its settings lead to.

use super::{
    settings::{Frailty, Shared},
    solution::Algorithm,
    worker::worker,
};
use crate::{
    FitError, Formula, FrailtyLaw, Frame, Method, Model, Name, Parameter, Supports, Terms, Worker,
    effects::entry_names,
    exposure::baseline_names,
    formula::{EffectBlock, RandomEffects},
    sample::parameter_names,
};

/// Raised when a change to what the algorithms share changes their numbers.
const SHARED_REVISION: u32 = 9;

impl<A: Algorithm + Clone + Send + Sync + 'static> Method for A
where
    Shared: for<'a> From<&'a A>,
{
    fn revision(&self) -> u32 {
        SHARED_REVISION + A::REVISION
    }

    fn supports(&self) -> Supports {
        Supports {
            start_times: true,
            offset: true,
            random_effects: true,
            several_groupings: A::SEVERAL_GROUPINGS,
            gamma_frailty: true,
            ..Supports::PLAIN
        }
    }

    fn model(&self, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
        self.check()?;
        let model = model(self.into(), formula, design)?;
        A::check_effects(least_effects(&model))?;
        Ok(model)
    }

    fn parameters(&self, model: &Model, data: &Frame) -> Vec<Name> {
        parameters(model, data)
    }

    fn worker(&self) -> Result<Box<dyn Worker>, FitError> {
        Ok(worker(self.clone(), self.into()))
    }
}

fn model(shared: Shared, formula: Option<&Formula>, design: &Model) -> Result<Model, String> {
    let Shared {
        baseline,
        ref cuts,
        late_entry,
        df,
        frailty,
        ..
    } = shared;
    shared.start.check()?;
    let mut fitted = formula.unwrap_or(&design.formula).clone();
    let Some(random) = fitted.random.first_mut() else {
        return Err(
            "the formula has no random effect; add one, such as `(1 | cluster)`, or use `cox`"
                .into(),
        );
    };
    let intercept = [EffectBlock {
        intercept: true,
        slopes: Terms::default(),
    }];
    let frailty = if random.is_gamma {
        Frailty::Gamma
    } else {
        frailty
    };
    if frailty == Frailty::Gamma {
        if formula.is_some() && random.blocks != intercept {
            return Err(format!(
                "a gamma frailty is shared by its whole cluster; write `(1 | {})`",
                random.cluster
            ));
        }
        random.blocks = intercept.to_vec();
    }
    let has_gamma = frailty == Frailty::Gamma || fitted.random.iter().any(|random| random.is_gamma);
    if has_gamma && fitted.random.len() > 1 {
        return Err("a gamma frailty takes one grouping; with several, the effects are normal, as in `(1 | hospital/ward)`".into());
    }
    fitted.cluster = None;
    Ok(Model {
        baseline: baseline.with(cuts, df, &design.baseline)?,
        frailty: Some(match frailty {
            Frailty::Lognormal => FrailtyLaw::Lognormal,
            Frailty::Gamma => FrailtyLaw::Gamma,
        }),
        late_entry: late_entry.or(design.late_entry),
        censored_times: shared.censored_times,
        ..fitted.into()
    })
}

/// The fewest effects that any grouping of the model can expand to.
fn least_effects(model: &Model) -> usize {
    let of_block = |block: &EffectBlock| usize::from(block.intercept) + block.slopes.0.len();
    let of_term = |random: &RandomEffects| random.blocks.iter().map(of_block).sum();
    model.formula.random.iter().map(of_term).min().unwrap_or(0)
}

fn parameters(model: &Model, data: &Frame) -> Vec<Name> {
    let mut names = parameter_names("beta", &model.formula.fixed, data);
    match model.frailty {
        Some(FrailtyLaw::Gamma) => names.push(Parameter::FrailtyVariance.into()),
        _ => names.extend(entry_names(&model.formula, data)),
    }
    names.extend(baseline_names(model, data));
    names
}
