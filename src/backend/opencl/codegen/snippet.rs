//! Wraps a user's OpenCL C in a function, under names that nothing else in the program has.
//!
//! The user's text comes before all generated code, so generated names cannot shadow the user's. Its file-scope names
//! are renamed, so that they cannot clash with generated names or with another snippet's.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::scalar::c_type;
use crate::dtype::DType;
use crate::ir::Snippet;

/// Defines the function `ndfuse_snippet{number}`, which returns an `ndfuse_outputs{number}`. Its first parameter says
/// whether the element exists. If not, the user's code is skipped, since a loop in it might never end on the padding
/// past an array's end.
pub(crate) fn definition(snippet: &Snippet, number: usize) -> String {
    let (helpers, body) = (pieces(&snippet.helpers), pieces(&snippet.body));
    let mut declared = file_scope_names(&helpers);
    declared.extend(macro_names(&helpers).chain(macro_names(&body)));
    let rename =
        |name: &str| if declared.contains(name) { format!("{name}_ndfuse{number}") } else { name.to_owned() };
    let variable = |(name, dtype): &(String, DType)| {
        format!("{} {}", if *dtype == DType::Bool { "bool" } else { c_type(*dtype) }, rename(name))
    };

    let helpers: String = helpers.iter().map(|piece| rename(piece)).collect();
    let body: String = body
        .iter()
        .map(|&piece| if piece == "return" { "goto ndfuse_done".into() } else { rename(piece) })
        .collect();
    let parameters: String = snippet.inputs.iter().map(|input| format!(", {}", variable(input))).collect();
    let (mut fields, mut locals, mut results) = (String::new(), String::new(), String::new());
    for (part, output) in snippet.outputs.iter().enumerate() {
        fields += &format!("{} p{part}; ", c_type(output.1));
        locals += &format!("{} = 0; ", variable(output));
        results += &format!("{}, ", rename(&output.0));
    }
    format!(
        "#pragma OPENCL FP_CONTRACT OFF\n\
         #line 1 \"helpers\"\n{helpers}\n\n\
         #line 1 \"declarations\"\n\
         typedef struct {{ {fields}}} ndfuse_outputs{number};\n\
         ndfuse_outputs{number} ndfuse_snippet{number}(bool ndfuse_exists{parameters}) {{ {locals}if (ndfuse_exists) {{\n\
         #line 1 \"snippet\"\n{body}\n}}\n\
         #line 1 \"generated\"\n\
         ndfuse_done:; const ndfuse_outputs{number} ndfuse_results = {{{results}}}; return ndfuse_results; }}\n"
    )
}

/// Renumbers the lines in a build log by the source's `#line` directives, which NVIDIA and Mesa 26 ignore.
pub(crate) fn relocated(log: &str, source: &str) -> String {
    let place = |message: &str| {
        let located = ["<kernel>:", "input.cl:"].iter().find_map(|file| message.strip_prefix(file))?;
        let (number, rest) = located.split_once(':')?;
        let earlier: Vec<&str> = source.lines().take(number.parse().ok()?).collect();
        let (line, name) = earlier
            .iter()
            .rev()
            .enumerate()
            .find_map(|(back, line)| Some((back, line.strip_prefix("#line 1 ")?)))?;
        Some(format!("{}:{line}:{rest}", name.trim_matches('"')))
    };
    log.lines().map(|message| place(message).unwrap_or_else(|| message.to_owned()) + "\n").collect()
}

