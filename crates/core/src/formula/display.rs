//! Writing formulas so that they parse back to themselves.

use std::fmt::{Display, Formatter, Result};

use super::{EffectBlock, Formula, RandomEffects, Term, Terms, parse::is_name_character};

fn quoted(name: &str) -> String {
    let plain = name.chars().all(is_name_character) && !name.starts_with(char::is_numeric);
    if plain {
        name.into()
    } else {
        format!("`{name}`")
    }
}

impl Display for Term {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let variables = self
            .0
            .iter()
            .map(|variable| match quoted(&variable.column) {
                name if variable.factor => format!("factor({name})"),
                name => name,
            });
        f.write_str(&variables.collect::<Vec<_>>().join(":"))
    }
}

impl Display for Terms {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let terms: Vec<_> = self.0.iter().map(Term::to_string).collect();
        if terms.is_empty() {
            f.write_str("1")
        } else {
            f.write_str(&terms.join(" + "))
        }
    }
}

impl Display for RandomEffects {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let written = |blocks: &[EffectBlock], bar: &str| {
            let intercept = u8::from(blocks.iter().any(|block| block.intercept));
            let slopes = blocks.iter().flat_map(|block| &block.slopes.0);
            let slopes: String = slopes.map(|term| format!(" + {term}")).collect();
            format!("({intercept}{slopes} {bar} {})", quoted(&self.cluster))
        };
        let is_single =
            |block: &EffectBlock| block.slopes.0.len() + usize::from(block.intercept) == 1;
        if self.blocks.len() > 1 && self.blocks.iter().all(is_single) {
            return f.write_str(&written(&self.blocks, "||"));
        }
        let blocks: Vec<_> = self
            .blocks
            .chunks(1)
            .map(|block| written(block, "|"))
            .collect();
        f.write_str(&blocks.join(" + "))
    }
}

impl Display for Formula {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let list = |names: Vec<&String>| {
            names
                .into_iter()
                .map(|name| quoted(name))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let mut parts: Vec<_> = self.fixed.0.iter().map(Term::to_string).collect();
        if !self.strata.is_empty() {
            parts.push(format!("strata({})", list(self.strata.iter().collect())));
        }
        parts.extend(
            self.cluster
                .iter()
                .map(|name| format!("cluster({})", quoted(name))),
        );
        parts.extend(self.random.iter().map(RandomEffects::to_string));
        if parts.is_empty() {
            parts.push("1".into());
        }
        let response = &self.response;
        let left = response
            .start
            .iter()
            .chain([&response.time, &response.status]);
        write!(f, "Surv({}) ~ {}", list(left.collect()), parts.join(" + "))
    }
}
