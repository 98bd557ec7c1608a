//! OpenCL C for types and scalar operations.

use std::collections::BTreeMap;

use crate::dtype::DType;
use crate::ir::{Function, Kind, MathFunction};
use crate::op::Op;

/// The OpenCL type that holds an element. Halves are kept as their bits, which needs no extension.
pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool | DType::U8 => "uchar",
        DType::I8 => "char",
        DType::I16 => "short",
        DType::I32 => "int",
        DType::I64 => "long",
        DType::U16 | DType::F16 | DType::BF16 => "ushort",
        DType::U32 => "uint",
        DType::U64 => "ulong",
        DType::F32 => "float",
        DType::F64 => "double",
        DType::ComplexF32 => "float2",
        DType::ComplexF64 => "double2",
    }
}

/// An unsigned type of `bytes` bytes.
pub(crate) fn raw_type(bytes: usize) -> &'static str {
    ["uchar", "ushort", "uint", "ulong", "uint4"][bytes.ilog2() as usize]
}

/// An expression that reinterprets the low bits of the `ulong` expression `bits` as an element.
pub(super) fn from_bits(dtype: DType, bits: &str) -> String {
    format!("as_{}(({}){bits})", c_type(dtype), raw_type(dtype.size()))
}

/// The functions that a program calls, by name.
#[derive(Default)]
pub(super) struct Functions {
    exact: BTreeMap<String, String>,
    /// The math functions. They call the exact functions, so they are defined after them.
    math: BTreeMap<String, String>,
}

impl Functions {
    /// An expression for `op` of the named arguments, with a result of type `to`.
    pub fn call(&mut self, op: Op, to: DType, args: &[(DType, String)]) -> String {
        let (from, first) = (args[0].0, &args[0].1);
        let list = || args.iter().map(|arg| arg.1.as_str()).collect::<Vec<_>>().join(", ");
        let (name, (parameters, text)) = match op {
            Op::Select => return format!("{first} ? {} : {}", args[1].1, args[2].1),
            Op::Complex => return format!("({})({})", c_type(to), list()),
            Op::Re => return format!("{first}.x"),
            Op::Im => return format!("{first}.y"),
            Op::Bitcast => return format!("as_{}({first})", c_type(to)),
            Op::Cast | Op::Narrow => {
                (format!("{}_{from}_to_{to}", op.name()), (&["x"][..], conversion(op, from, to)))
            }
            _ => match op.opencl(from) {
                Some((parameters, text)) => (format!("{}_{from}", op.name()), (parameters, text.to_owned())),
                None => return format!("{}({})", self.define_math(op, args), list()),
            },
        };
        let call = format!("{name}({})", list());
        self.exact.entry(name).or_insert_with_key(|name| {
            let parameters =
                args.iter().zip(parameters).map(|(arg, name)| format!("{} {name}", c_type(arg.0)));
            let (parameters, body) = (parameters.collect::<Vec<_>>().join(", "), instantiate(&text, from));
            let body = if body.contains("return") { body } else { format!("return {body};") };
            format!("{} {name}({parameters}) {{ {body} }}\n", c_type(to))
        });
        call
    }

    /// Defines a math function unless that has been done, and gives its name.
    fn define_math(&mut self, op: Op, args: &[(DType, String)]) -> String {
        let dtype = args[0].0;
        let name = format!("{}_{dtype}", op.name());
        if self.math.contains_key(&name) {
            return name;
        }
        let MathFunction { common, rare } =
            MathFunction::of(op, dtype).expect("the table defines every typed operation");
        let parameters = args.iter().enumerate().map(|(k, arg)| format!("{} x{k}", c_type(arg.0)));
        let (result, parameters) = (c_type(dtype), parameters.collect::<Vec<_>>().join(", "));
        let (mut helpers, mut detour) = (String::new(), String::new());
        if let Some([test, rare]) = rare {
            let (test, rare) = (self.body(&test), self.body(&rare));
            helpers = format!(
                "uchar {name}_is_rare({parameters}) {{\n{test}}}\n\
                 __attribute__((noinline)) {result} {name}_rare({parameters}) {{\n{rare}}}\n"
            );
            detour = format!("    if ({name}_is_rare(x0)) return {name}_rare(x0);\n");
        }
        let text = format!("{helpers}{result} {name}({parameters}) {{\n{detour}{}}}\n", self.body(&common));
        self.math.insert(name.clone(), text);
        name
    }