/// Wraps a program's source so that it can share a file with others. Its file-scope names, except `kept`, get `suffix`,
/// and its macros are undefined at its end.
pub(crate) fn isolated(source: &str, kept: &str, suffix: usize) -> String {
    let pieces = pieces(source);
    let macros: BTreeSet<&str> = macro_names(&pieces).collect();
    let renamed: BTreeSet<&str> = file_scope_names(&pieces)
        .into_iter()
        .filter(|name| *name != kept && !macros.contains(name))
        .collect();
    let defines = renamed.iter().map(|name| format!("#define {name} {name}_part{suffix}\n"));
    let undefines = renamed.iter().chain(&macros).map(|name| format!("#undef {name}\n"));
    defines.chain([source.to_owned()]).chain(undefines).collect()
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Cuts text into words, comments, literals, continued line ends and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let (mut pieces, mut rest) = (Vec::new(), text.trim_start_matches('\u{feff}'));
    while let Some(first) = rest.chars().next() {
        let mut is_escaped = false;
        let closes = |c| c == first && !is_escaped || (is_escaped = c == '\\' && !is_escaped, false).1;
        let len = match first {
            _ if rest.starts_with("//") => rest.find('\n'),
            _ if rest.starts_with("/*") => rest[2..].find("*/").map(|end| end + 4),
            _ if rest.starts_with("\\\n") || rest.starts_with("\\\r\n") => rest.find('\n').map(|end| end + 1),
            '"' | '\'' => rest[1..].find(closes).map(|end| end + 2),
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (piece, after) = rest.split_at(len.unwrap_or(rest.len()));
        pieces.push(piece);
        rest = after;
    }
    pieces
}

fn is_blank(piece: &str) -> bool {
    piece.trim().is_empty() || ["//", "/*", "\\"].iter().any(|start| piece.starts_with(start))
}

/// The pieces on each line, without whitespace and comments.
fn lines<'a>(pieces: &[&'a str]) -> impl Iterator<Item = Vec<&'a str>> {
    pieces
        .split(|&piece| piece == "\n")
        .map(|line| line.iter().copied().filter(|piece| !is_blank(piece)).collect())
}

fn macro_names<'a>(pieces: &[&'a str]) -> impl Iterator<Item = &'a str> {
    lines(pieces).filter_map(|line| if let ["#", "define", name, ..] = line[..] { Some(name) } else { None })
}

/// The functions, constants, types and enumerators that a file declares.
fn file_scope_names<'a>(pieces: &[&'a str]) -> FxHashSet<&'a str> {
    let code: Vec<&str> = lines(pieces).filter(|line| line.first() != Some(&"#")).flatten().collect();
    let (mut names, mut depth) = (FxHashSet::default(), 0usize);
    let (mut in_initialiser, mut in_enum) = (false, false);
    for (at, &piece) in code.iter().enumerate() {
        let (before, after) = (code[at.saturating_sub(1)], code.get(at + 1).copied().unwrap_or(""));
        match piece {
            "(" | "[" | "{" => {
                in_enum |= depth == 0 && piece == "{" && code[at.saturating_sub(2)..at].contains(&"enum");
                depth += 1;
            }
            ")" | "]" | "}" => (depth, in_enum) = (depth.saturating_sub(1), in_enum && depth > 1),
            "=" | "," | ";" if depth == 0 => in_initialiser = piece == "=",
            "struct" | "union" | "enum" => {}
            _ if piece.starts_with("__")
                || !piece.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') => {}
            _ if depth == 0 && !in_initialiser && matches!(after, "(" | "[" | "{" | "=" | "," | ";") => {
                names.insert(piece);
            }
            _ if in_enum && depth == 1 && matches!(before, "{" | ",") => _ = names.insert(piece),
            _ => {}
        }
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_what_a_file_declares() {
        let text = "// not(this)\n#define A(x) \\\n nor(x)\n typedef struct pair { float a; } Pair;\n\
                    enum { RED, GREEN = RED + 1 }; constant float k[2] = { M_PI_F, 1 }, j = M_E_F;\n\
                    __attribute__((overloadable)) inline float4 run(float x) { printf(\"\\\"}\"); return sin(x); }";
        let pieces = super::pieces(text);
        let mut names: Vec<_> =
            super::file_scope_names(&pieces).into_iter().chain(super::macro_names(&pieces)).collect();
        names.sort_unstable();
        assert_eq!(names, ["A", "GREEN", "Pair", "RED", "j", "k", "pair", "run"]);
    }
}
