//! Combines vectors of a reduction's states, and reduces and scans the rows of a block with them.
//!
//! This code works for any operation. A tree is built by splitting a vector into its even and odd elements and
//! combining the two, which keeps the order, and makes float sums pairwise.

use smallvec::SmallVec;

use super::columns::Columns;
use super::locate::Locator;
use super::moments::{ElementRows, MomentLoops};
use super::native::{DenseRows, Native};
use super::states::{Banks, States};
use crate::backend::host::interp::lookahead::Lookahead;
use crate::backend::host::interp::machine::Machine;
use crate::backend::host::interp::program::HostProgram;
use crate::backend::host::simd::chunks::{CHUNK, Loop, Source, pointwise};
use crate::backend::host::simd::level::Compiled;
use crate::backend::host::simd::moves::{self, Rect, by_size};
use crate::error::Result;
use crate::ir::{Function, Kind, MAX_PARTS, SHORT_AXIS, Value};

/// Runs one reduction's combining function. For all its unsafe methods, vectors must be readable in whole chunks for
/// the lengths given, and no longer than the capacity.
pub(super) struct Combiner<'a> {
    machine: Machine<'a>,
    pub native: Option<Native>,
    pub moments: Option<MomentLoops>,
    pub locator: Option<Locator>,
    pub weighted_sum: Option<Compiled<Columns>>,
    steps: usize,
    /// Each parameter that the function uses, and its number.
    parameters: SmallVec<[(Value, usize); 2 * MAX_PARTS]>,
    results: &'a [Value],
    sizes: SmallVec<[usize; MAX_PARTS]>,
    banks: &'a Banks,
    pub identity: States<'static>,
    pub commutative: bool,
}

