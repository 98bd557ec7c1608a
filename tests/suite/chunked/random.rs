//! Random programs, run in chunks and on whole arrays. The tests under MPI use them too.

use ndfuse::chunked::{Chunked, Cluster};
use ndfuse::prelude::*;

/// Each row plus those `depth` before and after it, of which the array's ends have zeros.
fn neighbours(x: &NdArray<i64>, depth: usize) -> NdArray<i64> {
    let padded = x.pad(&[(depth, depth), (0, 0)], 0);
    x + padded.slice(s![..x.nrows()]) * 2 - padded.slice(s![2 * depth..]) * 3
}

/// Integers wrap, so the results are exact in any order.
pub fn check_program(cluster: &Cluster, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (rows, cols) = ([0, 1, rng.usize(2..40)][rng.usize(..8).min(2)], rng.usize(1..4));
    let start = NdArray::from_shape_fn((rows, cols), |_| rng.i64(-9..10));
    let source = start.clone();
    let made = match seed % 2 {
        0 => Chunked::from_array(cluster, &start),
        _ => Chunked::from_fn(cluster, (rows, cols), move |rows| Ok(source.slice(s![rows]))),
    };
    let mut pairs = vec![(made.unwrap().with_chunk_rows(rng.usize(1..9)), start)];
    for _ in 0..rng.usize(1..8) {
        let ((x, a), (y, b)) = (pairs[pairs.len() - 1].clone(), rng.choice(&pairs).unwrap().clone());
        let (len, depth, k) = (a.nrows().min(b.nrows()), rng.usize(..12), rng.i64(1..5));
        let [i, j] = [&a, &b].map(|array| rng.usize(..=array.nrows() - len));
        let (matrix, skip) =
            (NdArray::from_shape_fn((cols, cols), |_| rng.i64(-2..3)), rng.usize(..=a.nrows() / 2));
        let (x_part, y_part) = (x.rows(i..i + len), y.rows(j..j + len));
        let (a_part, b_part) = (a.slice(s![i..i + len]), b.slice(s![j..j + len]));
        pairs.push(match rng.u8(..12) {
            0 => (k - &x * 3, k - &a * 3),
            1 => (matrix.row(0) - x, matrix.row(0) - a),
            2 => (x_part * y_part, a_part * b_part),
            3 => (x_part - &b_part, a_part - &b_part),
            4 => (x_part.zip_chunks(&y_part, |x, y| x.maximum(y)), a_part.maximum(b_part)),
            5 => (x.map_chunks(|x| x.cumsum(1)).mapv(|v| v / k), a.cumsum(1) / k),
            6 => (x.dot(&matrix), a.dot(&matrix)),
            7 => (x.rows(skip..).with_chunk_rows(rng.usize(1..50)), a.slice(s![skip..])),
            8 | 9 => (x.persist().unwrap(), a),
            _ => (x.map_overlap(depth, move |x| neighbours(x, depth)), neighbours(&a, depth)),
        });
    }
    let (x, a) = pairs.pop().unwrap();
    assert_eq!((x.shape(), &x.collect().unwrap()), (a.shape(), &a), "seed {seed}");
    match rng.u8(..4) {
        0 => assert_eq!(x.sum_axis(0).unwrap(), a.sum_axis(0), "seed {seed}"),
        1 => assert_eq!(x.t_dot(&(&x + 1)).unwrap(), a.t().dot(&(&a + 1)), "seed {seed}"),
        2 => assert_eq!(x.min().ok(), (!a.is_empty()).then(|| a.min()), "seed {seed}"),
        _ => assert_eq!(
            x.reduce_chunks(NdArray::clone, |a, b| ndfuse::concatenate(0, &[a, b]).unwrap()).unwrap(),
            a,
            "seed {seed}"
        ),
    }
}
