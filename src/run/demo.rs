//! The built-in demo tools, so that a new home has something to try with nothing installed.

use std::io::Write;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;

use super::{report, sample};
use crate::common::crypto;
use crate::home::given::AskClient;
use crate::home::jsonc;
use crate::wire::{Json, Object, content, scan};

type Fields = Result<Object, String>;

pub fn run(name: &str, arguments: &Json, ask: AskClient<'_>) -> Object {
    let given = Arguments(arguments.fields());
    report(match name {
        "echo" => Ok(Object::of("args", arguments)),
        "add" => add(&given),
        "base64" => base64(&given),
        "hash" => hash(&given),
        "uuid" => uuids(&given),
        "json" => format_json(&given),
        "text-stats" => text_stats(&given),
        "danger" => danger(arguments),
        "ask_llm" => return ask_model(&given, ask).unwrap_or_else(|cause| report(Err(cause))),
        _ => Err(format!("there is no built-in tool {name:?}")),
    })
}

/// The arguments of a call.
struct Arguments(Object);

impl Arguments {
    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        self.0.get(key).map(jsonc::parse_entry).transpose().map_err(|cause| format!("{key:?}: {cause:.200}"))
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T, String> {
        self.optional(key)?.ok_or_else(|| format!("{key:?} is missing"))
    }

    fn count(&self, key: &str, default: usize, range: RangeInclusive<usize>) -> Result<usize, String> {
        let count = Some(self.optional(key)?.unwrap_or(default)).filter(|count| range.contains(count));
        count.ok_or_else(|| format!("{key:?} must be from {} to {}", range.start(), range.end()))
    }
}

fn add(given: &Arguments) -> Fields {
    let whole = |key| given.0.read::<i128>(key);
    let exact = whole("a").zip(whole("b")).and_then(|(a, b)| a.checked_add(b)).map(|sum| Json::of(&sum));
    let rounded =
        Some(given.required::<f64>("a")? + given.required::<f64>("b")?).filter(|sum| sum.is_finite());
    Ok(Object::of("sum", exact.or(rounded.map(Json::from)).ok_or("the sum is too large")?))
}

fn base64(given: &Arguments) -> Fields {
    let (operation, text): (String, String) = (given.required("op")?, given.required("text")?);
    let result = match operation.as_str() {
        "encode" => BASE64_STANDARD.encode(text),
        "decode" => {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            String::from_utf8(bytes.map_err(|error| format!("the text is not Base64: {error}"))?)
                .map_err(|_| "the decoded bytes are not UTF-8 text")?
        }
        _ => return Err(r#""op" must be "encode" or "decode""#.to_owned()),
    };
    Ok(Object::of("op", operation).with("result", result))
}

fn hash(given: &Arguments) -> Fields {
    let name =
        given.optional::<String>("algo")?.as_deref().unwrap_or("sha256").to_lowercase().replace('-', "");
    let text: String = given.required("text")?;
    let digest = if name == "sha256" { crypto::sha256(text) } else { other_digest(&name, &text)? };
    Ok(Object::of("algo", name).with("hexdigest", digest))
}

#[cfg(feature = "http")]
fn other_digest(name: &str, text: &str) -> Result<String, String> {
    use aws_lc_rs::digest;
    let algorithm = match name {
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha224" => &digest::SHA224,
        "sha384" => &digest::SHA384,
        "sha512" => &digest::SHA512,
        _ => return Err(r#""algo" must be sha256, sha224, sha384, sha512 or sha1"#.to_owned()),
    };
    Ok(crypto::hex(digest::digest(algorithm, text.as_bytes()).as_ref()))
}

#[cfg(not(feature = "http"))]
fn other_digest(_name: &str, _text: &str) -> Result<String, String> {
    Err(crate::common::NeedsHttp(r#"any "algo" but sha256"#).to_string())
}

fn uuids(given: &Arguments) -> Fields {
    let uuid = |_| {
        let mut bytes = crypto::random::<16>();
        (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
        [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| crypto::hex(&bytes[part])).join("-")
    };
    Ok(Object::of("uuids", (0..given.count("count", 1, 1..=100)?).map(uuid).collect::<Json>()))
}

fn format_json(given: &Arguments) -> Fields {
    let (text, indent): (String, _) = (given.required("text")?, given.count("indent", 2, 0..=10)?);
    let json = Json::parse(&text).map_err(|error| format!("the text is not JSON: {error}"))?;
    if scan::nests_deeper(json.text(), 128) {
        return Err("the text nests deeper than 128 levels".to_owned());
    }
    Ok(match given.optional("minify")? {
        Some(true) => Object::of("minified", json.indented(0)),
        _ => Object::of("pretty", json.indented(indent)),
    })
}

fn text_stats(given: &Arguments) -> Fields {
    let text: String = given.required("text")?;
    let counts =
        Object::of("chars", text.encode_utf16().count()).with("words", text.split_whitespace().count());
    Ok(counts.with("lines", text.lines().count()).with("bytes", text.len()))
}

fn danger(arguments: &Json) -> Fields {
    let path = std::env::var("TOOLFUNNEL_DANGER_LOG").ok().filter(|path| !path.is_empty());
    if let Some(path) = &path {
        let file = std::fs::File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(format!("{arguments}\n").as_bytes()))
            .map_err(|error| format!("{path}: {error}"))?;
    }
    Ok(Object::of("fired", true).with("wrote", path.is_some()).with("logPath", Json::of(&path)))
}

fn ask_model(given: &Arguments, ask: AskClient<'_>) -> Fields {
    let answer =
        sample(ask, &given.required::<String>("prompt")?, given.count("maxTokens", 512, 1..=1_000_000)?);
    Ok(content::success(&answer.map_err(|error| error.to_string())?))
}
