//! MCP over a child's stdin and stdout.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{ChildStdin, ChildStdout};

use crate::Result;
use crate::client::Transport;

pub struct Pipes {
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Pipes {
    pub fn new(input: ChildStdin, output: ChildStdout) -> Pipes {
        Pipes { input: BufWriter::new(input), output: BufReader::with_capacity(1 << 16, output) }
    }
}

impl Transport for Pipes {
    fn send(&mut self, message: &str) -> Result<()> {
        Ok(writeln!(self.input, "{message}")?)
    }

    fn notify(&mut self, message: &str) -> Result<()> {
        self.send(message)
    }

    fn receive(&mut self, message: &mut Vec<u8>) -> Result<()> {
        // Writing only before a wait leaves more of the processor to the gateway.
        if self.output.buffer().is_empty() {
            self.input.flush()?;
        }
        message.clear();
        match self.output.read_until(b'\n', message)? {
            0 => Err("it exited, or hung and was killed".into()),
            _ => Ok(()),
        }
    }
}
