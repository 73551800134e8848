//! Backups of a full file, named as the Collector names them: `spans.json` becomes `spans-2026-12-25T19-02-14.173.json`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::config::Rotation;

const TIME_FORMAT: &str = "%Y-%m-%dT%H-%M-%S%.3f";

pub fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Renames the file to a backup, and deletes the backups that are no longer wanted.
pub fn rotate(path: &Path, rotation: &Rotation, now: Timestamp) -> io::Result<()> {
    // Names stay unique and in order even within one millisecond, or after the clock was set back.
    let newest = backups(path)?.last().and_then(|(time, _)| time.checked_add(SignedDuration::from_millis(1)).ok());
    fs::rename(path, backup_path(path, newest.map_or(now, |newest| newest.max(now))))?;
    prune(path, rotation, now);
    Ok(())
}

/// A backup that cannot be deleted is no reason to stop writing, so this only warns.
pub fn prune(path: &Path, rotation: &Rotation, now: Timestamp) {
    let outcome = backups(path).and_then(|backups| {
        let surplus = rotation.max_backups.map_or(0, |kept| backups.len().saturating_sub(kept));
        let cutoff = rotation.max_age.and_then(|age| now.checked_sub(age).ok());
        let expired = backups.partition_point(|(time, _)| cutoff.is_some_and(|cutoff| *time < cutoff));
        backups[..surplus.max(expired)].iter().map(|(_, backup)| fs::remove_file(backup)).fold(Ok(()), Result::and)
    });
    if let Err(error) = outcome {
        tracing::warn!("cannot delete the old backups of {}: {error}", path.display());
    }
}

fn backup_path(path: &Path, time: Timestamp) -> PathBuf {
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(format!("-{}", time.strftime(TIME_FORMAT)));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    folder(path).join(name)
}

/// Oldest first.
fn backups(path: &Path) -> io::Result<Vec<(Timestamp, PathBuf)>> {
    let time_start = path.file_stem().unwrap_or_default().len() + 1;
    let time_of = |candidate: &Path| {
        let text =
            candidate.file_name()?.as_encoded_bytes().get(time_start..)?.get(.."2026-12-25T19-02-14.173".len())?;
        let time = Offset::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, text).ok()?).ok()?;
        (backup_path(path, time) == candidate).then_some(time)
    };
    let mut backups = Vec::new();
    for entry in fs::read_dir(folder(path))? {
        let candidate = entry?.path();
        backups.extend(time_of(&candidate).map(|time| (time, candidate)));
    }
    backups.sort();
    Ok(backups)
}