    /// The statements of a math function that `ir::math` has recorded.
    fn body(&mut self, Function { code, results }: &Function) -> String {
        let (mut text, mut values) = (String::new(), Vec::<(DType, String)>::new());
        for (place, instr) in code.instrs.iter().enumerate() {
            let value = match instr.kind {
                Kind::Parameter(k) => format!("x{k}"),
                Kind::Constant(bits) => from_bits(instr.dtype, &format!("{bits:#x}ul")),
                Kind::Apply(op, _) => {
                    let args: Vec<_> = instr.args().iter().map(|arg| values[arg.index()].clone()).collect();
                    let call = self.call(op, instr.dtype, &args);
                    text += &format!("    const {} v{place} = {call};\n", c_type(instr.dtype));
                    format!("v{place}")
                }
                kind => unreachable!("a math function has no {kind:?}"),
            };
            values.push((instr.dtype, value));
        }
        text + &format!("    return {};\n", values[results[0].index()].1)
    }

    pub fn definitions(&self) -> String {
        self.exact.values().chain(self.math.values()).map(String::as_str).collect()
    }
}

/// Replaces the placeholders of the operation table's text, and puts it on one line.
fn instantiate(text: &str, dtype: DType) -> String {
    let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((before, rest)) = text.split_once("LITERAL(")
        && let Some((digits, after)) = rest.split_once(')')
    {
        text = format!("{before}{digits}{}{after}", if dtype == DType::F32 { "f" } else { "" });
    }
    let bits = (8 * dtype.size()).to_string();
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut result = String::new();
    for piece in text.split_inclusive(|c| !is_word(c)) {
        let word = piece.trim_end_matches(|c| !is_word(c));
        result += match word {
            "T" => c_type(dtype),
            "U" => raw_type(dtype.size()),
            "W" => raw_type(dtype.size().max(4)),
            "BITS" => &bits,
            "FRACTION_BITS" if dtype == DType::F32 => "23",
            "FRACTION_BITS" => "52",
            "BIAS" if dtype == DType::F32 => "127",
            "BIAS" => "1023",
            _ => word,
        };
        result += &piece[word.len()..];
    }
    result
}

/// The text of a cast or a narrowing; see `op::rounding` for the latter.
fn conversion(op: Op, from: DType, to: DType) -> String {
    let text = match (op, from, to) {
        (Op::Narrow, DType::F64, _) => {
            "float nearest = x;
             return as_float((as_uint(nearest) - (fabs((T)nearest) > fabs(x))) | ((T)nearest != x));"
        }
        (Op::Narrow, ..) => {
            "U size = x < 0 ? -(U)x : (U)x, dropped = max(40 - (int)clz(size), 0), kept = size >> dropped;
             float narrow = (kept | (kept << dropped != size)) << dropped;
             return x < 0 ? -narrow : narrow;"
        }
        (_, DType::F16, _) => "vload_half(0, (const private half *)&x)",
        // The sign is copied as bits, or a compiler may remove a rounding to `f16` and back as a no-op.
        (_, _, DType::F16) => {
            "ushort bits; vstore_half_rte(fabs(x), 0, (private half *)&bits);
             return bits | as_uint(x) >> 16 & 0x8000;"
        }
        (_, DType::BF16, _) => "as_float((uint)x << 16)",
        (_, _, DType::BF16) => {
            "U bits = as_uint(x); return (x != x ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;"
        }
        (_, DType::F32 | DType::F64, _) if to.is_integer() => {
            // Drivers disagree on what the saturating conversions do near the bounds, and with NaN.
            let bits = 8 * to.size() - usize::from(to.is_signed());
            let (high, target) = (format!("{:#x}ul", u64::MAX >> (64 - bits)), c_type(to));
            let (floor, low) = if to.is_signed() {
                (format!("-0x1p{bits}f"), format!("~{high}"))
            } else {
                ("0".into(), "0".into())
            };
            return format!(
                "x >= 0x1p{bits}f ? ({target}){high} : x > {floor} ? ({target})x : x != x ? ({target})0 : ({target}){low}"
            );
        }
        // Mesa 22 compares a plainly widened `int` with a constant as if it had no sign.
        (_, DType::I32, DType::I64 | DType::U64) => "upsample(x >> 31, (uint)x)",
        _ => "x",
    };
    text.to_owned()
}
