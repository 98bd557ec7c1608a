//! What chunked arrays compute, and how they fail.

use ndfuse::prelude::*;
use ndfuse::{Error, Rng, checked, f16};

use super::random::check_program;
use super::*;

#[test]
fn random_programs_equal_those_on_whole_arrays() {
    for device in devices() {
        let cluster = Cluster::local(std::slice::from_ref(&device)).unwrap();
        seeds(if device.is_host() { 1000 } else { 4 }).for_each(|seed| check_program(&cluster, seed));
    }
    let together = Cluster::local(&devices()).unwrap();
    seeds(4).for_each(|seed| check_program(&together, seed));
}

#[test]
fn statistics_match_those_of_the_whole_array() {
    // Far from zero, where the means of chunks have few digits left.
    let a = Rng::seed(1).normal((1001, 2, 3), 1e6f32, 1.0).eval().unwrap();
    let exact = a.cast::<f64>();
    let near = |got: ndfuse::Result<NdArray<f32>>, want: NdArray<f64>| {
        let got = got.unwrap();
        assert!(
            got.shape() == want.shape() && got.cast::<f64>().is_close(&want, 1e-5, 0.0).all().item().unwrap(),
            "{got} {want}"
        );
    };
    for cluster in clusters() {
        let x = chunked(&cluster, &a, 100);
        near(x.mean_axis([2, 0]), exact.mean_axis([2, 0]));
        near(x.var_axis(0, 1.0), exact.var_axis(0, 1.0));
        near(x.max_axis(-3), exact.max_axis(0));
    }
    let (x, edges) = (chunked(&host(), &a, 7), NdArray::linspace(1e6 - 2.0, 1e6 + 2.0, 9));
    near(x.std(0.0), exact.std(0.0));
    near(x.sum(), exact.sum());
    assert_eq!(x.histogram(&edges).unwrap(), a.histogram(&edges));
}

#[test]
fn edge_cases_are_as_for_arrays() {
    let of = |values: NdArray<f64>| chunked(&host(), &values, 2);
    let is_nan = |result: ndfuse::Result<NdArray<f64>>| result.unwrap().is_nan().all().item().unwrap();
    let empty = of(NdArray::zeros((0, 3)));
    assert!(is_nan(empty.mean_axis(0)) && is_nan(empty.var(0.0)) && is_nan(of(array![1.0]).std(1.0)));
    assert!(
        is_nan(of(array![1.0, 2.0, f64::INFINITY]).var(0.0)) && is_nan(of(array![1.0, 2.0, f64::NAN]).max())
    );
    assert_refused(empty.max(), "max: there is no element");
    assert_eq!(of(NdArray::zeros((5, 0))).persist().unwrap().collect().unwrap().shape(), [5, 0]);
    assert_eq!((of(NdArray::scalar(2.0)) * 3.0).collect().unwrap(), NdArray::scalar(6.0));
    assert_eq!(
        of(array![1.0, 2.0])
            .with_chunk_rows(usize::MAX)
            .map_overlap(usize::MAX, NdArray::clone)
            .sum()
            .unwrap()
            .item()
            .unwrap(),
        3.0
    );

    // Each chunk's sum is past the largest half.
    let halves = chunked(&host(), &array![6e4f32, 6e4, -6e4, -6e4, 5.0].cast::<f16>(), 2);
    assert_eq!(
        [halves.sum(), halves.mean()].map(|result| result.unwrap().item().unwrap().to_f32()),
        [5.0, 1.0]
    );
}

#[test]
fn the_tree_depends_only_on_the_number_of_chunks() {
    let labels = NdArray::from(b"abcdefg".to_vec());
    let bracket = |a: &NdArray<u8>, b: &NdArray<u8>| {
        ndfuse::concatenate(0, &[&array![b'('], a, b, &array![b')']]).unwrap()
    };
    for _ in 0..50 {
        let tree = chunked(&host(), &labels, 1).reduce_chunks(NdArray::clone, bracket).unwrap();
        assert_eq!(tree.to_vec().unwrap(), b"(((ab)(cd))((ef)g))");
    }
}

