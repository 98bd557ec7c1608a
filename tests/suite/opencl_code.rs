//! Users' OpenCL C inside fused kernels.

use ndfuse::prelude::*;
use ndfuse::{Complex, Error, OpenClCode, Outputs, f16};

use crate::support::*;

fn build(code: OpenClCode) -> ndfuse::Result<Outputs> {
    // SAFETY: the snippets in this file use only their variables, and end for their inputs.
    unsafe { code.build() }
}

#[test]
fn two_outputs_between_views_and_maps_are_one_launch() {
    isolated(|| {
        for device in opencl_devices() {
            let x = on(&device, array![[1, 2, 3], [4, 5, 6]]);
            let work = |divisor: i32| {
                let code = OpenClCode::new("q = a / b; odd = a % b + row; // the end")
                    .input("a", x.flip(1) * 3)
                    .input("b", divisor)
                    .input("row", x.row(0).greater(9));
                let outputs = build(code.output::<f16>("q").output::<bool>("odd")).unwrap();
                outputs
                    .get::<bool>("odd")
                    .unwrap()
                    .if_else(outputs.get::<f16>("q").unwrap().cast::<i32>(), -1)
                    .t()
                    + 1
            };
            let y = work(2);
            assert_eq!(y.explain().matches("= ndfuse_snippet").count(), 1);
            assert_eq!(cost(&device, || assert_eq!(y.to_vec().unwrap(), [5, 0, 0, 8, 2, 0])).launches, 1);
            assert_eq!(cost(&device, || work(4).eval().unwrap()).programs, 0);
        }
    });
}

/// The loop would never end on the zeros that pad a work-group.
#[test]
fn runs_only_for_elements_that_exist() {
    let steps = |n: u32| {
        std::iter::successors(Some(u64::from(n)), |&n| (n > 1).then(|| [n / 2, 3 * n + 1][n as usize % 2]))
            .count() as u32
    };
    for device in opencl_devices() {
        let collatz = |n: NdArray<u32>| {
            let code = OpenClCode::new(
                "for (ulong m = n; ; m = m % 2 ? 3 * m + 1 : m / 2) { steps++; if (m == 1) return; }",
            );
            build(code.input("n", n).output::<u32>("steps")).unwrap().get::<u32>("steps").unwrap()
        };
        let start = NdArray::from_shape_fn((201, 203), |(i, j)| (i + j + 1) as u32);
        let (n, want) = (on(&device, start.clone()), start.mapv_host(steps).unwrap());
        assert!(collatz(n.clone()) == want && collatz(n.t()) == want.t());
        assert!(
            collatz(n.clone()).sum_axis(1) == want.sum_axis(1) && collatz(n.min_axis(1)) == want.column(0)
        );
    }
}

#[test]
fn names_do_not_collide() {
    for device in opencl_devices() {
        let scaled = |z: &NdArray<Complex<f32>>, factor: u8| {
            let helpers = format!(
                "#define WIDTH {factor}\ntypedef float2 index_t;\nindex_t run(index_t v0) {{ return v0 * WIDTH; }}"
            );
            let code = OpenClCode::new("words = run(GROUP.yx);").helpers(&helpers).input("GROUP", z);
            build(code.output::<Complex<f32>>("words")).unwrap().get("words").unwrap()
        };
        let z = vector(&device, &[Complex::new(1.0, 2.0)]);
        assert_eq!(scaled(&scaled(&z, 2), 3).item().unwrap(), Complex::new(6.0, 12.0));
    }
}

#[test]
fn mistakes_are_named() {
    let message = |code: OpenClCode| build(code.output::<f32>("y")).unwrap_err().to_string();
    assert!(message(OpenClCode::new("y = x;").input("x", array![1f32])).contains("to_device"));
    for device in opencl_devices() {
        let code = |body: &str| OpenClCode::new(body).input("x", vector(&device, &[1f32, 2.0]));
        let log = message(code("y = x;\n\ny += missing;").helpers("float f(float x) {\n return absent; }"));
        assert!(log.contains("snippet:3") && log.contains("helpers:2") && log.contains("missing"), "{log}");
        assert!(message(code("").input("a;b", 1)).contains("identifier"));
        assert!(message(code("").input("y", 1)).contains("twice"));
        assert!(message(code("").input("z", array![1, 2, 3])).contains("shapes"));
        let outputs = build(code("y = x;").output::<f32>("y")).unwrap();
        assert!(matches!(outputs.get::<i32>("y"), Err(Error::DTypeMismatch { .. })));
        assert!(outputs.get::<f32>("z").unwrap_err().to_string().contains("\"y\""));
    }
}

/// The two differ only in a comment, which PoCL 5 does not see.
#[test]
fn building_a_twin_of_a_running_program_is_safe() {
    if !is_child() {
        let folder = tempfile::tempdir().unwrap();
        return drop(passed(spawn_self(&[(
            "NDFUSE_CACHE_DIR",
            folder.path().join("cache").to_str().unwrap(),
        )])));
    }
    for device in opencl_devices().into_iter().filter(|device| !device.is_gpu()) {
        let spin = |comment: &str, steps: u32| {
            let code = OpenClCode::new(format!(
                "for (uint k = 0; k < n; k++) y = (y ^ y >> 7) * 5 + 1; // {comment}"
            ));
            let outputs = build(code.input("n", vector(&device, &[steps])).output::<u32>("y")).unwrap();
            outputs.get::<u32>("y").unwrap()
        };
        assert_eq!(spin("one", 2).to_vec().unwrap(), [6]);
        let (slow, twin) = (spin("one", 1 << 30), spin("two", 3));
        assert_eq!(slow.eval().and(twin.to_vec()).unwrap(), [31]);
    }
}
