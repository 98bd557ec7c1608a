//! CLBlast's matrix product as a peer, if `libclblast.so.1` is installed.

use ndfuse::NdArray;

/// A call that queues the product of two square matrices on their device.
#[cfg(all(feature = "opencl", target_os = "linux"))]
pub fn product(a: &NdArray<f32>, b: &NdArray<f32>) -> Option<impl Fn() -> NdArray<f32>> {
    use std::ffi::c_void;

    use ndfuse::opencl::{raw_buffer, raw_queue};

    type Handle = *mut c_void;
    #[rustfmt::skip]
    type Sgemm = unsafe extern "C" fn(
        i32, i32, i32, usize, usize, usize, f32, Handle, usize, usize, Handle, usize, usize,
        f32, Handle, usize, usize, *mut Handle, *mut Handle,
    ) -> i32;
    const ROW_MAJOR: i32 = 101;
    const AS_IS: i32 = 111;

    let (n, c) = (a.nrows(), (a * 0.0).eval().ok()?);
    // SAFETY: the function has this signature, and the three buffers hold n x n elements each.
    unsafe {
        let library = libc::dlopen(c"libclblast.so.1".as_ptr(), libc::RTLD_NOW);
        let symbol =
            if library.is_null() { return None } else { libc::dlsym(library, c"CLBlastSgemm".as_ptr()) };
        let sgemm = std::mem::transmute::<Handle, Option<Sgemm>>(symbol)?;
        let (queue, buffers) =
            (raw_queue(&a.device()).ok()?, [a, b, &c].map(|array| raw_buffer(array).unwrap()));
        Some(move || {
            let ([x, y, z], no_event) = (buffers.each_ref().map(|mem| mem.as_ptr()), std::ptr::null_mut());
            let queue = &mut queue.as_ptr();
            assert_eq!(
                sgemm(ROW_MAJOR, AS_IS, AS_IS, n, n, n, 1.0, x, 0, n, y, 0, n, 0.0, z, 0, n, queue, no_event),
                0
            );
            c.clone()
        })
    }
}

#[cfg(not(all(feature = "opencl", target_os = "linux")))]
pub fn product(_: &NdArray<f32>, _: &NdArray<f32>) -> Option<fn() -> NdArray<f32>> {
    None
}
