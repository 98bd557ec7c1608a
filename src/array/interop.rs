//! Traits of other crates, each behind the feature of its name.

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use ndarray::{Array, ArrayD, ArrayView, Dimension};

    use crate::backend::host::uninitialised_vec;
    use crate::layout::{Layout, check_shape};
    use crate::{Element, Error, NdArray};

    /// Takes over the memory, whatever the layout.
    ///
    /// # Panics
    /// If there are more than 32 axes.
    ///
    /// ```
    /// let theirs = ndarray::array![[1, 2], [3, 4]];
    /// let address = theirs.as_ptr();
    /// let back: ndarray::Array2<i32> = (ndfuse::NdArray::from(theirs) * 2).try_into()?;
    /// assert_eq!((back[[1, 0]], back.as_ptr()), (6, address));
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    impl<T: Element, D: Dimension> From<Array<T, D>> for NdArray<T> {
        #[track_caller]
        fn from(array: Array<T, D>) -> Self {
            let mut layout =
                Layout::from_axes(array.shape().iter().copied().zip(array.strides().iter().copied()), 0);
            let (elements, offset) = array.into_raw_vec_and_offset();
            layout = offset.map_or_else(
                || Layout::standard(&layout.shape),
                |offset| Layout { offset, ..layout.clone() },
            );
            NdArray::from_vec(elements).relaid(|_| check_shape("from", &layout.shape).map(|_| layout))
        }
    }

    /// Copies the elements.
    impl<T: Element, D: Dimension> From<ArrayView<'_, T, D>> for NdArray<T> {
        #[track_caller]
        fn from(view: ArrayView<'_, T, D>) -> Self {
            if let Err(error) = check_shape("from", view.shape()) {
                return NdArray::or_raise(Err(error), &[]);
            }
            let copy = |mut elements: Vec<T>| {
                match view.as_slice() {
                    Some(all) => elements.extend_from_slice(all),
                    None => view.iter().for_each(|&element| elements.push(element)),
                }
                elements
            };
            NdArray::or_failed(uninitialised_vec(view.len()).map(copy), view.shape())
        }
    }

    /// Runs pending work. As in [`NdArray::into_vec`], nothing is copied if the array covers its whole buffer in
    /// row-major order, nothing else shares the buffer, and the buffer came from a `Vec` or from ndarray.
    impl<T: Element, D: Dimension> TryFrom<NdArray<T>> for Array<T, D> {
        type Error = Error;

        fn try_from(array: NdArray<T>) -> Result<Self, Error> {
            let shape = array.shape().to_vec();
            if let Some(rank) = D::NDIM.filter(|&rank| rank != shape.len()) {
                return Err(Error::shape("try_from", &shape, format!("the array must have {rank} axes")));
            }
            let converted =
                ArrayD::from_shape_vec(&shape[..], array.into_vec()?).and_then(ArrayD::into_dimensionality);
            converted.map_err(|error| Error::shape("try_from", &shape, error.to_string()))
        }
    }
}

#[cfg(feature = "approx")]
mod with_approx {
    use approx::{AbsDiffEq, RelativeEq, UlpsEq};

    use crate::{Element, NdArray};

    /// Arrays are close if their shapes are equal and their elements are close.
    ///
    /// # Panics
    /// If pending work fails, as `==` does.
    ///
    /// ```
    /// approx::assert_relative_eq!(ndfuse::array![0.1, 0.2] * 3.0, ndfuse::array![0.3, 0.6]);
    /// ```
    impl<T: Element + AbsDiffEq<Epsilon: Clone>> AbsDiffEq for NdArray<T> {
        type Epsilon = T::Epsilon;

        fn default_epsilon() -> T::Epsilon {
            T::default_epsilon()
        }

        fn abs_diff_eq(&self, other: &Self, epsilon: T::Epsilon) -> bool {
            all_pairs(self, other, |a, b| a.abs_diff_eq(b, epsilon.clone()))
        }
    }

    impl<T: Element + RelativeEq<Epsilon: Clone>> RelativeEq for NdArray<T> {
        fn default_max_relative() -> T::Epsilon {
            T::default_max_relative()
        }

        fn relative_eq(&self, other: &Self, epsilon: T::Epsilon, max_relative: T::Epsilon) -> bool {
            all_pairs(self, other, |a, b| a.relative_eq(b, epsilon.clone(), max_relative.clone()))
        }
    }

    impl<T: Element + UlpsEq<Epsilon: Clone>> UlpsEq for NdArray<T> {
        fn default_max_ulps() -> u32 {
            T::default_max_ulps()
        }

        fn ulps_eq(&self, other: &Self, epsilon: T::Epsilon, max_ulps: u32) -> bool {
            all_pairs(self, other, |a, b| a.ulps_eq(b, epsilon.clone(), max_ulps))
        }
    }

    fn all_pairs<T: Element>(left: &NdArray<T>, right: &NdArray<T>, test: impl Fn(&T, &T) -> bool) -> bool {
        let compare = || {
            left.with_elements(|left| {
                right.with_elements(|right| Ok(left.iter().zip(right).all(|(a, b)| test(a, b))))
            })
        };
        left.shape() == right.shape() && compare().inspect_err(crate::error::raise).unwrap_or(false)
    }
}

#[cfg(feature = "serde")]
mod with_serde {
    use std::fmt;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    use crate::backend::host::try_push;
    use crate::{Element, NdArray};

    /// The serialised form of ndarray's `ArrayD`.
    #[derive(Serialize, Deserialize)]
    #[serde(rename = "Array")]
    struct Stored<Shape, Data> {
        v: u8,
        dim: Shape,
        data: Data,
    }

    /// Deserialises like a `Vec`, but gives an error instead of aborting if memory runs out.
    struct List<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_seq(List(Vec::new()))
        }
    }

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
        type Value = List<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a sequence")
        }

        fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut items: A) -> Result<List<T>, A::Error> {
            while let Some(item) = items.next_element()? {
                try_push(&mut self.0, item).map_err(de::Error::custom)?;
            }
            Ok(self)
        }
    }

    /// Writes a version, the shape and the row-major elements, as ndarray does for `ArrayD`.
    ///
    /// ```
    /// let text = serde_json::to_string(&ndfuse::array![[1, 2]].t())?;
    /// assert_eq!(text, r#"{"v":1,"dim":[2,1],"data":[1,2]}"#);
    /// assert_eq!(serde_json::from_str::<ndfuse::NdArray<u8>>(&text)?, ndfuse::array![[1], [2]]);
    /// # Ok::<(), serde_json::Error>(())
    /// ```
    impl<T: Element + Serialize> Serialize for NdArray<T> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            self.with_elements(|data| Ok(Stored { v: 1, dim: self.shape(), data }.serialize(serializer)))
                .map_err(ser::Error::custom)?
        }
    }

    impl<'de, T: Element + Deserialize<'de>> Deserialize<'de> for NdArray<T> {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            match Stored::<List<usize>, List<T>>::deserialize(deserializer)? {
                Stored { v: 1, dim, data } => {
                    NdArray::from_shape_vec(dim.0, data.0).map_err(de::Error::custom)
                }
                Stored { v, .. } => Err(de::Error::custom(format!("unknown array version {v}"))),
            }
        }
    }
}
