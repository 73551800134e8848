//! `${env:NAME}`, `${env:NAME:-default}` and `$$` in values.
//!
//! What a variable holds is never read again, as YAML or for further references.

use super::Env;

const FORMS: &str = "write ${env:NAME} or ${env:NAME:-default}, and $$ for a literal $";

/// No variant holds a value or a default, since either may be a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ExpandError {
    #[error("the environment variable {0} is not set; set it, or give a default with ${{env:{0}:-default}}")]
    Unset(String),
    #[error("a ${{ is never closed; {FORMS}")]
    Unclosed,
    #[error("a ${{…}} does not name an environment variable; {FORMS}")]
    NotAVariable,
}

/// `None` leaves the key unset: the whole value was a reference that gave `null`, or fell back on an
/// empty default. A variable that is set and empty stays text, so that it cannot lift a limit unnoticed.
pub(super) fn expand(text: &str, env: Env<'_>) -> Result<Option<String>, ExpandError> {
    let expanded = substitute(text, env)?;
    let is_unset = text.starts_with("${") && (expanded == "null" || expanded.is_empty() && text.ends_with(":-}"));
    Ok((!is_unset).then_some(expanded))
}

fn substitute(mut rest: &str, env: Env<'_>) -> Result<String, ExpandError> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        if let Some(inside) = after.strip_prefix('{') {
            let end = closing_brace(inside).ok_or(ExpandError::Unclosed)?;
            expanded.push_str(&resolve(&inside[..end], env)?);
            rest = &inside[end + 1..];
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    Ok(expanded + rest)
}

/// A default may hold references of its own.
fn closing_brace(inside: &str) -> Option<usize> {
    let mut depth = 1;
    inside.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

fn resolve(reference: &str, env: Env<'_>) -> Result<String, ExpandError> {
    let reference = reference.strip_prefix("env:").unwrap_or(reference);
    let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
    let starts_well = name.starts_with(|letter: char| !letter.is_ascii_digit());
    if !starts_well || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
        return Err(ExpandError::NotAVariable);
    }
    match (env(name), default) {
        (Some(value), _) => Ok(value),
        (None, Some(default)) => substitute(default, env),
        (None, None) => Err(ExpandError::Unset(name.to_owned())),
    }
}
