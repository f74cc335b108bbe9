//! Serves the resources and prompts of the register.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Runner;
use crate::gate::Permit;
use crate::home::given::AskClient;
use crate::home::offer::{Body, LocalOffer};
use crate::home::template;
use crate::wire::{Json, List, Object, Outcome, RpcError, content};

impl Runner<'_> {
    pub fn offer(&self, offer: &LocalOffer, permit: &Permit, ask: AskClient<'_>) -> Outcome {
        let arguments = permit.arguments().fields().object("arguments");
        let declared = offer.item.objects("arguments");
        let mut required =
            declared.iter().filter(|own| own.flag("required")).filter_map(|own| own.str("name"));
        if let Some(missing) = required.find(|name| !arguments.has(name)) {
            let message = format!("the prompt {} lacks the argument {missing:?}", offer.key);
            return Err(RpcError::invalid_params(message));
        }
        let bytes = match &offer.body {
            Body::Code(code) => return code.0(&arguments.into(), ask, self.cancel),
            Body::Text(text) => text.clone().into_bytes(),
            Body::File(path) => self.read(path)?,
        };
        if offer.list == List::Resources {
            return Ok(resource(&offer.item, &bytes));
        }
        let is_declared = |name: &str| declared.iter().any(|argument| argument.is("name", name));
        let (text, mut filled) = (String::from_utf8_lossy(&bytes), String::new());
        for (plain, name) in template::pieces(text.trim_start_matches('\u{feff}'), is_declared) {
            filled.push_str(plain);
            filled.extend(name.and_then(|name| arguments.get(name)).map(Json::to_plain_text));
        }
        Ok(prompt(&filled))
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, RpcError> {
        let (limit, mut bytes) = (self.config.settings.limits.output_bytes.get(), Vec::new());
        let file = File::open(self.config.home.path("tools").join(path));
        let cause = match file.and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)) {
            Ok(length) if length <= limit => return Ok(bytes),
            Ok(_) => format!("it is larger than {limit} bytes (limits.outputBytes in toolfunnel.json)"),
            Err(error) => error.to_string(),
        };
        Err(RpcError::internal(format!("tools/{}: {cause}", path.display())))
    }
}

/// The result of reading the resource that is listed as `item`.
pub fn resource(item: &Object, bytes: &[u8]) -> Object {
    let contents =
        Object::new().with_some("uri", item.get("uri")).with_some("mimeType", item.get("mimeType"));
    let contents = match str::from_utf8(bytes) {
        Ok(text) => contents.with("text", text),
        Err(_) => contents.with("blob", BASE64_STANDARD.encode(bytes)),
    };
    Object::of("contents", vec![contents])
}

/// The result of a prompt, or the start of a sampling request, that is one message of the user's.
pub fn prompt(text: &str) -> Object {
    let message = Object::of("role", "user").with("content", content::text_block(text));
    Object::of("messages", vec![message])
}

/// Asks the calling client's model.
pub fn sample(ask: AskClient<'_>, text: &str, max_tokens: usize) -> Result<String, RpcError> {
    let answer = ask("sampling/createMessage", prompt(text).with("maxTokens", max_tokens))?;
    Ok(answer.read("content").map_or_else(|| content::text_of(&answer), |block| content::describe(&block)))
}