#[allow(clippy::missing_safety_doc)]
impl<'a> Combiner<'a> {
    pub fn new(
        function: &'a Function,
        program: &'a HostProgram,
        capacity: usize,
        banks: &'a Banks,
    ) -> Result<Combiner<'a>> {
        let parameter = |(index, instr): (u32, &crate::ir::Instr)| match instr.kind {
            Kind::Parameter(number) => Some((Value(index), number as usize)),
            _ => None,
        };
        Ok(Combiner {
            machine: Machine::new(program, capacity + CHUNK)?,
            native: Native::of(function),
            moments: None,
            locator: None,
            weighted_sum: super::columns::weighted_sum(function),
            steps: function.code.instrs.len(),
            parameters: (0..).zip(&function.code.instrs).filter_map(parameter).collect(),
            results: &function.results,
            sizes: function.results.iter().map(|&result| function.code.dtype(result).size()).collect(),
            banks,
            identity: States::borrowed([]),
            commutative: false,
        })
    }

    /// The native loops, which take each part separately, if the function has any and `states` are not all equal.
    pub fn native_for(&self, states: &States<'_>) -> Option<Native> {
        self.native.filter(|_| states.parts[..self.sizes.len()].iter().any(|part| part.step > 0))
    }

    /// The address of one part of `len` states, as dense elements. A uniform part is first expanded into `spare`.
    unsafe fn elements(
        &self,
        states: &States<'_>,
        part: usize,
        len: usize,
        spare: &mut Option<States<'a>>,
    ) -> *const u8 {
        let Source { start, step } = states.parts[part];
        if step > 0 {
            return start;
        }
        let to = spare.insert(self.room()).parts[0].start;
        // SAFETY: the caller's promise; a bank has room for the capacity.
        unsafe {
            moves::gather(
                &Rect { cols: len, ..Rect::splat(start.cast_mut()) },
                self.sizes[part],
                to.cast_mut(),
            )
        };
        to
    }

    /// Writes the native reduction of each of `rows` rows of one part to `to`.
    unsafe fn reduce_part(&self, states: &States<'_>, part: usize, [rows, cols]: [usize; 2], to: *mut u8) {
        let (native, start, mut spare) =
            (self.native.expect("the caller's promise"), self.identity.parts[part].start, None);
        // SAFETY: the caller's promise.
        unsafe {
            let elements = self.elements(states, part, rows * cols, &mut spare);
            let output = std::slice::from_raw_parts_mut(to.cast(), rows * self.sizes[part]);
            (native.reduce)(output, &DenseRows { elements, rows, cols, start, start_step: 0, ends: to });
        }
    }

    /// Takes a bank for new states, and calls `fill` with each part's number, element size and memory.
    #[inline]
    fn make(&self, mut fill: impl FnMut(usize, usize, *mut u8) -> Source) -> States<'a> {
        let mut states = self.banks.take();
        for (part, (&size, source)) in self.sizes.iter().zip(&mut states.parts).enumerate() {
            *source = fill(part, size, source.start.cast_mut());
        }
        states
    }

    /// Combines `len` states of `left` with as many of `right`.
    pub unsafe fn join(&mut self, left: &States<'_>, right: &States<'_>, len: usize) -> States<'a> {
        let mut joined = self.make(|_, _, start| Source { start, step: 0 });
        let parts = self.sizes.len();
        for &(value, number) in &self.parameters {
            self.machine
                .set(value, if number < parts { left.parts[number] } else { right.parts[number - parts] });
        }
        for (&result, part) in self.results.iter().zip(&joined.parts) {
            self.machine.redirect(result, part.start.cast_mut());
        }
        // SAFETY: the function loads nothing, and the new bank is apart from its arguments.
        unsafe { self.machine.run(0..self.steps, &[], 0..len, None) };
        for ((&result, part), &size) in self.results.iter().zip(&mut joined.parts).zip(&self.sizes) {
            let source = self.machine.get(result);
            if source.start != part.start {
                // SAFETY: the source has that many elements, and the bank has room for them.
                unsafe {
                    part.start.cast_mut().copy_from_nonoverlapping(
                        source.start,
                        size * if source.step == 0 { CHUNK } else { len },
                    )
                };
            }
            part.step = source.step;
        }
        joined
    }

    /// Copies a `rows` by `cols` rectangle of the states, which starts at `first` and has the given strides.
    pub unsafe fn pick(
        &self,
        states: &States<'_>,
        first: usize,
        [rows, cols]: [usize; 2],
        strides: [usize; 2],
    ) -> States<'a> {
        self.make(|part, size, to| {
            let source = states.parts[part];
            let rect = match source.step {
                0 => Rect::splat(source.start.cast_mut()),
                _ if rows * cols == 1 => Rect::splat(source.start.wrapping_add(first * size).cast_mut()),
                _ => Rect {
                    start: source.start.wrapping_add(first * size).cast_mut(),
                    rows,
                    cols,
                    row_stride: strides[0] as isize,
                    col_stride: strides[1] as isize,
                },
            };
            // SAFETY: the caller's promise.
            unsafe { moves::gather(&rect, size, to) };
            Source { start: to, step: if source.step == 0 || rows * cols == 1 { 0 } else { CHUNK * size } }
        })
    }

    /// Copies rows of `cols` states, and appends the identity to each row.
    unsafe fn pad(&self, states: &States<'_>, rows: usize, cols: usize) -> States<'a> {
        self.make(|part, size, to| {
            let source = states.parts[part];
            for row in 0..rows {
                let (start, col_stride) = (
                    source.start.wrapping_add(row * cols * size * source.step.min(1)),
                    source.step.min(1) as isize,
                );
                // SAFETY: the caller's promise; a bank has room for the padding.
                unsafe {
                    let to = to.add(row * (cols + 1) * size);
                    moves::gather(
                        &Rect { start: start.cast_mut(), rows: 1, cols, row_stride: 0, col_stride },
                        size,
                        to,
                    );
                    to.add(cols * size).copy_from_nonoverlapping(self.identity.parts[part].start, size);
                }
            }
            Source { start: to, step: CHUNK * size }
        })
    }

    /// Splits `2 * pairs` states into those at even and those at odd positions.
    unsafe fn unzip(&self, states: &States<'_>, pairs: usize) -> [States<'a>; 2] {
        [0, 1].map(|odd| {
            // The loop reads two chunks at a time, for which only a bank is sure to have room.
            if !states.has_bank() && !pairs.is_multiple_of(CHUNK) {
                // SAFETY: the caller's promise.
                return unsafe { self.pick(states, odd, [1, pairs], [0, 2]) };
            }
            self.make(|part, size, to| {
                let source = states.parts[part];
                let take: Loop = by_size!(size, E => match odd {
                    _ if source.step == 0 => crate::backend::host::simd::cast::copy(size),
                    0 => pointwise!(|pair: [E; 2]| -> E { pair[0] }),
                    _ => pointwise!(|pair: [E; 2]| -> E { pair[1] }),
                });
                let len = if source.step == 0 { CHUNK } else { pairs.next_multiple_of(CHUNK) };
                // SAFETY: the caller's promise.
                unsafe {
                    take(
                        std::slice::from_raw_parts_mut(to.cast(), len * size),
                        &[Source { step: 2 * source.step, ..source }; 3].into(),
                    )
                };
                Source { start: to, step: source.step }
            })
        })
    }

    /// Undoes [`unzip`](Self::unzip).
    unsafe fn zip(&self, even: &States<'_>, odd: &States<'_>, pairs: usize) -> States<'a> {
        self.make(|part, size, to| {
            let join: Loop = by_size!(size, E => pointwise!(|even: E, odd: E| -> [E; 2] { [even, odd] }); 1 u8, 2 u16, 4 u32, 8 u64);
            let (bytes, args) = (2 * pairs.next_multiple_of(CHUNK) * size, [even.parts[part], odd.parts[part], Source::UNSET]);
            // SAFETY: the caller's promise.
            unsafe { join(std::slice::from_raw_parts_mut(to.cast(), bytes), &args.into()) };
            Source { start: to, step: CHUNK * size }
        })
    }

    /// Reduces each of `rows` rows of `cols` states sequentially, from left to right.
    pub unsafe fn reduce_in_turn(&mut self, states: &States<'_>, rows: usize, cols: usize) -> States<'a> {
        let mut total: States<'a> = self.identity.skip(0);
        for col in 0..cols {
            // SAFETY: the caller's promise.
            total = unsafe { self.join(&total, &self.pick(states, col, [1, rows], [0, cols]), rows) };
        }
        total
    }

    /// Like [`reduce`](Self::reduce), for states that are each one element.
    pub unsafe fn reduce_elements(
        &mut self,
        states: &States<'a>,
        rows: usize,
        cols: usize,
        is_alone: bool,
    ) -> States<'a> {
        let Some(loops) = self.moments.filter(|_| states.parts[1].step > 0) else {
            // SAFETY: the caller's promise.
            return unsafe { self.reduce(states, rows, cols, is_alone) };
        };
        let (reduced, part_bytes) = (self.room(), self.banks.part_bytes);
        let input = ElementRows { elements: states.parts[1].start, shape: [rows, cols], part_bytes };
        let bank = reduced.parts[0].start.cast_mut().cast();
        // SAFETY: the caller's promise; the bank is new.
        unsafe { (loops.rows)(std::slice::from_raw_parts_mut(bank, self.sizes.len() * part_bytes), &input) };
        reduced
    }

    /// Reduces each of `rows` rows of `cols` states as a tree. `is_alone` says that the kernel never has
    /// more than one row at a time, which allows a quicker order.
    pub unsafe fn reduce(
        &mut self,
        states: &States<'a>,
        rows: usize,
        cols: usize,
        is_alone: bool,
    ) -> States<'a> {
        let (mut halved, mut cols) = (None, cols);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(locator) = self.locator.filter(|_| states.parts[..2].iter().all(|part| part.step > 0))
            {
                let (found, [elements, positions]) =
                    (self.room(), [0, 1].map(|part| states.parts[part].start));
                let (start, ends) = (self.identity.parts[0].start, found.parts[0].start.cast_mut());
                let rows = DenseRows { elements, rows, cols, start, start_step: 0, ends };
                locator.run(&rows, positions.cast(), found.parts[1].start.cast_mut().cast());
                return found;
            }
            loop {
                let (states, half) = (halved.as_ref().unwrap_or(states), cols.div_ceil(2));
                if self.native_for(states).is_some() {
                    return self.make(|part, size, to| {
                        self.reduce_part(states, part, [rows, cols], to);
                        Source { start: to, step: CHUNK * size }
                    });
                }
                let joined = match cols {
                    1 => return self.pick(states, 0, [1, rows], [0, 1]),
                    _ if is_alone && self.commutative && cols.is_multiple_of(2 * CHUNK) => {
                        self.join(states, &states.skip(half / CHUNK), half)
                    }
                    _ if cols % 2 == 1 && cols < SHORT_AXIS && !is_alone => {
                        return self.reduce_in_turn(states, rows, cols);
                    }
                    _ => {
                        let padded = (cols % 2 == 1).then(|| self.pad(states, rows, cols));
                        let [even, odd] = self.unzip(padded.as_ref().unwrap_or(states), rows * half);
                        self.join(&even, &odd, rows * half)
                    }
                };
                (halved, cols) = (Some(joined), half);
            }
        }
    }

    /// An inclusive [`scan`](Self::scan) by a native loop, if there is one. It writes straight to `output` if it can.
    pub unsafe fn scan_natively(
        &self,
        states: &States<'_>,
        rows: usize,
        cols: usize,
        start: &States<'_>,
        output: Option<*mut u8>,
    ) -> Option<[States<'a>; 2]> {
        let (scan, ends) = (self.native_for(states)?.scans?.rows, self.room());
        let scanned = self.make(|part, size, own| {
            let (Source { start, step }, mut spare) = (start.parts[part], None);
            // SAFETY: the caller's promise.
            let elements = unsafe { self.elements(states, part, rows * cols, &mut spare) };
            let to = output.filter(|&output| self.sizes.len() == 1 && elements != output).unwrap_or(own);
            let input = DenseRows {
                elements,
                rows,
                cols,
                start,
                start_step: step.min(1),
                ends: ends.parts[part].start.cast_mut(),
            };
            // SAFETY: the caller's promise; the output is apart from the elements.
            unsafe { scan(std::slice::from_raw_parts_mut(to.cast(), rows * cols * size), &input) };
            Source { start: to, step: CHUNK * size }
        });
        Some([scanned, ends])
    }

    /// Scans down the columns of `rows` rows of `cols` states, from the row `start`. There must be native scans.
    pub unsafe fn scan_columns(
        &self,
        states: &States<'_>,
        [rows, cols]: [usize; 2],
        start: &States<'_>,
    ) -> States<'a> {
        let scan = self.native.and_then(|native| native.scans).expect("the caller's promise").columns;
        self.make(|part, size, to| {
            let mut spares = [None, None];
            // SAFETY: the caller's promise; the bank is new.
            unsafe {
                let elements = self.elements(states, part, rows * cols, &mut spares[0]);
                let start = self.elements(start, part, cols, &mut spares[1]);
                let input = DenseRows { elements, rows, cols, start, start_step: 1, ends: to };
                scan(std::slice::from_raw_parts_mut(to.cast(), rows * cols * size), &input);
            }
            Source { start: to, step: CHUNK * size }
        })
    }

    /// Takes a bank for states that the caller will write.
    fn room(&self) -> States<'a> {
        self.make(|_, size, start| Source { start, step: CHUNK * size })
    }

    /// Writes the reduction of `len` states to position `index` of `totals`, which is allocated on first use.
    /// [`native_for`](Self::native_for) must have loops for these states.
    pub unsafe fn reduce_into(
        &self,
        states: &States<'_>,
        len: usize,
        totals: &mut Option<States<'a>>,
        index: usize,
    ) {
        let totals = totals.get_or_insert_with(|| self.room());
        for (part, &size) in self.sizes.iter().enumerate() {
            let to = totals.parts[part].start.wrapping_add(index * size).cast_mut();
            // SAFETY: the caller's promise.
            unsafe { self.reduce_part(states, part, [1, len], to) };
        }
    }

    /// Scans each row from its state in `start`, inclusively if `through` is set and otherwise exclusively. Returns the
    /// scanned states, and each row's total, which includes its start.
    pub unsafe fn scan(
        &mut self,
        states: &States<'_>,
        rows: usize,
        cols: usize,
        start: &States<'_>,
        through: bool,
    ) -> [States<'a>; 2] {
        let half = cols.div_ceil(2);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(scanned) =
                through.then(|| self.scan_natively(states, rows, cols, start, None)).flatten()
            {
                return scanned;
            }
            if cols == 1 {
                let end = self.join(start, states, rows);
                return [self.pick(if through { &end } else { start }, 0, [1, rows], [0, 1]), end];
            }
            let [even, odd] = {
                let padded = (cols % 2 == 1).then(|| self.pad(states, rows, cols));
                self.unzip(padded.as_ref().unwrap_or(states), rows * half)
            };
            let pairs = self.join(&even, &odd, rows * half);
            let [before, end] = self.scan(&pairs, rows, half, start, false);
            drop(pairs);
            let between = self.join(&before, &even, rows * half);
            let after = through.then(|| self.join(&between, &odd, rows * half));
            let scanned = after.map_or_else(
                || self.zip(&before, &between, rows * half),
                |after| self.zip(&between, &after, rows * half),
            );
            [
                if cols % 2 == 1 && rows > 1 {
                    self.pick(&scanned, 0, [rows, cols], [cols + 1, 1])
                } else {
                    scanned
                },
                end,
            ]
        }
    }

    /// Adds one element to each of `len` runs, which are partial reductions side by side. `None` starts new runs.
    pub unsafe fn extend(
        &mut self,
        runs: Option<&States<'_>>,
        elements: &States<'_>,
        len: usize,
        lookahead: &mut Lookahead,
    ) -> States<'a> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.moments.is_some() {
                return self.reduce_columns(runs, (&[elements.parts[1]], &[]), len, false);
            }
            lookahead.pass_to(&mut self.machine.lookahead);
            let extended = self.join(runs.unwrap_or(&self.identity.skip(0)), elements, len);
            self.machine.lookahead.pass_to(lookahead);
            extended
        }
    }

    /// Turns the runs that [`extend`](Self::extend) built into ordinary states. Only those of moments differ.
    pub unsafe fn close(&mut self, runs: States<'a>, len: usize) -> States<'a> {
        if self.moments.is_some() {
            // SAFETY: the caller's promise.
            unsafe { self.reduce_columns(Some(&runs), (&[], &[]), len, true) }
        } else {
            runs
        }
    }

    /// Which of the reduction's inputs is the element, if [`reduce_columns`](Self::reduce_columns) can be used.
    pub fn column_input(&self) -> Option<usize> {
        self.moments.map(|_| 1).or(self.native.filter(|_| self.sizes.len() == 1).map(|_| 0))
    }

    /// Does what `extend` does for each of `rows` in turn, and then, if `closes` is set, what `close` does.
    pub unsafe fn reduce_columns(
        &self,
        runs: Option<&States<'_>>,
        (rows, weights): (&[Source], &[*const u8]),
        len: usize,
        closes: bool,
    ) -> States<'a> {
        let plain = self.moments.map(|loops| loops.columns).or(self.native.map(|native| native.columns));
        let routine =
            if weights.is_empty() { plain } else { self.weighted_sum }.expect("the caller's promise");
        let is_count = |part| part == 0 && self.moments.is_some();
        let reduced = self
            .make(|part, size, start| Source { start, step: if is_count(part) { 0 } else { CHUNK * size } });
        let (part_bytes, states) = (self.banks.part_bytes, runs.unwrap_or(&self.identity).parts);
        let input = Columns {
            rows,
            weights,
            chunks: len.div_ceil(CHUNK),
            part_bytes,
            states,
            opens: runs.is_none(),
            closes,
        };
        let bank = reduced.parts[0].start.cast_mut().cast();
        // SAFETY: the caller's promise; the bank is new.
        unsafe { routine(std::slice::from_raw_parts_mut(bank, self.sizes.len() * part_bytes), &input) };
        reduced
    }
}
