//! The layouts of views.

use super::{Axes, Layout, check_shape, collapse, from_either_end};
use crate::error::{Error, Result};

impl Layout {
    /// The layout with `axes` moved behind the others, in the order given.
    pub fn with_last(&self, axes: &[usize]) -> Layout {
        if axes.iter().copied().eq(self.rank() - axes.len()..self.rank()) {
            return self.clone();
        }
        self.pick((0..self.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()))
    }

    pub fn flip(&self, axis: usize) -> Layout {
        let mut flipped = self.clone();
        flipped.advance(axis, self.shape[axis].saturating_sub(1));
        flipped.strides[axis] = -self.strides[axis];
        flipped
    }

    /// Takes the given axes, in the given order.
    pub fn pick(&self, axes: impl IntoIterator<Item = usize>) -> Layout {
        Layout::from_axes(axes.into_iter().map(|axis| (self.shape[axis], self.strides[axis])), self.offset)
    }

    /// The layout of the indices `start..start + len` along `axis`, which must be in range.
    pub fn narrowed(&self, axis: usize, start: usize, len: usize) -> Layout {
        assert!(start + len <= self.shape[axis]);
        let mut layout = self.clone();
        layout.shape[axis] = len;
        if layout.len() > 0 {
            layout.offset = layout.offset.wrapping_add_signed(start as isize * layout.strides[axis]);
        }
        layout
    }

    pub fn insert_axis(&self, operation: &'static str, axis: i128) -> Result<Layout> {
        let axis = self.axis_among(operation, axis, self.rank() + 1)?;
        let mut layout = self.clone();
        layout.shape.insert(axis, 1);
        layout.strides.insert(axis, 1);
        check_shape(operation, &layout.shape)?;
        Ok(layout)
    }

    /// Fixes `axis` at `index` and drops it.
    pub fn index_axis(&self, operation: &'static str, axis: usize, index: i128) -> Result<Layout> {
        let mut layout = self.clone();
        layout.advance(axis, self.index_along(operation, axis, index)?);
        layout.shape.remove(axis);
        layout.strides.remove(axis);
        Ok(layout)
    }

    /// Resolves an index that may count from the end of `axis`.
    pub(super) fn index_along(&self, operation: &'static str, axis: usize, index: i128) -> Result<usize> {
        let len = self.shape[axis];
        from_either_end(index, len)
            .filter(|&i| i < len)
            .ok_or_else(|| self.index_error(operation, axis, index))
    }

    fn advance(&mut self, axis: usize, steps: usize) {
        self.offset = self.offset.wrapping_add_signed(steps as isize * self.strides[axis]);
    }

    /// The elements whose indices are all equal.
    pub fn diagonal(&self) -> Layout {
        let len = self.shape.iter().copied().min().unwrap_or(1);
        Layout::from_axes([(len, if len > 1 { self.strides.iter().sum() } else { 1 })], self.offset)
    }

    pub fn broadcast(&self, operation: &'static str, shape: &[usize]) -> Result<Layout> {
        check_shape(operation, shape)?;
        let mismatch = || Error::mismatch(operation, &self.shape, shape);
        let added = shape.len().checked_sub(self.rank()).ok_or_else(mismatch)?;
        let mut layout = Layout::from_axes(shape.iter().map(|&len| (len, 0)), self.offset);
        for (axis, (len, stride)) in (added..).zip(self.axes()) {
            if len == shape[axis] {
                layout.strides[axis] = stride;
            } else if len != 1 {
                return Err(mismatch());
            }
        }
        Ok(layout)
    }

    /// The layout of all windows: first the axes that say where a window starts, then the window's own axes.
    pub fn windows(&self, window: &[usize]) -> Result<Layout> {
        if window.len() != self.rank() || window.iter().zip(&self.shape).any(|(window, len)| window > len) {
            return Err(Error::mismatch("windows", &self.shape, window));
        }
        let positions = self.axes().zip(window).map(|((len, stride), window)| (len - window + 1, stride));
        let within = window.iter().copied().zip(self.strides.iter().copied());
        let layout = Layout::from_axes(positions.chain(within), self.offset);
        check_shape("windows", &layout.shape)?;
        // An empty window has one more start than the axis has elements, so the real strides could lead out of bounds.
        Ok(if layout.len() == 0 { Layout::standard(&layout.shape) } else { layout })
    }

    /// The same elements in row-major order under a shape of the same size, if strides can express that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Layout> {
        let mut layout = Layout { offset: self.offset, ..Layout::standard(shape) };
        if self.is_standard() {
            return Some(layout);
        }
        let mut runs: Axes = collapse(self.axes());
        for (&len, stride) in shape.iter().zip(&mut layout.strides).rev().filter(|&(&len, _)| len > 1) {
            let (run, step) = runs.pop().filter(|(run, _)| run.is_multiple_of(len))?;
            *stride = step;
            if run > len {
                runs.push((run / len, step * len as isize));
            }
        }
        Some(layout)
    }

    /// Like [`reshape`](Self::reshape), but an axis of `shape` may run over several strides. Gives the axes that each
    /// one runs over, which are none if its length is 1.
    pub fn grouped(&self, shape: &[usize]) -> Option<Vec<Axes>> {
        let (mut runs, mut groups) = (collapse(self.axes()), vec![Axes::new(); shape.len()]);
        for (mut rest, group) in shape.iter().copied().zip(&mut groups).rev() {
            while rest > 1 {
                let (run, step) = runs.pop()?;
                let len = Some(run.min(rest)).filter(|&len| run.max(rest).is_multiple_of(len))?;
                if run > len {
                    runs.push((run / len, step * len as isize));
                }
                group.insert(0, (len, step));
                rest /= len;
            }
        }
        Some(groups)
    }
}
