//! Lets a schedule be used again for other lengths and offsets.
//!
//! Planning never reads lengths and offsets directly. It asks an [`Oracle`] questions about them, and each question is
//! kept with its answer as a *guard*. A schedule suits any graph of the same structure that gives the same answers,
//! since planning would go the same way. Asking again also builds each kernel's domain for the new numbers.

use super::domain::Domain;
use crate::graph::{Action, Arg, Graph, NodeId};
use crate::layout::Layout;

/// Asks a question again, and says whether the answer is the same.
type Guard = Box<dyn Fn(&mut Domain, &Graph) -> bool + Send + Sync>;

/// Questions about one domain, in the order in which they were asked.
#[derive(Default)]
pub(super) struct Guards(Vec<Guard>);

impl Guards {
    /// Asks the questions again for `graph`. If all answers are the same, gives the domain that the questions have
    /// built.
    #[inline]
    pub fn check(&self, graph: &Graph) -> Option<Domain> {
        let mut domain = Domain::new(1);
        self.0.iter().all(|guard| guard(&mut domain, graph)).then_some(domain)
    }
}

/// Holds a graph's numbers and a kernel's domain, which planning can reach only through [`ask`](Self::ask).
pub(super) struct Oracle<'a> {
    graph: &'a Graph,
    domain: Domain,
    pub guards: Guards,
}

impl<'a> Oracle<'a> {
    pub fn new(graph: &'a Graph) -> Oracle<'a> {
        Oracle { graph, domain: Domain::new(1), guards: Guards::default() }
    }

    /// Answers a question, and records the two as a guard. The question may also change the domain.
    pub fn ask<A: Copy + PartialEq + Send + Sync + 'static>(
        &mut self,
        question: impl Fn(&mut Domain, &Graph) -> A + Send + Sync + 'static,
    ) -> A {
        let answer = question(&mut self.domain, self.graph);
        self.guards.0.push(Box::new(move |domain, graph| question(domain, graph) == answer));
        answer
    }
}

/// The layout of a pending node's operand, which must have one.
#[inline]
pub(super) fn operand_layout(graph: &Graph, id: NodeId, operand: usize) -> &Layout {
    match graph.work(id).map(|work| &work.operands[operand]) {
        Some(Arg::Array(_, Some(layout)) | Arg::Position(_, Some(layout))) => layout,
        _ => unreachable!("the key says which operands have layouts"),
    }
}

/// Where a pending write or scan stores.
#[inline]
pub(super) fn target_layout(graph: &Graph, id: NodeId) -> &Layout {
    match graph.work(id).map(|work| &work.action) {
        Some(Action::Update(layout) | Action::Scan(_, layout)) => layout,
        _ => unreachable!("the key has each node's action"),
    }
}

/// The length of the rows that a pending reduction reduces.
#[inline]
pub(super) fn axis_len(graph: &Graph, id: NodeId) -> usize {
    match graph.work(id).map(|work| &work.action) {
        Some(Action::Reduce(_, len)) => *len,
        _ => unreachable!("the key has each node's action"),
    }
}
