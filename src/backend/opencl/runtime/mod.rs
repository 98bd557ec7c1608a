//! Devices, their queues and their memory.

pub(crate) mod buffer;
pub(crate) mod context;
pub(crate) mod discover;
pub(crate) mod entry;
pub(crate) mod events;
pub(crate) mod foreign;
pub(crate) mod group_cap;
pub(crate) mod limits;
pub(crate) mod staging;
pub(crate) mod transfer;
