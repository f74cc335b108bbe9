//! An HTTP server on this machine, to stand in for an issuer of tokens or a remote upstream.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;

use tiny_http::{Header, Method, Response, Server};

use crate::Result;

/// Serves until it is dropped.
pub struct Loopback {
    pub address: SocketAddr,
    server: Arc<Server>,
}

impl Loopback {
    /// Answers the body of each request that has `method` with the JSON from `answer`, and refuses the others.
    pub fn start(
        method: Method,
        mut answer: impl FnMut(&str, &mut Vec<u8>) -> Result<()> + Send + 'static,
    ) -> Result<Loopback> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let server = Arc::new(Server::from_listener(listener, None)?);
        let json: Header = "Content-Type: application/json".parse().map_err(|()| "a bad header")?;
        let serving = Arc::clone(&server);
        thread::spawn(move || {
            for mut request in serving.incoming_requests() {
                let (body, mut reply) = (std::io::read_to_string(request.as_reader()), Vec::new());
                let status = match body {
                    _ if *request.method() != method => 405,
                    Ok(body) if answer(&body, &mut reply).is_ok() => {
                        if reply.is_empty() {
                            202
                        } else {
                            200
                        }
                    }
                    _ => 400,
                };
                let _ = request
                    .respond(Response::from_data(reply).with_status_code(status).with_header(json.clone()));
            }
        });
        Ok(Loopback { address, server })
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
