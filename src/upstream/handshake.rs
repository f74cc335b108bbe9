//! Finds a revision that we share with a server, however it reacts to the probe.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::connection::{PendingAnswer, RawConnection, RequestError};
use super::transport::Loss;
use super::{Connection, Listener};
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
    /// The revision is the legacy one to propose.
    pub terms: Peer,
    /// The era to try first, where the launch leaves it open.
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
    fn new(revision: Revision, mut greeting: Object) -> Server {
        let mut info = greeting.remove("serverInfo");
        greeting.edit("_meta", |result_meta| info = result_meta.remove(meta::SERVER).or(info.take()));
        let capabilities = greeting.object("capabilities");
        for key in
            ["capabilities", "protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope"]
        {
            greeting.remove(key);
        }
        let unnamed = || Object::new().with("name", "unnamed").with("version", "0").into();
        Server { revision, info: info.unwrap_or_else(unnamed), capabilities, rest: greeting }
    }

    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some()
    }

    /// Whether `feature` of `capability` is on, as with `listChanged` of `tools`.
    pub fn offers(&self, capability: &str, feature: &str) -> bool {
        self.capabilities.object(capability).flag(feature)
    }
}

/// Each text completes "the upstream …".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartError {
    /// Worth another try later.
    Failed(String),
    /// Only a change to the server or its entry can help.
    Incompatible(String),
}

/// Why one attempt did not agree on a revision.
enum AttemptError {
    /// The server may belong to the other era.
    Refused(String),
    /// The same, but it must be started again for the other attempt.
    Exited(String),
    Final(StartError),
}

struct Handshake<'a> {
    hello: &'a Hello,
    deadline: Instant,
    cancel: &'a Cancel,
}

pub fn connect(hello: &Hello, listener: &Listener, cancel: &Cancel) -> Result<Connection, StartError> {
    let launch = hello.launch.fetched(&hello.home, hello.timeout.min(FETCH_TIMEOUT), cancel);
    let launch = launch.map_err(|error| StartError::Failed(format!("cannot start: {error}")))?;
    let hello = &Hello { launch, ..hello.clone() };
    let handshake = Handshake { hello, deadline: Instant::now() + hello.timeout, cancel };
    let masked = |cause: String| hello.launch.secrets.mask(&cause);
    let connection = handshake
        .run(listener)
        .and_then(|(line, server)| line.establish(server, hello.terms.clone()).map_err(StartError::Failed));
    connection.map_err(|error| match error {
        StartError::Failed(cause) => StartError::Failed(masked(cause)),
        StartError::Incompatible(cause) => StartError::Incompatible(masked(cause)),
    })
}

