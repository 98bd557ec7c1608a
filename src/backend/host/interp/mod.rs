//! The interpreter of elementwise code.

pub(crate) mod lookahead;
pub(crate) mod machine;
pub(crate) mod map;
pub(crate) mod program;
pub(crate) mod walk;
