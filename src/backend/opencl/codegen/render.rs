//! Writes a planned kernel as OpenCL C, by filling in one of the files in `kernels/`.

use std::fmt::Write;

use super::files::{Definition, Template};
use super::indexing::{Factor, IndexExpr, IndexTerm, Packing, Packs, Size, Sizes};
use super::key::{COL, ProgramKey, ROW};
use super::scalar::raw_type;
use super::scalar::{Functions, c_type, from_bits};
use crate::backend::opencl::Limits;
use crate::ir::{Instr, Kind, Value};

/// The macro through which a hand-written kernel runs its epilogue on `count` packs of `results`. Its other arguments
/// are expressions of `nth`, the pack's number. All loads come first, since a compiler cannot move them past a store.
const EMIT_PACKS: &str = "#define EMIT_PACKS(count, is_inside, position) {
    enum { PACKS = count };
    $arrays
    EACH(nth, PACKS) if (is_inside) {
        const index_t i = position;
        const int e = nth * WIDTH;
        $load_pack
    }
    EACH(nth, PACKS) if (is_inside) {
        const index_t i = position;
        const int e = nth * WIDTH;
        EACH(in_pack, WIDTH) {
            const int e = nth * WIDTH + in_pack;
            $compute
        }
        $store_pack
    }
}";

pub(crate) fn extensions(limits: &Limits) -> &'static str {
    if limits.has_f64 { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" } else { "" }
}

/// Generated lines, under the name of the `$name` line that they replace in a kernel file.
pub(super) type Slots = Vec<(&'static str, Vec<String>)>;

pub(super) fn fill(template: &str, slots: &[(&str, Vec<String>)]) -> String {
    let mut text = String::new();
    for line in template.lines() {
        let Some((indent, name)) = line.split_once('$') else {
            text.extend([line, "\n"]);
            continue;
        };
        let (_, lines) =
            slots.iter().find(|slot| slot.0 == name).expect("every slot of a template is filled");
        lines.iter().for_each(|line| text.extend([indent, line, "\n"]));
    }
    text
}

/// Writes the generated parts of a program. In them, access `n` reads or writes a buffer `b…` at position
/// `AT{n}(indices)`, through the private array `a{n}`.
pub(super) struct Writer<'a> {
    pub key: &'a ProgramKey,
    /// The names of the flat indices.
    pub indices: &'a [&'a str],
    pub defines: String,
    pub functions: Functions,
    /// What goes between the scalar functions and the kernel.
    pub declarations: String,
}

fn size_name(size: Size) -> String {
    match size {
        Size::Named(name) | Size::NamedDivisor(name) => name.to_owned(),
        Size::Inside { axis } => format!("INSIDE{axis}"),
        Size::Factor { access, axis } => format!("STEP{access}_{axis}"),
    }
}