impl Handshake<'_> {
    fn run(&self, listener: &Listener) -> Result<(RawConnection, Server), StartError> {
        let open = || RawConnection::open(self.hello, listener).map_err(StartError::Failed);
        let mut line = open()?;
        let pinned = self.hello.launch.era;
        let first = match (pinned, self.hello.likely) {
            (Some(Era::Legacy), _) | (None, Era::Legacy) => self.initialize(&line),
            (Some(Era::Modern), _) => self.discovered(&line, &self.discover(&line), self.deadline),
            (None, Era::Modern) => self.probe(&line),
        };
        let second = match (first, pinned, self.hello.likely) {
            (Err(AttemptError::Exited(_)), None, Era::Modern) => {
                line = open()?;
                self.initialize(&line)
            }
            (Err(AttemptError::Refused(cause) | AttemptError::Exited(cause)), None, Era::Legacy) => {
                line = open()?;
                self.discovered(&line, &self.discover(&line), self.deadline).map_err(|later| match later {
                    AttemptError::Refused(_) => AttemptError::Refused(cause),
                    later => later,
                })
            }
            (Err(AttemptError::Refused(cause)), Some(Era::Modern), _) => {
                Err(incompatible(&format!(r#"it is "modernOnly", and {cause}"#)))
            }
            (settled, ..) => settled,
        };
        match second {
            Ok(server) => Ok((line, server)),
            Err(AttemptError::Refused(cause) | AttemptError::Exited(cause)) => Err(StartError::Failed(cause)),
            Err(AttemptError::Final(error)) => Err(error),
        }
    }

    /// Tries `server/discover`, then `initialize` on the same connection.
    fn probe(&self, line: &RawConnection) -> Result<Server, AttemptError> {
        let probe = self.discover(line);
        let Some(answer) = probe.peek(self.deadline.min(Instant::now() + PROBE_PATIENCE), self.cancel) else {
            // It ignores what it does not know, or is slow to start. In that case it will answer both.
            return self.initialize(line).or_else(|attempt_error| match attempt_error {
                AttemptError::Refused(_) => {
                    self.discovered(line, &probe, Instant::now() + PROBE_PATIENCE).map_err(|_| attempt_error)
                }
                _ => Err(attempt_error),
            });
        };
        match self.read_discovery(line, answer, true) {
            Err(AttemptError::Refused(_)) => self.initialize(line),
            settled => settled,
        }
    }

    fn discover(&self, line: &RawConnection) -> PendingAnswer {
        let mut params = Object::new();
        params.edit("_meta", |request_meta| self.hello.terms.put_into(request_meta));
        line.ask("server/discover", params)
    }

    fn discovered(
        &self,
        line: &RawConnection,
        probe: &PendingAnswer,
        deadline: Instant,
    ) -> Result<Server, AttemptError> {
        self.read_discovery(line, probe.wait(deadline, self.cancel), true)
    }

    fn read_discovery(
        &self,
        line: &RawConnection,
        answer: Result<Object, RequestError>,
        may_retry: bool,
    ) -> Result<Server, AttemptError> {
        let (offered, greeting) = match answer {
            Ok(greeting) => (greeting.read::<Vec<String>>("supportedVersions"), Some(greeting)),
            Err(failure) => (
                Some(offered_in(&failure).ok_or_else(|| self.attempt_error(&failure, "server/discover"))?),
                None,
            ),
        };
        let Some(offered) = offered else {
            return Err(AttemptError::Refused("answered server/discover with no versions".to_owned()));
        };
        match (newest_shared(&offered), greeting) {
            (None, _) => Err(incompatible(&format!("it speaks {}", offered.join(", ")))),
            (Some(Revision::MODERN), Some(greeting)) => Ok(Server::new(Revision::MODERN, greeting)),
            (Some(Revision::MODERN), None) if may_retry => {
                self.read_discovery(line, self.discover(line).wait(self.deadline, self.cancel), false)
            }
            _ => Err(AttemptError::Refused(format!("speaks {}", offered.join(", ")))),
        }
    }

    fn initialize(&self, line: &RawConnection) -> Result<Server, AttemptError> {
        let terms = &self.hello.terms;
        let params = Object::new()
            .with("protocolVersion", terms.revision.min(Revision::LAST_LEGACY).as_str())
            .with("capabilities", &terms.capabilities)
            .with_some("clientInfo", terms.info.as_ref());
        let greeting =
            line.ask("initialize", params).wait(self.deadline, self.cancel).map_err(|failure| {
                let is_usable = |revision: Revision| !revision.is_modern() || self.hello.launch.era.is_none();
                match offered_in(&failure) {
                    Some(offered) if !newest_shared(&offered).is_some_and(is_usable) => {
                        incompatible(&format!("it speaks {}", offered.join(", ")))
                    }
                    _ => self.attempt_error(&failure, "initialize"),
                }
            })?;
        let named = greeting.str("protocolVersion").unwrap_or("no version".into()).into_owned();
        match Revision::parse(&named) {
            Some(revision) if !revision.is_modern() => Ok(Server::new(revision, greeting)),
            _ => Err(incompatible(&format!("it answered initialize with {named:.40}"))),
        }
    }

    fn attempt_error(&self, failure: &RequestError, method: &str) -> AttemptError {
        let cause = failure.describe(method);
        match failure {
            RequestError::Error(_) | RequestError::Lost(Loss::Rejected(_)) => AttemptError::Refused(cause),
            RequestError::Lost(Loss::Unclear(_)) if self.hello.launch.era.is_none() => {
                AttemptError::Refused(cause)
            }
            RequestError::Closed(_) => AttemptError::Exited(cause),
            RequestError::Silent => AttemptError::Final(StartError::Failed(format!(
                "{cause} ({:?}, startTimeoutMs)",
                self.hello.timeout
            ))),
            RequestError::Lost(_) | RequestError::Cancelled => AttemptError::Final(StartError::Failed(cause)),
        }
    }
}

/// The versions that an "unsupported version" error lists.
fn offered_in(failure: &RequestError) -> Option<Vec<String>> {
    match failure {
        RequestError::Error(error) if error.code == code::UNSUPPORTED_VERSION => {
            error.data.as_ref()?.to_object()?.read("supported")
        }
        _ => None,
    }
}

fn newest_shared(offered: &[String]) -> Option<Revision> {
    offered.iter().filter_map(|date| Revision::parse(date)).max()
}

fn incompatible(detail: &str) -> AttemptError {
    AttemptError::Final(StartError::Incompatible(format!(
        "shares no protocol revision with the gateway: {detail:.300}"
    )))
}
