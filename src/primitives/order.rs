//! The order of elements, as an order of unsigned keys; see `order.cl`.

use num_traits::{AsPrimitive, PrimInt};

#[cfg(feature = "opencl")]
use crate::backend::opencl::{KernelFile, TemplateLaunch};
use crate::dtype::DType;
use crate::op::End;

/// A type's sign bit and the bits of its infinity, each 0 if it has none.
struct KeyMasks {
    sign: u64,
    infinite: u64,
}

impl KeyMasks {
    fn of(dtype: DType) -> KeyMasks {
        let infinite = match dtype {
            DType::F16 => 0x7C00,
            DType::BF16 => 0x7F80,
            DType::F32 => f32::INFINITY.to_bits().into(),
            DType::F64 => f64::INFINITY.to_bits(),
            _ => 0,
        };
        KeyMasks { sign: u64::from(dtype.is_signed() || infinite > 0) << (8 * dtype.size() - 1), infinite }
    }
}

/// An element's bits.
pub(super) trait Bits: PrimInt + Default + Send + Sync + AsPrimitive<usize> + bytemuck::Pod {}
impl<K: PrimInt + Default + Send + Sync + AsPrimitive<usize> + bytemuck::Pod> Bits for K {}

/// Maps elements to unsigned keys that sort as they do. Both zeros share a key, and every NaN has the largest; see
/// `key` in `order.cl`.
#[derive(Clone, Copy)]
pub(super) struct Keys<K> {
    pub sign: K,
    pub infinite: K,
}

impl<K: Bits> Keys<K> {
    pub fn new(dtype: DType) -> Self {
        let KeyMasks { sign, infinite } = KeyMasks::of(dtype);
        let [sign, infinite] = [sign, infinite].map(|bits| K::from(bits).expect("bits of this type"));
        Keys { sign, infinite }
    }

    #[inline(always)]
    pub fn of(self, x: K) -> K {
        let size = x & !self.sign;
        let number = if x == size { self.sign | size } else { self.sign - size.min(self.sign) };
        if self.infinite.is_zero() {
            x ^ self.sign
        } else if size > self.infinite {
            K::max_value()
        } else {
            number
        }
    }

    /// The element with this key. It is +0 for either zero, and an arbitrary NaN for any NaN.
    #[inline(always)]
    pub fn element(self, key: K) -> K {
        if self.infinite.is_zero() || key >= self.sign {
            key ^ self.sign
        } else {
            self.sign | (self.sign - key)
        }
    }
}

/// The mask to XOR keys with, so that they increase towards `end`.
pub(super) fn flip_towards<K: Bits>(end: End) -> K {
    if end == End::Largest { K::zero() } else { K::max_value() }
}

/// Maps elements to unsigned keys that increase towards the wanted extreme. A NaN has the largest key at either end;
/// see `extreme_key` in `order.cl`.
#[derive(Clone, Copy)]
pub(super) struct ExtremeKeys<K> {
    keys: Keys<K>,
    flip: K,
}

impl<K: Bits> ExtremeKeys<K> {
    pub fn new(dtype: DType, end: End) -> Self {
        ExtremeKeys { keys: Keys::new(dtype), flip: flip_towards(end) }
    }

    #[inline(always)]
    pub fn of(self, x: K) -> K {
        let (Keys { sign, infinite }, size) = (self.keys, x & !self.keys.sign);
        let key = if infinite.is_zero() || x == size { x ^ sign } else { !x } ^ self.flip;
        if !infinite.is_zero() && size > infinite { K::max_value() } else { key }
    }

    #[inline(always)]
    pub fn element(self, key: K) -> K {
        let (Keys { sign, infinite }, key) = (self.keys, key ^ self.flip);
        if infinite.is_zero() || key >= sign { key ^ sign } else { !key }
    }
}

/// Like [`ordering`], with keys that can rise towards `end`.
#[cfg(feature = "opencl")]
pub(super) fn ordering_towards<'a>(file: KernelFile, dtype: DType, end: End) -> TemplateLaunch<'a> {
    ordering(file, dtype).define_bits("FLIP", flip_towards(end))
}

/// A launch of a file that starts with `order.cl`.
#[cfg(feature = "opencl")]
pub(super) fn ordering<'a>(file: KernelFile, dtype: DType) -> TemplateLaunch<'a> {
    let KeyMasks { sign, infinite } = KeyMasks::of(dtype);
    TemplateLaunch::new(file)
        .define_type("T", dtype.unsigned())
        .define_bits("SIGN", sign)
        .define_bits("INFINITE", infinite)
}
