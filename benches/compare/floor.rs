//! The floor: what it costs merely to receive the spans, and with a directory to have them on disk before answering.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::block_in_place;

use crate::failure::Result;
use crate::server;

/// As evalsieve's payload files.
const FILE_SIZE: usize = 16 << 20;

pub async fn serve(address: SocketAddr, directory: Option<PathBuf>) -> Result<()> {
    let listener = TcpListener::bind(address).await?;
    let Some(directory) = directory else { return server::serve(listener, drop).await };
    let log = Arc::new(Log::create(directory.join("log"))?);
    server::serve(listener, move |message| block_in_place(|| log.append(&message.body)).expect("the disk takes it"))
        .await
}

/// One file, which is replaced when it is full.
struct Log {
    path: PathBuf,
    filling: Mutex<(Arc<File>, usize)>,
}

impl Log {
    fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { filling: Mutex::new((File::create(&path)?.into(), 0)), path })
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let file = {
            let (file, size) = &mut *self.filling.lock();
            if *size >= FILE_SIZE {
                fs::remove_file(&self.path)?;
                (*file, *size) = (File::create(&self.path)?.into(), 0);
            }
            file.write_all(bytes)?;
            *size += bytes.len();
            file.clone()
        };
        file.sync_data()
    }
}
