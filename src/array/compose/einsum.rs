//! Einstein summation, as views, sums and matrix products.

use std::borrow::Borrow;

use crate::array::{NdArray, Number, composite};
use crate::error::{Error, Result};
use crate::layout::Layout;

/// The most operands, since choosing their order takes cubic time.
const MAX_OPERANDS: usize = 64;

/// Names an axis: an ASCII letter, or for an axis covered by `...`, its index among those axes, counted from the right.
type Label = u8;

/// An array with a distinct label for each axis.
struct Labelled<T> {
    array: NdArray<T>,
    labels: Vec<Label>,
}

/// Sums products of arrays, whose axes are named by letters, as NumPy's `einsum` does.
///
/// `spec` has each operand's letters, separated by commas, and then `->` and the result's letters. Without the arrow,
/// the result has the letters that occur once, in alphabetical order. A letter repeated in one operand takes a
/// diagonal. `...` stands for axes that broadcast, and any axis of length 1 broadcasts too.
///
/// Operands are multiplied in pairs, each time the pair that shrinks the data most.
///
/// # Errors
/// If `spec` is malformed or does not match the operands, or there are more than 64 of them.
///
/// ```
/// use ndfuse::{array, einsum};
/// let (m, v) = (array![[1, 2], [3, 4]], array![1, -1]);
/// assert_eq!(einsum("ii", &[&m])?.item()?, 5);
/// assert_eq!(einsum("i,ij,jk->k", &[&v, &m, &m])?, array![-8, -12]);
/// # Ok::<(), ndfuse::Error>(())
/// ```
pub fn einsum<T: Number>(spec: &str, operands: &[impl Borrow<NdArray<T>>]) -> Result<NdArray<T>> {
    let arrays: Vec<&NdArray<T>> = operands.iter().map(Borrow::borrow).collect();
    let (inputs, output, lens) = parse(spec, &arrays.iter().map(|array| array.shape()).collect::<Vec<_>>())?;
    // Halves are widened unless this is a plain product of two operands, since intermediate results would be rounded. A
    // lone label is one that is summed within a single operand.
    let is_lone = |label: &Label| {
        let has_in_full = |(own, array): &(&Vec<Label>, &&NdArray<T>)| {
            own.iter()
                .zip(array.shape())
                .any(|(other, &len)| other == label && len == lens[usize::from(*label)])
        };
        !output.contains(label) && inputs.iter().zip(&arrays).filter(has_in_full).count() == 1
    };
    composite("einsum", &arrays.iter().map(|array| &array.view).collect::<Vec<_>>(), || {
        if const { T::DTYPE.is_half() } && (arrays.len() > 2 || inputs.iter().flatten().any(is_lone)) {
            let widened = arrays.iter().map(|array| array.cast());
            return Ok(contract_all::<f32>(widened, &inputs, &output, &lens)?.cast());
        }
        contract_all(arrays.iter().copied().cloned(), &inputs, &output, &lens)
    })
}

/// The length of each label's axes.
type Lens = [usize; 128];

/// Returns the labels of each operand, the labels of the result, and the length of each label.
fn parse(spec: &str, shapes: &[&[usize]]) -> Result<(Vec<Vec<Label>>, Vec<Label>, Lens)> {
    let wrong = |reason: String| Error::argument("einsum", format!("in {spec:?}, {reason}"));
    if shapes.len() > MAX_OPERANDS {
        return Err(Error::argument("einsum", format!("it takes at most {MAX_OPERANDS} operands")));
    }
    let text: String = spec.split_whitespace().collect();
    let (left, right) = text.split_once("->").map_or((&text[..], None), |(left, right)| (left, Some(right)));
    if left.split(',').count() != shapes.len() {
        return Err(wrong(format!(
            "there are letters for {} operands, not {}",
            left.split(',').count(),
            shapes.len()
        )));
    }
    let labels = |text: &str, dots: &dyn Fn(usize) -> usize| {
        let (before, after) = text.split_once("...").unwrap_or((text, ""));
        if let Some(stray) = before.chars().chain(after.chars()).find(|c| !c.is_ascii_alphabetic()) {
            return Err(wrong(format!("expected a letter, found {stray:?}")));
        }
        let count = if text.contains("...") { dots(before.len() + after.len()) } else { 0 };
        Ok(before.bytes().chain((0..count as u8).rev()).chain(after.bytes()).collect::<Vec<Label>>())
    };

    let (mut inputs, mut lens) = (Vec::new(), [1; 128]);
    for (text, shape) in left.split(',').zip(shapes) {
        let own = labels(text, &|letters| shape.len().saturating_sub(letters))?;
        if own.len() != shape.len() {
            return Err(wrong(format!("{text:?} does not name the axes of shape {shape:?}")));
        }
        for (&label, &len) in own.iter().zip(*shape) {
            let known = &mut lens[usize::from(label)];
            let is_skew =
                own.iter().zip(*shape).any(|(&other, &other_len)| other == label && other_len != len);
            if is_skew || (len != 1 && *known != 1 && len != *known) {
                let name =
                    if label.is_ascii_alphabetic() { char::from(label).to_string() } else { "...".into() };
                return Err(wrong(format!("the axes named {name:?} differ in length, in shapes {shapes:?}")));
            }
            *known = if len == 1 { *known } else { len };
        }
        inputs.push(own);
    }

    let count = |label: Label| inputs.iter().flatten().filter(|&&other| other == label).count();
    let dots = (0..b'A').take_while(|&label| count(label) > 0).count();
    let output = match right {
        Some(text) if dots > 0 && !text.contains("...") => {
            return Err(wrong("the result needs `...` too".into()));
        }
        Some(text) => labels(text, &|_| dots)?,
        None => (0..dots as u8).rev().chain((b'A'..=b'z').filter(|&label| count(label) == 1)).collect(),
    };
    match output.iter().enumerate().find(|&(at, label)| count(*label) == 0 || output[..at].contains(label)) {
        Some((_, &label)) => {
            Err(wrong(format!("the result's {:?} is repeated, or in no operand", char::from(label))))
        }
        None => Ok((inputs, output, lens)),
    }
}

