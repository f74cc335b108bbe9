//! One measured figure, and how it is printed beside its target.

use crate::median;
use crate::report::show;
use crate::rows::Unit;

pub struct Figure {
    label: String,
    unit: Unit,
    value: f64,
    target: Option<Target>,
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub fn new(label: impl Into<String>, unit: Unit, value: f64) -> Figure {
        Figure { label: label.into(), unit, value, target: None }
    }

    pub fn time(label: impl Into<String>, seconds: f64) -> Figure {
        Figure::new(label, Unit::Time, seconds)
    }

    pub fn at_most(self, bound: f64) -> Figure {
        Figure { target: Some(Target::AtMost(bound)), ..self }
    }

    pub fn at_least(self, bound: f64) -> Figure {
        Figure { target: Some(Target::AtLeast(bound)), ..self }
    }
}

/// Prints the median and range of each figure. Every round has the same figures in the same order.
pub fn print(rounds: &[Vec<Figure>]) {
    for (at, Figure { label, unit, target, .. }) in rounds[0].iter().enumerate() {
        let mut values: Vec<_> = rounds.iter().map(|round| round[at].value).collect();
        values.sort_by(f64::total_cmp);
        let middle = median(&values);
        let range = match values[..] {
            [least, .., most] => format!("({} to {})", show(*unit, least), show(*unit, most)),
            _ => String::new(),
        };
        let judge = |side, bound, meets: fn(&f64, &f64) -> bool| {
            let met = values.iter().filter(|value| meets(value, &bound)).count();
            let verdict = match met {
                0 => "MISSED".to_owned(),
                _ if met == values.len() => "met".to_owned(),
                _ => format!("met in {met} of {} rounds", values.len()),
            };
            format!("target {side} {}: {verdict}", show(*unit, bound))
        };
        let verdict = match *target {
            Some(Target::AtMost(bound)) => judge('≤', bound, f64::le),
            Some(Target::AtLeast(bound)) => judge('≥', bound, f64::ge),
            None => String::new(),
        };
        println!(
            "{}",
            format!("  {label:<42} {:>10}  {range:<24} {verdict}", show(*unit, middle)).trim_end()
        );
    }
}
