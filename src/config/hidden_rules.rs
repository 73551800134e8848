//! Finds out whether any record could reach a rule, by searching for one.

use std::time::Duration;

use crate::sampling::rules::{AttributeTest, Expected, Match, Scalar};

/// The search can take exponential time. One that runs this long is taken to have found a record.
const MAX_STEPS: usize = 2000;

/// Whether it is certain that no record matches all of `wanted` and none of `unwanted`.
pub(super) fn is_impossible(wanted: &[&Match], unwanted: &[&Match]) -> bool {
    let goals =
        unwanted.iter().map(|matching| (*matching, false)).chain(wanted.iter().map(|matching| (*matching, true)));
    !Search { assumed: Vec::new(), steps: 0 }.can_meet(goals.collect())
}

/// One key of a match.
#[derive(Clone, Copy)]
enum Condition<'a> {
    App(&'a [String]),
    Error(bool),
    Llm(bool),
    Generation(bool),
    Duration(Duration),
    Tokens(u64),
    Attribute(&'a AttributeTest),
}

fn conditions(matching: &Match) -> impl Iterator<Item = Condition<'_>> {
    let single = [
        matching.apps.as_deref().map(Condition::App),
        matching.error.map(Condition::Error),
        matching.llm.map(Condition::Llm),
        matching.generation.map(Condition::Generation),
        matching.min_duration.filter(|least| !least.is_zero()).map(Condition::Duration),
        matching.min_tokens.filter(|least| *least > 0).map(Condition::Tokens),
    ];
    single.into_iter().flatten().chain(matching.tests().map(Condition::Attribute))
}

struct Search<'a> {
    /// Conditions, each with whether it holds of the record being made up.
    assumed: Vec<(Condition<'a>, bool)>,
    steps: usize,
}

impl<'a> Search<'a> {
    /// Each goal is a match, with whether it must hold or fail. The last is tried first.
    fn can_meet(&mut self, mut goals: Vec<(&'a Match, bool)>) -> bool {
        self.steps += 1;
        let Some((matching, must_hold)) = goals.pop().filter(|_| self.steps < MAX_STEPS) else { return true };
        if must_hold {
            goals.extend(matching.not.as_deref().map(|inner| (inner, false)));
            let mut meet =
                |goals| self.can_meet_assuming(conditions(matching).map(|condition| (condition, true)), goals);
            if matching.any.is_empty() {
                return meet(goals);
            }
            return matching.any.iter().any(|choice| meet([&goals[..], &[(choice, true)]].concat()));
        }
        let no_choice_holds = || goals.iter().copied().chain(matching.any.iter().map(|choice| (choice, false)));
        conditions(matching).any(|condition| self.can_meet_assuming([(condition, false)], goals.clone()))
            || !matching.any.is_empty() && self.can_meet(no_choice_holds().collect())
            || matching.not.as_deref().is_some_and(|inner| self.can_meet([goals, vec![(inner, true)]].concat()))
    }

    fn can_meet_assuming(
        &mut self,
        new: impl IntoIterator<Item = (Condition<'a>, bool)>,
        goals: Vec<(&'a Match, bool)>,
    ) -> bool {
        let before = self.assumed.len();
        self.assumed.extend(new);
        let clashes = |new: &_| self.assumed.iter().any(|old| contradicts(*old, *new) || contradicts(*new, *old));
        let met = !self.assumed[before..].iter().any(clashes) && self.some_app_fits() && self.can_meet(goals);
        self.assumed.truncate(before);
        met
    }

    fn some_app_fits(&self) -> bool {
        let lists = || {
            self.assumed.iter().filter_map(|(condition, holds)| match condition {
                Condition::App(apps) => Some((*apps, *holds)),
                _ => None,
            })
        };
        let fits = |app| lists().all(|(apps, holds)| apps.contains(app) == holds);
        lists().find(|(_, holds)| *holds).is_none_or(|(candidates, _)| candidates.iter().any(fits))
    }
}

fn contradicts(one: (Condition<'_>, bool), other: (Condition<'_>, bool)) -> bool {
    use Condition::{Attribute, Duration, Error, Generation, Llm, Tokens};
    match (one, other) {
        ((Error(a), a_holds), (Error(b), b_holds))
        | ((Llm(a), a_holds), (Llm(b), b_holds))
        | ((Generation(a), a_holds), (Generation(b), b_holds)) => (a == a_holds) != (b == b_holds),
        ((Duration(reached), true), (Duration(missed), false)) => reached >= missed,
        ((Tokens(reached), true), (Tokens(missed), false)) => reached >= missed,
        ((Attribute(passed), true), (Attribute(failed), false)) => implies(passed, failed),
        _ => false,
    }
}

/// Whether every value that passes `narrow` passes `wide`.
fn implies(narrow: &AttributeTest, wide: &AttributeTest) -> bool {
    narrow.key == wide.key
        && match (&narrow.expected, &wide.expected) {
            (Expected::OneOf(values), _) => values.iter().all(|value| wide.accepts(Scalar::Text(value))),
            (Expected::Range { gte, lte }, Expected::Range { gte: low, lte: high }) => {
                low.is_none_or(|low| gte.is_some_and(|gte| gte >= low))
                    && high.is_none_or(|high| lte.is_some_and(|lte| lte <= high))
            }
            _ => narrow == wide,
        }
}
