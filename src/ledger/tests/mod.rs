mod contract;
mod desk;
mod faults;
mod valkey;
