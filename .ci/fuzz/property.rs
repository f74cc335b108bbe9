//! Gives libFuzzer the property that `PROPERTY` names. Without one, prints their names.
#![no_main]

use std::sync::LazyLock;

use toolfunnel::fuzz::{Property, all};

static CHOSEN: LazyLock<&Property> = LazyLock::new(|| {
    let Ok(name) = std::env::var("PROPERTY") else {
        all().for_each(|property| println!("{}", property.name));
        std::process::exit(0);
    };
    all().find(|property| property.name == name).expect("PROPERTY names a property")
});

/// Puts the examples into the corpus, which is the last argument.
fn sow() {
    for (number, example) in CHOSEN.examples.iter().enumerate() {
        let _ =
            std::fs::write(format!("{}/example-{number}", std::env::args().next_back().unwrap()), example);
    }
}

libfuzzer_sys::fuzz_target!(init: sow(), |input: &[u8]| (CHOSEN.check)(input));
