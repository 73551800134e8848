//! What each producer's attributes mean. To add a producer, add a row to [`ALL`].

mod table;

pub use table::ALL;

/// Attribute names, the most trusted first. `KEY#a.b` reaches into JSON text.
pub type Names = &'static [&'static str];

/// A span shows a sign when it has `KEY`, any key that starts as `PREFIX*` does, `KEY=ONE|OTHER` in either case, or an
/// event named `@NAME`.
pub type Signs = &'static [&'static str];

/// Every row is applied to every span, since real spans mix conventions.
pub struct Convention {
    pub name: &'static str,
    /// The span is written in this convention, which makes it an LLM span. The attributes of an event that is
    /// named here count as the span's own.
    pub llm: Signs,
    /// A call that asks a model for an answer. A span that has none of these keys is one if it names a model.
    pub generation: Signs,
    /// A call to a model that writes no answer, as for an embedding.
    pub embedding: Signs,
    /// A model's answer, on a span that may not be the call itself, which may not be traced at all.
    pub generated: Signs,
    /// The top of a request, even if it names a parent.
    pub root: Signs,
    /// A failure that the span's status may not show.
    pub error: Signs,
    /// A judge at work, wherever it hangs.
    pub judge: Signs,
    /// A score that makes its span a judge's, unless that is the app's own model call or root.
    pub verdict: Signs,
    /// A score that says nothing of whose span it is on.
    pub score: Signs,
    pub total_tokens: Names,
    pub input_tokens: Names,
    pub output_tokens: Names,
    pub model: Names,
    pub version: Names,
    pub conversation: Names,
    /// Sampling reads none of the rest, which is for `evalsieve inspect`. `@NAME#KEY` is in an event or a log record.
    pub prompt: Signs,
    pub answer: Signs,
    /// What makes the producer write prompts and answers.
    pub to_get_content: &'static str,
}

/// One column of the table, in the order of the rows.
pub fn names(column: impl Fn(&Convention) -> Names) -> Vec<&'static str> {
    let mut names = Vec::new();
    for name in ALL.iter().flat_map(column) {
        if !names.contains(name) {
            names.push(*name);
        }
    }
    names
}

/// One of [`Signs`], taken apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sign {
    Key(&'static str),
    Prefix(&'static str),
    Event(&'static str),
    /// The values are joined by `|`.
    Value {
        key: &'static str,
        values: &'static str,
    },
}

impl Sign {
    pub fn parse(sign: &'static str) -> Self {
        if let Some(name) = sign.strip_prefix('@') {
            return Self::Event(name);
        }
        match (sign.split_once('='), sign.strip_suffix('*')) {
            (Some((key, values)), _) => Self::Value { key, values },
            (None, Some(prefix)) => Self::Prefix(prefix),
            (None, None) => Self::Key(sign),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_configurations_rely_on_hold() {
        let conversation = names(|convention| convention.conversation);
        let earlier = [
            "ai.observability.conversation_id",
            "pydantic_ai.root_conversation_id",
            "gen_ai.conversation.id",
            "session.id",
            "traceloop.association.properties.session_id",
            "ai.telemetry.metadata.sessionId",
        ];
        assert_eq!(conversation[..earlier.len()], earlier);
        assert_eq!(
            names(|convention| convention.version),
            ["ai.observability.app_version", "langfuse.version", "service.version"]
        );
    }
}
