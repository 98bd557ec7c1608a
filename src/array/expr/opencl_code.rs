//! [`OpenClCode`]: a user's OpenCL C as part of a fused kernel.

use std::fmt;
use std::sync::Arc;

use crate::array::operand::{OperandRef, combine};
use crate::array::{Element, NdArray, Operand};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::exec::converted;
use crate::graph::{Action, View};
use crate::ir::Snippet;

const NAME: &str = "OpenClCode";
/// The limit on the number of inputs, and separately on the number of outputs.
const MAX_NAMES: usize = 32;

/// OpenCL C statements that compute elements of some outputs from elements of some inputs.
///
/// Each input and output is a variable with the name that you gave it, and outputs start as zero. `f16` and `bf16`
/// appear as `float`, and complex numbers as `float2` or `double2`. The code is lazy, and fuses with the work around
/// it. A kernel runs the code once for each element, however many of the outputs that kernel uses.
///
/// ```
/// use ndfuse::{Device, OpenClCode, array};
/// # let Ok(device) = Device::find("opencl") else { return Ok(()) };
/// let n = array![6u32, 27].to_device(&device)?;
/// let code = OpenClCode::new("for (peak = n; n != 1; steps++) peak = max(peak, n = next(n));")
///     .helpers("uint next(uint n) { return n % 2 ? 3 * n + 1 : n / 2; }")
///     .input("n", &n)
///     .output::<u32>("peak")
///     .output::<u8>("steps");
/// // SAFETY: the code uses nothing but its variables, and ends for these inputs.
/// let outputs = unsafe { code.build() }?;
/// assert_eq!(outputs.get::<u8>("steps")?.to_vec()?, [8, 111]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
#[derive(Clone)]
pub struct OpenClCode {
    snippet: Snippet,
    inputs: Vec<View>,
    outputs: Vec<DType>,
}

/// The pending outputs of an [`OpenClCode`]. See the [example](OpenClCode).
#[derive(Clone)]
pub struct Outputs(Vec<(String, View)>);

impl OpenClCode {
    /// Code whose statements are `body`. See the [example](OpenClCode).
    #[must_use]
    pub fn new(body: impl Into<String>) -> OpenClCode {
        let snippet = Snippet { body: body.into(), ..Snippet::default() };
        OpenClCode { snippet, inputs: Vec::new(), outputs: Vec::new() }
    }

    /// Adds functions, types, constants or macros for the body to use. See the [example](OpenClCode).
    #[must_use]
    pub fn helpers(mut self, source: &str) -> OpenClCode {
        self.snippet.helpers.extend([source, "\n"]);
        self
    }

    /// Adds an input: an array, a view, pending work or a scalar. Inputs broadcast together. See the
    /// [example](OpenClCode).
    #[must_use]
    pub fn input<T: Element>(mut self, name: &str, value: impl Operand<T>) -> OpenClCode {
        self.snippet.inputs.push((name.to_owned(), T::DTYPE.widened()));
        self.inputs.push(converted(&value.argument().to_view(), T::DTYPE.widened()));
        self
    }

    /// Adds an output, of the shape that the inputs broadcast to. See the [example](OpenClCode).
    #[must_use]
    pub fn output<T: Element>(mut self, name: &str) -> OpenClCode {
        self.snippet.outputs.push((name.to_owned(), T::DTYPE.widened()));
        self.outputs.push(T::DTYPE);
        self
    }

    /// Checks that the code compiles, and gives its outputs without computing them. See the
    /// [example](OpenClCode).
    ///
    /// # Safety
    /// The code runs unchecked, and with a CPU driver it runs inside this process. For every element it must terminate,
    /// be free of undefined behaviour, touch no memory but its own variables and constants, and use no work-item
    /// function or barrier. It may be run any number of times for an element.
    ///
    /// # Errors
    /// [`Error::Build`] has the compiler's log, with lines counted from the start of the body (`snippet`)
    /// or of the `helpers`. It is also an error if no input is on an OpenCL device, the shapes do not
    /// broadcast, a name is not a distinct C identifier, or there are over 32 inputs or outputs, or no output.
    pub unsafe fn build(&self) -> Result<Outputs> {
        self.check_names()?;
        self.inputs.iter().try_for_each(|input| input.node.buffer().map(drop))?;
        let Some(device) =
            self.inputs.iter().map(|input| input.node.device()).find(|device| !device.is_host())
        else {
            return Err(Error::argument(
                NAME,
                "no input is on an OpenCL device; move one there with to_device",
            ));
        };
        let snippet = Arc::new(self.snippet.clone());
        let args: Vec<_> = self.inputs.iter().map(OperandRef::array).collect();
        let output = |(part, ((name, wide), &dtype)): (usize, (&(String, DType), &DType))| {
            let view = combine(NAME, Action::Snippet(Arc::clone(&snippet), part), *wide, &args)?;
            view.node.buffer()?;
            Ok((name.clone(), converted(&view, dtype)))
        };
        let outputs =
            snippet.outputs.iter().zip(&self.outputs).enumerate().map(output).collect::<Result<_>>()?;
        device.check(&snippet)?;
        Ok(Outputs(outputs))
    }

    fn check_names(&self) -> Result<()> {
        let Snippet { inputs, outputs, .. } = &self.snippet;
        if inputs.len() > MAX_NAMES || !(1..=MAX_NAMES).contains(&outputs.len()) {
            let counts = format!("{} and {}", inputs.len(), outputs.len());
            let reason =
                format!("it takes up to {MAX_NAMES} inputs and 1 to {MAX_NAMES} outputs, not {counts}");
            return Err(Error::argument(NAME, reason));
        }
        let names: Vec<&str> = inputs.iter().chain(outputs).map(|variable| variable.0.as_str()).collect();
        for (index, name) in names.iter().enumerate() {
            let is_identifier = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let problem = match () {
                _ if !is_identifier => "is not a C identifier",
                _ if name.starts_with("ndfuse_") => "starts with the reserved `ndfuse_`",
                _ if names[..index].contains(name) => "is given twice",
                _ => continue,
            };
            return Err(Error::argument(NAME, format!("the name {name:?} {problem}")));
        }
        Ok(())
    }
}

impl Outputs {
    /// The output called `name`. See the [example](OpenClCode).
    ///
    /// # Errors
    /// If no output has that name, or it was declared with a type other than `T`.
    pub fn get<T: Element>(&self, name: &str) -> Result<NdArray<T>> {
        match self.0.iter().find(|output| output.0 == name) {
            Some((_, view)) if view.node.dtype == T::DTYPE => Ok(NdArray::new(view.clone())),
            Some((_, view)) => Err(Error::DTypeMismatch {
                operation: "Outputs::get",
                expected: T::DTYPE,
                found: view.node.dtype,
                remedy: "get it as it was declared, and cast that",
            }),
            None => Err(Error::argument("Outputs::get", format!("there is no {name:?} among {self:?}"))),
        }
    }
}

impl fmt::Debug for OpenClCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple(NAME).field(&self.snippet).finish()
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.0.iter().map(|(name, view)| (name, view.node.dtype))).finish()
    }
}
