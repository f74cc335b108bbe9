//! The property of the log's seals.

use super::chain::{Head, LONGEST_SEAL, Seal};
use crate::fuzz::{Property, two_texts};
use crate::wire::{Json, Object};

pub const ALL: &[Property] = &[Property {
    name: "seal",
    check: a_record_cannot_forge_its_seal_and_no_edit_keeps_it,
    examples: &[
        "9\n{\"ts\":1,\"a\":\"é\"}",
        "70\n{\"tool\":\"x\",\"seq\":7,\"prev\":\"ab\",\"hash\":\"cd\"}",
    ],
}];

fn a_record_cannot_forge_its_seal_and_no_edit_keeps_it(input: &[u8]) {
    let Some((place, text)) = two_texts(input) else { return };
    assert!(!Seal::of(text).is_some_and(|seal| seal.is_intact()));
    let fields = serde_json::from_str::<Object>(text).unwrap_or_default().with("type", text);
    let mut before = Head { seq: place.parse().unwrap_or(0), ..Head::default() };
    before.cover(input);
    let body = Json::from(fields);
    let (line, after) = before.seal(&body);
    let seal = Seal::of(line.trim_end()).unwrap();
    assert!(seal.is_intact() && seal.head == after && seal.prev == before.hash);
    assert!(Json::parse(&line).is_ok() && line.len() - body.text().len() < LONGEST_SEAL);

    let mut edited = line.trim_end().as_bytes().to_vec();
    let at = before.seq as usize % edited.len();
    edited[at] ^= 1;
    assert!(!Seal::of(&String::from_utf8_lossy(&edited)).is_some_and(|seal| seal.is_intact()));
}
