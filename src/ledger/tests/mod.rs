mod contract;
mod desk;
mod faults;
mod format;
mod valkey;
