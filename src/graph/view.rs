//! A node under a layout, which is how the engine sees an array.

use std::sync::Arc;

use super::{Arg, Node};
use crate::error::Result;
use crate::layout::Layout;

/// An array without its element type.
#[derive(Clone)]
pub(crate) struct View {
    pub node: Arc<Node>,
    pub layout: Layout,
}

impl View {
    /// All of `node`, in row-major order.
    #[inline]
    pub fn whole(node: Arc<Node>, shape: &[usize]) -> View {
        View { node, layout: Layout::standard(shape) }
    }

    pub fn with(&self, layout: Layout) -> View {
        View { node: Arc::clone(&self.node), layout }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.layout.is_whole(self.node.len)
    }

    /// This view as the input of a node of the same shape.
    #[inline(always)]
    pub fn operand(&self) -> Arg {
        Arg::Array(Arc::clone(&self.node), (!self.is_whole()).then(|| Arc::new(self.layout.clone())))
    }

    /// This view as the input of a node of shape `shape`.
    #[inline]
    pub fn broadcast_operand(&self, operation: &'static str, shape: &[usize]) -> Result<Arg> {
        if self.shape().iter().eq(shape) {
            Ok(self.operand())
        } else {
            Ok(self.with(self.layout.broadcast(operation, shape)?).operand())
        }
    }
}
