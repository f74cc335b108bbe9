//! Finds a revision that we share with a server, however it reacts to the probe.

use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde::{Deserialize, Serialize};

use super::connection::await_answer;
use super::error::RequestError;
use super::router::Answer;
use super::{Connection, Listener, StartError};
use crate::common::Cancel;
use crate::home::Home;
use crate::home::expose::{Era, Launch};
use crate::home::secret::FETCH_TIMEOUT;
use crate::journal::Journal;
use crate::wire::{Bounds, Json, Object, Peer, Revision, code, meta};

/// After this long without an answer to the probe, `initialize` is tried as well.
const PROBE_PATIENCE: Duration = Duration::from_secs(3);

/// How to reach a server, and what to tell it of us.
#[derive(Clone)]
pub struct Hello {
    pub home: Home,
    /// For the hosts that its sandbox refuses.
    pub journal: Journal,
    pub launch: Launch,
    /// Its revision is the one that `initialize` proposes.
    pub terms: Peer,
    /// The era to try first, if the entry does not set one.
    pub likely: Era,
    pub timeout: Duration,
    pub bounds: Bounds,
}

/// What a server said of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Server {
    pub revision: Revision,
    pub info: Json,
    pub capabilities: Object,
    /// The rest of its greeting, `instructions` among it.
    pub rest: Object,
}

impl Server {
    pub(super) fn new(revision: Revision, mut greeting: Object) -> Server {
        let mut info = greeting.remove("serverInfo");
        greeting.edit("_meta", |result_meta| info = result_meta.remove(meta::SERVER).or(info.take()));
        let capabilities = greeting.object("capabilities");
        for key in
            ["capabilities", "protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope"]
        {
            greeting.remove(key);
        }
        let unnamed = || Object::of("name", "unnamed").with("version", "0").into();
        Server { revision, info: info.unwrap_or_else(unnamed), capabilities, rest: greeting }
    }

    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.has(capability)
    }

    /// Whether `feature` of `capability` is on, as with `listChanged` of `tools`.
    pub fn offers(&self, capability: &str, feature: &str) -> bool {
        self.capabilities.object(capability).flag(feature)
    }
}

/// Why one attempt did not agree on a revision. Each text completes "the upstream …".
enum AttemptError {
    /// The server may belong to the other era.
    Refused(String),
    /// The same, but it must be started again for the other attempt.
    Exited(String),
    Failed(String),
    Incompatible(String),
}

type Attempt = Result<Server, AttemptError>;

struct Handshake<'a> {
    hello: &'a Hello,
    listener: &'a Listener,
    connection: Connection,
    deadline: Instant,
    cancel: &'a Cancel,
}

pub fn connect(hello: &Hello, listener: &Listener, cancel: &Cancel) -> Result<Connection, StartError> {
    let launch = hello.launch.fetched(&hello.home, hello.timeout.min(FETCH_TIMEOUT), cancel);
    let launch = launch.map_err(|error| StartError::Failed(format!("cannot start: {error}")))?;
    let (hello, deadline) = (&Hello { launch, ..hello.clone() }, Instant::now() + hello.timeout);
    let connection = open(hello, listener)
        .and_then(|connection| Handshake { hello, listener, connection, deadline, cancel }.run());
    connection.map_err(|error| match error {
        AttemptError::Incompatible(cause) => StartError::Incompatible(hello.launch.secrets.mask(&cause)),
        AttemptError::Refused(cause) | AttemptError::Exited(cause) | AttemptError::Failed(cause) => {
            StartError::Failed(hello.launch.secrets.mask(&cause))
        }
    })
}

fn open(hello: &Hello, listener: &Listener) -> Result<Connection, AttemptError> {
    Connection::open(hello, listener).map_err(|error| AttemptError::Failed(format!("cannot start: {error}")))
}