impl Writer<'_> {
    pub fn define(&mut self, name: &str, value: impl std::fmt::Display) {
        _ = writeln!(self.defines, "#define {name} {value}");
    }

    fn index_expr(&self, access: usize) -> &IndexExpr {
        &self.key.division.index_exprs[access]
    }

    /// Defines the constants and the `AT` macros. Returns the kernel's parameters, and the lines that unpack its
    /// arguments.
    pub fn interface(&mut self, sizes: Option<&Sizes>, limits: &Limits) -> Slots {
        let (key, division) = (self.key, &self.key.division);
        _ = writeln!(self.defines, "typedef {} index_t;", if division.wide { "ulong" } else { "uint" });
        self.define("HAS_FMA", u8::from(limits.has_fma));
        self.define("GROUP", division.group);
        self.define("WIDTH", division.width);

        let mut arguments = Vec::new();
        let mut argument = |declaration: String, convert: &dyn Fn(&str) -> String| {
            arguments
                .push(format!("const {declaration} = {};", convert(&format!("WORD({})", arguments.len()))));
        };
        for access in 0..division.index_exprs.len() {
            argument(format!("index_t offset{access}"), &str::to_owned);
        }
        for (value, instr) in
            key.instrs.iter().enumerate().filter(|(_, instr)| matches!(instr.kind, Kind::Scalar(_)))
        {
            argument(format!("{} s{value}", c_type(instr.dtype)), &|word| from_bits(instr.dtype, word));
        }
        for (number, reduction) in key.reductions.iter().enumerate() {
            (0..reduction.combine.code.scalars.len())
                .for_each(|k| argument(format!("ulong reduction{number}_word{k}"), &str::to_owned));
        }
        for (index, &size) in division.sizes.iter().enumerate() {
            let name = size_name(size);
            match sizes {
                Some(sizes) => self.define(&name, format!("((index_t){}L)", sizes[index])),
                None => argument(format!("index_t {name}"), &str::to_owned),
            }
            if size.is_divisor() && sizes.is_none() && !division.wide {
                argument(format!("ulong {name}_MAGIC"), &str::to_owned);
                self.define(&format!("BY_{name}(i)"), format!("DIVIDE(i, {name}_MAGIC)"));
            } else if size.is_divisor() {
                self.define(&format!("BY_{name}(i)"), format!("((i) / {name})"));
            }
        }
        let template = key.template();
        template
            .iter()
            .flat_map(|template| &template.values)
            .for_each(|name| argument(format!("index_t {name}"), &str::to_owned));
        for (access, index_expr) in division.index_exprs.iter().enumerate() {
            let terms: String = index_expr.terms.iter().map(|term| self.term(access, term)).collect();
            self.define(
                &format!("AT{access}({})", self.indices.join(", ")),
                format!("(offset{access}{terms})"),
            );
        }

        let own =
            template.iter().flat_map(|template| &template.buffers).map(|(name, element, is_written)| {
                format!("global {}{element} *restrict {name},", if *is_written { "" } else { "const " })
            });
        let mut parameters: Vec<String> =
            own.chain(key.buffers().map(|buffer| self.buffer_parameter(buffer))).collect();
        if key.spills(arguments.len(), limits) {
            self.define("WORD(k)", "words[k]");
            parameters.push("global const ulong *words".into());
        } else {
            _ = writeln!(self.defines, "typedef struct {{ ulong at[{}]; }} Words;", arguments.len());
            self.define("WORD(k)", "words.at[k]");
            parameters.push("const Words words".into());
        }
        arguments.extend((0..key.calls.len()).map(|call| format!("ndfuse_outputs{call} call{call};")));
        vec![("parameters", parameters), ("arguments", arguments)]
    }

    /// Declares a buffer parameter. It is not `restrict`, because an output may reuse an input's memory.
    fn buffer_parameter(&self, buffer: usize) -> String {
        let index_exprs = &self.key.division.index_exprs;
        let mut accesses =
            (0..index_exprs.len()).filter(|&access| index_exprs[access].buffer == Some(buffer)).peekable();
        let element = accesses.peek().map_or("void", |&access| c_type(index_exprs[access].dtype));
        format!(
            "global {}{element} *b{buffer},",
            if accesses.any(|access| self.is_stored(access)) { "" } else { "const " }
        )
    }

    fn term(&self, access: usize, term: &IndexTerm) -> String {
        let index = self.indices[term.index];
        let quotient =
            if term.divided { format!("BY_INSIDE{}({index})", term.axis) } else { format!("({index})") };
        Writer::scaled(access, term, &quotient)
    }

    fn scaled(access: usize, term: &IndexTerm, quotient: &str) -> String {
        match term.factor {
            Factor::Plus => format!(" + {quotient}"),
            Factor::Minus => format!(" - {quotient}"),
            Factor::Size => {
                format!(" + {quotient} * {}", size_name(Size::Factor { access, axis: term.axis }))
            }
        }
    }

    pub fn is_stored(&self, access: usize) -> bool {
        self.key.stores.iter().any(|store| store.access == access)
    }

    pub fn loads(&self) -> impl Iterator<Item = usize> + use<'_> {
        self.key.instrs.iter().filter_map(|instr| match instr.kind {
            Kind::Load(access) => Some(access as usize),
            _ => None,
        })
    }

    fn stores(&self) -> impl Iterator<Item = usize> + use<'_> {
        self.key.stores.iter().map(|store| store.access)
    }

    /// The position of the current pack's first element, or of its element `k` if `shift` is set.
    pub fn position(&self, access: usize, shift: bool) -> String {
        let along = self.index_expr(access).packs.along;
        let index = |(index, name): (usize, &&str)| {
            format!("{name}{}", if shift && index == along { " + k" } else { "" })
        };
        format!("AT{access}({})", self.indices.iter().enumerate().map(index).collect::<Vec<_>>().join(", "))
    }

    /// Moves element `k` of the current pack between memory at `position` and the private array.
    pub fn assignment(&self, access: usize, position: &str) -> String {
        match self.index_expr(access).buffer {
            Some(buffer) if self.is_stored(access) => format!("b{buffer}[{position}] = a{access}[e + k];"),
            Some(buffer) => format!("a{access}[e + k] = b{buffer}[{position}];"),
            None => format!("a{access}[e + k] = {position};"),
        }
    }

    /// Loads or stores element `k` of the current pack.
    pub fn move_one(&self, access: usize) -> String {
        self.assignment(access, &self.position(access, true))
    }

    /// Loads or stores the whole of the current pack, which starts at `e` in the private array.
    pub fn move_pack(&self, access: usize) -> String {
        let index_expr = self.index_expr(access);
        if !index_expr.may_wrap || index_expr.packing == Packing::Scattered {
            return self.move_as(access, index_expr.packing);
        }
        let (first, last) = (self.position(access, false) + &self.step(access), self.position(access, true));
        let [straight, scattered] =
            [index_expr.packing, Packing::Scattered].map(|way| self.move_as(access, way));
        let k = index_expr.packs.width - 1;
        format!("{{ const int k = {k}; if ({first} == {last}) {{ {straight} }} else {{ {scattered} }} }}")
    }

    /// The term that gives the distance from a pack's first element to its element `k`, provided that the pack does not
    /// cross the end of an axis.
    fn step(&self, access: usize) -> String {
        let index_expr = self.index_expr(access);
        let innermost =
            index_expr.terms.iter().find(|term| term.index == index_expr.packs.along && !term.divided);
        innermost.map_or_else(String::new, |term| Writer::scaled(access, term, "k"))
    }

    fn move_as(&self, access: usize, packing: Packing) -> String {
        let (index_expr, first) = (self.index_expr(access), self.position(access, false));
        let Packs { width, is_ragged, .. } = index_expr.packs;
        let each = format!("EACH(k, {width}){}", if is_ragged { " if (k < LEFT)" } else { "" });
        let (element, buffer) = match (packing, index_expr.buffer) {
            // Spelling out the index's low bits lets the compiler share work between neighbours, for example when
            // generating random bits.
            (Packing::Dense, None) => {
                return format!(
                    "{each} a{access}[e + k] = (({}){first} & -{width}) | k;",
                    c_type(index_expr.dtype)
                );
            }
            (Packing::Scattered, _) => return format!("{each} {}", self.move_one(access)),
            (Packing::Strided, _) | (_, None) => {
                return format!("{each} {}", self.assignment(access, &(first + &self.step(access))));
            }
            (_, Some(buffer)) => (c_type(index_expr.dtype), buffer),
        };
        let types = format!("{element}, {}", raw_type(index_expr.dtype.size() * width));
        let pack = format!("{types}, {width}, a{access} + e, b{buffer}");
        match (packing, self.is_stored(access)) {
            (Packing::Shifted, true) => format!("STORE_SHIFTED({types}, a{access}, b{buffer}, AT{access})"),
            (Packing::Shifted, false) if is_ragged => {
                format!("LOAD_SHIFTED({pack}, {first}, min(LEFT, (index_t){width}))")
            }
            (Packing::Shifted, false) => format!("LOAD_SHIFTED({pack}, {first}, {width})"),
            (Packing::Reversed, false) => format!("LOAD_REVERSED({pack} + {first})"),
            (Packing::Reversed, true) => format!("{each} {}", self.move_one(access)),
            (_, false) => format!("LOAD_PACK({pack} + {first})"),
            (_, true) => format!("STORE_PACK({pack} + {first})"),
        }
    }

    /// Declares the private array of an access. Elements past the end are computed too, from zeros.
    pub fn array(&self, access: usize, len: &str) -> String {
        format!("{} a{access}[{len}] = {{0}};", c_type(self.index_expr(access).dtype))
    }

    /// The expression for an instruction's value, or `None` for a load or a reduction's result. `name` gives the names
    /// of other values, and `exists` is the condition that the element lies inside the domain.
    pub fn expression(
        &mut self,
        instrs: &[Instr],
        value: Value,
        name: impl Fn(Value) -> String,
        exists: &str,
    ) -> Option<String> {
        let instr = &instrs[value.index()];
        match instr.kind {
            Kind::Gather(access, position) => Some(format!(
                "b{}[{}]",
                self.index_expr(access as usize).buffer.expect("it is in memory"),
                name(position)
            )),
            Kind::Parameter(_) => Some("results[e]".into()),
            Kind::Scalar(_) => Some(format!("s{}", value.0)),
            Kind::Constant(bits) => Some(from_bits(instr.dtype, &format!("{bits:#x}ul"))),
            Kind::Apply(op, _) => {
                let args: Vec<_> =
                    instr.args().iter().map(|&arg| (instrs[arg.index()].dtype, name(arg))).collect();
                Some(self.functions.call(op, instr.dtype, &args))
            }
            Kind::Output { call, part } => {
                let is_sibling =
                    |other: &Instr| matches!(other.kind, Kind::Output { call: same, .. } if same == call);
                if instrs[..value.index()].iter().any(is_sibling) {
                    return Some(format!("call{call}.p{part}"));
                }
                let args: String = self.key.calls[usize::from(call)]
                    .args
                    .iter()
                    .map(|&arg| format!(", {}", name(arg)))
                    .collect();
                Some(format!("(call{call} = ndfuse_snippet{call}({exists}{args}), call{call}.p{part})"))
            }
            _ => None,
        }
    }

    /// The slots that every elementwise template has.
    fn elementwise(&mut self) -> Slots {
        let key = self.key;
        let name = |value: Value| match key.instrs[value.index()].kind {
            Kind::Load(access) => format!("a{access}[e]"),
            _ => format!("v{}", value.0),
        };
        let mut compute = Vec::new();
        for (index, instr) in (0..).zip(&key.instrs) {
            let expression = self.expression(&key.instrs, Value(index), name, "EXISTS(e)");
            compute.extend(
                expression
                    .map(|expression| format!("const {} v{index} = {expression};", c_type(instr.dtype))),
            );
        }
        compute
            .extend(key.stores.iter().map(|store| format!("a{}[e] = {};", store.access, name(store.value))));
        vec![
            (
                "arrays",
                self.loads().chain(self.stores()).map(|access| self.array(access, "PACKS * WIDTH")).collect(),
            ),
            ("compute", compute),
            ("store_pack", self.stores().map(|access| self.move_pack(access)).collect()),
        ]
    }

    pub fn map(&mut self, packs: usize) -> Slots {
        self.define("PACKS", packs);
        let mut slots = self.elementwise();
        slots.extend([
            ("load_pack", self.loads().map(|access| self.move_pack(access)).collect()),
            ("load_one", self.loads().map(|access| self.move_one(access)).collect()),
            ("store_one", self.stores().map(|access| self.move_one(access)).collect()),
        ]);
        slots
    }

    /// Defines a hand-written kernel's constants, and the macros `EMIT` and `EMIT_PACKS` if it has an epilogue.
    pub fn template(&mut self, template: &Template) -> Slots {
        for &(name, definition) in &template.definitions {
            match definition {
                Definition::Number(number) => self.define(name, number),
                Definition::Bits(bits) => self.define(name, format!("{bits:#x}ul")),
                Definition::Text(text) => self.define(name, text),
            }
        }
        if !self.key.stores.is_empty() {
            let mut slots = self.elementwise();
            slots.push(("load_pack", self.loads().map(|access| self.move_pack(access)).collect()));
            self.declarations += &fill(EMIT_PACKS, &slots).trim_end().replace('\n', " \\\n");
            self.declarations +=
                "\n#define EMIT(position) EMIT_PACKS(1, true, position)\n#define EXISTS(e) true\n";
        }
        vec![("stages", template.stages.iter().map(|[a, b, c]| format!("STAGE({a}, {b}, {c})")).collect())]
    }

    pub fn tile(&mut self, rows: usize, cols: usize, height: usize) -> Slots {
        self.define("HEIGHT", height);
        self.define("TILE_ROWS", rows);
        self.define("TILE_COLS", cols);
        self.define(
            "STAGED",
            u8::from(self.key.division.index_exprs.iter().any(|index_expr| index_expr.packs.along == ROW)),
        );
        let mut slots = self.elementwise();
        let each = |along, line: &dyn Fn(usize) -> String| {
            self.loads().filter(|&n| self.index_expr(n).packs.along == along).map(line).collect()
        };
        slots.extend([
            (
                "tiles",
                each(ROW, &|n| {
                    let dtype = self.index_expr(n).dtype;
                    // Padding by a whole word keeps the rows aligned, so that narrow elements can be written a word at
                    // a time.
                    let padding = if height > self.key.division.width { 4 / dtype.size() } else { 1 };
                    format!(
                        "local {} tile{n}[TILE_COLS][TILE_ROWS + {padding}] __attribute__((aligned(4)));",
                        c_type(dtype)
                    )
                }),
            ),
            ("load_crossing", each(ROW, &|n| self.move_pack(n))),
            ("load_pack", each(COL, &|n| self.move_pack(n))),
            ("write_tiles", each(ROW, &|n| format!("EACH(k, HEIGHT) tile{n}[c][r + k] = a{n}[e + k];"))),
            ("read_tiles", each(ROW, &|n| format!("EACH(k, WIDTH) a{n}[e + k] = tile{n}[c + k][r];"))),
        ]);
        slots
    }
}
