//! What can go wrong, and [`checked`], which turns shape panics into errors.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::dtype::DType;

/// The result of anything that runs work, does I/O or takes outside data.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
///
/// ```
/// use ndfuse::{Error, array};
/// let error = array![1, 2, 3].reshape((2, 2)).unwrap_err();
/// assert!(matches!(error, Error::ShapeMismatch { .. }));
/// assert_eq!(error.to_string(), "reshape: shapes [3] and [2, 2] do not fit together");
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two shapes cannot be used together.
    #[error(
        "{operation}: shapes {left:?} and {right:?} do not fit together{}",
        misfit(operation, left, right)
    )]
    #[non_exhaustive]
    ShapeMismatch {
        /// The operation that was called.
        operation: &'static str,
        /// The first shape.
        left: Vec<usize>,
        /// The second shape.
        right: Vec<usize>,
    },
    /// A shape does not suit the operation, or is past the limits on rank and size.
    #[error("{operation}: {reason} (shape {shape:?})")]
    #[non_exhaustive]
    InvalidShape {
        /// The operation that was called.
        operation: &'static str,
        /// The shape at fault.
        shape: Vec<usize>,
        /// What is wrong with it.
        reason: String,
    },
    /// The array has no such axis.
    #[error("{operation}: axis {axis} is out of range for shape {shape:?}")]
    #[non_exhaustive]
    AxisOutOfRange {
        /// The operation that was called.
        operation: &'static str,
        /// The axis, as given.
        axis: i128,
        /// The array's shape.
        shape: Vec<usize>,
    },
    /// An index or a slice bound lies outside its axis.
    #[error("{operation}: index {index} is out of range for axis {axis} of shape {shape:?}")]
    #[non_exhaustive]
    IndexOutOfRange {
        /// The operation that was called.
        operation: &'static str,
        /// The index, as given.
        index: i128,
        /// The axis it was applied to.
        axis: usize,
        /// The array's shape.
        shape: Vec<usize>,
    },
    /// An argument other than a shape, axis or index is unusable.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidArgument {
        /// The operation that was called.
        operation: &'static str,
        /// What is wrong with the argument.
        reason: String,
    },
    /// Data has another element type than the one asked for.
    #[error("{operation}: the data is {found}, not {expected}; {remedy}")]
    #[non_exhaustive]
    DTypeMismatch {
        /// The operation that was called.
        operation: &'static str,
        /// The type asked for.
        expected: DType,
        /// The type of the data.
        found: DType,
        /// What to do instead.
        remedy: &'static str,
    },
    /// A [`Formula`](crate::Formula) is malformed, or does not suit its inputs.
    #[error("formula, column {column}: {reason}")]
    #[non_exhaustive]
    Formula {
        /// Where the fault is, in characters from 1.
        column: usize,
        /// What is wrong, or what was expected.
        reason: String,
    },
    /// One expression uses arrays on two OpenCL devices.
    #[error("an expression uses two devices or queues, {left} and {right}; move one array with to_device")]
    #[non_exhaustive]
    DeviceMismatch {
        /// The name of one device.
        left: String,
        /// The name of the other.
        right: String,
    },
    /// A matrix is singular, not positive definite or not finite, or an iteration on it has not converged.
    #[error("{operation}: matrix {matrix} {reason}")]
    #[non_exhaustive]
    Linalg {
        /// The operation that was called.
        operation: &'static str,
        /// The index of the first such matrix in its batch, counted in row-major order.
        matrix: usize,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// No device matches a request.
    #[error("no device matches {query:?}: {reason}")]
    #[non_exhaustive]
    NoDevice {
        /// What was asked for.
        query: String,
        /// What was found instead, and why.
        reason: String,
    },
    /// An allocation failed, even after cached memory was released, or is larger than a device allows.
    #[error("out of memory on {device}: could not allocate {bytes} bytes{}", past(limit))]
    #[non_exhaustive]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// The size of the request.
        bytes: u128,
        /// The largest buffer that the device allows, in bytes, if the request exceeds that.
        limit: Option<u128>,
    },
    /// The OpenCL compiler rejected a program.
    #[error("an OpenCL program did not build on {device}:\n{log}")]
    #[non_exhaustive]
    Build {
        /// The device's name.
        device: String,
        /// The compiler's log.
        log: String,
    },
    /// An OpenCL call failed.
    #[error("OpenCL failed to {action} on {device}: {status}")]
    #[non_exhaustive]
    Driver {
        /// The device's name.
        device: String,
        /// What was being done.
        action: &'static str,
        /// The driver's answer.
        status: String,
    },
    /// Reading or writing failed.
    #[error("{}{cause}", prefix(path))]
    #[non_exhaustive]
    Io {
        /// The file, if one was named.
        path: Option<PathBuf>,
        /// The system's error.
        cause: Arc<std::io::Error>,
    },
    /// A file is damaged, or uses a part of its format that is not supported.
    #[error("{}cannot read {format}: {reason}", prefix(path))]
    #[non_exhaustive]
    Format {
        /// The file, if one was named.
        path: Option<PathBuf>,
        /// The format expected, such as `.npy`.
        format: &'static str,
        /// What is wrong.
        reason: String,
    },
    /// A closure that was given to a [`Chunked`](crate::chunked::Chunked) array panicked.
    #[error("a closure panicked: {message}")]
    #[non_exhaustive]
    Panic {
        /// What it panicked with.
        message: String,
    },
    /// Work failed on another rank of a [`Cluster`](crate::chunked::Cluster).
    #[error("rank {rank} failed: {reason}")]
    #[non_exhaustive]
    Remote {
        /// The rank on which the work failed.
        rank: usize,
        /// The text of its error.
        reason: String,
    },
}

