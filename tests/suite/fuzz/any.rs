//! Arrays whose type is chosen at run time.

use ndfuse::{Complex, DType, Element, Formula, NdArray, bf16, f16};

use super::plain::{Class, Plain, Value, class};

macro_rules! define {
    ($($variant:ident $ty:ty),*) => {
        #[derive(Clone)]
        pub enum Any {
            $($variant(NdArray<$ty>)),*
        }

        pub const DTYPES: &[DType] = &[$(DType::$variant),*];

        $(impl From<NdArray<$ty>> for Any {
            fn from(array: NdArray<$ty>) -> Any {
                Any::$variant(array)
            }
        })*

        impl Any {
            pub fn cast(&self, dtype: DType) -> Any {
                match dtype {
                    $(DType::$variant => Any::$variant(self.typed()),)*
                    _ => unreachable!(),
                }
            }

            /// The array itself if it has this type, and else a cast of it.
            pub fn typed<T: Element>(&self) -> NdArray<T> {
                match self {
                    $(Any::$variant(array) => (array as &dyn std::any::Any).downcast_ref().cloned().unwrap_or_else(|| array.cast()),)*
                }
            }
        }
    };
}

define!(
    Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F16 f16, BF16 bf16, F32 f32,
    F64 f64, ComplexF32 Complex<f32>, ComplexF64 Complex<f64>
);

/// Evaluates `$body` with the array inside, which must be of the kind named.
macro_rules! with {
    (any $($rest:tt)*) => { with!([Bool ComplexF32 ComplexF64] $($rest)*) };
    (number $($rest:tt)*) => { with!([ComplexF32 ComplexF64] $($rest)*) };
    (real $($rest:tt)*) => { with!([] $($rest)*) };
    ([$($extra:ident)*] $($rest:tt)*) => { with!({I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 $($extra)*} $($rest)*) };
    ({$($variant:ident)*} $array:ident = $any:expr => $body:expr) => {
        match $any {
            $(Any::$variant($array) => $body,)*
            #[allow(unreachable_patterns)]
            _ => unreachable!("the step does not take this type"),
        }
    };
}
pub(super) use with;

impl Any {
    pub fn of(plain: &Plain) -> Any {
        let (shape, values) = (plain.values.shape(), plain.values.iter());
        let wide: Any = match class(plain.dtype) {
            Class::Bool | Class::Integer => {
                NdArray::from_shape_vec(shape, values.map(|value| value.whole() as i64).collect())
                    .unwrap()
                    .into()
            }
            _ => NdArray::from_shape_vec(shape, values.map(|value| value.pair()).collect()).unwrap().into(),
        };
        with!(any array = wide.cast(plain.dtype) => array.eval().unwrap().into())
    }

    pub fn formula(&self, text: &str, b: &Any) -> Any {
        with!(any a = self => Formula::parse(text).unwrap().apply(&[("a", a), ("b", &b.typed())]).unwrap().into())
    }

    pub fn values(&self) -> ndfuse::Result<(Vec<usize>, Vec<Value>)> {
        let (dtype, shape, here) =
            with!(any a = self => (a.dtype(), a.shape().to_vec(), Any::from(a.eval()?.to_host()?)));
        let values = match class(dtype) {
            Class::Bool | Class::Integer => {
                here.typed::<i64>().iter()?.map(|n| Value::Whole(n.into()).cast(dtype)).collect()
            }
            _ => here.typed::<Complex<f64>>().iter()?.map(Value::Pair).collect(),
        };
        Ok((shape, values))
    }
}
