//! The type in which a kernel holds the state of a reduction.
//!
//! It is a scalar or a vector, never a struct, because Mesa 25 loses assignments to arrays of structs.

use super::scalar::raw_type;
use super::scalar::{c_type, from_bits};
use crate::dtype::DType;
use crate::ir::{Instr, Reduction};

/// The types of a state's parts.
pub(super) struct StateType(Vec<DType>);

impl StateType {
    pub fn of(reduction: &Reduction, instrs: &[Instr]) -> StateType {
        StateType(reduction.inputs.iter().map(|input| instrs[input.index()].dtype).collect())
    }

    fn is_mixed(&self) -> bool {
        self.0.iter().any(|&dtype| dtype != self.0[0])
    }

    fn components(&self) -> usize {
        self.0.len().next_power_of_two()
    }

    fn component_bytes(&self) -> usize {
        self.0.iter().map(|dtype| dtype.size()).max().unwrap_or(1)
    }

    pub fn bytes(&self) -> usize {
        self.components() * self.component_bytes()
    }

    /// The OpenCL type of the state. If the parts differ in type, each is kept as its bits.
    pub fn c_type(&self) -> String {
        let component = if self.is_mixed() { raw_type(self.component_bytes()) } else { c_type(self.0[0]) };
        match self.components() {
            1 => component.to_owned(),
            count => format!("{component}{count}"),
        }
    }

    /// An expression for the state with these parts.
    pub fn pack(&self, parts: impl Iterator<Item = String>) -> String {
        let component = |(part, dtype): (String, &DType)| match self.is_mixed() {
            true => format!("as_{}({part})", raw_type(dtype.size())),
            false => part,
        };
        let mut components: Vec<String> = parts.zip(&self.0).map(component).collect();
        components.resize(self.components(), "0".into());
        format!("(({})({}))", self.c_type(), components.join(", "))
    }

    /// An expression for one part of `state`.
    pub fn part(&self, state: &str, part: usize) -> String {
        match self.components() {
            1 => state.to_owned(),
            _ if self.is_mixed() => from_bits(self.0[part], &format!("{state}.s{part}")),
            _ => format!("{state}.s{part}"),
        }
    }
}
