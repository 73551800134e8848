//! Which attributes each app's traces have. It keeps their names, and never a value but the app's own name.

use std::collections::{BTreeMap, HashMap};

use crate::config::Settings;
use crate::conventions::{self, Convention, Sign};
use crate::otlp::attributes::{AnyValue, pairs};
use crate::otlp::keys::{self, readings};
use crate::otlp::scan::{NO_PARENT, Scanned, Span};
use crate::otlp::wire;
use crate::sampling::account::RecordId;
use crate::sampling::book::{MAX_APPS, OTHER_APPS};

/// Past this many, the older half of the traces are summed up and forgotten.
const MAX_TRACES: usize = 1_000_000;
/// Of an app with no LLM span, this many attribute names are counted.
const MAX_OTHER_KEYS: usize = 200;
/// What SDKs write in place of content that they were told to hide.
const PLACEHOLDERS: [&[u8]; 4] = [b"{}", b"[]", b"__REDACTED__", b"<elided>"];
const PARENTLESS: &str = "a span with no parent";
const REMOTE_PARENT: &str = "a span with a remote parent";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fact {
    Root,
    Prompt,
    Answer,
    Tokens,
    Model,
    Version,
    Conversation,
}

impl Fact {
    pub const ALL: [Self; 7] =
        [Self::Root, Self::Prompt, Self::Answer, Self::Tokens, Self::Model, Self::Version, Self::Conversation];

    fn is_in(self, value: AnyValue<'_>) -> bool {
        let value = value.content();
        match self {
            Self::Root => value.is_set(),
            Self::Prompt | Self::Answer => {
                value.text().is_some_and(|text| !PLACEHOLDERS.contains(&text))
                    || value.find(b"0", &mut |_| true).is_some()
            }
            Self::Tokens => value.number().is_some_and(|count| count > 0.0),
            Self::Model | Self::Version | Self::Conversation => value.is_id(),
        }
    }
}

/// Where a fact was found. The least is the most trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub in_logs: bool,
    /// Its place among the clues.
    clue: u16,
}

#[derive(Default)]
pub struct App {
    pub records: u64,
    /// Traces that made no record, and are neither a judge's nor around other records.
    pub outside: u64,
    /// Traces, or stated records, that have an LLM span. Only they are looked at.
    pub traces: u64,
    /// A bit for each row of the conventions.
    conventions: u64,
    pub found: BTreeMap<(Fact, Source), u64>,
    /// On how many of its other spans each key is.
    pub other_keys: BTreeMap<String, u64>,
}

impl App {
    pub fn conventions(&self) -> impl Iterator<Item = &'static Convention> {
        conventions::ALL.iter().enumerate().filter(|(row, _)| self.conventions >> row & 1 == 1).map(|(_, row)| row)
    }
}

#[derive(Default)]
struct Trace {
    /// How many spans and log records had been read when it last got one.
    touched: u64,
    /// From the earliest LLM span, or the earliest span: with whether it lacks one, and that span's start.
    app: Option<((bool, u64), String)>,
    is_record: bool,
    /// It is a judge's, or holds records that state their own ids.
    is_no_request: bool,
    conventions: u64,
    found: [Option<Source>; Fact::ALL.len()],
}

/// A sign of the conventions, or a configured name.
enum Clue {
    Known(Sign),
    Configured(String),
}

impl Clue {
    fn find<'a>(&self, key: &[u8], value: AnyValue<'a>) -> Option<AnyValue<'a>> {
        let at = |name| {
            let (_, path) = readings(name).find(|(wanted, _)| *wanted == key)?;
            value.find(path, &mut |_| true)
        };
        match self {
            Self::Configured(name) => at(name),
            Self::Known(Sign::Key(name)) => at(name),
            Self::Known(Sign::Prefix(prefix)) => key.starts_with(prefix.as_bytes()).then_some(value),
            Self::Known(Sign::Value { key, values }) => {
                at(key).filter(|found| values.split('|').any(|word| word.as_bytes().eq_ignore_ascii_case(found.word())))
            }
            Self::Known(Sign::Event(_)) => None,
        }
    }

    /// The path to look at, if this is about an event of that name.
    fn within(&self, event: &[u8]) -> Option<&'static [u8]> {
        let Self::Known(Sign::Event(name)) = self else { return None };
        readings(name).find(|(wanted, _)| *wanted == event).map(|(_, path)| path)
    }
}

pub struct Survey {
    /// Each with its name as a person would write it.
    clues: Vec<(Fact, Clue, String)>,
    /// Each with the bit of its row.
    producers: Vec<(u64, Clue)>,
    traces: HashMap<RecordId, Trace>,
    read: u64,
    apps: BTreeMap<String, App>,
}

