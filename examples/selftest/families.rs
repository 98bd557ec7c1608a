//! A small job for each family of kernels. The crate's own tests run them on devices with lesser limits too.

#[cfg(feature = "linalg")]
use ndfuse::linalg;
use ndfuse::prelude::*;
use ndfuse::sparse::CsrMatrix;
use ndfuse::{Mode, Result, Rng, f16};

/// Whole numbers from -4 to 4, so that sums are exact in any order.
fn numbers(device: &Device, shape: &[usize]) -> Result<NdArray<f32>> {
    Rng::seed(1).integers(shape, -4, 5).cast().eval()?.to_device(device)
}

fn bytes(device: &Device, shape: &[usize]) -> Result<NdArray<u8>> {
    Rng::seed(1).integers(shape, 0, 255).eval()?.to_device(device)
}

fn sparse(device: &Device, columns: usize) -> Result<NdArray<f32>> {
    let entries: Vec<_> =
        (0..3000).map(|k| (if k < 1500 { 7 } else { k % 300 }, k * 7 % 2000, 1.0)).collect();
    Ok(CsrMatrix::from_triplets((300, 2000), &entries)?
        .to_device(device)?
        .dot(&numbers(device, &[2000, columns])?))
}

#[cfg(feature = "fft")]
fn transform(device: &Device, shape: [usize; 2]) -> Result<NdArray<f32>> {
    Ok(ndfuse::fft::rfft(&numbers(device, &shape)?, 1).abs())
}

/// Runs `job` on a batch of symmetric matrices of whole numbers, which a large diagonal makes positive definite. Its
/// exact result must be whole numbers too, so that rounding removes the error.
#[cfg(feature = "linalg")]
fn factored(
    device: &Device,
    [batch, n]: [usize; 2],
    job: fn(&NdArray<f32>) -> Result<NdArray<f32>>,
) -> Result<NdArray<f32>> {
    let x = numbers(device, &[batch, n, n])?;
    Ok(job(&(&x + x.swapped_axes(1, 2) + NdArray::<f32>::eye(n) * 99.0))?.round())
}

