//! Whether a rule's `when` holds. Doubt always counts against the call.

use std::path::{Component, Path, PathBuf};

use super::GateIo;
use crate::common::text::same_but_for_case;
use crate::home::manifest::{Decision, Rule, Selector, Test};
use crate::wire::scan::Tree;

/// In order, so that `max` is "or" and `min` is "and".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    No,
    Doubt,
    Yes,
}

impl From<bool> for Truth {
    fn from(is_so: bool) -> Truth {
        if is_so { Truth::Yes } else { Truth::No }
    }
}

enum Found<'a> {
    Value(&'a Tree<'a>),
    Absent,
    /// The tool might read something else than we would.
    Unclear,
}

struct Trial<'a> {
    /// An `allow` needs certainty about every value; the others need only a suspicion about one.
    is_allow: bool,
    io: &'a dyn GateIo,
}

pub fn holds(rule: &Rule, arguments: &Tree<'_>, io: &dyn GateIo) -> bool {
    let trial = Trial { is_allow: rule.decision == Decision::Allow, io };
    rule.when.iter().all(|(selector, test)| match selector {
        Selector::AnyString => trial.over(strings(arguments), test),
        Selector::Pointer(steps) => match find(arguments, steps) {
            Found::Value(Tree::Array(items)) if !expects_array(test) => trial.over(items, test),
            Found::Value(value) => trial.over([value], test),
            Found::Absent => !trial.is_allow && is_negated(test),
            Found::Unclear => !trial.is_allow,
        },
    })
}

impl Trial<'_> {
    fn over<'v>(&self, values: impl IntoIterator<Item = &'v Tree<'v>>, test: &Test) -> bool {
        let mut truths = values.into_iter().map(|value| self.put(test, value, self.is_allow)).peekable();
        if self.is_allow {
            truths.peek().is_some() && truths.all(|truth| truth == Truth::Yes)
        } else {
            truths.any(|truth| truth != Truth::No)
        }
    }

    fn put(&self, test: &Test, value: &Tree<'_>, must_cover: bool) -> Truth {
        match (test, value) {
            (Test::Equals(expected), _) => equals(&Tree::of(expected), value),
            (Test::OneOf(choices), _) => {
                let choices = choices.iter().map(Tree::of).filter(|choice| kind(choice) == kind(value));
                choices.map(|choice| equals(&choice, value)).max().unwrap_or(Truth::Doubt)
            }
            (Test::Matches(pattern), Tree::Text(text)) if must_cover => pattern.covers(text).into(),
            (Test::Matches(pattern), Tree::Text(text)) => pattern.find(text, 0).is_some().into(),
            (Test::Under(folder), Tree::Text(path)) => self.is_under(folder, Path::new(path.as_ref())),
            (Test::Matches(_) | Test::Under(_), _) => Truth::Doubt,
            // To allow what does not match a pattern, the pattern must be nowhere in it.
            (Test::Not(inner), _) => match self.put(inner, value, self.is_allow && !must_cover) {
                Truth::Yes => Truth::No,
                Truth::Doubt => Truth::Doubt,
                Truth::No => Truth::Yes,
            },
        }
    }

    /// The system follows a link before the `..` behind it, and many tools drop both unseen. The two must agree.
    fn is_under(&self, folder: &Path, path: &Path) -> Truth {
        let Some(folder) = self.io.resolve(folder).filter(|_| path.is_absolute()) else {
            return Truth::Doubt;
        };
        let inside = |path: &Path| self.io.resolve(path).map(|resolved| resolved.starts_with(&folder));
        match (inside(path), inside(&without_parent_steps(path))) {
            (Some(followed), Some(folded)) if followed == folded => followed.into(),
            _ => Truth::Doubt,
        }
    }
}

fn without_parent_steps(path: &Path) -> PathBuf {
    let mut folded = PathBuf::new();
    for step in path.components() {
        if step == Component::ParentDir {
            folded.pop();
        } else {
            folded.push(step);
        }
    }
    folded
}

fn find<'a>(value: &'a Tree<'a>, steps: &[String]) -> Found<'a> {
    let Some((step, rest)) = steps.split_first() else { return Found::Value(value) };
    let next = match value {
        Tree::Object(fields) if fields.iter().any(|(key, _)| same_but_for_case(key, step)) => {
            return Found::Unclear;
        }
        Tree::Object(fields) => fields.iter().find(|(key, _)| key == step).map(|(_, value)| value),
        Tree::Array(items) => match step.parse::<usize>() {
            Ok(index) => items.get(index),
            Err(_) => return Found::Unclear,
        },
        Tree::Text(_) | Tree::Bare(_) => return Found::Unclear,
    };
    next.map_or(Found::Absent, |next| find(next, rest))
}

fn strings<'a>(root: &'a Tree<'a>) -> impl Iterator<Item = &'a Tree<'a>> {
    let mut unvisited = vec![root];
    std::iter::from_fn(move || {
        loop {
            match unvisited.pop()? {
                Tree::Object(fields) => unvisited.extend(fields.iter().map(|(_, value)| value)),
                Tree::Array(items) => unvisited.extend(items),
                text @ Tree::Text(_) => return Some(text),
                Tree::Bare(_) => {}
            }
        }
    })
}

fn kind(value: &Tree<'_>) -> &'static str {
    match value {
        Tree::Object(_) => "object",
        Tree::Array(_) => "array",
        Tree::Text(_) => "string",
        Tree::Bare("true" | "false") => "boolean",
        Tree::Bare("null") => "null",
        Tree::Bare(_) => "number",
    }
}

fn equals(expected: &Tree<'_>, value: &Tree<'_>) -> Truth {
    /// From here on, two integers can be one double.
    const EXACT: f64 = (1u64 << 53) as f64;
    match (expected, value) {
        _ if kind(expected) != kind(value) => Truth::Doubt,
        _ if expected == value => Truth::Yes,
        (Tree::Bare(a), Tree::Bare(b)) => match (a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(a), Ok(b)) if a == b && a.abs() < EXACT => Truth::Yes,
            (Ok(a), Ok(b)) if a == b => Truth::Doubt,
            _ => Truth::No,
        },
        (Tree::Array(a), Tree::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).map(|(a, b)| equals(a, b)).min().unwrap_or(Truth::Yes)
        }
        (Tree::Object(a), Tree::Object(b)) if a.len() == b.len() => {
            let field = |key: &str, expected| match find(value, &[key.to_owned()]) {
                Found::Value(found) => equals(expected, found),
                Found::Absent => Truth::No,
                Found::Unclear => Truth::Doubt,
            };
            a.iter().map(|(key, expected)| field(key, expected)).min().unwrap_or(Truth::Yes)
        }
        _ => Truth::No,
    }
}

fn is_negated(test: &Test) -> bool {
    matches!(test, Test::Not(inner) if !is_negated(inner))
}

/// Whether an array is compared whole, and not element by element.
fn expects_array(test: &Test) -> bool {
    match test {
        Test::Equals(expected) => expected.text().starts_with('['),
        Test::OneOf(choices) => choices.iter().any(|choice| choice.text().starts_with('[')),
        Test::Not(inner) => expects_array(inner),
        Test::Matches(_) | Test::Under(_) => false,
    }
}
