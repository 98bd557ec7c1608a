//! Replaces MinGW's `fma` and `fmaf`, which round twice and can overflow in the product. The compiler calls them
//! wherever it may not use the instruction, and every math function depends on them. It also replaces `round` and
//! `roundf`, since MinGW's `roundf` rounds the float just below 0.5 to 1.

// SAFETY: it has the signature and the meaning of C's `fma`, which it replaces.
#[unsafe(no_mangle)]
extern "C" fn fma(x: f64, y: f64, z: f64) -> f64 {
    libm::fma(x, y, z)
}

// SAFETY: it has the signature and the meaning of C's `fmaf`, which it replaces.
#[unsafe(no_mangle)]
extern "C" fn fmaf(x: f32, y: f32, z: f32) -> f32 {
    libm::fmaf(x, y, z)
}

// SAFETY: it has the signature and the meaning of C's `round`, which it replaces.
#[unsafe(no_mangle)]
extern "C" fn round(x: f64) -> f64 {
    libm::round(x)
}

// SAFETY: it has the signature and the meaning of C's `roundf`, which it replaces.
#[unsafe(no_mangle)]
extern "C" fn roundf(x: f32) -> f32 {
    libm::roundf(x)
}
