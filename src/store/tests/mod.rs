mod damage;
mod disk;
mod formats;
mod kept;
mod power_cuts;
mod reopening;
mod space;

use std::sync::Arc;

use self::disk::SimulatedDisk;
use super::writer::Writer;
use super::{Opened, StoreError};
use crate::config::Settings;
use crate::engine::Seed;
use crate::engine::tests::rig::{Rig, START};
use crate::time::{Millis, Moment};

const REPLICA: u64 = 0x5eed;

/// An engine on a simulated disk, which commits when it is told to.
struct StoredRig {
    rig: Rig,
    writer: Writer,
}

impl StoredRig {
    fn open(disk: &SimulatedDisk, settings: &Settings, now: Millis) -> Result<Self, StoreError> {
        // Only a new directory may take its name from the seed, and no restart keeps its shards.
        let seed = Seed { replica: if disk.contents().is_empty() { REPLICA } else { 0 }, shards: now };
        let storage = settings.storage.as_ref().expect("these tests set storage");
        let Opened { engine, writer, reader, .. } =
            super::open(Arc::new(disk.clone()), settings, storage, seed, Moment::at(START + now))?;
        Ok(Self { rig: Rig { engine, now, reader }, writer })
    }

    fn commit(&mut self) -> bool {
        self.writer.commit(self.rig.moment().steady)
    }

    fn checkpoint(&mut self) {
        assert!(self.commit());
        self.writer.begin_checkpoint(&[]);
        assert!(self.writer.finish_checkpoint(self.rig.moment().steady));
    }
}
