//! A tool that is one program with no shell. A value fills one argument, and cannot become an option.

use std::process::Command;

use super::{RunError, command};
use crate::home::register::LocalTool;
use crate::home::{Home, template};
use crate::wire::{Json, Object};

pub fn command(
    home: &Home,
    tool: &LocalTool,
    words: &[String],
    arguments: &Json,
) -> Result<Command, RunError> {
    let (given, schema) = (arguments.fields(), tool.schema());
    let properties = schema.object("properties");
    let (mut filled, mut has_ended_options, mut gap) = (Vec::new(), false, None);
    for word in words {
        let word = word.replace("${TOOLS_DIR}", &home.path("tools").to_string_lossy());
        let is_option = word.starts_with('-');
        match (fill(&word, &given, &properties), &gap) {
            // An option can be left out anywhere. An operand only at the end, or the next would take its place.
            (Err(name), _) => gap = gap.or((!is_option).then_some(name)),
            (Ok(_), Some(name)) => return Err(RunError::MissingArgument(name.clone())),
            (Ok(argument), None) if argument.starts_with('-') && !is_option && !has_ended_options => {
                return Err(RunError::ReadAsOption(argument));
            }
            (Ok(argument), None) => filled.push(argument),
        }
        has_ended_options |= word == "--";
    }
    let (program, rest) = filled.split_first().ok_or_else(|| RunError::cannot_start("it has no program"))?;
    let mut command = command::direct(&home.project_dir(), program)?;
    command.args(rest);
    Ok(command)
}

/// `word` with its placeholders filled, or the name of one that has neither a value nor a default.
fn fill(word: &str, given: &Object, properties: &Object) -> Result<String, String> {
    let piece = |(plain, name): (&str, Option<&str>)| {
        let Some(name) = name else { return Ok(plain.to_owned()) };
        let value =
            given.get(name).cloned().or_else(|| properties.object(name).remove("default")).ok_or(name)?;
        Ok(format!("{plain}{}", value.to_plain_text()))
    };
    template::pieces(word, |name| properties.get(name).is_some()).map(piece).collect()
}
