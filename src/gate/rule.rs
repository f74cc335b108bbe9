//! Whether a rule's `when` holds. Doubt always counts against the call.

use super::arguments::Role;
use super::condition::{CallFacts, Cause};
use super::glob;
use super::paths::{self, NamedPath};
use crate::common::text::{self, same_but_for_case};
use crate::home::manifest::{Decision, Glob, Rule, Selector, Test};
use crate::wire::Json;
use crate::wire::scan::Tree;

/// How many paths or destinations a message names.
pub const MOST_NAMED: usize = 5;
/// A tool with one of these words in its name acts on a folder together with all that is in it.
const MOVING_WORDS: [&str; 8] = ["move", "mv", "rename", "copy", "cp", "delete", "remove", "rm"];

/// In order, so that `max` is "or" and `min` is "and".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    No,
    Doubt,
    Yes,
}

impl From<bool> for Truth {
    fn from(is_so: bool) -> Truth {
        if is_so { Truth::Yes } else { Truth::No }
    }
}

impl std::ops::Not for Truth {
    type Output = Truth;

    fn not(self) -> Truth {
        match self {
            Truth::No => Truth::Yes,
            Truth::Doubt => Truth::Doubt,
            Truth::Yes => Truth::No,
        }
    }
}

enum Found<'a> {
    Value(&'a Tree<'a>),
    Absent,
    /// The tool might read something else than we would.
    Unclear,
}

impl CallFacts<'_> {
    pub fn try_rule(&self, rule: &Rule) -> Cause {
        let (is_allow, mut cause) = (rule.decision == Decision::Allow, Cause::bare(true));
        for (selector, test) in &rule.when {
            let (test, is_negated) = test.innermost();
            let part = Condition { call: self, test, is_negated, is_allow }.try_on(selector);
            if !part.applies {
                // Its facts tell why an `allow` did not help.
                return part;
            }
            cause.facts.extend(part.facts);
            cause.destinations.extend(part.destinations);
        }
        cause
    }
}

/// One condition of a rule.
struct Condition<'a, 'c> {
    call: &'a CallFacts<'c>,
    /// Never a `not`.
    test: &'a Test,
    is_negated: bool,
    /// An `allow` must be certain about every value. For a `deny` or an `ask`, doubt about one is enough.
    is_allow: bool,
}

impl Condition<'_, '_> {
    fn try_on(&self, selector: &Selector) -> Cause {
        let call = self.call;
        match selector {
            Selector::AnyString => self.try_values(strings(call.tree()), Role::Unknown),
            Selector::Pointer(steps) => {
                let key = steps.iter().rfind(|step| step.parse::<usize>().is_err());
                let role = key.map_or(Role::Unknown, |key| Role::of(key));
                match find(call.tree(), steps) {
                    Found::Value(Tree::Array(items)) if !expects_array(self.test) => {
                        self.try_values(items, role)
                    }
                    Found::Value(value) => self.try_values([value], role),
                    Found::Absent => Cause::bare(!self.is_allow && self.is_negated),
                    Found::Unclear => Cause::bare(!self.is_allow),
                }
            }
            Selector::Paths => {
                let (holds, paths) = self.try_each(call.paths.all(), |path| self.of_path(path));
                self.cause(holds, "path", paths)
            }
            Selector::Destinations => {
                let (holds, met) = self.try_each(&call.destinations().0, |&(name, &is_in_doubt)| {
                    if is_in_doubt { Truth::Doubt } else { self.of_text(name, true) }
                });
                let described = met.iter().map(|&(name, &is_in_doubt)| {
                    let doubt =
                        if is_in_doubt { ", which programs could read in different ways" } else { "" };
                    format!("{:?}{doubt}", text::shorten(name, 200))
                });
                let destinations = met.iter().map(|&(name, _)| name.clone()).collect();
                Cause { destinations, ..self.cause(holds, "destination", described) }
            }
        }
    }

    /// Whether the condition holds, and the values that count against the call.
    fn try_each<V>(
        &self,
        values: impl IntoIterator<Item = V>,
        truth: impl Fn(&V) -> Truth,
    ) -> (bool, Vec<V>) {
        let mut values = values.into_iter().peekable();
        let has_values = values.peek().is_some();
        let harmless = Truth::from(self.is_allow != self.is_negated);
        let against: Vec<V> = values.filter(|value| truth(value) != harmless).collect();
        (if self.is_allow { has_values && against.is_empty() } else { !against.is_empty() }, against)
    }