fn prefix(path: &Option<PathBuf>) -> String {
    path.as_ref().map_or_else(String::new, |path| format!("{}: ", path.display()))
}

fn past(limit: &Option<u128>) -> String {
    limit.map_or_else(String::new, |limit| format!(", as the limit for one buffer there is {limit} bytes"))
}

/// A hint for a shape mismatch in an operation that does not broadcast, where the shapes alone do not show the cause.
fn misfit(operation: &str, left: &[usize], right: &[usize]) -> &'static str {
    let pairs_axes = matches!(operation, "windows" | "convolve" | "correlate");
    if pairs_axes && left.len() != right.len() { ": they must have the same number of axes" } else { "" }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Error {
        Error::Io { path: None, cause: Arc::new(cause) }
    }
}

impl Error {
    pub(crate) fn mismatch(operation: &'static str, left: &[usize], right: &[usize]) -> Error {
        Error::ShapeMismatch { operation, left: left.to_vec(), right: right.to_vec() }
    }

    pub(crate) fn shape(operation: &'static str, shape: &[usize], reason: impl Into<String>) -> Error {
        Error::InvalidShape { operation, shape: shape.to_vec(), reason: reason.into() }
    }

    pub(crate) fn argument(operation: &'static str, reason: impl Into<String>) -> Error {
        Error::InvalidArgument { operation, reason: reason.into() }
    }

    pub(crate) fn format(format: &'static str, reason: impl std::fmt::Display) -> Error {
        Error::Format { path: None, format, reason: reason.to_string() }
    }

    pub(crate) fn out_of_memory(device: &str, bytes: u128) -> Error {
        Error::OutOfMemory { device: device.into(), bytes, limit: None }
    }

    /// Makes a shape, axis or matrix error name `caller`, the operation that the user called, instead of an inner one.
    pub(crate) fn in_operation(mut self, caller: &'static str) -> Error {
        if let Error::ShapeMismatch { operation, .. }
        | Error::InvalidShape { operation, .. }
        | Error::Linalg { operation, .. }
        | Error::AxisOutOfRange { operation, .. } = &mut self
        {
            *operation = caller;
        }
        self
    }

    /// Names the file that an I/O or format error came from.
    pub(crate) fn in_file(mut self, file: &Path) -> Error {
        if let Error::Io { path, .. } | Error::Format { path, .. } = &mut self {
            *path = Some(file.to_owned());
        }
        self
    }
}

thread_local! {
    /// The first error of each `checked` call under way on this thread, innermost last.
    static SCOPES: RefCell<Vec<Option<Error>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work`, returning the first wrong shape, axis or index as an error instead of panicking.
///
/// Nothing unwinds: the faulty call yields a failed array, as does everything computed from it, and `work` carries on
/// to its end. Only calls on the current thread are covered, and not those in the closure of
/// [`mapv_host`](crate::NdArray::mapv_host). If `work` itself waits in rayon, as `join` and `par_iter` do, the thread
/// may run other jobs of its pool meanwhile, and their errors are caught here too. To avoid that, call `checked` inside
/// the closures that you give to rayon.
///
/// ```
/// use ndfuse::{array, checked};
/// let (a, b) = (array![1, 2, 3], array![1, 2]);
/// let error = checked(|| (&a + &b).to_vec()).unwrap_err();
/// assert_eq!(error.to_string(), "add: shapes [3] and [2] do not fit together");
/// ```
pub fn checked<R, E: From<Error>>(work: impl FnOnce() -> Result<R, E>) -> Result<R, E> {
    /// Leaves the scope even if `work` panics for reasons of its own.
    struct Scope;
    impl Drop for Scope {
        fn drop(&mut self) {
            SCOPES.with_borrow_mut(Vec::pop);
        }
    }

    SCOPES.with_borrow_mut(|scopes| scopes.push(None));
    let _scope = Scope;
    let result = work();
    match SCOPES.with_borrow_mut(|scopes| scopes.last_mut().and_then(Option::take)) {
        Some(error) => Err(error.into()),
        None => result,
    }
}

/// Runs `work` outside every [`checked`] that is under way on this thread.
pub(crate) fn unchecked<R>(work: impl FnOnce() -> R) -> R {
    /// Puts the scopes back even if `work` panics.
    struct Suspended(Vec<Option<Error>>);
    impl Drop for Suspended {
        fn drop(&mut self) {
            SCOPES.set(std::mem::take(&mut self.0));
        }
    }

    let _suspended = Suspended(SCOPES.take());
    work()
}

/// Reports misuse by a call that cannot return an error: to [`checked`], or else by panicking.
#[cold]
#[track_caller]
pub(crate) fn raise(error: &Error) {
    let recorded = SCOPES.with_borrow_mut(|scopes| {
        scopes.last_mut().map(|first| _ = first.get_or_insert_with(|| error.clone()))
    });
    if recorded.is_none() {
        panic!("{error}");
    }
}
