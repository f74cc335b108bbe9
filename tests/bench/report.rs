//! Prints a row: each gateway's median and range, and how ours compares with each peer.

use crate::gateways::{DIRECT, OURS};
use crate::rows::{Row, Unit};
use crate::{Result, median};

pub fn print(row: &Row, results: &[(&str, Result<Vec<f64>>)]) {
    let samples_of = |wanted| results.iter().find(|(name, _)| *name == wanted)?.1.as_deref().ok();
    let figures_of = |name| -> Option<Vec<f64>> {
        let samples = samples_of(name)?;
        if row.unit != Unit::TimeAdded || name == DIRECT {
            return Some(samples.to_vec());
        }
        Some(samples.iter().zip(samples_of(DIRECT)?).map(|(through, direct)| through - direct).collect())
    };
    let ours = figures_of(OURS).map(|figures| median(&figures));

    println!("\n{}: {}", row.name, row.title);
    for (name, result) in results {
        if let Err(error) = result {
            println!("  {name:<16} FAILED: {error}");
        }
        let Some(mut figures) = figures_of(name) else { continue };
        figures.sort_by(f64::total_cmp);
        let middle = median(&figures);
        let remark = match (*name, ours) {
            (DIRECT, _) if row.unit == Unit::TimeAdded => {
                "the whole call, which the others add to".to_owned()
            }
            (DIRECT | OURS, _) | (_, None) => String::new(),
            (_, Some(ours)) => compare(row.unit, ours, middle),
        };
        let [least, middle, most] =
            [figures[0], middle, figures[figures.len() - 1]].map(|it| show(row.unit, it));
        let line = format!("  {name:<16} {middle:>10}  {:<26} {remark}", format!("({least} to {most})"));
        println!("{}", line.trim_end());
    }
}

fn compare(unit: Unit, ours: f64, peer: f64) -> String {
    let lead = if unit == Unit::CallsASecond { ours / peer } else { peer / ours };
    if ours.min(peer) <= 0.0 {
        "too noisy to compare".to_owned()
    } else if lead >= 1.0 {
        format!("{OURS} is {lead:.2}× better")
    } else {
        format!("{OURS} is {:.2}× WORSE", lead.recip())
    }
}

pub fn show(unit: Unit, figure: f64) -> String {
    match unit {
        Unit::Time | Unit::TimeAdded if figure.abs() < 1e-3 => format!("{:.0} µs", figure * 1e6),
        Unit::Time | Unit::TimeAdded => format!("{:.2} ms", figure * 1e3),
        Unit::CallsASecond | Unit::Count => format!("{figure:.0}"),
        Unit::Bytes => format!("{:.1} MB", figure / 1e6),
        Unit::Share => format!("{:.1}%", figure * 100.0),
    }
}
