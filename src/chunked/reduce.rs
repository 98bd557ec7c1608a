//! Reductions. Each chunk is reduced on its device, and the results are combined on the host in a fixed tree.

use parking_lot::Mutex;

use super::array::Chunked;
use super::guarded;
use super::pass::Pass;
use super::tree::{CombineResults, ResultTree};
use crate::array::{composite, dense_on_host};
use crate::error::{Error, Result};
use crate::exec::standard;
use crate::graph::View;
use crate::layout::{IntoAxes, Layout};
use crate::{Element, Float, Inexact, NdArray, Number, Real, stack};

type ReducedAxes<'a> = Option<&'a [i128]>;

/// Fetching a result waits for its device, which then idles until the next chunk's kernels are queued. So this many
/// results are left on their devices and fetched together.
const MAX_UNFETCHED: usize = 64;
/// Larger results are fetched at once, since those that wait are outside the memory limit.
const MAX_UNFETCHED_BYTES: usize = 16 << 10;

/// Reduces each chunk, and combines the results of all ranks.
fn fold(
    mut pass: Pass,
    reduce: &(dyn Fn(Vec<View>) -> Result<View> + Sync),
    combine: CombineResults,
) -> Result<View> {
    let stored = |left, right| guarded(|| dense_on_host(&combine(left, right)?));
    let (tree, ranks) = (ResultTree::new(pass.chunking.count(), &stored), &pass.cluster.ranks);
    let unfetched = Mutex::new(Vec::new());
    let fetch = |(chunk, result): (usize, View)| tree.add_chunk(chunk, dense_on_host(&result)?);
    let fetch_all = || {
        let results = std::mem::take(&mut *unfetched.lock());
        results.into_iter().try_for_each(fetch)
    };
    let outcome = pass.run(&|chunk, inputs| {
        let result = standard(&reduce(inputs)?)?;
        if result.node.device().is_host() || result.node.bytes() > MAX_UNFETCHED_BYTES {
            return fetch((chunk, result));
        }
        unfetched.lock().push((chunk, result));
        if unfetched.lock().len() < MAX_UNFETCHED { Ok(()) } else { fetch_all() }
    });
    let outcome = outcome.and_then(|()| guarded(fetch_all));
    let merged = ranks.merge(outcome.map(|()| tree.take()), &mut |ours, theirs| {
        ours.into_iter().chain(theirs).try_for_each(|(node, result)| tree.add_node(node, result))?;
        Ok(tree.take())
    });
    // A rank may have had no memory for the result.
    Ok(ranks.agree(merged)?.pop().expect("the root is left").1)
}

impl<T: Element> Chunked<T> {
    /// Like [`reduce_chunks`](Self::reduce_chunks), for functions that can fail. Their shape and axis errors name the
    /// pass's operation.
    fn folded<U: Element>(
        pass: Pass,
        reduce: impl Fn(NdArray<T>) -> Result<NdArray<U>> + Sync,
        combine: impl Fn(NdArray<U>, NdArray<U>) -> Result<NdArray<U>> + Sync,
    ) -> Result<NdArray<U>> {
        let operation = pass.operation;
        let reduce = |mut inputs: Vec<View>| {
            Ok(composite(operation, &[], || reduce(NdArray::new(inputs.remove(0))))?.view)
        };
        let combine = |left, right| {
            Ok(composite(operation, &[], || combine(NdArray::new(left), NdArray::new(right)))?.view)
        };
        fold(pass, &reduce, &combine).map(NdArray::new)
    }

    /// Starts a pass that reduces the axes in `over`, or all axes if it is `None`. Also returns the axes to reduce in
    /// each chunk.
    fn pass_over(&self, operation: &'static str, over: ReducedAxes) -> Result<(Pass<'_>, Vec<usize>)> {
        let pass = self.pass(operation)?;
        let Some(over) = over else { return Ok((pass, (0..self.shape().len().max(1)).collect())) };
        let axes = Layout::standard(self.shape()).distinct_axes(operation, over)?;
        if !axes.contains(&0) {
            return Err(Error::argument(
                operation,
                "the axes must include 0; reduce any others with map_chunks",
            ));
        }
        Ok((pass, axes.to_vec()))
    }

