//! The kernels that are written by hand, and what their source depends on.

use std::hash::{Hash, Hasher};

/// The text of one or more files from `kernels/`, concatenated. The last file has the kernel function.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct KernelFile {
    pub name: &'static str,
    pub source: &'static str,
}

impl PartialEq for KernelFile {
    fn eq(&self, other: &KernelFile) -> bool {
        self.name == other.name
    }
}

impl Hash for KernelFile {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Makes a [`KernelFile`] from the names of files in `kernels/`, given without their extension.
macro_rules! kernel_file {
    ($($name:literal),+) => {{
        static FILE: $crate::backend::opencl::KernelFile = $crate::backend::opencl::KernelFile {
            name: concat!($($name),+),
            source: concat!($(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", $name, ".cl"))),+),
        };
        FILE
    }};
}
pub(crate) use kernel_file;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    Number(usize),
    Bits(u64),
    Text(&'static str),
}

/// What a hand-written kernel's source depends on, apart from sizes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Template {
    pub file: KernelFile,
    pub definitions: Vec<(&'static str, Definition)>,
    /// The name of each buffer, the type of its elements, and whether it is written.
    pub buffers: Vec<(&'static str, &'static str, bool)>,
    /// The names of the numbers that stay kernel arguments even in a specialised program.
    pub values: Vec<&'static str>,
    /// The arguments of each `STAGE`, for a file that has stages.
    pub stages: Vec<[usize; 3]>,
}