    fn try_values<'v>(&self, values: impl IntoIterator<Item = &'v Tree<'v>>, role: Role) -> Cause {
        if !self.globs().is_some_and(|globs| role.is_path() || globs.iter().any(|glob| glob.text.is_none())) {
            let truth = |value: &&Tree<'_>| match value {
                Tree::Text(text) => in_any_form(text, |form| self.of_value(&Tree::Text(form.into()))),
                _ => self.of_value(value),
            };
            return Cause::bare(self.try_each(values, truth).0);
        }
        let read = |value: &Tree<'_>| match value {
            Tree::Text(written) => Some(self.call.paths.read(role, written)),
            _ => None,
        };
        let truth = |path: &NamedPath| match self.of_path(path) {
            // Only `@paths` knows that a value is a path. This one could be a name in a folder that we do not know.
            Truth::No if path.is_relative && matches!(self.test, Test::Under(_)) => Truth::Doubt,
            truth => truth,
        };
        let (holds, paths) =
            self.try_each(values.into_iter().map(read), |path| path.as_ref().map_or(Truth::Doubt, truth));
        let mut cause = self.cause(holds, "path", paths.iter().flatten());
        if paths.iter().flatten().any(|path| path.is_relative) {
            cause.facts.push("Give it as an absolute path.".to_owned());
        }
        cause
    }

    fn globs(&self) -> Option<&[Glob]> {
        if let Test::Under(globs) | Test::Glob(globs) = self.test { Some(globs) } else { None }
    }

    fn of_value(&self, value: &Tree<'_>) -> Truth {
        match (self.test, value) {
            (Test::Equals(expected), _) => equals(&Tree::of(expected), value),
            (Test::OneOf(choices), _) => {
                let choices = choices.iter().map(Tree::of).filter(|choice| kind(choice) == kind(value));
                choices.map(|choice| equals(&choice, value)).max().unwrap_or(Truth::Doubt)
            }
            (_, Tree::Text(text)) => self.of_text(text, false),
            _ => Truth::Doubt,
        }
    }

    /// If `text` `is_lower_case`, the test's own letter case is ignored.
    fn of_text(&self, text: &str, is_lower_case: bool) -> Truth {
        let wanted = |text: &str| if is_lower_case { text.to_lowercase() } else { text.to_owned() };
        let is =
            |json: &Json| json.as_str().map_or(Truth::Doubt, |expected| (wanted(&expected) == text).into());
        match self.test {
            Test::Equals(expected) => is(expected),
            Test::OneOf(choices) => choices.iter().map(is).max().unwrap_or(Truth::Doubt),
            // To allow what does not match a pattern, the pattern must be nowhere in it.
            Test::Matches(pattern) if self.is_allow && !self.is_negated => pattern.covers(text).into(),
            Test::Matches(pattern) => pattern.find(text, 0).is_some().into(),
            Test::Glob(globs) => glob::any(globs, |glob| {
                glob.text
                    .as_ref()
                    .map_or(Truth::Doubt, |pattern| glob::text_matches(&wanted(pattern), text).into())
            }),
            Test::Under(_) | Test::Not(_) => Truth::Doubt,
        }
    }

    fn of_path(&self, path: &NamedPath) -> Truth {
        let Some(globs) = self.globs() else {
            return path.truth(|place| in_any_form(&place.exact, |form| self.of_text(form, false)));
        };
        let (reader, words) = (&self.call.paths, &self.call.policy.words);
        let moves =
            path.role != Role::WorkingFolder && words.iter().any(|word| MOVING_WORDS.contains(&&**word));
        let is_held = |glob: &Glob| !glob.is_exception && reader.leads_to(path, glob);
        match reader.matches(globs, path) {
            Truth::No if moves && globs.iter().any(is_held) => Truth::Doubt,
            truth => truth,
        }
    }

    /// Names the values that count against the call, and says what would pass.
    fn cause(&self, holds: bool, noun: &str, values: impl IntoIterator<Item: ToString>) -> Cause {
        let mut cause = Cause::bare(holds);
        let mut named =
            Vec::from_iter(values.into_iter().take(MOST_NAMED + 1).map(|value| value.to_string()));
        if let Some(last) = named.get_mut(MOST_NAMED) {
            *last = "more".to_owned();
        }
        if !named.is_empty() {
            cause.facts.push(format!("It names the {noun} {}.", named.join(", and ")));
            cause.facts.extend(
                self.advice().map(|advice| format!("A {noun} passes if it {}.", text::shorten(&advice, 200))),
            );
        }
        cause
    }

    fn advice(&self) -> Option<String> {
        let project = &self.call.policy.folders.project;
        let globs = Vec::from_iter(self.globs()?.iter().map(|glob| glob::shown(glob, project))).join(", ");
        let must_match = self.is_allow != self.is_negated;
        match (self.test, must_match) {
            (Test::Under(_), true) => Some(format!("can only lead under {globs}")),
            (Test::Under(_), false) => Some(format!("cannot reach {globs}")),
            (_, true) => Some(format!("matches {globs}")),
            (_, false) => (globs != "*").then(|| format!("matches none of {globs}")),
        }
    }
}

/// A text that could be a name is in doubt if it passes `test` only in its other Unicode form.
fn in_any_form(text: &str, test: impl Fn(&str) -> Truth) -> Truth {
    let has_other_forms = !text.is_ascii() && text.len() <= paths::LONGEST;
    match test(text) {
        Truth::No if has_other_forms && text::forms(text).iter().any(|form| test(form) != Truth::No) => {
            Truth::Doubt
        }
        truth => truth,
    }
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

/// Whether an array is compared whole, and not element by element.
fn expects_array(test: &Test) -> bool {
    match test {
        Test::Equals(expected) => expected.text().starts_with('['),
        Test::OneOf(choices) => choices.iter().any(|choice| choice.text().starts_with('[')),
        _ => false,
    }
}