#[test]
#[cfg(feature = "linalg")]
fn the_triangle_is_that_of_the_whole_matrix() {
    for (rows, chunk_rows) in [(200, 64), (20, 2), (3, 1), (0, 1)] {
        let a = Rng::seed(2).normal((rows, 5), 0.0f64, 1.0).eval().unwrap();
        let (got, want) =
            (chunked(&host(), &a, chunk_rows).qr_r().unwrap(), ndfuse::linalg::qr(&a).unwrap().r);
        assert!(
            got.shape() == want.shape() && got.is_close(&want, 0.0, 1e-12).all().item().unwrap(),
            "{got} {want}"
        );
    }
    assert_refused(
        chunked(&host(), &array![[1.0], [f32::NAN]], 1).qr_r(),
        "qr_r: matrix 0 has an element that is not finite",
    );
}

#[test]
fn a_closure_that_fails_on_zeros_is_tried_on_the_data() {
    let x = chunked(&host(), &array![1, 2, 3], 2).map_chunks(|x| {
        array![[5, 6], [7, 8], [9, 9]].slice(s![..x.len(), ..])
            / x.filter(&x.greater(0)).unwrap().insert_axis(1)
    });
    assert_eq!(x.shape(), [3, 2]);
    assert_eq!(x.collect().unwrap(), array![[5, 6], [3, 4], [1, 2]]);
}

#[test]
fn misuse_and_failures_name_their_cause() {
    let x = chunked(&host(), &NdArray::range(0, 12, 1).reshape((6, 2)).unwrap(), 4);
    let raised = |make: &dyn Fn() -> Chunked<i32>| checked(|| Ok(make()));
    assert_refused(raised(&|| &x + array![1, 2, 3]), "add: shapes [6, 2] and [3]");
    assert_refused(raised(&|| &x * NdArray::ones((1, 6, 2))), "mul: shapes");
    assert_refused(raised(&|| &x - x.rows(..5)), "sub: shapes [6, 2] and [5, 2]");
    assert_refused(raised(&|| x.rows(..2) - x.rows(..2).dot(&array![1, 1])), "sub: shapes [2] and [2, 2]");
    assert_refused(raised(&|| x.dot(&array![1])), "dot: shapes");
    assert_refused(raised(&|| x.rows(2..=6)), "no rows 2..7");
    assert_refused(raised(&|| x.with_chunk_rows(0)), "at least one row");
    assert_refused(x.sum_axis(1), "must include 0");
    assert_refused(x.sum_axis(2), "axis 2 is out of range");
    assert_refused(x.t_dot(&x.rows(1..)), "t_dot: shapes");
    assert_refused(x.histogram(&array![2, 1]), "the edges must rise");
    assert_refused(Cluster::local(&[]), "at least one device");

    assert_refused(
        (x.map_chunks(|x| x.sum_axis(0)) + array![1, 2, 3]).rows(..99).sum(),
        "must keep the chunk's 4 rows",
    );
    assert_refused(x.map_chunks(|x| x.dot(&x.t())).sum(), "treat all chunks alike");
    assert_refused(x.map_chunks(|x| array![1, 2].select(0, &x.column(0).cast())).collect(), "out of range");
    let fussy = x.map_chunks(|x| if x.nrows() == 2 { panic!("a short chunk") } else { x.clone() });
    assert!(matches!(fussy.persist(), Err(Error::Panic { message, .. }) if message == "a short chunk"));
    assert_refused(x.reduce_chunks(NdArray::sum, |_, _| panic!("no way")), "panicked: no way");
    assert_refused(
        Chunked::from_fn(&host(), (9, 2), |_| Ok(array![1])).unwrap().sum(),
        "from_fn: shapes [9, 2] and [1]",
    );
}
