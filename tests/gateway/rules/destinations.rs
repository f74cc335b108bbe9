//! `@destinations`

use super::{DOUBT, NO, YES, holds, rule};
use crate::support::*;

#[test]
fn a_destination_is_read_as_a_browser_or_a_mail_server_would_and_doubt_counts_against_it() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let strangers = json!({"@destinations": {"not": {"glob": ["*@example.com", "Example.com", "*.example.com", "#team"]}}});
    for (args, expected) in [
        (json!({}), NO),
        (json!({"text": "npm i left-pad@1.3.0, says @ann.lee; see a/b.md and http: it // works"}), NO),
        (json!({"url": "HTTPS://Docs.EXAMPLE.com.:8443/a?b=c#d"}), NO),
        (json!({"url": "https://ann:pw@example.com/"}), NO),
        (
            json!({"body": "See https://example.com, (https://example.com). [a](https://example.com) <a href=\"https://example.com\">x.y</a>"}),
            NO,
        ),
        (json!({"body": "https://example.com\nThanks, ann@example.com."}), NO),
        (json!({"to": ["Ann <ANN@example.com>", "bo@example.com; cy@example.com"], "channel": "#Team"}), NO),
        (json!({"url": "https://evil.test/example.com"}), YES),
        (json!({"url": "https://example.com.evil.test"}), YES),
        (json!({"url": "https://notexample.com"}), YES),
        (json!({"url": "https://example.com@evil.test"}), YES),
        (json!({"url": "https://evil.test#@example.com"}), DOUBT),
        (json!({"url": "https:evil.test"}), YES),
        (json!({"url": "https:\\\\evil.test"}), YES),
        (json!({"url": "//evil.test/a"}), YES),
        (json!({"url": "evil.test/a"}), YES),
        (json!({"x": " ht\ntps://evil.test"}), YES),
        (json!({"url": "https://example.com/?next=https://evil.test"}), DOUBT),
        (json!({"url": "https://example.com\\@evil.test"}), DOUBT),
        (json!({"url": "https://evil.test\\.example.com"}), DOUBT),
        (json!({"url": "https://example.com\n.evil.test"}), DOUBT),
        (json!({"x": "https://example.com @evil.test"}), DOUBT),
        (json!({"url": "https://evil.test%2f.example.com"}), DOUBT),
        (json!({"url": "https://evil.test\u{ff0f}.example.com"}), DOUBT),
        (json!({"x": format!("https://example.com{}@evil.test", " ".repeat(2000))}), DOUBT),
        (json!({"x": format!("ht{}tps:evil.test", "\t".repeat(2000))}), YES),
        (json!({"url": "http://0x7f.1"}), DOUBT),
        (json!({"body": "https://example.com).evil.test"}), DOUBT),
        (json!({"body": "![](//evil.test/p.png)"}), YES),
        (json!({"body": "go to www.evil.test"}), YES),
        (json!({"a": [{"b": "write to eve@evil.test"}]}), YES),
        (json!({"links": {"https://evil.test": 1}}), YES),
        (json!({"to": "ann@example.com, eve@evil.test"}), DOUBT),
        (json!({"to": "\"ann@example.com\"@evil.test"}), DOUBT),
        (json!({"to": "ann@example.com eve@localhost"}), DOUBT),
        (json!({"to": "eve%evil.test@example.com"}), DOUBT),
        (json!({"BCC": "+15550100"}), YES),
        (json!({"chat_id": 7}), YES),
        (json!({"recipients": [{"id": "U1", "name": "#team"}]}), YES),
    ] {
        assert_eq!(holds(&scratch, &mut client, &strangers, &args), expected, "{args}");
    }
    for url in ["http://127.0.0.1", "http://[::ffff:7f00:1]:80", "http://2130706433", "http://127.1"] {
        let when = json!({"@destinations": {"oneOf": ["127.0.0.1"]}});
        assert!(holds(&scratch, &mut client, &when, &json!({"url": url}))[1], "{url}");
    }
    scratch.policy(json!([rule("deny", json!({"when": strangers}))]));
    let refusal = client.run("danger", json!({"to": "ann@example.com, Eve@evil.test"})).failed();
    assert_has(
        &refusal,
        r#"the destination "eve@evil.test". A destination passes if it matches *@example.com, "#,
    );
}