impl Survey {
    pub fn new(settings: &Settings) -> Self {
        let known = |fact, signs: Vec<&'static str>| {
            Vec::from_iter(signs.into_iter().map(|sign| (fact, Clue::Known(Sign::parse(sign)), sign.to_owned())))
        };
        let configured = |fact, names: Option<&Vec<String>>, column: fn(&Convention) -> conventions::Names| match names
        {
            Some(names) => names.iter().map(|name| (fact, Clue::Configured(name.clone()), name.clone())).collect(),
            None => known(fact, conventions::names(column)),
        };
        let stated_root = "ai.observability.span_type=record_root|nested_record_root";
        let roots = [vec![stated_root, PARENTLESS], conventions::names(|row| row.root), vec![REMOTE_PARENT]];
        let clues = [
            known(Fact::Root, roots.concat()),
            known(Fact::Prompt, conventions::names(|row| row.prompt)),
            known(Fact::Answer, conventions::names(|row| row.answer)),
            known(Fact::Tokens, conventions::names(|row| row.total_tokens)),
            known(Fact::Tokens, conventions::names(|row| row.input_tokens)),
            known(Fact::Tokens, conventions::names(|row| row.output_tokens)),
            configured(Fact::Model, None, |row| row.model),
            configured(Fact::Version, None, |row| row.version),
            configured(Fact::Conversation, settings.records.conversation_attributes.as_ref(), |row| row.conversation),
        ];
        let mut producers = vec![(1, Clue::Known(Sign::Key(keys::RECORD_ID)))];
        for (place, row) in conventions::ALL.iter().enumerate() {
            let signs = if row.llm.is_empty() { [row.generation, row.conversation].concat() } else { row.llm.into() };
            producers.extend(signs.into_iter().map(|sign| (1 << place, Clue::Known(Sign::parse(sign)))));
        }
        Self {
            clues: clues.into_iter().flatten().collect(),
            producers,
            traces: HashMap::new(),
            read: 0,
            apps: BTreeMap::new(),
        }
    }

    pub fn take_spans(&mut self, scanned: &Scanned<'_>) {
        for span in &scanned.spans {
            let id = span.record_id().and_then(AnyValue::id).map_or(RecordId(span.trace), |id| RecordId::of(&id));
            let is_no_request = if span.is_evaluation() { span.parent == NO_PARENT } else { id.0 != span.trace };
            if is_no_request {
                self.edit(RecordId(span.trace), |_, trace| trace.is_no_request = true);
            }
            if !span.is_evaluation() {
                let resource = &scanned.origins[span.origin as usize].resource;
                self.edit(id, |survey, trace| survey.read_span(span, resource, trace));
            }
        }
    }

    pub fn take_record(&mut self, id: RecordId, app: &str) {
        app_named(&mut self.apps, app).records += 1;
        self.edit(id, |_, trace| trace.is_record = true);
    }

    fn edit(&mut self, id: RecordId, change: impl FnOnce(&mut Self, &mut Trace)) {
        self.read += 1;
        let mut trace = Trace { touched: self.read, ..self.traces.remove(&id).unwrap_or_default() };
        change(self, &mut trace);
        self.traces.insert(id, trace);
        if self.traces.len() > MAX_TRACES {
            self.sum_up(self.read - MAX_TRACES as u64 / 2);
        }
    }

    pub fn take_logs(&mut self, request: &[u8]) {
        let scopes = wire::children(request, 1).flat_map(|resource| wire::children(resource, 2));
        for record in scopes.flat_map(|scope| wire::children(scope, 2)) {
            let field = |number| wire::children(record, number).last();
            let Some(id) = field(9).and_then(|id| id.try_into().ok()).map(RecordId) else { continue };
            let older_name = || pairs(record, 6).find(|(key, _)| *key == b"event.name")?.1.text();
            let Some(name) = field(12).or_else(older_name) else { continue };
            let body = AnyValue::encoded(field(5).unwrap_or_default());
            self.edit(id, |survey, trace| survey.read_event(name, || pairs(record, 6), body, true, trace));
        }
    }

    fn read_span(&mut self, span: &Span<'_>, resource: &[u8], trace: &mut Trace) {
        let app = span.attributes.app.value.id().unwrap_or_default();
        let rank = (!span.attributes.llm, span.start);
        if trace.app.as_ref().is_none_or(|(best, _)| rank < *best) {
            trace.app = Some((rank, app.to_string()));
        }
        if !span.attributes.llm {
            let app = app_named(&mut self.apps, &app);
            for key in span.pairs().map(|(key, _)| String::from_utf8_lossy(key)) {
                if app.other_keys.len() < MAX_OTHER_KEYS || app.other_keys.contains_key(&*key) {
                    *app.other_keys.entry(key.into_owned()).or_default() += 1;
                }
            }
        }
        for (key, value) in span.pairs() {
            let shown =
                self.producers.iter().filter(|(_, clue)| span.attributes.llm && clue.find(key, value).is_some());
            trace.conventions |= shown.fold(0, |all, (row, _)| all | row);
            self.note(trace, false, |fact, clue, _| clue.find(key, value).is_some_and(|found| fact.is_in(found)));
        }
        for (key, value) in wire::children(resource, 1).flat_map(|resource| pairs(resource, 1)) {
            let is_inherited = |fact| matches!(fact, Fact::Model | Fact::Version | Fact::Conversation);
            self.note(trace, false, |fact, clue, _| {
                is_inherited(fact) && clue.find(key, value).is_some_and(|found| fact.is_in(found))
            });
        }
        for event in span.events() {
            self.read_event(event.name, || event.pairs(), AnyValue::default(), false, trace);
        }
        if span.record_id().is_none() {
            let standing = if span.remote_parent { REMOTE_PARENT } else { PARENTLESS };
            self.note(trace, false, |_, _, name| name == standing && (span.remote_parent || span.parent == NO_PARENT));
        }
    }

    fn read_event<'a, Pairs: Iterator<Item = (&'a [u8], AnyValue<'a>)>>(
        &self,
        name: &[u8],
        pairs: impl Fn() -> Pairs,
        body: AnyValue<'_>,
        in_logs: bool,
        trace: &mut Trace,
    ) {
        let shown = self.producers.iter().filter(|(_, clue)| clue.within(name).is_some());
        let producers = shown.fold(0, |all, (row, _)| all | row);
        trace.conventions |= producers;
        self.note(trace, in_logs, |fact, clue, _| match clue.within(name) {
            Some(path) => {
                body.find(path, &mut |found| fact.is_in(found)).is_some()
                    || pairs().any(|(key, value)| key == path && fact.is_in(value))
            }
            None if producers != 0 || matches!(fact, Fact::Prompt | Fact::Answer) => {
                pairs().filter_map(|(key, value)| clue.find(key, value)).any(|found| fact.is_in(found))
            }
            None => false,
        });
    }

    fn note(&self, trace: &mut Trace, in_logs: bool, is_found: impl Fn(Fact, &Clue, &str) -> bool) {
        for ((fact, clue, name), place) in self.clues.iter().zip(0..u16::MAX) {
            let (best, source) = (&mut trace.found[*fact as usize], Source { in_logs, clue: place });
            if best.is_none_or(|best| source < best) && is_found(*fact, clue, name) {
                *best = Some(source);
            }
        }
    }

    fn sum_up(&mut self, touched_until: u64) {
        for (_, trace) in self.traces.extract_if(|_, trace| trace.touched <= touched_until) {
            let Some(((lacks_llm, _), name)) = trace.app.filter(|_| trace.is_record || !trace.is_no_request) else {
                continue;
            };
            let app = app_named(&mut self.apps, &name);
            app.outside += u64::from(!trace.is_record);
            if lacks_llm {
                continue;
            }
            app.traces += 1;
            app.conventions |= trace.conventions;
            for found in Fact::ALL.into_iter().filter_map(|fact| Some((fact, trace.found[fact as usize]?))) {
                *app.found.entry(found).or_default() += 1;
            }
        }
    }

    pub fn apps(&mut self) -> BTreeMap<String, App> {
        self.sum_up(u64::MAX);
        std::mem::take(&mut self.apps)
    }

    /// The attribute or event, as the conventions or the configuration name it.
    pub fn name_of(&self, source: Source) -> String {
        match &self.clues[usize::from(source.clue)] {
            (_, Clue::Known(Sign::Event(name)), _) => {
                format!("the event {}", name.split_once('#').map_or(*name, |(event, _)| event))
            }
            (_, Clue::Known(Sign::Value { key, .. }), _) => (*key).to_owned(),
            (_, _, name) => name.clone(),
        }
    }
}

fn app_named<'a>(apps: &'a mut BTreeMap<String, App>, name: &str) -> &'a mut App {
    let name = if apps.len() < MAX_APPS || apps.contains_key(name) { name } else { OTHER_APPS };
    apps.entry(name.to_owned()).or_default()
}
