//! What counts as a secret. Listings, errors, the log, results and packs all go by this module.
//!
//! A value is *certain* if its name or its shape says that it is a credential. Otherwise it only stands where one
//! could, as every value of `env` does.

mod entry;
mod env_file;
mod fetch;
mod places;

pub use self::entry::{Found, Origin, replace_in_entry};
pub use self::fetch::{FETCH_TIMEOUT, SecretSource, SecretSources, Unfetched, placeholder};
pub use self::places::is_secret_name;
use crate::wire::Json;

/// The values of an upstream's secrets, to be kept out of what we show.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets(Vec<Secret>);

#[derive(Clone, PartialEq, Eq)]
struct Secret {
    text: String,
    /// It is too unusual to be in a text by chance, unlike the password `postgres`.
    is_credential: bool,
}

impl Secrets {
    pub const MASK: &str = "***";
    /// A shorter value is masked only if it is certain, and only as a whole word.
    const SHORT: usize = 6;
    /// Masking `1` or `on` would garble messages and protect nothing.
    const SHORTEST: usize = 3;

    /// Adds a value that may be a secret.
    pub fn add(&mut self, value: &str) {
        self.add_as(value, false);
    }

    /// Adds a value, and the secrets within it, such as the password of a URL.
    pub fn add_as(&mut self, value: &str, is_certain: bool) {
        self.add_forms(value, is_certain);
        self.add_found_in([value]);
    }

    /// Adds a value that the operator has called a secret.
    pub fn add_declared(&mut self, value: &str) {
        self.0.push(Secret { text: value.to_owned(), is_credential: value.len() > Secrets::SHORTEST });
        self.add_as(value, true);
    }

    /// Adds the secrets in a URL, or in the words of a command.
    pub fn add_found_in<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        let line = places::join(words);
        for place in places::find(&line) {
            self.add_forms(&line[place.range], place.is_certain);
        }
    }

    /// Adds each form in which a server may print `value`.
    fn add_forms(&mut self, value: &str, is_certain: bool) {
        // `KEY=/etc/app/key.pem` says where a secret is.
        let is_certain = is_certain && !(value.starts_with('/') && std::path::Path::new(value).exists());
        let without_scheme = value.split_once(' ').map(|(_scheme, credential)| credential);
        let password = value.split_once(':').map(|(_user, password)| password).filter(|_| is_certain);
        let first_of_list = value.split_once(';').map(|(first, _)| first).filter(|_| is_certain);
        for part in value.lines().chain(without_scheme).chain(password).chain(first_of_list) {
            let (quoted, decoded) = (Json::from(part), percent_encoding::percent_decode_str(part));
            for text in [part, &quoted.text()[1..quoted.text().len() - 1], &decoded.decode_utf8_lossy()] {
                let is_plain = text.chars().all(char::is_alphabetic) || text.chars().all(char::is_numeric);
                let is_credential = is_certain && text.len() >= if is_plain { 2 } else { 1 } * Secrets::SHORT;
                let secret = Secret { text: text.to_owned(), is_credential };
                let shortest = if is_certain { Secrets::SHORTEST } else { Secrets::SHORT };
                let is_reference = text.starts_with("${") && text.ends_with('}');
                if text.len() >= shortest && !is_reference && !self.0.contains(&secret) {
                    self.0.push(secret);
                }
            }
        }
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.text.len()));
    }

    /// The secrets that may be taken out of results and files.
    pub fn credentials(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|secret| secret.is_credential).map(|secret| secret.text.as_str())
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| mask_one(&text, &secret.text))
    }
}

fn mask_one(text: &str, secret: &str) -> String {
    let (mut masked, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_in_a_word =
            text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= Secrets::SHORT || !is_in_a_word {
            masked.extend([&text[copied..start], Secrets::MASK]);
            copied = end;
        }
    }
    masked + &text[copied..]
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(Secrets::MASK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_in_each_form_that_a_server_may_print() {
        let mut secrets = Secrets::default();
        secrets.add("Bearer abcdef1");
        secrets.add_found_in(["https://me:hunter%4022@host/p?q=qwerty99&v=1", "--password", r#"a"b-cdef"#]);
        secrets.add_found_in(["--api-key=pass"]);
        assert_eq!(
            secrets.mask(r#"abcdef1 hunter@22 qwerty99 v=1 "a\"b-cdef" pass password"#),
            r#"*** *** *** v=1 "***" *** password"#
        );
    }

    #[test]
    fn each_word_for_a_secret_has_its_value_masked() {
        let masked = |flag: String| {
            let mut secrets = Secrets::default();
            secrets.add_found_in([&*flag, "hunter22"]);
            secrets.mask("hunter22")
        };
        let endings = "key keys token secret secrets pass passwd password passphrase credential credentials authorization cookie";
        for ending in endings.split(' ') {
            assert_eq!(masked(format!("--db{ending}")), "***", "{ending}");
            assert_eq!(masked(format!("--{ending}-file")), "hunter22", "{ending}");
        }
        // These count only as whole words, or `--compat` would be a secret.
        for word in ["auth", "bearer", "jwt", "passcode", "pat", "pw", "pwd"] {
            assert_eq!(masked(format!("--db-{word}")), "***", "{word}");
            assert_eq!(masked(format!("--db{word}")), "hunter22", "{word}");
        }
    }

    #[test]
    fn a_name_is_read_by_its_words() {
        for name in ["GH_PAT", "apiKey", "X-API-Key", "PGPASSWORD", "GITHUB_TOKEN_WORK", "KEY2", "--auth"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PATH", "AUTHOR", "--token-file", "--no-auth", "--max-tokens", "keyboard", "/token"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }
}
