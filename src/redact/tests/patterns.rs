//! What is found in one string, and what is left alone.

use super::{BUILT_IN, redactor};

#[track_caller]
fn check(section: &str, cases: &[(&str, &str)]) {
    let redactor = redactor(section);
    let results = cases.iter().map(|(text, expected)| (redactor.on_text(text), *expected));
    assert_eq!(Vec::from_iter(results.filter(|(got, expected)| got != expected)), []);
}

#[track_caller]
fn check_found(placeholder: &str, values: &str) {
    let redactor = redactor(BUILT_IN);
    for value in values.split('|') {
        for frame in ["{}", "Mine is {}.", "({})", "'{}', or", "to:{}\n", "1,{},2", "<{}>", "电话{}谢谢", "é {} é"]
        {
            assert_eq!(redactor.on_text(&frame.replace("{}", value)), frame.replace("{}", placeholder), "{value}");
        }
    }
}

#[test]
fn addresses_are_found() {
    check_found(
        "[email]",
        "jane@example.com|Jane.Doe+shop@mail.example.co.uk|o'brien@example.ie|josé@example.es|müller@bücher.example\
         |иван@пример.рф|a_b-c@x1.io|_x@example.com|info@example.xn--p1ai|jane%40example.com",
    );
    check(BUILT_IN, &[("写信 用户@例子.公司 吧", "写信 [email] 吧"), ("a@x.io,b@y.io", "[email],[email]")]);
}

#[test]
fn cards_are_found() {
    check_found(
        "[card]",
        "4111111111111111|4111 1111 1111 1111|5555-5555-5555-4444|3782 822463 10005|378282246310005|4222222222222\
         |3056 930902 5904|2223003122003222|4111.1111.1111.1111|4111 - 1111 - 1111 - 1111|6205 5000 0000 0000 004\
         |4111\u{a0}1111\u{a0}1111\u{a0}1111",
    );
    check(
        BUILT_IN,
        &[
            ("4111 1111 1111 1111 12/29 737", "[card] 12/29 737"),
            ("order 2024 4111111111111111 12", "order 2024 [card] 12"),
            ("card4111111111111111, cc-4111111111111111", "card[card], cc-[card]"),
            ("4111111111111111 5555555555554444", "[card] [card]"),
            ("4111111111111111.0", "[card].0"),
        ],
    );
}

#[test]
fn phone_numbers_are_found() {
    check_found(
        "[phone]",
        "+14155550132|+1 415 555 0132|+1 (415) 555-0132|(415) 555-0132|(415)555-0132|415-555-0132|415.555.0132\
         |415 555 0132|1-800-555-0199|+44 20 7946 0958|+44 (0)20 7946 0958|(+49) 30 901820|020 7946 0958\
         |07700 900123|07700900123|06 39 98 12 34|(02) 5550 1234|0044 20 7946 0958|+91-98765-43210|030/23125123\
         |+290 22158",
    );
    check(
        BUILT_IN,
        &[
            ("415-555-0132/415-555-0133", "[phone]/[phone]"),
            ("Phone-415-555-0132 x12", "Phone-[phone] x12"),
            ("+1 415 555 0132 2 times", "[phone] 2 times"),
            ("+14155550132@sms.example.com", "[email]"),
        ],
    );
}

#[test]
fn what_only_looks_like_them_stays() {
    let harmless = "4111111111111112|4111 1111 1111 1112|41111111111111111111111|1735214400000|1735214400000000004\
        |0.4111111111111111|4111111111111111.25|ab4111111111111111cdef0123456789|2026-01-15 10:30:45.123456\
        |01-02-2026 10:30|2026-12-26T12:00:00+10:00|192.168.100.2000|10.0.0.1|$1,234,567.89\
        |550e8400-0123-4567-8901-ab6655440000|123456789012|0000012345|4155550132|1e+100000000|2+44207946095\
        |@jane|jane@|jane@localhost|pkg@1.2.3|model@20260620|a @ b.com|gpt-4o-mini-2024-07-18|100%|C:\\new";
    check(BUILT_IN, &Vec::from_iter(harmless.split('|').map(|text| (text, text))));
}

#[test]
fn json_stays_json_and_escapes_hide_nothing() {
    check(
        BUILT_IN,
        &[
            (r#"{"a": "write\njane@example.com\tnow"}"#, r#"{"a": "write\n[email]\tnow"}"#),
            (r#"["\ud83d\ude00 jos\u00e9\u0040example.com\u0021"]"#, r#"["\ud83d\ude00 [email]\u0021"]"#),
            (r#"["\ud800 \u002b44\u00a020 7946 0958"]"#, r#"["\ud800 [phone]"]"#),
            (r#"{"jane@example.com": 1.50}"#, r#"{"[email]": 1.50}"#),
            (r#"{"card": 4111111111111111, "n": -1e5}"#, r#"{"card": "[card]", "n": -1e5}"#),
            (r#""4111111111111111""#, r#""[card]""#),
            (r#"{"args": "{\"card\": 4111111111111111}"}"#, r#"{"args": "{\"card\": \"[card]\"}"}"#),
            (r#"{"args": "[4111111111111111]"}"#, r#"{"args": "[\"[card]\"]"}"#),
            (r#""[\"a\\njane\\u0040example.com\"]""#, r#""[\"a\\n[email]\"]""#),
            // Not JSON: cut off by a length limit, Python's own spelling, and a URL.
            (r#"{"a": "x\njane\u0040example.com and mo"#, r#"{"a": "x\n[email] and mo"#),
            (r"{'a': 'x\n415-555-0132', 'b': nan}", r"{'a': 'x\n[phone]', 'b': nan}"),
            ("/find?q=card%204111111111111111&tel=%2B14155550132", "/find?q=card%20[card]&tel=[phone]"),
        ],
    );
}

#[test]
fn a_regex_cannot_break_json_or_match_a_placeholder() {
    check(
        r#"{values: [email, {regex: mail}, {regex: 'sk-\S+'}, {regex: '^ID\d+$'}, {regex: '"pin": *\d+'},
                     {regex: 'C:\\nina'}, {regex: 'z*'}]}"#,
        &[
            ("jane@example.com by mail", "[email] by [redacted]"),
            (r#"{"key":"sk-1\"2","next":"stays"}"#, r#"{"key":"[redacted]","next":"stays"}"#),
            (r#"["ID7", "not ID7"]"#, r#"["[redacted]", "not ID7"]"#),
            (r#"{"a": 1, "pin": 1234, "b": 2}"#, r#"{"a": 1, "[redacted]": "[redacted]", "b": 2}"#),
            (r"in C:\nina\notes", r"in [redacted]\notes"),
            (r#"["C:\\nina"]"#, r#"["[redacted]"]"#),
        ],
    );
}

/// Quadratic time on any of these would take hours.
#[test]
fn text_made_of_near_misses_is_finished() {
    let redactor = redactor(BUILT_IN);
    for unit in ["a", "@", "a@", "a.", "a@a.", "4", "4112 ", "+1 ", "01-", "4f", "\\", "%25", "[", "\\u005c"] {
        let text = format!("@{}@", unit.repeat(100_000 / unit.len()));
        assert!(redactor.on_text(&format!("{text} jane@example.com")).ends_with(" [email]"), "{unit}");
    }
}
