//! Properties of framing, server-sent events, messages and the JSON scanner.

use std::io::BufReader;

use serde_json::Value;

use super::scan::{self, Token, Tree};
use super::sse::{Events, Position};
use super::{Frame, Frames, Json, Packet};
use crate::fuzz::Property;

pub const ALL: &[Property] = &[
    Property {
        name: "framing",
        check: frames_do_not_depend_on_how_bytes_arrive,
        examples: &[
            "{\"a\":1}\r\n\né漢\nlast",
            "Content-Length: 3\r\nContent-Type: x\r\n\r\n{\n}content-length:30\n\n012345678901234567890123456789x\n",
        ],
    },
    Property {
        name: "sse",
        check: events_are_those_of_the_html_standard,
        examples: &[
            "\u{feff}data: é\r\n\r\n: hello\n\nevent:endpoint\rdata:a\rdata\rdata:  b\r\r",
            "id: 1\nretry: 500\ndata: 012345678901234567890123456789012345678901234\nid: 2\n\nid\ndata: a\n\n",
        ],
    },
    Property {
        name: "message",
        check: a_message_is_written_as_it_was_read,
        examples: &[
            r#"{"jsonrpc":"2.0","id":"a\n","method":"tools/call","params":{"name":"x","arguments":{"n":1e400}}}"#,
            "[{\"jsonrpc\":\"2.0\",\"id\":-1,\"result\":{\"a\":[\r\n1]}}, {\"jsonrpc\":\"2.0\",\"method\":\"m\"}, 7]",
            r#"{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"\u00e9","data":[[{}]]}}"#,
        ],
    },
    Property {
        name: "scan",
        check: the_scanner_sees_what_serde_json_sees,
        examples: &[
            r#"{"a":[{"b":1,"\u0062":2}],"c":"\"a\":\\"}"#,
            "[[\"[[\", -1.50e3],\n{\"é\" : null, \"\":{}}, true]",
        ],
    },
];

const LIMIT: usize = 24;
const CHUNKS: [usize; 3] = [1, 2, 7];

fn frames_do_not_depend_on_how_bytes_arrive(input: &[u8]) {
    let read = |chunk| {
        let mut frames = Frames::new(BufReader::with_capacity(chunk, input));
        let next = || match frames.next(|| LIMIT).unwrap()? {
            Frame::Whole(bytes) => Some(Some(bytes.to_vec())),
            Frame::TooLarge { .. } => Some(None),
        };
        Vec::from_iter(std::iter::from_fn(next))
    };
    let at_once = read(input.len() + 1);
    assert!(at_once.iter().flatten().all(|frame| frame.len() <= LIMIT));
    CHUNKS.into_iter().for_each(|chunk| assert_eq!(read(chunk), at_once));
}

fn events_are_those_of_the_html_standard(input: &[u8]) {
    let read = |chunk, limit| {
        let mut events = Events::new(BufReader::with_capacity(chunk, input), limit);
        let mut position = Position::default();
        let events = std::iter::from_fn(|| events.next(&mut position).unwrap());
        let events = events.map(|event| (!event.is_too_large).then_some((event.name, event.data)));
        (Vec::from_iter(events), position)
    };
    let at_once = read(input.len() + 1, LIMIT);
    assert!(at_once.0.iter().flatten().all(|(_, data)| data.len() <= LIMIT));
    CHUNKS.into_iter().for_each(|chunk| assert_eq!(read(chunk, LIMIT), at_once));

    // We skip a byte-order mark on any line, and events whose data is empty.
    let Some(text) = str::from_utf8(input).ok().filter(|text| !text.contains('\u{feff}')) else { return };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut expected, mut name, mut data) = (Vec::new(), "", Vec::new());
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        match (field, value.strip_prefix(' ').unwrap_or(value)) {
            _ if line.is_empty() => {
                let event =
                    (std::mem::take(&mut name).to_owned(), std::mem::take(&mut data).join("\n").into_bytes());
                expected.extend((!event.1.is_empty()).then_some(Some(event)));
            }
            ("event", value) => name = value,
            ("data", value) => data.push(value),
            _ => {}
        }
    }
    assert_eq!(read(7, input.len()).0, expected);
}

fn a_message_is_written_as_it_was_read(input: &[u8]) {
    let items = match Packet::decode(input, 16) {
        Ok(Packet::One(message)) => vec![Ok(message)],
        Ok(Packet::Batch(items)) => items,
        Err(broken) => vec![Err(broken)],
    };
    for message in items.into_iter().map(|item| item.unwrap_or_else(|broken| broken.into_response())) {
        let mut line = Vec::new();
        message.write_to(&mut line).unwrap();
        assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
        // Queues are bounded by this size. An escape takes six bytes at most.
        assert!(line.len() <= 6 * message.size());
        assert!(matches!(Packet::decode(&line, 32), Ok(Packet::One(again)) if again == message));
    }
}

fn the_scanner_sees_what_serde_json_sees(input: &[u8]) {
    /// How deep it nests, and how many keys it has.
    fn measure(value: &Value) -> (usize, usize) {
        let (inner, keys) = match value {
            Value::Array(items) => (Vec::from_iter(items), 0),
            Value::Object(fields) => (Vec::from_iter(fields.values()), fields.len()),
            _ => return (0, 0),
        };
        inner.into_iter().map(measure).fold((1, keys), |all, one| (all.0.max(one.0 + 1), all.1 + one.1))
    }
    let text = String::from_utf8_lossy(input);
    let (repeated, _) = (scan::repeated_key(&text), scan::fields(&text).count());
    let Ok(value) = serde_json::from_str::<Value>(&text) else { return };
    let (depth, keys) = measure(&value);
    let written_keys = scan::tokens(&text).filter(|(_, token)| matches!(token, Token::Key(_))).count();
    assert_eq!(repeated.is_some(), written_keys > keys);
    if repeated.is_none() {
        assert!(!scan::nests_deeper(&text, depth) && (depth == 0 || scan::nests_deeper(&text, depth - 1)));
        assert_eq!(Tree::of(&Json::parse(&text).unwrap()).canonical().decode::<Value>().unwrap(), value);
    }
}
