//! The HTTP+SSE transport of 2024-11-05. One stream is the session: it names the URL to post to, and then carries
//! all that the server says.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::agents::{Lease, Purpose};
use super::reply::{self, Stream};
use super::session::Session;
use crate::common::workers;
use crate::upstream::error::RequestError::{self, Unusable};
use crate::upstream::router;
use crate::wire::Malformed;
use crate::wire::sse::Position;

/// A server of the newer transport may grant the stream too, and say nothing on it.
const ENDPOINT_PATIENCE: Duration = Duration::from_secs(20);
const NO_ENDPOINT: &str = "did not name an HTTP+SSE endpoint";

impl Shared {
    /// Returns once messages can be posted.
    pub(super) fn open_http_sse(self: &Arc<Shared>) -> Result<(), RequestError> {
        let (shared, lease) = (Arc::clone(self), self.agents.lend(Purpose::Stream));
        if self.has_ended() {
            return Err(Unusable("was stopped".to_owned()));
        }
        let (report, opened) = crossbeam_channel::bounded(1);
        let listening = move || match shared.find_endpoint(&lease) {
            Ok(stream) => {
                let _ = report.send(Ok(()));
                shared.close(&shared.read_to_end(stream));
            }
            Err(cause) => drop(report.send(Err(cause))),
        };
        workers::thread("upstream-get", listening)
            .map_err(|error| Unusable(format!("cannot start: {error}")))?;
        opened
            .recv_timeout(ENDPOINT_PATIENCE)
            .unwrap_or_else(|_| Err(NO_ENDPOINT.to_owned()))
            .map_err(Unusable)
    }

    fn find_endpoint(&self, lease: &Lease) -> Result<Stream, String> {
        let (url, position) = (&self.origin.url, &mut Position::default());
        let response =
            self.get(lease, &Session::default(), position).map_err(|error| error.describe("GET"))?;
        if !reply::opens_stream(&response) {
            return Err(format!("answered HTTP {} with no event stream", response.status()));
        }
        let mut stream = reply::events(response, self.bounds);
        let event = stream.next(position).ok().flatten();
        let event = event.filter(|event| event.name == "endpoint").ok_or(NO_ENDPOINT)?;
        let endpoint = url.join(String::from_utf8_lossy(&event.data).trim()).map_err(|_| NO_ENDPOINT)?;
        let endpoint =
            url.keep_origin(endpoint).map_err(|other| format!("wants its messages posted to {other}"))?;
        self.sse_endpoint.get_or_init(|| endpoint);
        Ok(stream)
    }

    /// Returns how the stream ended.
    fn read_to_end(&self, mut stream: Stream) -> String {
        while let Ok(Some(event)) = stream.next(&mut Position::default()) {
            match event.is_message().then(|| reply::decode(&event, self.bounds)) {
                // Some call lost its answer, and there is no telling which.
                Some(Err(Malformed { id: None, error, .. })) if event.is_too_large => {
                    return format!("was disconnected: {}", error.message);
                }
                Some(reading) => router::items(reading).for_each(|item| self.router.receive(item, None)),
                None => {}
            }
        }
        "closed its event stream".to_owned()
    }
}