    /// Evaluates the final result. That may fail on one rank alone, so the ranks then agree on the outcome.
    fn finished(&self, result: NdArray<T>) -> Result<NdArray<T>> {
        self.cluster.ranks.agree(result.eval())
    }

    /// How many elements go into each result.
    fn count_along(&self, axes: &[usize]) -> usize {
        axes.iter().filter_map(|&axis| self.shape().get(axis)).product()
    }

    /// Reduces each chunk with `reduce`, on its device, and joins the results two at a time with `combine`, on the
    /// host.
    ///
    /// `combine` always gets the earlier rows' result first, and should be associative. The tree of its calls depends
    /// only on the number of chunks.
    ///
    /// # Errors
    /// If reading or any work fails, or a closure panics, on any rank. The same holds for every other pass.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let labels = Chunked::from_array(&cluster, &array![2, 0, 2])?.with_chunk_rows(2);
    /// assert_eq!(labels.reduce_chunks(|chunk| chunk.bincount(3), |a, b| a + b)?, array![1, 0, 2]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn reduce_chunks<U: Element>(
        &self,
        reduce: impl Fn(&NdArray<T>) -> NdArray<U> + Sync,
        combine: impl Fn(&NdArray<U>, &NdArray<U>) -> NdArray<U> + Sync,
    ) -> Result<NdArray<U>> {
        // This avoids `folded`, so that a shape error in the user's closure names the operation that they wrote.
        let reduce = |mut inputs: Vec<View>| Ok(reduce(&NdArray::new(inputs.remove(0))).view);
        let combine = |left, right| Ok(combine(&NdArray::new(left), &NdArray::new(right)).view);
        fold(self.pass("reduce_chunks")?, &reduce, &combine).map(NdArray::new)
    }
}

/// A reduction over all axes, and its form over some.
macro_rules! reduction {
    ($name:ident, $name_axis:ident$(($argument:ident: $ty:ty))? = $inner:ident; $args:literal => $whole:literal, $args_axis:literal => $by_columns:literal) => {
        #[doc = concat!("Like [`NdArray::", stringify!($name), "`].")]
        ///
        /// # Errors
        /// If the [pass](Self::reduce_chunks) fails, or where the method of [`NdArray`] would panic.
        ///
        /// ```
        /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
        /// # let cluster = Cluster::local(&[Device::best()])?;
        /// let x = Chunked::from_array(&cluster, &array![[1.0, 7.0], [7.0, 1.0]])?.with_chunk_rows(1);
        #[doc = concat!("assert_eq!(x.", stringify!($name), "(", $args, ")?.item()?, ", $whole, ");")]
        #[doc = concat!("assert_eq!(x.", stringify!($name_axis), "(", $args_axis, ")?, array!", $by_columns, ");")]
        /// # Ok::<(), ndfuse::Error>(())
        /// ```
        pub fn $name(&self $(, $argument: $ty)?) -> Result<NdArray<T>> {
            self.$inner(stringify!($name), None $(, $argument)?)
        }

        #[doc = concat!("Like [`", stringify!($name), "`](Self::", stringify!($name), "), which has an example, over `axes` only.")]
        ///
        /// # Errors
        /// As for the reduction over all axes, and also if an axis does not exist or `axes` does not include 0.
        pub fn $name_axis(&self, axes: impl IntoAxes $(, $argument: $ty)?) -> Result<NdArray<T>> {
            self.$inner(stringify!($name_axis), Some(&axes.axes()) $(, $argument)?)
        }
    };
}

/// Halves are added up as `f32`, and rounded once at the end.
macro_rules! widen_halves {
    ($array:ident.$method:ident($($argument:expr),*)) => {
        if const { T::DTYPE.is_half() } {
            return $array.finished($array.cast::<f32>().$method($($argument),*)?.cast());
        }
    };
}

impl<T: Number> Chunked<T> {
    reduction!(sum, sum_axis = sum_over; "" => "16.0", "0" => "[8.0, 8.0]");

