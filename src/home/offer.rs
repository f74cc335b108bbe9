//! The resources and prompts that the gateway serves itself.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::ConfigError::{self, Invalid};
use super::given::Code;
use crate::wire::{List, Object};

/// A resource or prompt of the register.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Object")]
pub struct LocalOffer {
    /// Its URI or name.
    pub key: String,
    pub list: List,
    /// As it is listed.
    pub item: Object,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Text(String),
    /// Relative to `tools/`, and read at each request.
    File(PathBuf),
    Code(Code),
}

impl LocalOffer {
    /// What has a `uri` is a resource.
    pub fn new(mut item: Object, body: Body) -> Result<LocalOffer, ConfigError> {
        let list = if item.get("uri").is_some() { List::Resources } else { List::Prompts };
        let key =
            item.str(list.key()).ok_or(r#"a resource needs a "uri", and a prompt a "name""#)?.into_owned();
        if item.get("name").is_none() {
            item.set("name", &key);
        }
        Ok(LocalOffer { key, list, item, body })
    }
}

impl TryFrom<Object> for LocalOffer {
    type Error = ConfigError;

    fn try_from(mut item: Object) -> Result<LocalOffer, ConfigError> {
        let mut take = |key| item.remove(key).and_then(|value| value.decode::<String>().ok());
        let stays_inside = |path: &str| {
            Path::new(path).components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir))
        };
        let body = match (take("text"), take("file")) {
            (Some(text), None) => Body::Text(text),
            (None, Some(path)) if stays_inside(&path) => Body::File(path.into()),
            (None, Some(path)) => return Err(Invalid(format!("the file {path:?} must be under tools/"))),
            _ => return Err(r#"it needs one of "text" and "file", a string"#.into()),
        };
        LocalOffer::new(item, body)
    }
}
