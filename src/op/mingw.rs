//! Replaces MinGW's fused multiply-add, which rounds twice and overflows on the way. The compiler calls it wherever it may
//! not use the instruction, and every math function rests on it. Also its `roundf` and `round`, as the first takes the float
//! just below a half to 1.

// SAFETY: this is C's function of the name, with its signature and meaning.
#[unsafe(no_mangle)]
extern "C" fn fma(x: f64, y: f64, z: f64) -> f64 {
    libm::fma(x, y, z)
}

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn fmaf(x: f32, y: f32, z: f32) -> f32 {
    libm::fmaf(x, y, z)
}

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn round(x: f64) -> f64 {
    libm::round(x)
}

// SAFETY: as above.
#[unsafe(no_mangle)]
extern "C" fn roundf(x: f32) -> f32 {
    libm::roundf(x)
}
