//! A block of ResNet.

use ndfuse::prelude::*;
use ndfuse::{Float, Result};

/// `x` is N, H, W, C and `w` is kh, kw, C, out.
pub fn conv_nhwc<T: Float>(x: &NdArray<T>, w: &NdArray<T>) -> Result<NdArray<T>> {
    let (&[n, h, wide, c], &[k, _, _, out]) = (x.shape(), w.shape()) else { panic!("four axes") };
    let padded = x.pad(&[(0, 0), (k / 2, k / 2), (k / 2, k / 2), (0, 0)], T::zero());
    let columns = padded.windows((1, k, k, c)).reshape((n * h * wide, k * k * c))?;
    columns.dot(&w.reshape((k * k * c, out))?).reshape((n, h, wide, out))
}

/// `x` is N, C, H, W and `w` is out, C, kh, kw, as in PyTorch.
pub fn conv_nchw<T: Float>(x: &NdArray<T>, w: &NdArray<T>) -> Result<NdArray<T>> {
    let k = w.shape()[2];
    let padded = x.pad(&[(0, 0), (0, 0), (k / 2, k / 2), (k / 2, k / 2)], T::zero());
    ndfuse::einsum("nchwij,ocij->nohw", &[&padded.windows((1, 1, k, k)).remove_axis(4).remove_axis(4), w])
}

/// Two 3 x 3 convolutions with folded batch norms, the residual, and a 3 x 3 max pool of stride 2.
pub fn conv_block<T: Float>(
    x: &NdArray<T>,
    w: &[NdArray<T>],
    norm: &[NdArray<T>],
    nhwc: bool,
) -> Result<NdArray<T>> {
    let conv = if nhwc { conv_nhwc } else { conv_nchw };
    let y = (conv(x, &w[0])? * &norm[0] + &norm[1]).maximum(T::zero());
    let y = (conv(&y, &w[1])? * &norm[2] + &norm[3] + x).maximum(T::zero());
    let windows = if nhwc {
        y.pad(&[(0, 0), (1, 1), (1, 1), (0, 0)], T::neg_infinity())
            .windows((1, 3, 3, 1))
            .slice(s![.., ..;2, ..;2, .., .., .., .., ..])
    } else {
        y.pad(&[(0, 0), (0, 0), (1, 1), (1, 1)], T::neg_infinity())
            .windows((1, 1, 3, 3))
            .slice(s![.., .., ..;2, ..;2, .., .., .., ..])
    };
    Ok(windows.max_axis([4, 5, 6, 7]))
}