fn contract_all<T: Number>(
    arrays: impl Iterator<Item = NdArray<T>>,
    inputs: &[Vec<Label>],
    output: &[Label],
    lens: &Lens,
) -> Result<NdArray<T>> {
    let mut terms: Vec<Labelled<T>> =
        arrays.zip(inputs).map(|(array, labels)| Labelled::new(&array, labels, lens)).collect();
    // The labels that are still wanted once the terms at `pair` are gone.
    let wanted = |terms: &[Labelled<T>], pair: [usize; 2]| -> Vec<Label> {
        let others = terms.iter().enumerate().filter(|(index, _)| !pair.contains(index));
        others.flat_map(|(_, term)| &term.labels).chain(output).copied().collect()
    };
    for index in 0..terms.len() {
        terms[index] = terms[index].keeping(&wanted(&terms, [index; 2]));
    }
    while terms.len() > 1 {
        let cost = |&pair: &[usize; 2]| {
            let ([a, b], wanted) = (pair.map(|index| &terms[index]), wanted(&terms, pair));
            let all = || a.labels.iter().chain(b.labels.iter().filter(|label| !a.labels.contains(label)));
            let size = |label: &Label| lens[usize::from(*label)] as f64;
            let result: f64 = all().filter(|label| wanted.contains(label)).map(size).product();
            let is_outer = all().count() == a.labels.len() + b.labels.len();
            (
                is_outer,
                (result - a.array.len() as f64 - b.array.len() as f64) as i128,
                all().map(size).product::<f64>() as u128,
            )
        };
        let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let pair @ [first, second] = pairs.min_by_key(cost).expect("there are two terms");
        terms[first] = terms[first].times(&terms[second], &wanted(&terms, pair), lens)?;
        terms.remove(second);
    }
    Ok(terms[0].arranged(output))
}

impl<T: Number> Labelled<T> {
    /// Takes the diagonals of repeated labels, and drops the axes that only broadcast.
    fn new(array: &NdArray<T>, labels: &[Label], lens: &Lens) -> Labelled<T> {
        let (layout, mut distinct) = (&array.view.layout, Vec::new());
        for (label, &len) in labels.iter().zip(array.shape()) {
            if len == lens[usize::from(*label)] && !distinct.contains(label) {
                distinct.push(*label);
            }
        }
        let axis = |label: &Label| {
            let strides =
                labels.iter().zip(&layout.strides).filter(|axis| axis.0 == label).map(|axis| *axis.1);
            (lens[usize::from(*label)], strides.fold(0, isize::wrapping_add))
        };
        Labelled {
            array: array.relaid(|_| Ok(Layout::from_axes(distinct.iter().map(axis), layout.offset))),
            labels: distinct,
        }
    }

    /// Sums over every label that is not in `wanted`.
    fn keeping(&self, wanted: &[Label]) -> Labelled<T> {
        let axes: Vec<usize> =
            (0..self.labels.len()).filter(|&axis| !wanted.contains(&self.labels[axis])).collect();
        let array = if axes.is_empty() { self.array.clone() } else { self.array.sum_axis(axes) };
        Labelled {
            array,
            labels: self.labels.iter().copied().filter(|label| wanted.contains(label)).collect(),
        }
    }

    fn arranged(&self, order: &[Label]) -> NdArray<T> {
        let axis =
            |label| self.labels.iter().position(|own| own == label).expect("the term has these labels");
        self.array.permuted_axes(order.iter().map(axis).collect::<Vec<_>>())
    }

    fn times(&self, other: &Labelled<T>, wanted: &[Label], lens: &Lens) -> Result<Labelled<T>> {
        let (shared, rows): (Vec<Label>, Vec<Label>) =
            self.labels.iter().partition(|label| other.labels.contains(label));
        let cols: Vec<Label> = other.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let (batch, inner): (Vec<Label>, Vec<Label>) =
            shared.iter().partition(|label| wanted.contains(label));
        let shape =
            |labels: &[Label]| labels.iter().map(|&label| lens[usize::from(label)]).collect::<Vec<_>>();
        let stack = |term: &Labelled<T>, groups: [&[Label]; 3]| {
            term.arranged(&groups.concat()).reshape(groups.map(|group| shape(group).iter().product()))
        };
        let (a, b) = (stack(self, [&batch, &rows, &inner])?, stack(other, [&batch, &inner, &cols])?);
        let (product, labels) =
            (if inner.is_empty() { a * b } else { a.dot(&b) }, [batch, rows, cols].concat());
        Ok(Labelled { array: product.reshape(shape(&labels))?, labels })
    }
}