impl Handshake<'_> {
    fn run(mut self) -> Result<Connection, AttemptError> {
        self.connection.server = self.try_eras()?;
        self.connection.router.establish().map_err(|error| self.attempt_error(&error, "initialize"))?;
        self.connection.transport.agree(self.connection.server.revision);
        Ok(self.connection)
    }

    fn try_eras(&mut self) -> Attempt {
        match (self.hello.launch.era, self.hello.likely) {
            (Some(Era::Legacy), _) => self.initialize(),
            (Some(Era::Modern), _) => match self.discover(true) {
                Err(AttemptError::Refused(cause)) => {
                    Err(incompatible(&format!(r#"it is "modernOnly", and {cause}"#)))
                }
                settled => settled,
            },
            (None, Era::Modern) => match self.probe() {
                Err(AttemptError::Exited(_)) => self.reopen()?.initialize(),
                settled => settled,
            },
            (None, Era::Legacy) => match self.initialize() {
                Err(AttemptError::Refused(cause) | AttemptError::Exited(cause)) => {
                    or_if_refused(self.reopen()?.discover(true), || Err(AttemptError::Refused(cause)))
                }
                settled => settled,
            },
        }
    }

    fn reopen(&mut self) -> Result<&Self, AttemptError> {
        self.connection = open(self.hello, self.listener)?;
        Ok(self)
    }

    /// Tries `server/discover`, then `initialize` on the same connection.
    fn probe(&self) -> Attempt {
        let (probe, soon) = (self.send_probe(), || Instant::now() + PROBE_PATIENCE);
        match await_answer(&probe, self.deadline.min(soon()), self.cancel) {
            // It ignores what it does not know, or is slow to start. If it is slow, it will answer both.
            Err(RequestError::TimedOut) => match self.initialize() {
                Err(refused @ AttemptError::Refused(_)) => {
                    self.read_discovery(await_answer(&probe, soon(), self.cancel), true).or(Err(refused))
                }
                settled => settled,
            },
            answer => or_if_refused(self.read_discovery(answer, true), || self.initialize()),
        }
    }

    fn send_probe(&self) -> Receiver<Answer> {
        let mut params = Object::new();
        params.edit("_meta", |request_meta| self.hello.terms.put_into(request_meta));
        self.connection.ask("server/discover", params)
    }

    fn discover(&self, may_retry: bool) -> Attempt {
        self.read_discovery(await_answer(&self.send_probe(), self.deadline, self.cancel), may_retry)
    }

    fn read_discovery(&self, answer: Answer, may_retry: bool) -> Attempt {
        let no_versions = || AttemptError::Refused("answered server/discover with no versions".to_owned());
        let offered = match &answer {
            Ok(greeting) => greeting.read("supportedVersions").ok_or_else(no_versions)?,
            Err(error) => offered_in(error).ok_or_else(|| self.attempt_error(error, "server/discover"))?,
        };
        match (newest_shared(&offered), answer) {
            (None, _) => Err(incompatible(&format!("it speaks {}", offered.join(", ")))),
            (Some(Revision::MODERN), Ok(greeting)) => Ok(Server::new(Revision::MODERN, greeting)),
            (Some(Revision::MODERN), Err(_)) if may_retry => self.discover(false),
            _ => Err(AttemptError::Refused(format!("speaks {}", offered.join(", ")))),
        }
    }

    fn initialize(&self) -> Attempt {
        let terms = &self.hello.terms;
        let params = Object::of("protocolVersion", terms.revision.min(Revision::LAST_LEGACY).as_str())
            .with("capabilities", &terms.capabilities)
            .with_some("clientInfo", terms.info.as_ref());
        let answer = await_answer(&self.connection.ask("initialize", params), self.deadline, self.cancel);
        let is_usable = |revision: Revision| !revision.is_modern() || self.hello.launch.era.is_none();
        let greeting = answer.map_err(|error| match offered_in(&error) {
            Some(offered) if !newest_shared(&offered).is_some_and(is_usable) => {
                incompatible(&format!("it speaks {}", offered.join(", ")))
            }
            _ => self.attempt_error(&error, "initialize"),
        })?;
        let named = greeting.str("protocolVersion").unwrap_or("no version".into());
        match Revision::parse(&named) {
            Some(revision) if !revision.is_modern() => Ok(Server::new(revision, greeting)),
            _ => Err(incompatible(&format!("it answered initialize with {named:.40}"))),
        }
    }

    fn attempt_error(&self, error: &RequestError, method: &str) -> AttemptError {
        let (cause, timeout) = (error.describe(method), self.hello.timeout);
        match error {
            RequestError::Refused(_) | RequestError::Rejected(_) => AttemptError::Refused(cause),
            // A server of the other era may react to the probe in any way.
            RequestError::Broken(_) if method == "server/discover" && self.hello.launch.era.is_none() => {
                AttemptError::Refused(cause)
            }
            RequestError::Closed(_) => AttemptError::Exited(cause),
            RequestError::TimedOut => AttemptError::Failed(format!("{cause} ({timeout:?}, startTimeoutMs)")),
            _ => AttemptError::Failed(cause),
        }
    }
}

fn or_if_refused(attempt: Attempt, other: impl FnOnce() -> Attempt) -> Attempt {
    if matches!(attempt, Err(AttemptError::Refused(_))) { other() } else { attempt }
}

/// The versions that an "unsupported version" error lists.
fn offered_in(failure: &RequestError) -> Option<Vec<String>> {
    match failure {
        RequestError::Refused(error) if error.code == code::UNSUPPORTED_VERSION => {
            error.data.as_ref()?.to_object()?.read("supported")
        }
        _ => None,
    }
}

fn newest_shared(offered: &[String]) -> Option<Revision> {
    offered.iter().filter_map(|date| Revision::parse(date)).max()
}

fn incompatible(detail: &str) -> AttemptError {
    AttemptError::Incompatible(format!("shares no protocol revision with the gateway: {detail:.300}"))
}
