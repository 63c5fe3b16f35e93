//! Equations in one unknown.

/// A root of `function` between `ends`, to within `tolerance`; `None` unless the signs there differ.
///
/// False position, with the Anderson–Björck weighting of an end that stays.
pub fn find_root(
    mut function: impl FnMut(f64) -> f64,
    ends: [f64; 2],
    tolerance: f64,
) -> Option<f64> {
    let [(mut old, mut at_old), (mut new, mut at_new)] = ends.map(|end| (end, function(end)));
    if at_old == 0.0 {
        return Some(old);
    }
    if !(at_new == 0.0 || at_old.signum() == -at_new.signum()) {
        return None;
    }
    for iteration in 1..=200 {
        if at_new == 0.0 || (new - old).abs() <= tolerance {
            break;
        }
        let share = at_new / (at_new - at_old);
        // An occasional bisection bounds the work on a function that is nearly a step.
        let share = if share > 0.0 && share < 1.0 && iteration % 5 != 0 {
            share
        } else {
            0.5
        };
        let step = share * (old - new);
        let next = new + step.abs().max(tolerance / 2.0).copysign(step);
        let at_next = function(next);
        if at_next.is_nan() {
            return None;
        }
        if at_next.signum() == at_new.signum() {
            let weight = 1.0 - at_next / at_new;
            at_old *= if weight > 0.0 { weight } else { 0.5 };
        } else {
            (old, at_old) = (new, at_new);
        }
        (new, at_new) = (next, at_next);
    }
    Some(new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_root_of_a_steep_function_and_refuses_a_bad_bracket() {
        let root = find_root(|x| libm::exp(x) - 2.0, [-50.0, 50.0], 1e-12).unwrap();
        approx::assert_relative_eq!(root, std::f64::consts::LN_2, epsilon = 1e-12);
        assert_eq!(find_root(|x| x * x + 1.0, [-1.0, 1.0], 1e-12), None);
    }
}
