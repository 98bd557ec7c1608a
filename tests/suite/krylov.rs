//! The solvers for matrices that are not symmetric, and the ways to make a sparse one.

use ndfuse::prelude::*;
use ndfuse::solvers::{Jacobi, KrylovOptions, LinearOperator, Solution, Stop, bicgstab, gmres};
use ndfuse::sparse::CsrMatrix;
use ndfuse::{Result, f16};

use crate::support::*;

type Solver = fn(&dyn LinearOperator<f32>, &NdArray<f32>, &KrylovOptions<f32>) -> Result<Solution<f32>>;
const SOLVERS: [Solver; 2] =
    [|a, b, options| bicgstab(a, b, options), |a, b, options| gmres(a, b, 20, options)];

/// Convection and diffusion along a line, with unknowns of very different sizes.
fn convection(n: usize) -> CsrMatrix<f32> {
    let row = |i: usize| {
        [(i.wrapping_sub(1), -1.5), (i, 2.6), (i + 1, -0.5)].map(|(j, x)| (i, j, x * (1 + j % 10) as f32))
    };
    CsrMatrix::from_triplets((n, n), &(0..n).flat_map(row).filter(|entry| entry.1 < n).collect::<Vec<_>>())
        .unwrap()
}

#[test]
fn they_converge_and_a_preconditioner_helps() {
    for device in devices() {
        let (a, x) = (convection(200).to_device(&device).unwrap(), NdArray::linspace(-1.0, 1.0, 200));
        let (b, helped) =
            (a.dot(&x) * 1e-25, KrylovOptions::default().preconditioner(Jacobi::new(&a.diag()).unwrap()));
        for solve in SOLVERS {
            let [plain, quick] =
                [&KrylovOptions::default(), &helped].map(|options| solve(&a, &b, options).unwrap());
            assert!(
                plain.converged && quick.converged && quick.iterations < plain.iterations,
                "{} and {} iterations",
                plain.iterations,
                quick.iterations
            );
            assert!(
                (&quick.x * 1e25).is_close(&x, 0.0, 1e-3).all().item().unwrap() && quick.x.device() == device
            );
            assert_eq!(solve(&a, &b, &helped.clone().initial_guess(&quick.x)).unwrap().iterations, 0);
            assert_eq!(solve(&a, &b, &helped.clone().check_every(3)).unwrap().x, quick.x);
        }
    }
}

#[test]
fn failure_is_reported_as_what_it_is() {
    let (usual, a, b) = (KrylovOptions::default, convection(200), NdArray::ones(200));
    let stop = |solution: Result<Solution<f32>>| solution.map(|it| (it.converged, it.stop)).unwrap();
    for solve in SOLVERS {
        assert_eq!(stop(solve(&a, &b, &usual().max_iterations(3))), (false, Stop::IterationLimit));
        assert!(!stop(solve(&a, &b, &usual().tolerance(0.0))).0);
        assert_eq!(
            stop(solve(&array![[1.0, 0.0], [0.0, 0.0]], &array![0.0, 1.0], &usual())),
            (false, Stop::Breakdown)
        );
        assert_eq!(stop(solve(&|x: &NdArray<f32>| x * f32::NAN, &b, &usual())), (false, Stop::Breakdown));
        assert_eq!(stop(solve(&a, &(&b * 0.0), &usual())), (true, Stop::Tolerance));
        assert_eq!(solve(&NdArray::eye(200), &b, &usual()).unwrap().iterations, 1);
        assert!(solve(&a, &array![1.0], &usual()).is_err() && solve(&a, &(&b / 0.0), &usual()).is_err());
    }
    // A shift moves the residual to where nothing in a short basis can reach it.
    let (shift, first) = (|x: &NdArray<f32>| x.roll(0, 1), NdArray::eye(8).row(0));
    assert_eq!(stop(gmres(&shift, &first, 4, &usual())), (false, Stop::Stagnation));
    assert_eq!(stop(gmres(&shift, &first, 8, &usual())), (true, Stop::Tolerance));
    assert_eq!(stop(bicgstab(&shift, &first, &usual())), (false, Stop::Breakdown));
    assert!(gmres(&shift, &first, 0, &usual()).unwrap_err().to_string().contains("restart"));
}

#[test]
fn halves_and_grids() {
    let (b, options) = (NdArray::<f16>::ones((20, 30)), KrylovOptions::default().tolerance(1e-2));
    let a = |x: &NdArray<f16>| x * f16::PI + x.roll(1, 1);
    assert!(
        bicgstab(&a, &b, &options).unwrap().converged
            && gmres(&a, &b, 5, &options).unwrap().x.shape() == b.shape()
    );
}

#[test]
fn sparse_matrices_convert_and_transpose() {
    let m = CsrMatrix::from_csr((3, 4), &[0, 3, 3, 4], &[3, 0, 3, 1], &[1, 2, 4, 7]).unwrap();
    let dense = array![[2, 0, 0, 5], [0, 0, 0, 0], [0, 7, 0, 0]];
    for device in devices() {
        let again = CsrMatrix::from_dense(&on(&device, dense.t().eval().unwrap()).t()).unwrap();
        assert_eq!(again.to_csr().unwrap(), (vec![0, 2, 2, 3], vec![0, 3, 1], vec![2, 5, 7]));
        assert_eq!((again.t().unwrap().to_dense(), again.t().unwrap().device()), (dense.t(), device));
    }
    assert_eq!(m.to_dense(), dense);
    let refusal = |starts: &[usize], columns: &[usize]| {
        CsrMatrix::from_csr((2, 2), starts, columns, &[1, 1]).unwrap_err().to_string()
    };
    assert!(refusal(&[0, 2], &[0, 1]).contains("2 starts") && refusal(&[0, 3, 2], &[0, 1]).contains("row 1"));
    assert!(
        refusal(&[1, 1, 2], &[0, 1]).contains("from 0") && refusal(&[0, 1, 2], &[0, 2]).contains("column 2")
    );
    assert!(refusal(&[0, 1, 1], &[0]).contains("2 values"));
}
