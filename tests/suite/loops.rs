//! Loops that never evaluate stay bounded in programs, memory and stack.

use ndfuse::prelude::*;

use crate::support::*;

#[test]
fn a_hundred_thousand_heat_steps() {
    const N: usize = 16;
    isolated(|| {
        let start = ndarray::Array2::from_shape_fn((N, N), |(i, j)| ((i * j) % 7) as f32);
        let mut model = start.clone();
        for _ in 0..100_000 {
            let old = model.clone();
            for (i, j) in (1..N - 1).flat_map(|i| (1..N - 1).map(move |j| (i, j))) {
                let around = old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]];
                model[[i, j]] += (around - old[[i, j]] * 4.0) * 1e-4;
            }
        }
        for device in devices() {
            let mut u = upload(&device, &start.clone().into_dyn());
            let cost = cost(&device, || {
                for _ in 0..100_000 {
                    let around = u.slice(s![..-2, 1..-1])
                        + u.slice(s![2.., 1..-1])
                        + u.slice(s![1..-1, ..-2])
                        + u.slice(s![1..-1, 2..]);
                    let change = (around - u.slice(s![1..-1, 1..-1]) * 4.0) * 1e-4;
                    let mut inside = u.slice_mut(s![1..-1, 1..-1]);
                    inside += change;
                }
                assert_matches(&u, &model.clone().into_dyn(), "heat");
            });
            assert!(
                cost.programs <= 12 && cost.launches <= 200_000 && cost.extra_peak <= 2 * 4 * (N * N) as u64,
                "{cost:?} on {device}"
            );
        }
    });
}

#[test]
fn a_million_lazy_additions() {
    isolated(|| {
        for device in devices() {
            let mut x = on(&device, array![0i64, 1]);
            let cost = cost(&device, || (0..1_000_000).for_each(|_| x += 1));
            assert!(cost.programs <= 2, "{cost:?}");
            let unread = &x + 1;
            assert_eq!(x, array![1_000_000, 1_000_001]);
            drop(unread);
        }
    });
}

#[test]
fn reading_every_step_builds_a_handful_of_programs() {
    isolated(|| {
        for device in devices() {
            let (mut x, y) = (NdArray::<f32>::zeros(2), on(&device, array![2.0, 4.0]));
            let cost = cost(&device, || {
                for step in 1..=500 {
                    x = &x + 0.5;
                    assert_eq!((&x * &y).to_vec().unwrap(), [step as f32, 2.0 * step as f32]);
                }
            });
            assert!(cost.programs <= 5 && cost.launches <= 1000, "{cost:?}");
        }
    });
}

#[test]
fn coupled_variables_build_a_bounded_number_of_programs() {
    isolated(|| {
        for device in devices() {
            let (mut x, mut v) = (on(&device, array![1i32, 2]), on(&device, array![0i32, 1]));
            let mut model = [(1i32, 0i32), (2, 1)];
            let cost = cost(&device, || {
                for _ in 0..5000 {
                    v -= &x * 3;
                    x += &v;
                    model = model.map(|(x, v)| {
                        (x.wrapping_add(v.wrapping_sub(x.wrapping_mul(3))), v.wrapping_sub(x.wrapping_mul(3)))
                    });
                }
            });
            assert!(cost.programs <= 12, "{cost:?}");
            assert_eq!(x.to_vec().unwrap(), model.map(|state| state.0));
        }
    });
}

#[test]
fn a_lazy_sum_lets_go_of_its_terms() {
    const LEN: usize = 2 << 20;
    isolated(|| {
        for device in devices() {
            let mut total = on(&device, NdArray::<i32>::zeros(LEN));
            let cost = cost(&device, || {
                (0..200).for_each(|k| total += &on(&device, NdArray::from_vec(vec![k; LEN])))
            });
            assert!(cost.extra_peak <= 6 * 4 * LEN as u64, "{cost:?} on {device}");
            assert_eq!(total.get(LEN - 1).unwrap(), 19_900);
        }
    });
}

#[test]
fn hundreds_of_buffers_in_one_expression() {
    for device in devices() {
        let halves = [0..150, 150..300]
            .map(|half| half.map(|k| on(&device, array![[k, k], [k, k]]).t()).reduce(|a, b| a + b).unwrap());
        assert_eq!(&halves[0] + &halves[1], NdArray::from_elem((2, 2), 44_850));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_hundred_thousand_launches_leak_nothing() {
    isolated(|| {
        for device in devices() {
            let x = on(&device, array![1.0f32, 2.0]);
            let launch = |count| (0..count).for_each(|k| drop((&x * k as f32).eval().unwrap()));
            // A leak shows in every round, and a compiler that runs in the background only in some.
            let growth = [25_000; 5].map(|count| {
                let before = resident_pages();
                launch(count);
                resident_pages() - before
            });
            assert!(growth.iter().any(|&pages| pages < 125), "grew by {growth:?} pages on {device}");
        }
    });
}