pub type Family = (&'static str, fn(&Device) -> Result<NdArray<f32>>);

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    ("small map", |d| Ok((numbers(d, &[7, 11])?.flip(1) / 3.0).exp().abs().sqrt())),
    ("packed map", |d| Ok(numbers(d, &[130, 256])?.flip(1) * numbers(d, &[256])?)),
    ("unaligned map", |d| Ok(numbers(d, &[33_001])?.slice(s![1..]) + 1.0)),
    ("halves and integers", |d| Ok(((numbers(d, &[99])?.cast::<f16>() / f16::PI).cast::<i8>() << 5).cast())),
    ("doubles", |d| Ok((numbers(d, &[99])?.cast::<f64>() / 3.0).cast())),
    ("transpose", |d| Ok(numbers(d, &[170, 200])?.t())),
    ("colour planes", |d| Ok(numbers(d, &[11_001, 3])?.t())),
    ("stencil", |d| numbers(d, &[66, 520]).map(|x| x.slice(s![2..]) - x.slice(s![..-2]))),
    ("write", |d| numbers(d, &[9, 50]).map(|mut x| (x.slice_mut(s![1..;2, 3..]).fill(7.0), x).1)),
    ("random", |d| Rng::seed(2).uniform(999, 0.0, 1.0).to_device(d)),
    ("long sum", |d| Ok(numbers(d, &[70_001])?.sum())),
    ("column sums", |d| Ok(numbers(d, &[700, 36])?.sum_axis(0))),
    ("short lanes", |d| Ok(numbers(d, &[301, 7])?.argmax_axis(1).cast())),
    ("variance", |d| Ok(numbers(d, &[5, 901])?.var_axis(1, 0.0))),
    ("product and norm", |d| numbers(d, &[901]).map(|x| (x.signum() * x.exp2()).product() / x.sum().exp2() * x.norm_l2())),
    ("softmax", |d| Ok(numbers(d, &[5, 333])?.softmax(1))),
    ("scan", |d| Ok(numbers(d, &[9001])?.cumsum(0))),
    ("row scans", |d| Ok(numbers(d, &[9, 4501])?.cumsum(1))),
    ("column scans", |d| Ok(numbers(d, &[300, 12])?.cumsum(0))),
    ("many column scans", |d| Ok(numbers(d, &[140, 520])?.cumsum(0))),
    ("odd rows of bytes", |d| { let x = bytes(d, &[33, 1001])?; Ok((&x - x.sum_axis(1).insert_axis(1)).eval()?.cast()) }),
    ("odd columns of bytes", |d| { let x = bytes(d, &[99, 333])?; Ok((x.cumsum(0) - x.sum_axis(0)).eval()?.t().eval()?.cast()) }),
    ("matrix product", |d| Ok(numbers(d, &[37, 21])?.dot(&numbers(d, &[70, 21])?.t()) + 1.0)),
    ("long product", |d| Ok(numbers(d, &[700, 8])?.t().dot(&numbers(d, &[700, 12])?))),
    ("product of halves", |d| numbers(d, &[65, 40]).map(|x| x.cast::<f16>().dot(&x.cast::<f16>().t()).cast())),
    ("convolution", |d| Ok(numbers(d, &[19, 45])?.convolve(&numbers(d, &[8, 3])?, Mode::Full))),
    ("sparse by vector", |d| sparse(d, 1)),
    ("sparse by matrix", |d| sparse(d, 3)),
    ("gather", |d| Ok(numbers(d, &[9, 50])?.select(0, &array![8, -9, 3]).roll(1, 7).pad(&[(1, 2)], 5.0))),
    ("scatter", |d| numbers(d, &[200]).map(|x| x.scatter_add(0, &x.cast(), &x))),
    ("filter", |d| numbers(d, &[999]).and_then(|x| x.filter(&x.greater(0.0)))),
    ("short sorts", |d| Ok(numbers(d, &[30, 17])?.argsort(1).cast())),
    ("radix sort", |d| Ok(numbers(d, &[4500])?.cast::<i16>().argsort(0).cast())),
    ("search", |d| numbers(d, &[300]).map(|x| x.sorted(0).searchsorted(&x).cast())),
    ("small scatter", |d| numbers(d, &[200]).map(|x| x.scatter(0, &x.cast(), x.flip(0)))),
    ("counting scatter", |d| numbers(d, &[200]).map(|x| x.slice(s![..9]).scatter_add(0, &x.cast(), 0.5))),
    ("largest", |d| Ok(numbers(d, &[3, 300])?.top_k(1, 40).1.cast())),
    ("smallest of many", |d| Ok(bytes(d, &[66_000])?.bottom_k(0, 9).1.cast())),
    ("quantiles", |d| Ok(numbers(d, &[2, 301])?.quantiles_axis(1, &[0.3, 0.5]))),
    ("sums by label", |d| Ok(numbers(d, &[500, 3])?.grouped(0, &bytes(d, &[500])?.cast(), 256).sum())),
    ("extremes by label", |d| Ok(numbers(d, &[400, 40])?.cast::<i64>().grouped(0, &bytes(d, &[400])?.cast(), 256).max().maximum(-9).cast())),
    ("histogram", |d| Ok(numbers(d, &[999])?.histogram(&array![-3.0, 0.0, 0.5, 4.0]).cast())),
    ("rolling sums", |d| Ok(numbers(d, &[2, 400, 3])?.rolling(1, 50).mean())),
    ("rolling extremes", |d| Ok(bytes(d, &[60, 11])?.rolling(0, 21).min().cast())),
    #[cfg(feature = "fft")]
    ("Fourier transform", |d| transform(d, [3, 480])),
    #[cfg(feature = "fft")]
    ("long transform", |d| transform(d, [1, 6144])),
    #[cfg(feature = "fft")]
    ("prime transform", |d| transform(d, [2, 37])),
    #[cfg(feature = "linalg")]
    ("Cholesky", |d| factored(d, [2, 37], |a| linalg::cholesky(a).map(|l| l.dot(&l.swapped_axes(1, 2))))),
    #[cfg(feature = "linalg")]
    ("small solves", |d| factored(d, [19, 5], |a| linalg::solve(&a.flip(1), &a.flip(1).flip(2)))),
    #[cfg(feature = "linalg")]
    ("large solve", |d| factored(d, [1, 37], |a| linalg::solve(&a.flip(1), &a.flip(1).slice(s![.., .., ..3])))),
    #[cfg(feature = "linalg")]
    ("QR", |d| Ok(linalg::qr(&numbers(d, &[150, 19])?).map(|found| found.q.dot(&found.r))?.round())),
    #[cfg(feature = "linalg")]
    ("small SVDs", |d| factored(d, [5, 7], |a| linalg::svd(a).map(|found| (found.u * found.s.insert_axis(1)).dot(&found.vt)))),
    #[cfg(feature = "linalg")]
    ("eigenvalues", |d| factored(d, [1, 65], |a| Ok(linalg::eigvalsh(a)?.mean_axis(1) * 65.0))),
];

/// Runs a family on `device` and on the host, and says what differs by more than rounding.
pub fn compare(&(_, job): &Family, device: &Device) -> std::result::Result<(), String> {
    let run = |device| job(device)?.to_vec();
    let (got, want) = (
        run(device).map_err(|error| error.to_string())?,
        run(&Device::host()).map_err(|error| error.to_string())?,
    );
    let tolerance = 2e-6 * want.iter().fold(0f32, |most, x| most.max(x.abs()));
    match (0..want.len()).find(|&at| !got.get(at).is_some_and(|got| (got - want[at]).abs() <= tolerance)) {
        Some(at) => Err(format!("element {at} is {:?}, but the host has {}", got.get(at), want[at])),
        None => Ok(()),
    }
}