    fn sum_over(&self, operation: &'static str, over: ReducedAxes) -> Result<NdArray<T>> {
        widen_halves!(self.sum_over(operation, over));
        let (pass, axes) = self.pass_over(operation, over)?;
        Self::folded(pass, |chunk| Ok(chunk.sum_axis(&axes[..])), |a, b| Ok(a + b))
    }

    /// The product of this matrix's transpose with `other`, which sums over the rows of both. Either may be a vector.
    ///
    /// # Errors
    /// Unless both arrays have one or two axes and the same number of rows, or if the [pass](Self::reduce_chunks)
    /// fails.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![[1, 2], [3, 4]])?;
    /// assert_eq!(x.t_dot(&x)?, array![[10, 14], [14, 20]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn t_dot(&self, other: &Self) -> Result<NdArray<T>> {
        const NAME: &str = "t_dot";
        widen_halves!(self.t_dot(&other.cast()));
        let mut pass = Pass::new(NAME, &self.cluster, &[&self.stage, &other.stage], self.chunk_rows)?;
        self.check_pair(NAME, other)?;
        if ![self, other].iter().all(|array| (1..=2).contains(&array.shape().len())) {
            return Err(Error::mismatch(NAME, self.shape(), other.shape()));
        }
        pass.result_bytes = self.stage.bytes(1).saturating_mul(other.shape()[1..].iter().product());
        let typed = NdArray::<T>::new;
        let product = |mut pair: Vec<View>| Ok(typed(pair.remove(0)).t().dot(&typed(pair.remove(0))).view);
        fold(pass, &product, &|a, b| Ok((typed(a) + typed(b)).view)).map(typed)
    }
}

impl<T: Real> Chunked<T> {
    reduction!(min, min_axis = min_over; "" => "1.0", "0" => "[1.0, 1.0]");
    reduction!(max, max_axis = max_over; "" => "7.0", "0" => "[7.0, 7.0]");

    fn min_over(&self, operation: &'static str, over: ReducedAxes) -> Result<NdArray<T>> {
        let (pass, axes) = self.pass_over(operation, over)?;
        Self::folded(pass, |chunk| Ok(chunk.min_axis(&axes[..])), |a, b| Ok(a.minimum(b)))
    }

    fn max_over(&self, operation: &'static str, over: ReducedAxes) -> Result<NdArray<T>> {
        let (pass, axes) = self.pass_over(operation, over)?;
        Self::folded(pass, |chunk| Ok(chunk.max_axis(&axes[..])), |a, b| Ok(a.maximum(b)))
    }

    /// Like [`NdArray::histogram`].
    ///
    /// # Errors
    /// Unless the edges are a rising vector of at least two, or if the [pass](Self::reduce_chunks) fails.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![1, 5, 6, 20])?;
    /// assert_eq!(x.histogram(&array![0, 5, 10])?, array![1, 2]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn histogram(&self, edges: &NdArray<T>) -> Result<NdArray<i64>> {
        let (pass, edges) = (self.pass("histogram")?, dense_on_host(&edges.view).map(NdArray::new));
        Self::folded(pass, |chunk| Ok(chunk.histogram(&edges.clone()?)), |a, b| Ok(a + b))
    }
}

impl<T: Inexact> Chunked<T> {
    reduction!(mean, mean_axis = mean_over; "" => "4.0", "0" => "[4.0, 4.0]");

    fn mean_over(&self, operation: &'static str, over: ReducedAxes) -> Result<NdArray<T>> {
        widen_halves!(self.mean_over(operation, over));
        let (pass, axes) = self.pass_over(operation, over)?;
        let sum = Self::folded(pass, |chunk| Ok(chunk.sum_axis(&axes[..])), |a, b| Ok(a + b))?;
        self.finished(sum / T::lit(self.count_along(&axes) as f64))
    }

