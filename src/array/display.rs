//! Printing, in ndarray's style.

use std::fmt::{self, Formatter};

use super::{Element, NdArray};
use crate::layout::Layout;

/// Arrays with fewer elements are printed whole.
const MIN_ELIDED: usize = 500;
/// In a larger array, the last two axes are printed whole up to this length, as in ndarray.
const MAX_WHOLE_MATRIX_AXIS: usize = 11;
/// Earlier axes have a lower limit, as in ndarray, since each of their entries is a whole matrix.
const MAX_WHOLE_OUTER_AXIS: usize = 6;

/// How many entries to show at each end of an axis, or `None` for all of them.
fn edges(shape: &[usize], whole: bool) -> Vec<Option<usize>> {
    let edge = |(axis, &len): (usize, &usize)| {
        let limit = if axis + 2 >= shape.len() { MAX_WHOLE_MATRIX_AXIS } else { MAX_WHOLE_OUTER_AXIS };
        (!whole && len > limit).then_some(limit / 2)
    };
    shape.iter().enumerate().map(edge).collect()
}

type Show<T> = fn(&T, &mut Formatter<'_>) -> fmt::Result;

impl<T: Element> NdArray<T> {
    fn print(&self, f: &mut Formatter<'_>, show: Show<T>) -> fmt::Result {
        let edges = edges(self.shape(), f.alternate() || self.len() < MIN_ELIDED);
        // One strided view reaches both ends of every axis.
        let axes = self.view.layout.axes().zip(&edges).flat_map(|((len, stride), edge)| match *edge {
            Some(edge) => [(2, (len - edge) as isize * stride), (edge, stride)],
            None => [(1, 0), (len, stride)],
        });
        let shown = NdArray::<T>::new(self.view.with(Layout::from_axes(axes, self.view.layout.offset)));
        match shown.to_vec() {
            Err(error) => write!(f, "<failed: {error}>"),
            Ok(_) if self.is_empty() => write!(f, "{}{}", "[".repeat(self.ndim()), "]".repeat(self.ndim())),
            Ok(elements) => print_axis(f, &elements, self.shape(), &edges, 0, show),
        }
    }
}

fn print_axis<T>(
    f: &mut Formatter<'_>,
    elements: &[T],
    shape: &[usize],
    edges: &[Option<usize>],
    axis: usize,
    show: Show<T>,
) -> fmt::Result {
    let Some(&edge) = edges.get(axis) else { return show(&elements[0], f) };
    let separator = match shape.len() - axis {
        1 => ", ".to_owned(),
        inner => format!(",{}{}", "\n".repeat(inner - 1), " ".repeat(axis + 1)),
    };
    f.write_str("[")?;
    for (index, part) in
        elements.chunks(elements.len() / edge.map_or(shape[axis], |edge| 2 * edge)).enumerate()
    {
        if index > 0 {
            f.write_str(&separator)?;
        }
        if edge == Some(index) {
            write!(f, "...{separator}")?;
        }
        print_axis(f, part, shape, edges, axis + 1, show)?;
    }
    f.write_str("]")
}

/// Prints the elements, leaving out the middle of a large array unless `{:#}` is used. Only the elements shown are
/// computed and transferred. If that fails, the error is printed instead.
///
/// ```
/// assert_eq!(format!("{:.1}", ndfuse::array![[1.0, 2.0], [3.0, 4.0]]), "[[1.0, 2.0],\n [3.0, 4.0]]");
/// ```
impl<T: Element> fmt::Display for NdArray<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, fmt::Display::fmt)
    }
}

impl<T: Element + fmt::LowerExp> fmt::LowerExp for NdArray<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, fmt::LowerExp::fmt)
    }
}

impl<T: Element> fmt::Debug for NdArray<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, fmt::Debug::fmt)?;
        write!(
            f,
            ", shape={:?}, strides={:?}, dtype={}, device={}",
            self.shape(),
            self.strides(),
            T::DTYPE,
            self.device()
        )
    }
}
