//! Large nodes keep a list of the pending nodes that read them, so that running those readers can free them.
//!
//! The answers here may be out of date at once. They decide only what runs early, never what is overwritten.

use std::sync::Arc;

use super::Node;
use super::claim::Claimable;

/// Keeping or copying a node of fewer bytes costs less than tracking its readers.
pub(crate) const MIN_LARGE: usize = 8 << 10;
/// More readers than this are not worth a search.
const MAX_SEARCHED: usize = 64;
/// A result that is this many times smaller than a node is cheap to store, compared with keeping or copying the node.
const MUCH_SMALLER: usize = 8;

/// Whether storing `bytes` bytes is cheap compared with keeping or copying `large`.
#[inline]
pub(crate) fn is_much_smaller(bytes: usize, large: &Node) -> bool {
    large.bytes() >= MIN_LARGE && bytes <= large.bytes() / MUCH_SMALLER
}

impl Node {
    /// Notes that an operand of `reader` reads this node.
    #[inline]
    pub fn add_reader(&self, reader: &Arc<Node>) {
        self.readers.lock().push(reader);
    }

    /// The pending readers, one for each operand, if they and the caller's `handles` account for all handles to the
    /// node.
    fn sole_holders(self: &Arc<Node>, handles: usize) -> Option<Vec<Arc<Node>>> {
        let wanted = Arc::strong_count(self).checked_sub(handles).filter(|&count| count <= MAX_SEARCHED)?;
        let readers = self.readers.lock().pending();
        (readers.len() >= wanted).then_some(readers)
    }

    /// Whether no array holds the node any more, but only pending work and the caller's one handle. With too many
    /// handles to search, the answer is taken to be yes.
    pub fn is_abandoned(self: &Arc<Node>) -> bool {
        Arc::strong_count(self) > MAX_SEARCHED || self.sole_holders(1).is_some()
    }

    /// The pending nodes that are computed from this one, as far as the first that are much smaller, or `last`. The
    /// list is empty if an array holds this node too, apart from the caller's one handle.
    fn dependents(self: &Arc<Node>, last: &Arc<Node>) -> Vec<Arc<Node>> {
        let mut found = self.sole_holders(1).unwrap_or_default();
        let mut next = 0;
        while next < found.len() && found.len() <= MAX_SEARCHED {
            let reader = Arc::clone(&found[next]);
            next += 1;
            if !Arc::ptr_eq(&reader, last) && !is_much_smaller(reader.bytes(), self) {
                found.extend(reader.readers.lock().pending());
            }
        }
        found
    }

    /// The much smaller [dependents](Self::dependents), which keep `writer` from overwriting this node.
    pub fn small_readers(self: &Arc<Node>, writer: &Arc<Node>) -> Vec<Arc<Node>> {
        let mut found = self.dependents(writer);
        found.retain(|reader| is_much_smaller(reader.bytes(), self));
        found
    }

    /// The [dependents](Self::dependents) that are not much smaller, and that are newer than `result`, so that they may
    /// be computed from it too.
    pub fn large_readers_after(self: &Arc<Node>, result: &Arc<Node>) -> Vec<Arc<Node>> {
        let mut found = self.dependents(result);
        found.retain(|reader| !is_much_smaller(reader.bytes(), self) && reader.serial() > result.serial());
        found
    }
}