    /// The triangle `r` of this matrix's [QR decomposition](crate::linalg::qr), which has the same singular values and
    /// right singular vectors. Working from it is far more accurate than from [`t_dot`](Self::t_dot).
    ///
    /// It needs the feature `linalg`.
    ///
    /// # Errors
    /// Unless the array has two axes and finite elements, or if the [pass](Self::reduce_chunks) fails.
    ///
    /// ```
    /// # use ndfuse::{chunked::{Chunked, Cluster}, prelude::*};
    /// # let cluster = Cluster::local(&[Device::best()])?;
    /// let x = Chunked::from_array(&cluster, &array![[3.0], [-4.0]])?.with_chunk_rows(1);
    /// assert_eq!(x.qr_r()?, array![[5.0]]);
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    #[cfg(feature = "linalg")]
    pub fn qr_r(&self) -> Result<NdArray<T>> {
        use crate::array::Working;
        use crate::linalg::upper_factor;
        const NAME: &str = "qr_r";
        let pass = self.pass(NAME)?;
        if self.shape().len() != 2 {
            return Err(Error::shape(NAME, self.shape(), "the array must have two axes"));
        }
        let of_both = |a, b| upper_factor(&crate::concatenate(0, &[a, b])?);
        self.finished(Self::folded(pass, |chunk| upper_factor(&chunk.cast::<Working<T>>()), of_both)?.cast())
    }
}

/// Stacks four arrays: the count of a chunk's elements, its first element, the mean's distance from that element, and
/// the sum of squared deviations. With the first element as the origin, the means of data far from zero keep their
/// digits.
fn moments<T: Float>(chunk: &NdArray<T>, axes: &[usize]) -> Result<NdArray<f64>> {
    let count = axes.iter().map(|&axis| chunk.shape()[axis]).product::<usize>() as f64;
    let first = |layout: Layout, &axis: &usize| layout.narrowed(axis, 0, chunk.shape()[axis].min(1));
    let origin = NdArray::<T>::new(chunk.view.with(axes.iter().fold(chunk.view.layout.clone(), first)));
    let parts = [origin.sum_axis(axes), (chunk - origin).mean_axis(axes), chunk.var_axis(axes, 0.0)];
    crate::array::eval(&[&parts[0], &parts[1], &parts[2]])?;
    let [origin, offset, variance] = parts.map(|part| part.to_host().map(|part| part.cast::<f64>()));
    let origin = origin?;
    stack(0, &[NdArray::from_elem(origin.shape(), count), origin, offset?, variance? * count])
}

/// The [`moments`] of two parts together, by the formula of Chan, Golub and LeVeque.
fn merged_moments(a: NdArray<f64>, b: NdArray<f64>) -> Result<NdArray<f64>> {
    let [[m, origin, a_offset, a_sum], [n, b_origin, b_offset, b_sum]] =
        [a, b].map(|all| [0, 1, 2, 3].map(|k| all.index_axis(0, k)));
    let (count, gap) = (&m + &n, (b_origin - &origin) + (b_offset - &a_offset));
    let shift = &gap * (n / &count);
    stack(0, &[count, origin, a_offset + &shift, a_sum + b_sum + shift * m * gap])
}

impl<T: Float> Chunked<T> {
    reduction!(var, var_axis(ddof: f64) = var_over; "0.0" => "9.0", "0, 1.0" => "[18.0, 18.0]");
    reduction!(std, std_axis(ddof: f64) = std_over; "0.0" => "3.0", "0, 0.0" => "[3.0, 3.0]");

    fn variance(&self, operation: &'static str, over: ReducedAxes, ddof: f64) -> Result<NdArray<f64>> {
        let (pass, axes) = self.pass_over(operation, over)?;
        let of_chunk = |chunk: NdArray<T>| {
            if T::DTYPE.is_half() { moments(&chunk.cast::<f32>(), &axes) } else { moments(&chunk, &axes) }
        };
        let (all, count) = (Self::folded(pass, of_chunk, merged_moments)?, self.count_along(&axes) as f64);
        Ok(all.index_axis(0, 3) / if count > ddof.max(0.0) { count - ddof } else { f64::NAN })
    }

    fn var_over(&self, operation: &'static str, over: ReducedAxes, ddof: f64) -> Result<NdArray<T>> {
        self.finished(self.variance(operation, over, ddof)?.cast())
    }

    fn std_over(&self, operation: &'static str, over: ReducedAxes, ddof: f64) -> Result<NdArray<T>> {
        self.finished(self.variance(operation, over, ddof)?.sqrt().cast())
    }
}
