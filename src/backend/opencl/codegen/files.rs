//! The kernels that are written by hand, and what their source depends on.

/// A file in `kernels/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum File {
    Correlate,
    Compact,
    Digits,
    #[cfg(feature = "fft")]
    Fft,
    Gemm,
    Mma,
    Partials,
    Radix,
    Rank,
    Scatter,
    Search,
    Sparse,
}

impl File {
    pub fn source(self) -> &'static str {
        macro_rules! files {
            ($($name:literal),+) => { concat!($(include_str!(concat!("../../../../kernels/", $name, ".cl"))),+) };
        }
        match self {
            File::Correlate => files!("arithmetic", "correlate"),
            File::Compact => files!("compact"),
            File::Digits => files!("order", "digits"),
            #[cfg(feature = "fft")]
            File::Fft => files!("fft"),
            File::Radix => files!("order", "radix"),
            File::Rank => files!("order", "rank"),
            File::Scatter => files!("scatter"),
            File::Search => files!("order", "search"),
            File::Gemm => files!("arithmetic", "gemm"),
            File::Mma => files!("arithmetic", "mma"),
            File::Partials => files!("partials"),
            File::Sparse => files!("arithmetic", "sparse"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    Number(usize),
    Bits(u64),
    Text(&'static str),
}

/// What a hand-written kernel's source depends on, apart from sizes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Template {
    pub file: File,
    pub definitions: Vec<(&'static str, Definition)>,
    /// The name of each buffer, the type of its elements, and whether it is written.
    pub buffers: Vec<(&'static str, &'static str, bool)>,
    /// The names of the numbers that are arguments even of a specialised program.
    pub values: Vec<&'static str>,
    /// The arguments of each `STAGE`, for a file that has stages.
    pub stages: Vec<[usize; 3]>,
}
