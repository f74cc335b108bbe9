//! Serves the resources and prompts of the register.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Runner;
use crate::gate::Permit;
use crate::home::given::AskClient;
use crate::home::offer::{Body, LocalOffer};
use crate::home::template;
use crate::wire::{Json, List, Object, Outcome, RpcError, content};

impl Runner<'_> {
    pub fn offer(&self, offer: &LocalOffer, permit: &Permit, ask: AskClient<'_>) -> Outcome {
        let arguments = permit.arguments().to_object().unwrap_or_default().object("arguments");
        let declared: Vec<Object> = offer.item.read("arguments").unwrap_or_default();
        let mut required = declared
            .iter()
            .filter(|argument| argument.flag("required"))
            .filter_map(|argument| argument.str("name"));
        if let Some(missing) = required.find(|name| arguments.get(name).is_none()) {
            return Err(RpcError::invalid_params(format!(
                "the prompt {} lacks the argument {missing:?}",
                offer.key
            )));
        }
        let bytes = match &offer.body {
            Body::Code(code) => return code.0(&arguments.into(), ask, self.cancel),
            Body::Text(text) => text.clone().into_bytes(),
            Body::File(path) => self
                .read(path)
                .map_err(|cause| RpcError::internal(format!("tools/{}: {cause}", path.display())))?,
        };
        if offer.list == List::Resources {
            return Ok(resource(&offer.item, &bytes));
        }
        let is_declared =
            |name: &str| declared.iter().any(|argument| argument.str("name").as_deref() == Some(name));
        let text = String::from_utf8_lossy(&bytes);
        let filled =
            template::pieces(text.trim_start_matches('\u{feff}'), is_declared).map(|(plain, name)| {
                format!(
                    "{plain}{}",
                    name.and_then(|name| arguments.get(name)).map(Json::to_plain_text).unwrap_or_default()
                )
            });
        Ok(prompt(&filled.collect::<String>()))
    }

    fn read(&self, path: &std::path::Path) -> Result<Vec<u8>, String> {
        let (limit, mut bytes) = (self.config.settings.limits.output_bytes.get(), Vec::new());
        let file = std::fs::File::open(self.config.home.path("tools").join(path));
        match file.and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)) {
            Ok(length) if length > limit => {
                Err(format!("it is larger than {limit} bytes (limits.outputBytes in toolfunnel.json)"))
            }
            Ok(_) => Ok(bytes),
            Err(error) => Err(error.to_string()),
        }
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
    Object::new().with("contents", Json::from_iter([contents]))
}

/// The result of a prompt, or the start of a sampling request, that is one message of the user's.
pub fn prompt(text: &str) -> Object {
    let message = Object::new().with("role", "user").with("content", content::text_block(text));
    Object::new().with("messages", Json::from_iter([message]))
}

/// Asks the calling client's model.
pub fn sample(ask: AskClient<'_>, text: &str, max_tokens: usize) -> Result<String, RpcError> {
    let answer = ask("sampling/createMessage", prompt(text).with("maxTokens", max_tokens))?;
    Ok(answer.read("content").map_or_else(|| content::text_of(&answer), |block| content::describe(&block)))
}
