mod patterns;
mod properties;
mod requests;

use super::{Redactor, Removals, text};
use crate::config::from_yaml;

const BUILT_IN: &str = "{values: [email, card, phone]}";

fn redactor(section: &str) -> Redactor {
    let settings = from_yaml(&format!("exporters:\n  debug:\n    stamp_prefix: meta.\n    redact: {section}"));
    Redactor::of(&settings.exporters[0]).unwrap()
}

impl Redactor {
    fn on_text(&self, original: &str) -> String {
        text::redacted(original, &self.redaction.values, &mut Removals::default()).unwrap_or_else(|| original.into())
    }
}

#[test]
fn a_mistake_in_the_section_is_an_error_and_an_empty_one_draws_a_warning() {
    let load = |section: &str| {
        let text = format!("exporters: {{debug: {{redact: {section}}}}}");
        crate::config::parse(&text, "my.yaml".as_ref(), &|_| None).map_err(|errors| errors.to_string())
    };
    for (section, words) in [
        ("{values: [emial]}", "values[0]: expected one of email, card, phone"),
        ("{values: [{regex: '('}]}", "values[0].regex: is not a valid regular expression"),
        ("{attributes: [{}]}", "attributes[0].regex: is missing"),
        ("[email]", "expected a map with the keys values, attributes"),
    ] {
        let error = load(section).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
    assert!(load("{values: []}").unwrap().warnings[0].contains("nothing is taken out"));
}
